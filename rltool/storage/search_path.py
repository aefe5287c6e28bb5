"""The folders that Python imports from, and keeping a stranger's files out of them.

Packages import whatever they find under the names of their optional dependencies, at any time. So
while someone else's checkpoint is in use, the folders that may hold their files are off `sys.path`.
"""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from rltool.storage.trust import is_well_known_package

_SAFE_PATH, _SET_BY_RLTOOL = "PYTHONSAFEPATH", "rltool"


class _UsersCode:
    """While folders are closed, finds in them the code that the user names, and its imports."""

    def __init__(self, reopening: ExitStack, is_strict: bool) -> None:
        self.folders: list[Path] = []
        self.names: set[str] = set()
        self.reopening = reopening  # what is undone once the user's own code comes in
        self.is_strict = is_strict

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is not None or is_well_known_package(name):
            return None
        if name in self.names or self._is_asking(sys._getframe(1)):
            return PathFinder.find_spec(name, [str(folder) for folder in self.folders])
        return None

    def _is_asking(self, frame: FrameType | None) -> bool:
        """Whether the user's code wants the import, and not rltool or a package as it loads."""
        while frame is not None:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            file = Path(frame.f_code.co_filename)
            if any(
                file.parent == folder or file.is_relative_to(folder / package)
                for folder in self.folders
            ):
                return True
            if package == "rltool" or frame.f_code.co_name == "<module>":
                return False
            frame = frame.f_back
        return False


def open_folders(*folders: Path, module: str | None = None) -> None:
    """Makes the user's `module` there importable, and whatever their code imports from there.

    They come last, so that a stray file hides no installed package.
    """
    end_safe_start()  # the programs that an env starts are the user's own
    if users_code := _users_code():
        users_code.reopening.close()
    if users_code is None or not users_code.is_strict:
        sys.path.extend(each for each in dict.fromkeys(map(str, folders)) if each not in sys.path)
        return
    users_code.folders += [folder for folder in folders if folder not in users_code.folders]
    if module is not None:
        users_code.names.add(module.partition(".")[0])


def are_folders_closed() -> bool:
    """Whether they stay so for all but the user's own code."""
    return (users_code := _users_code()) is not None and users_code.is_strict


def _users_code() -> _UsersCode | None:
    return next((each for each in reversed(sys.meta_path) if isinstance(each, _UsersCode)), None)


@contextmanager
def folders_closed(file: Path | None = None, until_needed: bool = False) -> Iterator[None]:
    """Closes the working directory and the folders that hold `file`, but none inside them.

    With `until_needed`, all is as before from the moment that the user's own code is wanted.
    """
    closed = {Path.cwd()}
    if file is not None:
        closed |= {folder.resolve() for folder in file.absolute().parents}
        closed |= set(file.resolve().parents)
    closed -= _installation()
    if until_needed:  # a training's workers import rltool itself
        closed.discard(Path(__file__).resolve().parents[2])

    def is_open(entry: str) -> bool:
        return Path(entry).resolve() not in closed

    with ExitStack() as stack:
        reopening = stack if until_needed else stack.enter_context(ExitStack())
        reopening.enter_context(children_start_safely())
        if inherited := os.environ.get("PYTHONPATH"):
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(is_open, inherited.split(os.pathsep)))
            reopening.callback(os.environ.update, PYTHONPATH=inherited)
        if not are_folders_closed():
            sys.meta_path.append(finder := _UsersCode(reopening, is_strict=not until_needed))
            stack.callback(sys.meta_path.remove, finder)
        stack.callback(_restore_path, sys.path.copy())
        sys.path[:] = filter(is_open, map(str, sys.path))
        yield


def _restore_path(before: list[str]) -> None:
    sys.path[:] = before + [entry for entry in sys.path if entry not in before]


def _installation() -> set[Path]:
    """Where Python and the packages lie, which stays open even if a run is kept there."""
    own = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return {each.resolve() for each in (*map(Path, own), Path(np.__file__).parents[1])}


@contextmanager
def children_start_safely() -> Iterator[None]:
    """A Python that starts as `python -c`, as workers do, would search the working directory."""
    if os.environ.get(_SAFE_PATH):
        yield
        return
    os.environ[_SAFE_PATH] = _SET_BY_RLTOOL
    try:
        yield
    finally:
        end_safe_start()


def end_safe_start() -> None:
    """A worker calls this, so that the scripts which its env starts find the files beside them."""
    if os.environ.get(_SAFE_PATH) == _SET_BY_RLTOOL:
        del os.environ[_SAFE_PATH]
