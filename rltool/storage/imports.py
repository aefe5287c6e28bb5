"""From a name to the code that it names, and back. Every import that a config asks for is here."""

import functools
import importlib
import importlib.util
import inspect
import logging
import os.path
import re
import sys
import zlib
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from rltool.errors import UsageError, suggest
from rltool.storage.import_scope import importing
from rltool.storage.module_names import is_found_at, name_in_package
from rltool.storage.objects import is_reference, may_be_the_same, resolve
from rltool.storage.search_path import are_folders_closed, open_folders
from rltool.storage.sources import note_import, watch_imports
from rltool.storage.trust import check_permitted, is_well_known_package

_FILE_MODULE_PREFIX = "_rltool_file_"

watch_imports()  # from now on, so that a run can keep what was imported before it began


def split_file_target(name: str) -> tuple[Path, str] | None:
    """The absolute path and the attribute in `file.py:Name`, or None for another kind of name."""
    file, _, attribute = name.rpartition(":")
    if not file.endswith(".py"):
        return None
    path = Path(file).expanduser().absolute()
    if ".." in path.parts:  # by the file system, since a link's parent is not the folder it is in
        path = Path(os.path.realpath(path.parent), path.name)
    return path, attribute


def with_absolute_file(name: str) -> str:
    """`file.py:Name` as it is found from any folder. Another kind of name stays as it is."""
    in_file = split_file_target(name)
    return f"{in_file[0]}:{in_file[1]}" if in_file else name


def find_file(path: Path) -> Path | None:
    """The file, or where it is in a project that has moved to the working directory."""
    if path.is_file():
        return path
    for start in range(1, len(path.parts)):
        if (moved := Path(*path.parts[start:]).absolute()).is_file():
            _note_move(path, moved)
            return moved
    return None


@functools.cache  # a command asks for the same file several times
def _note_move(path: Path, moved: Path) -> None:
    logging.getLogger("rltool").warning("There is no %s; using %s.", path, moved)


def is_same_target(saved: object, given: object) -> bool:
    """Whether they name the same code. A file that is gone counts as moved to one of its name."""
    if is_reference(saved) and is_reference(given):
        return may_be_the_same(str(saved), str(given))
    old, new = (split_file_target(str(each)) for each in (saved, given))
    if not (old and new):
        return saved == given
    return old == new or ((old[0].name, old[1]) == (new[0].name, new[1]) and not old[0].is_file())


def locate(name: str) -> Any:
    """The object called `package.module.Name`, `package.module:Name` or `file.py:Name`."""
    check_permitted(name)
    if is_reference(name):
        return resolve(name)
    if in_file := split_file_target(name):
        return _attribute(import_file(in_file[0]), in_file[1], str(in_file[0]))
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    if not module:
        raise UsageError(f"Cannot find {name}. Write package.module.{name} or file.py:{name}.")
    return _attribute(_import(module), attribute, module)


def import_module(name: str) -> ModuleType:
    check_permitted(name)
    return _import(name)


def _import(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"{name} is not the name of a module or of a .py file.")
    package = name.partition(".")[0]
    if not _is_library(package):
        open_folders(Path.cwd(), module=name)
    try:
        with nullcontext() if name in sys.modules or package == "rltool" else importing(name):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module is there, and one of its own imports failed
        advice = "Install it, or run from the folder that holds it."
        if are_folders_closed() and is_well_known_package(package):
            advice = "Install it. Without trust=true, a file of that name here is not imported."
        raise UsageError(f"There is no module {name}. {advice}") from None


def _is_library(package: str) -> bool:
    """Naming one is no reason to let its optional imports find the files that lie here."""
    if is_well_known_package(package) or package == "torch":
        return package in sys.modules or importlib.util.find_spec(package) is not None
    if not are_folders_closed():
        return False
    found = importlib.util.find_spec(package)
    places = (found.submodule_search_locations or [found.origin or ""]) if found else []
    return any(Path(place).parent != Path.cwd() for place in places)


def import_file(path: Path) -> ModuleType:
    check_permitted(str(path))
    if (present := find_file(path)) is None:
        raise UsageError(f"There is no file {path}. Check the path, or run from its folder.")
    path = present
    if path.is_relative_to(Path.cwd()) or not are_folders_closed():
        open_folders(Path.cwd())
    # An env's pickle holds the module's name, so the folder is part of it only where it must be.
    portable, unique = (
        f"{_FILE_MODULE_PREFIX}{zlib.crc32(bytes(each)):08x}" for each in (Path(path.name), path)
    )
    name = unique if portable in sys.modules else portable
    for loaded in ("__main__", path.stem, portable, unique):
        if getattr(sys.modules.get(loaded), "__file__", None) == str(path):
            open_folders(path.parent)
            return sys.modules[loaded]
    in_package = name_in_package(path)
    open_folders(path.parent)  # for the files beside it
    # Under its own name where that is free, so that `register(entry_point="file:Env")` finds it.
    if is_found_at(path.stem, path):
        name = path.stem
    if in_package:
        with nullcontext() if in_package in sys.modules else importing(str(path)):
            sys.modules[name] = importlib.import_module(in_package)
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    note_import(path, name)
    try:
        with importing(str(path)):
            sys.modules[name] = module
            spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def _attribute(module: ModuleType, name: str, where: str) -> Any:
    """`name` is dotted for a class inside another."""
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        callables = [key for key, value in vars(module).items() if callable(value)]
        known = getattr(module, "__all__", [key for key in callables if not key.startswith("_")])
        raise UsageError(f"{where} has no {name}. {suggest(name, known)}".strip()) from None


def command_name_of(class_name: str) -> str:
    """As in `agent=q_learning` and `agent=td3_bc`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=\d)(?=[A-Z]{2})", "_", class_name).lower()


def name_of(target: Any) -> str:
    """A name by which `locate` finds a class or function in another process."""
    module = target.__module__
    if module.startswith("rltool."):  # by its public name, which outlives moves between files
        module = ".".join(module.split(".")[:2])
    elif module == "__main__" or module.startswith(_FILE_MODULE_PREFIX):
        file = getattr(inspect.getmodule(target), "__file__", None)
        if file:
            return f"{Path(file).absolute()}:{target.__qualname__}"
    # After a dot, an outer class would be taken for a module.
    separator = ":" if "." in target.__qualname__ else "."
    return f"{module}{separator}{target.__qualname__}"
