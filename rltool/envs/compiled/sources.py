"""All that a user's functions draw on: helpers, which are compiled too, and frozen constants."""

import dis
import enum
import hashlib
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit

from rltool.errors import UsageError

_KNOWN_TO_NUMBA = {"builtins", "cmath", "heapq", "math", "numba", "numpy", "operator"}
_OWN_STREAMS = ("random", "numpy.random")


class Sources:
    """Makes Numba's twins of functions, and a `digest` that changes with whatever they use.

    Numba's own cache would miss an edit to a constant, or to a helper in another file.
    """

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.twins: dict[FunctionType, Any] = {}

    def twin_of(self, value: Any) -> Any:
        """The function as one that Numba compiles; anything else as it is."""
        function = getattr(value, "py_func", value)  # under the user's own @njit
        if not isinstance(function, FunctionType) or _is_known(function.__module__):
            self._note(value)
            return value
        if function not in self.twins:
            self._add_twin(function)
        self._note(list(self.twins).index(function))
        return self.twins[function]

    def place_of(self, attribute: str) -> tuple[str, int] | None:
        """The file and the line of its first use."""
        for code in (each for function in self.twins for each in _codes_in(function.__code__)):
            for use in dis.get_instructions(code):
                if use.argval == attribute and use.positions and use.positions.lineno:
                    return code.co_filename, use.positions.lineno
        return None

    def _add_twin(self, function: FunctionType) -> None:
        code, names = function.__code__, {"__builtins__": function.__globals__["__builtins__"]}
        cells = tuple(CellType() for _ in code.co_freevars)
        twin = FunctionType(code, names, function.__name__, function.__defaults__, cells)
        self.twins[function] = njit(twin, boundscheck=True, error_model="numpy")
        self._note(function.__defaults__)
        attributes = {name for each in _codes_in(code) for name in each.co_names}
        for each in _codes_in(code):
            constants = [x for x in each.co_consts if not isinstance(x, CodeType)]
            self._note((each.co_code, each.co_exceptiontable, each.co_names, *constants))
            for name, attribute, line in _globals_in(each):
                if name in function.__globals__:
                    _refuse_own_stream(function.__globals__[name], attribute, code, line)
                    names[name] = self._stand_in(function.__globals__[name], attributes, set())
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._stand_in(original.cell_contents, attributes, set())

    def _stand_in(self, value: Any, attributes: set[str], seen: set[ModuleType]) -> Any:
        if not isinstance(value, ModuleType) or _is_known(value.__name__) or value in seen:
            return self.twin_of(value)
        module = ModuleType(value.__name__)
        for name in sorted(attributes & vars(value).keys()):
            setattr(module, name, self._stand_in(vars(value)[name], attributes, seen | {value}))
        return module

    def _note(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self.digest.update(value.tobytes())
            value = value.dtype.descr, value.shape
        elif isinstance(value, enum.EnumMeta):
            value = list(value)
        elif isinstance(value, tuple):
            for item in value:
                self._note(item)
            value = len(value), getattr(value, "_fields", None)
        elif isinstance(value, frozenset):
            value = sorted(map(repr, value))
        elif callable(value) and hasattr(value, "__name__"):
            value = value.__name__, getattr(value, "_fields", None)
        self.digest.update(repr(value).encode())


def _is_known(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _KNOWN_TO_NUMBA


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _globals_in(code: CodeType) -> Iterator[tuple[str, Any, int | None]]:
    """Each that is read, with the attribute that is taken of it, if any, and the line."""
    for read, following in pairwise(dis.get_instructions(code)):
        if read.opname == "LOAD_GLOBAL":
            is_attribute = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
            line = read.positions.lineno if read.positions else None
            yield read.argval, following.argval if is_attribute else None, line


def _refuse_own_stream(value: Any, attribute: str | None, code: CodeType, line: int | None) -> None:
    used = np.random if value is np and attribute == "random" else value
    owner = type(getattr(used, "__self__", None)).__module__
    if any(
        used is sys.modules[name] or f"{owner}.".startswith(f"{name}.") for name in _OWN_STREAMS
    ):
        raise UsageError(
            f"{code.co_filename}, line {line}, draws from a global random stream, which no seed "
            "would reach in compiled code.\nDraw from the function's argument random."
        )
