"""The user's own files as they were when Python imported them, which an edit since cannot alter."""

import hashlib
import os
import sys
import sysconfig
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

MAX_FILE_BYTES = 2**20  # a larger file has a hash, and no copy
_RLTOOL = f"{Path(__file__).parents[1]}{os.sep}"
_STANDARD_LIBRARY = f"{sysconfig.get_path('stdlib')}{os.sep}"


@dataclass(frozen=True)
class Source:
    path: Path
    module: str
    digest: str
    content: bytes | None
    is_stale: bool = False  # edited between its import and rltool's, so that its text is lost

    @property
    def is_package(self) -> bool:
        return self.path.stem == "__init__"

    @property
    def name(self) -> str:
        """Its path from the folder that it was imported from, which outlasts a project's move."""
        return "/".join(self.path.parts[-(self.module.count(".") + 1 + self.is_package) :])


_imported: dict[str, Source] = {}
_imported_by: defaultdict[str, set[str]] = defaultdict(set)
_of_libraries: dict[str, ModuleType] = {}  # thousands, which each checkpoint would look into again


@cache
def is_own(file: str) -> bool:
    """Whether the file is neither Python's, nor rltool's, nor an installed package's."""
    path = Path(file)
    return (
        path.is_absolute()
        and not file.startswith((_RLTOOL, _STANDARD_LIBRARY))
        and not {"site-packages", "dist-packages"}.intersection(path.parts)
    )


def read_source(path: Path, module: str) -> Source | None:
    """As it is on disk now. Line endings do not count towards its hash."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            if path.suffix != ".py":  # a compiled extension
                return Source(path, module, hashlib.file_digest(stream, "sha256").hexdigest(), None)
            content = stream.read()
    except OSError:
        return None
    digest = hashlib.sha256(b"\n".join(content.removeprefix(b"\xef\xbb\xbf").splitlines()))
    kept = content if len(content) <= MAX_FILE_BYTES else None
    return Source(path, module, digest.hexdigest(), kept)


def note_import(path: Path, module: str) -> None:
    """Call it just before the file is run."""
    if not (is_own(str(path)) and (source := read_source(path, module))):
        return
    _imported[str(path)] = source
    frame: FrameType | None = sys._getframe(2)
    while frame and not (asker := frame.f_code.co_filename).startswith(_RLTOOL):
        if is_own(asker):
            _imported_by[asker].add(module)
            return
        frame = frame.f_back


def names_imported_by(source: Source) -> set[str]:
    """The own modules that it was the first to ask for, even by a name that it computed."""
    return _imported_by[str(source.path)]


def loaded_sources() -> dict[str, Source]:
    """Of each own module in this process, by its name in `sys.modules`."""
    loaded = {}
    for name, module in sys.modules.copy().items():
        if _of_libraries.get(name) is module or not issubclass(type(module), ModuleType):
            continue
        attributes = object.__getattribute__(module, "__dict__")  # leaves a lazy module asleep
        if not isinstance(file := attributes.get("__file__"), str):
            continue
        if not is_own(file):
            _of_libraries[name] = module
        elif source := _imported.get(file) or _of_unwatched(attributes):
            loaded[name] = _imported[file] = source
    return loaded


def _of_unwatched(module: dict[str, Any]) -> Source | None:
    """Python's cached bytecode notes the time and size of the file that it really ran."""
    path, spec = Path(module["__file__"]), module.get("__spec__")
    name = getattr(spec, "name", "__main__")
    if getattr(spec, "cached", None) and not sys.dont_write_bytecode:
        with suppress(OSError):
            bytecode, now = Path(spec.cached).read_bytes(), path.stat()  # type: ignore[union-attr]
            flags, *then = (int.from_bytes(bytecode[at : at + 4], "little") for at in (4, 8, 12))
            if not flags and then != [int(now.st_mtime) & 0xFFFFFFFF, now.st_size]:
                return Source(path, name, hashlib.sha256(bytecode).hexdigest(), None, is_stale=True)
    return read_source(path, name)


class _Watcher:
    """Finds what Python's own finder would, and reads it if it is the user's."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin:
            note_import(Path(spec.origin), name)
        return spec


def watch_imports() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Watcher())
    loaded_sources()
