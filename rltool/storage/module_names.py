"""The name under which Python imports a file that the user gave by its path."""

import ast
import importlib.util
from itertools import takewhile
from pathlib import Path

from rltool.errors import UsageError
from rltool.storage.search_path import open_folders


def name_in_package(path: Path) -> str | None:
    """The dotted name of a file that imports from its own package, which is made importable."""
    imported, depth = _imports_of(path)
    regular = len(list(takewhile(lambda each: (each / "__init__.py").is_file(), path.parents)))
    folders = list(takewhile(lambda each: each.name.isidentifier(), path.parents))
    packages = folders[: max(regular, depth, 1)]
    named = [folder for folder in packages if folder.name in imported]
    if not (named or (depth and packages)):
        if regular and packages:  # the files beside it may import the package
            open_folders(packages[-1].parent)
        return None
    top = packages[-1] if depth else named[-1]
    open_folders(top.parent)
    parts = path.relative_to(top.parent).with_suffix("").parts
    if "." not in path.stem and len(parts) > depth and is_found_at(top.name, top):
        if not (top / "__init__.py").is_file():  # now, before game/game.py can hide game/
            importlib.import_module(top.name)
        return ".".join(parts).removesuffix(".__init__")
    if depth:
        raise UsageError(
            f"{path} has relative imports, but Python cannot import it as part of {top.name}. Give "
            "the file and its folders names of letters, digits and _ that no installed package has."
        )
    return None


def _imports_of(path: Path) -> tuple[set[str], int]:
    """The top-level names that a file imports, and the most dots that start a relative import."""
    names, depth = set(), 0
    for node in ast.walk(ast.parse(path.read_bytes(), path)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            depth = max(depth, node.level)
            names.add("" if node.level else str(node.module))
    return {name.partition(".")[0] for name in names}, depth


def is_found_at(name: str, path: Path) -> bool:
    """Whether importing the name gives the user's file, or the package in that folder."""
    if not name.isidentifier():
        return False
    open_folders(module=name)
    found = importlib.util.find_spec(name)
    places = [found.origin, *(found.submodule_search_locations or ())] if found else []
    return any(place and Path(place).resolve() == path.resolve() for place in places)
