"""Which of the user's files a run uses. One process may hold those of several runs."""

import ast
import functools
import multiprocessing
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from rltool.storage.flat import LABELS
from rltool.storage.imports import find_file, split_file_target
from rltool.storage.objects import is_reference, modules_used_by
from rltool.storage.sources import Source, is_own, loaded_sources, names_imported_by, read_source

_ENTRY_POINT = re.compile(r"([\w.]+):[\w./-]+")
_NEVER_TRUE_ON_IMPORT = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


def used_sources(config: Mapping[str, Any], modules: Iterable[str] = ()) -> dict[str, Source]:
    """By name: the files that the config names, those of `modules`, and all that they import."""
    loaded = loaded_sources()
    by_path = {source.path: name for name, source in loaded.items()}
    wanted = [*modules]
    for target in _targets({key: config[key] for key in config if key not in LABELS}):
        if not (in_file := split_file_target(target)):
            wanted.append(target.partition(":")[0])
        elif (path := find_file(in_file[0])) in by_path:
            wanted.append(by_path[path])
    # What an env imports only as it steps is loaded in its workers, and never here.
    has_workers = bool(multiprocessing.active_children())
    seen, used = set(), {}
    while wanted:
        if (name := wanted.pop()) in seen or not name:
            continue
        seen.add(name)
        wanted.append(name.rpartition(".")[0])
        if source := loaded.get(name) or (_not_yet_loaded(name) if has_workers else None):
            used[source.path] = source
            wanted += [source.module, *_imports_of(source), *names_imported_by(source)]
    return _named(used.values())


def modules_of(thing: Any) -> Iterator[str]:
    """Where a class, a function or an object is defined, with its bases and what it wraps."""
    seen = set()
    while thing is not None and id(thing) not in seen:
        seen.add(id(thing))
        for each in (thing, *(thing if isinstance(thing, type) else type(thing)).__mro__):
            if isinstance(module := getattr(each, "__module__", None), str):
                yield module
        if isinstance(thing, functools.partial):
            thing = thing.func
        else:
            thing = getattr(thing, "__dict__", {}).get("env")


def _targets(value: Any, key: Any = None) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _targets(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _targets(item, key)
    elif is_reference(value):
        yield from modules_used_by(value)
    elif isinstance(value, str):
        if key == "_target_" or _ENTRY_POINT.fullmatch(value) or split_file_target(value):
            yield value
        registry = getattr(sys.modules.get("gymnasium"), "registry", {})
        if key == "id" and (spec := registry.get(value.rpartition(":")[2])):
            entry = spec.entry_point
            yield from [entry] if isinstance(entry, str) else modules_of(entry)


def _not_yet_loaded(name: str) -> Source | None:
    """Found as an import would find it, with nothing run."""
    if name in sys.modules:
        return None
    spec, folders = None, None
    for part in name.split("."):
        if folders == [] or not (spec := PathFinder.find_spec(part, folders)):
            return None
        folders = [*(spec.submodule_search_locations or ())]
        if spec.origin and not is_own(spec.origin):
            return None
    return read_source(Path(spec.origin), name) if spec and spec.origin else None


@functools.lru_cache(maxsize=1024)
def _imports_of(source: Source) -> frozenset[str]:
    """The names in its imports, inside functions too, and in entry points like `module:Class`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # importing it has given them
            nodes: list[ast.AST] = [ast.parse(source.content or b"")]
    except (SyntaxError, ValueError):
        return frozenset()
    package = source.module.split(".")[: None if source.is_package else -1]
    names = set()
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else []
            parent = ".".join([*start, *filter(None, [node.module])])
            names |= {f"{parent}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names |= {entry[1]} if (entry := _ENTRY_POINT.fullmatch(node.value)) else set()
        elif isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE_ON_IMPORT:
            nodes += node.orelse
        else:
            nodes += ast.iter_child_nodes(node)
    return frozenset(names)


def _named(sources: Iterable[Source]) -> dict[str, Source]:
    """Files of one name, as in `train/env.py` and `test/env.py`, go by their folders too."""
    sharing: dict[str, list[Source]] = {}
    for source in sources:
        sharing.setdefault(source.name, []).append(source)
    named: dict[str, Source] = {}
    for name, alike in sharing.items():
        depth = name.count("/") + 1
        while len({each.path.parts[-depth:] for each in alike}) < len(alike):
            depth += 1
        named |= {"/".join(each.path.parts[1:][-depth:]): each for each in alike}
    return dict(sorted(named.items()))
