"""An env's state as bytes, which refer to whatever a fresh env brings along by its place there."""

import copy
import io
import os
import pickle
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from rltool.envs.snapshots.fingerprints import ARRAYS, SCALARS, Fingerprint, Table, digest_of_array
from rltool.envs.snapshots.handles import Bookmark, describe_map, exists, is_file, is_map, root_of
from rltool.envs.snapshots.layers import HarmfulRestore, NoSnapshot, is_rebuilt_by_pickle

byte_bounds = getattr(np.lib, "array_utils", np).byte_bounds  # NumPy 2 has moved it

Attribute = tuple[int, str]  # the number of a layer, and a name in its state
FingerprintsByAttribute = dict[Attribute, Fingerprint]
TableKey = tuple[Attribute, bytes, int]  # with its digest, and how many equal ones came before


class Writer(cloudpickle.Pickler):
    """Leaves out the `live` objects, files, maps and the `tables`.

    Unlike pickle's own, it takes lambdas. `paths` gathers those in the state that exist.
    """

    def __init__(
        self,
        file: io.BytesIO,
        live: list[Any],
        fingerprints: FingerprintsByAttribute,
        tables: dict[TableKey, Table],
    ) -> None:
        super().__init__(file)
        self.paths: set[str] = set()
        self._references: dict[int, Any] = {id(thing): place for place, thing in enumerate(live)}
        self._file_places: dict[int, tuple[Attribute, int]] = {}
        self._arrays_by_root: dict[int, list[np.ndarray]] = defaultdict(list)
        for attribute, found in fingerprints.items():
            for number, each in enumerate(found.files):
                self._file_places.setdefault(id(each), (attribute, number))
        for key, table in tables.items():
            if id(table.parts[0]) not in self._references:
                self._leave_out(key, table.parts)

    def _leave_out(self, key: TableKey, parts: list[Any]) -> None:
        for number, part in enumerate(parts):
            self._references.setdefault(id(part), ("part", key, number))
            if type(part) in ARRAYS and part.flags.forc and not part.dtype.hasobject:
                self._arrays_by_root[id(root_of(part))].append(part)

    def persistent_id(self, thing: Any) -> Any:
        kind = type(thing)
        if kind in SCALARS:
            return None
        if (reference := self._references.get(id(thing))) is not None:
            return reference
        if kind in ARRAYS:
            return self._of_array(thing)
        if (kind is str and os.sep in thing) or isinstance(thing, PurePath):
            self._note_path(thing)
        elif kind is not str and is_file(thing):
            bookmark = Bookmark.of(thing)
            if bookmark.opening:
                self._note_path(bookmark.name)
            return "file", id(thing), self._file_places.get(id(thing)), tuple(bookmark)
        return None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, gymnasium.Env | EzPickle) and is_rebuilt_by_pickle(thing):
            raise NoSnapshot(
                f"the env holds a {type(thing).__name__}, and pickling that keeps only its "
                "constructor's arguments"
            )
        if type(thing).__module__ == "tempfile":
            raise NoSnapshot("the env holds a temporary file or folder, which ends with it")
        return super().reducer_override(thing)

    def _note_path(self, path: str | PurePath) -> None:
        if exists(path):
            self.paths.add(os.fspath(path))

    def _of_array(self, array: np.ndarray) -> Any:
        if is_map(array):
            digest = digest_of_array(array) if array.flags.writeable else None
            return "map", id(array), describe_map(array), digest
        root = root_of(array)
        for whole in [root] if is_map(root) else self._arrays_by_root.get(id(root), ()):
            (start, end), (low, high) = byte_bounds(whole), byte_bounds(array)
            if start <= low < high <= end:
                offset = array.ctypes.data - start
                form = array.shape, array.dtype, offset, array.strides, array.flags.writeable
                return "view", whole, *form
        return None


class Loader(pickle.Unpickler):
    """Changes nothing in the env. `positions` gathers where its files are to go on."""

    def __init__(
        self,
        file: io.BytesIO,
        live: list[Any],
        fingerprints: FingerprintsByAttribute,
        spares: dict[TableKey, Table],
    ) -> None:
        super().__init__(file)
        self.positions: list[tuple[Any, int]] = []
        self._live, self._fingerprints = live, fingerprints
        self._tables = spares | dict(tables_in(fingerprints))
        self._loaded: dict[Any, Any] = {}
        self._lent: set[int] = set()

    def persistent_load(self, reference: Any) -> Any:
        if isinstance(reference, int):
            return self._live[reference]
        kind, *details = reference
        if kind == "view":
            return _view(*details)
        key = reference if kind == "part" else details.pop(0)
        if key not in self._loaded:
            load: Any = {"part": self._part, "file": self._file, "map": _map}[kind]
            self._loaded[key] = load(*details)
        return self._loaded[key]

    def _part(self, key: TableKey, number: int) -> Any:
        if key not in self._tables:
            layer, name = key[0]
            kind = type(self._live[layer]).__name__
            raise HarmfulRestore(f"the data in {kind}.{name} is not what the run had")
        part = self._tables[key].parts[number]
        if id(part) in self._lent:  # the saved env had two, and may yet change one of them
            return copy.deepcopy(part)
        self._lent.add(id(part))
        return part

    def _file(self, place: tuple[Attribute, int] | None, fields: tuple[Any, ...]) -> Any:
        bookmark, own = Bookmark(*fields), None
        if place is not None:
            attribute, number = place
            files = self._fingerprints.get(attribute, Fingerprint()).files
            own = files[number] if number < len(files) else None
        file = bookmark.find(own)
        if bookmark.position is not None:
            self.positions.append((file, bookmark.position))
        return file


def tables_in(fingerprints: FingerprintsByAttribute) -> Iterator[tuple[TableKey, Table]]:
    for attribute, found in fingerprints.items():
        counts: dict[bytes, int] = defaultdict(int)
        for table in found.tables:
            yield (attribute, table.digest, counts[table.digest]), table
            counts[table.digest] += 1


def _map(arguments: dict[str, Any], digest: bytes | None) -> np.ndarray:
    name = Path(arguments["filename"])
    size = arguments["offset"] + np.prod(arguments["shape"]) * arguments["dtype"].itemsize
    if name.is_file() and name.stat().st_size >= size:
        array: np.ndarray = np.memmap(**arguments)
        if digest is None or digest == digest_of_array(array):
            return array
    raise HarmfulRestore(f"{name}, which the env had mapped into memory, is gone or has changed")


def _view(
    whole: np.ndarray, shape: Any, dtype: Any, offset: int, strides: Any, is_writeable: bool
) -> np.ndarray:
    view = np.ndarray(shape, dtype, whole.ravel("K").view(np.uint8), offset, strides)
    view.flags.writeable &= is_writeable
    return view
