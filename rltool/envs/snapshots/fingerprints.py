"""Digests of an env's attributes that are equal in any process where the values are."""

import gc
import hashlib
import marshal
import os
import random
import sys
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from rltool.envs.snapshots.handles import exists, is_file, is_map, root_of, size_if_only_read
from rltool.envs.snapshots.physics import model_numbers

SCALARS = {int, float, bool, type(None)}
ARRAYS = (np.ndarray, np.memmap)
_TABLE_BYTES = 2**16
_LONG = 1000  # the items of a container that may be a table, wherever it is nested
_CONTAINERS = {list, tuple, dict}
_DEEPEST_ROWS = 4  # levels of containers, in a table of plain rows
_PATH_STARTS = (os.sep, f".{os.sep}")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Table(NamedTuple):
    """A large value. `parts` has the value, and then all in it that the env could point to."""

    digest: bytes
    size: int
    parts: list[Any]


@dataclass
class Fingerprint:
    digest: bytes = b""
    size: int = 0
    parts: list[Any] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    files: list[Any] = field(default_factory=list)
    has_path: bool = False
    hides_state: bool = False  # of a generator or a file, which the digest leaves out


class Fingerprints:
    """Takes those of one moment, so that what several copies share is read once."""

    def __init__(self, live: list[Any]) -> None:
        self.live = {id(thing) for thing in live}
        self._known: dict[int, tuple[Any, Fingerprint]] = {}

    def of(self, value: Any, is_nested: bool = False) -> Fingerprint:
        if type(value) in SCALARS:
            return Fingerprint(repr(value).encode())
        if id(value) not in self._known:
            self._known[id(value)] = value, Fingerprint(hides_state=True)  # if it holds itself
            self._known[id(value)] = value, self._take(value, is_nested)
        return self._known[id(value)][1]

    def _take(self, value: Any, is_nested: bool) -> Fingerprint:
        if id(value) in self.live:
            return Fingerprint(self.of(model_numbers(value)).digest)
        try:
            if _is_numbers(value):
                array = value if type(value) in ARRAYS else value.numpy(force=True)
                size = 0 if _is_only_read_from_disk(array) else array.nbytes
                found = Fingerprint(digest_of_array(array), size, [value])
            elif _is_long(value):
                found = _of_plain_rows(value) or _Reader(self, value, is_flat=True).read()
            else:
                found = _Reader(self, value, is_flat=is_nested).read()
        except Exception:  # what cannot be pickled may raise anything, and saving tells of it
            return Fingerprint(hides_state=True)
        if found.size >= _TABLE_BYTES and not found.hides_state:
            found.tables.insert(0, Table(found.digest, found.size, found.parts))
        return found


def digest_of_array(array: np.ndarray) -> bytes:
    digest = hashlib.sha1(f"{array.dtype}{array.shape}".encode(), usedforsecurity=False)
    if _is_only_read_from_disk(array):  # it may be larger than the memory, so a sample must do
        array = array.flat[:: max(1, array.size // 256)]
    elif array.flags.f_contiguous and not array.flags.c_contiguous:
        digest.update(b"by columns")
        array = array.T
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.digest()


def _of_plain_rows(table: Any) -> Fingerprint | None:
    """Of containers that hold only text and numbers, as from a CSV or JSON file; or else None.

    It is several times as quick as `_Reader`, which calls back into Python for each item.
    """
    level, containers, has_path = [table], [], False
    for _ in range(_DEEPEST_ROWS + 1):
        if not set(map(type, level)) <= {*SCALARS, str, *_CONTAINERS}:
            return None
        paths = (x for x in level if type(x) is str and x.startswith(_PATH_STARTS))
        has_path = has_path or any(map(exists, paths))
        level = [x for x in level if type(x) in _CONTAINERS]
        containers += level
        if len(set(map(id, containers))) < len(containers):
            return None  # a graph, which marshal would write out once for each path in it
        if not (level := gc.get_referents(*level)):
            data = marshal.dumps(table, 2)  # later versions tell equal values apart by identity
            digest = hashlib.sha1(data, usedforsecurity=False).digest()
            return Fingerprint(digest, len(data), containers, has_path=has_path)
    return None


def _is_numbers(thing: Any) -> bool:
    return not thing.dtype.hasobject if type(thing) in ARRAYS else _is_of_torch(thing, "Tensor")


def _is_only_read_from_disk(array: np.ndarray) -> bool:
    return is_map(root := root_of(array)) and not root.flags.writeable


class _Reader(cloudpickle.Pickler):
    """Pickles into a hash, with a stand-in for each thing whose pickle varies by process.

    One that `is_flat` sets no container apart. Else a graph would be read once for each path in it.
    """

    def __init__(self, fingerprints: Fingerprints, value: Any, is_flat: bool) -> None:
        self._hash = hashlib.sha1(usedforsecurity=False)
        self._fingerprints, self._value = fingerprints, value
        self._found = Fingerprint(parts=[value])
        self._is_flat = is_flat
        self._sorted: dict[int, tuple[Any, ...]] = {}
        self._functions: set[FunctionType] = set()
        super().__init__(self)

    def read(self) -> Fingerprint:
        self.dump(self._value)
        self.clear_memo()
        self._found.digest = self._hash.digest()
        return self._found

    def write(self, data: Any) -> None:
        self._hash.update(data)
        self._found.size += memoryview(data).nbytes

    def persistent_id(self, thing: Any) -> Any:
        kind, found = type(thing), self._found
        if kind in SCALARS or kind is bytes:
            return None
        if kind is str:  # pickle would tell equal strings apart by their identity
            found.has_path = found.has_path or (thing.startswith(_PATH_STARTS) and exists(thing))
            return thing.encode(errors="surrogatepass")
        is_apart = not self._is_flat and thing is not self._value and _is_long(thing)
        if is_apart or id(thing) in self._fingerprints.live or _is_numbers(thing):
            return self._include(self._fingerprints.of(thing, is_nested=True))
        if kind is tuple:
            return None
        if kind in (list, dict):
            found.parts.append(thing)
            return None
        return self._stand_in(thing)

    def reducer_override(self, thing: Any) -> Any:
        if _is_pandas_column(thing, "_ndarray"):
            return type(thing), (thing._ndarray, thing.dtype)  # its pickle has a cache that fills
        return super().reducer_override(thing)

    def _stand_in(self, thing: Any) -> Any:
        found = self._found
        if isinstance(thing, np.dtype):
            return repr(thing).encode()
        if isinstance(thing, np.generic):
            return None
        if isinstance(thing, type | ModuleType):
            return thing.__name__.encode()
        if isinstance(thing, FunctionType):
            return self._of_function(thing)
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, _GENERATORS) or _is_of_torch(thing, "Generator"):
            found.hides_state = True
            return b"generator"
        if is_file(thing):
            found.hides_state = True
            found.files.append(thing)
            return b"file", size_if_only_read(thing)
        found.parts.append(thing)
        if isinstance(thing, os.PathLike):
            found.has_path = True
        if type(thing) in (set, frozenset):
            if id(thing) not in self._sorted:
                self._sorted[id(thing)] = tuple(sorted(thing, key=repr))
            return self._sorted[id(thing)]
        return None

    def _of_function(self, function: FunctionType) -> Any:
        """One that can be imported is saved by its name, and any other with its code."""
        if "<" not in function.__qualname__:
            return function.__qualname__.encode()
        if function in self._functions:  # it may refer to itself
            return b"again"
        self._functions.add(function)
        self._found.parts.append(function)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return function.__code__, function.__defaults__, *cells

    def _include(self, inner: Fingerprint) -> bytes:
        found = self._found
        found.size += inner.size
        found.parts += inner.parts
        found.tables += inner.tables
        found.files += inner.files
        found.has_path |= inner.has_path
        found.hides_state |= inner.hides_state
        return inner.digest + b"."


def _is_long(thing: Any) -> bool:
    """Whether it is a container of many items, or of small arrays that are large together."""
    if type(thing) is np.ndarray:
        return bool(thing.size >= _LONG)
    if _is_pandas_column(thing, "_pa_array"):  # as text is, where pyarrow is installed
        return len(thing) >= _LONG
    if type(thing) not in _CONTAINERS:
        return False
    if len(thing) >= _LONG:
        return True
    items = thing.values() if type(thing) is dict else thing
    are_arrays = all(type(item) is np.ndarray for item in items)
    return are_arrays and sum(item.nbytes for item in items) >= _TABLE_BYTES


def _is_pandas_column(thing: Any, store: str) -> bool:
    return type(thing).__module__.startswith("pandas.") and hasattr(thing, store)


def _is_of_torch(thing: Any, name: str) -> bool:
    return isinstance(thing, getattr(sys.modules.get("torch"), name, ()))
