"""A digest of what an object holds, which is the same in every process that holds the same."""

import copyreg
import dis
import hashlib
import sys
from collections.abc import Iterator, Sequence
from functools import reduce
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from rltool.arrays import is_tensor

_ATOMS = (type(None), bool, int, float, complex, str, type(Ellipsis))
# Using an env or a table fills these, and leaves it the same env or table.
_INCIDENTAL = ("_np_random", "_np_random_seed", "_cached_spec", "_cache", "_abc_impl")
_END = object()


class Digest(NamedTuple):
    text: str
    is_whole: bool  # It is false where a part, such as a connection, does not show its content.
    modules: list[str]  # Those whose code it names.


def digest_of(value: Any) -> Digest:
    """Code that cannot be imported counts with its instructions and the globals that they read."""
    digest, is_whole, waiting = hashlib.sha256(), True, [value]
    modules: set[str] = set()
    seen: dict[int, tuple[int, Any]] = {}  # Each is held, so that no other object gets its id.
    while waiting:
        thing = waiting.pop()
        if thing is _END:
            digest.update(b")")
        elif type(thing) in _ATOMS:
            digest.update(ascii(thing).encode() + b",")
        elif type(thing) in (bytes, bytearray, memoryview):
            digest.update(b"%d:" % len(thing))
            digest.update(thing)
        elif id(thing) in seen:
            digest.update(b"@%d," % seen[id(thing)][0])
        else:
            if not isinstance(thing, tuple | np.dtype):  # Equal ones are shared by chance.
                seen[id(thing)] = len(seen), thing
            modules.update(_module_of(thing))
            try:
                parts = _parts(thing)
            except Exception:  # What cannot be pickled may raise anything.
                parts, is_whole = [id(thing)], False
            digest.update(type(thing).__name__.encode() + b"(")
            waiting += [_END, *reversed(parts)]
    return Digest(digest.hexdigest(), is_whole, sorted(modules))


def _module_of(thing: Any) -> list[str]:
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    is_imported = isinstance(thing, type | FunctionType) and can_be_imported(thing)
    return [thing.__module__] if is_imported else []


def can_be_imported(code: Any) -> bool:
    """Whether another process finds this class or function by its name."""
    try:
        found = reduce(getattr, code.__qualname__.split("."), sys.modules[code.__module__])
    except (AttributeError, KeyError):
        return False
    return found is code and code.__module__ != "__main__"


def _parts(thing: Any) -> Sequence[Any]:
    if type(thing) in (list, tuple):
        return thing
    if type(thing) in (dict, MappingProxyType):
        return [pair for pair in thing.items() if not _is_incidental(pair[0])]
    if type(thing) in (set, frozenset):
        return sorted(digest_of(item).text if type(item) is not str else item for item in thing)
    if isinstance(thing, np.dtype):
        return [repr(thing)]
    if is_tensor(thing) and not isinstance(thing, type):
        return [str(thing.dtype), thing.numpy(force=True)]
    if type(thing) in (np.ndarray, np.memmap):
        flat = np.ascontiguousarray(thing).reshape(-1)
        content = flat.tolist() if thing.dtype.hasobject else flat.view(np.uint8).data
        return [thing.dtype, thing.shape, content]
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    return _parts_of_code(thing) or _parts_in_pickle(thing)


def _is_incidental(key: Any) -> bool:
    return type(key) is str and key in _INCIDENTAL


def _parts_of_code(code: Any) -> Sequence[Any]:
    if isinstance(code, type | FunctionType) and can_be_imported(code):
        return [code.__module__, code.__qualname__]
    if isinstance(code, type):
        members = vars(code).items()
        return [code.__name__, code.__bases__, {k: v for k, v in members if _is_written(k, v)}]
    if isinstance(code, FunctionType):
        cells = [cell.cell_contents for cell in code.__closure__ or ()]
        read = sorted(set(_globals_read_by(code.__code__)) & code.__globals__.keys())
        values = [code.__globals__[name] for name in read]
        return [code.__code__, code.__defaults__, code.__kwdefaults__, cells, values]
    if isinstance(code, CodeType):
        return [code.co_code, code.co_consts, code.co_names, code.co_varnames]
    if isinstance(code, staticmethod | classmethod):
        return [code.__func__]
    if isinstance(code, property):
        return [code.fget, code.fset]
    return [code.func] if type(code).__name__ == "cached_property" else []


def _is_written(name: str, member: Any) -> bool:
    """Python adds members of its own to a class, some of them only once it is used."""
    is_method = isinstance(member, FunctionType | classmethod | staticmethod)
    return is_method or not name.startswith("__")


def _globals_read_by(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read_by(constant)


def _parts_in_pickle(thing: Any) -> Sequence[Any]:
    reducer = copyreg.dispatch_table.get(type(thing))
    reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
