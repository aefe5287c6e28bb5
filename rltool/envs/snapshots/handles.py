"""Open files and memory maps. A snapshot says which they are, and never holds what is in them."""

import io
import mmap
import os
import stat
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from rltool.envs.snapshots.layers import HarmfulRestore, NoSnapshot


def exists(path: str | PurePath) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (pathlib raises on text that can be no path)


def is_file(thing: Any) -> bool:
    if not isinstance(thing, io.IOBase) or isinstance(thing, io.StringIO | io.BytesIO):
        return False
    try:
        return thing.closed or thing.fileno() >= 0
    except OSError:  # it reads from memory
        return False


def size_if_only_read(file: Any) -> int | None:
    return None if file.closed or file.writable() else os.fstat(file.fileno()).st_size


class Bookmark(NamedTuple):
    """Where an env was in a file."""

    name: Any
    is_closed: bool = False
    position: int | None = None  # None where the env only adds to the file
    opening: dict[str, Any] | None = None  # for `open`, where opening it again loses nothing

    @classmethod
    def of(cls, file: Any) -> "Bookmark":
        name = getattr(file, "name", None)
        if file.closed:
            return cls(name, is_closed=True)
        if file.fileno() in (1, 2) or name == os.devnull:
            return cls(name)
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise NoSnapshot("the env holds a pipe or a device, whose other end has state too")
        mode, opening = str(getattr(file, "mode", "")), None
        is_plain = isinstance(getattr(getattr(file, "buffer", file), "raw", None), io.FileIO)
        if is_plain and isinstance(name, str) and ("a" in mode or not file.writable()):
            opening = {"mode": mode, "encoding": getattr(file, "encoding", None)}
        try:
            position = file.tell() if file.readable() and "a" not in mode else None
        except OSError:
            raise NoSnapshot(
                f"the env iterates over {name}, which hides its place there; readline() does not"
            ) from None
        return cls(name, False, position, opening)

    def find(self, own: Any) -> Any:
        """The file to go on with. `own` is the one that the fresh env has in its place, or None."""
        if own is None or own.closed != self.is_closed or getattr(own, "name", None) != self.name:
            if self.opening is None:
                raise HarmfulRestore(
                    f"the env had the file {self.name} at hand, and a fresh one has not"
                )
            own = Path(self.name).open(**self.opening)  # noqa: SIM115
        if self.position and own.writable() and os.fstat(own.fileno()).st_size < self.position:
            raise HarmfulRestore(f"{self.name} has lost what the env had written to it")
        return own


def root_of(array: np.ndarray) -> np.ndarray:
    """The array of which this one is a view, or else itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_map(array: Any) -> bool:
    """Whether it is a whole memory map that shows what is in a named file."""
    is_whole = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap)
    return is_whole and array.filename is not None and array.mode != "c"


def describe_map(array: Any) -> dict[str, Any]:
    """The arguments with which `np.memmap` opens it again."""
    return {
        "filename": os.fspath(array.filename),
        "dtype": array.dtype,
        "mode": "r" if array.mode == "r" else "r+",
        "offset": array.offset,
        "shape": array.shape,
        "order": "C" if array.flags.c_contiguous else "F",
    }
