"""The backend itself: it captures a function when it is first called, or falls back to eager."""

import functools
import logging
import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltool.backends.base import Array, Backend, Function, packed, scan_length
from rltool.backends.capturing import CaptureError, garbage_collector_paused, name_of
from rltool.backends.eager import EagerStep, as_tensor
from rltool.backends.native.check import check
from rltool.backends.native.library import Library, load_library
from rltool.backends.native.machine import IS_ARM
from rltool.backends.native.passes import without_dead_code
from rltool.backends.native.program import Program
from rltool.backends.native.recorder import record
from rltool.backends.native.tape import CONVOLUTIONS, Tape
from rltool.backends.native.windows import multiply_adds
from rltool.backends.threads import kernel_threads
from rltool.errors import UsageError

# On Apple's chips PyTorch multiplies large matrices in units that the kernels cannot reach.
_HAS_MATRIX_UNITS = sys.platform == "darwin" and IS_ARM
_LARGE_PRODUCTS = 2e6  # multiply-adds for each operation that PyTorch would dispatch
# A convolution's kernel fills whole vectors with channels. A depthwise one has a single channel.
_MOST_WASTE, _THIN_CONVOLUTIONS = 4, 5e7  # times the needed multiply-adds; and their number

_form_of = attrgetter("shape", "dtype")


class NativeBackend(Backend):
    """Unless it is `strict`, a function that cannot be captured runs in PyTorch."""

    def __init__(self, reason: str, strict: bool) -> None:
        self.reason, self._strict = reason, strict
        self._captured = self._fell_back = False
        _load_once()  # now, so that a first run's compilation is not taken for training time

    @property
    def name(self) -> str:
        if not self._fell_back:
            return "native"
        return "native+eager" if self._captured else "eager"

    def compile_flat(self, function: Function) -> "NativeStep":
        return NativeStep(function, self)

    @garbage_collector_paused()  # it would walk through all of PyTorch, several times
    def capture(self, function: Function, arrays: Sequence[Array]) -> Program | None:
        """A program for arguments like these, or None if PyTorch is to run the function."""
        arguments = [
            as_tensor(x).cpu().clone(memory_format=torch.contiguous_format) for x in arrays
        ]
        name = name_of(function)
        try:
            recording = record(function, arguments)
            if not self._strict and (work := _work_for_pytorch(recording.tape)):
                self.reason = f"PyTorch is faster here for the {work} of {name}"
                self._fell_back = True
                return None
            program = Program(recording, _kernels(), kernel_threads())
            check(program, function, recording)
        except CaptureError as error:
            cause = f"{name} {error}"
            if self._strict:
                raise UsageError(
                    f"backend=native cannot run: {cause}. Use backend=auto or eager."
                ) from None
            logging.getLogger("rltool").warning("Falling back to eager PyTorch: %s.", cause)
            self.reason, self._fell_back = cause, True
            return None
        self._captured = True
        return program


def _kernels() -> Library:
    if isinstance(library := _load_once(), Exception):
        cause = str(library).strip().partition("\n")[0]
        raise CaptureError(f"needs kernels, which do not build on this machine ({cause})")
    return library


@functools.cache
def _load_once() -> Library | Exception:
    try:
        return load_library()
    except Exception as error:  # Numba and LLVM fail in many ways, and training can do without.
        return error


def _work_for_pytorch(tape: Tape) -> str | None:
    """What this tape has so much of that PyTorch would be faster, if anything."""
    instructions = without_dead_code(tape.instructions)
    convolutions = [multiply_adds(each) for each in instructions if each.kernel in CONVOLUTIONS]
    needed, made = (sum(counts[side] for counts in convolutions) for side in (0, 1))
    if made > max(_MOST_WASTE * needed, _THIN_CONVOLUTIONS):
        return "convolutions of few channels"
    products = (each for each in instructions if each.kernel == "multiply")
    work = needed + sum(each.out.size * each.inputs[1].shape[1] for each in products)
    is_large = work > _LARGE_PRODUCTS * len(tape.instructions)
    return "large products" if _HAS_MATRIX_UNITS and is_large else None


class _Route:
    """A program, and how arguments and outputs of one mix of kinds get to it and from it."""

    def __init__(self, program: Program, arrays: Sequence[Array]) -> None:
        self.program = program
        self.takes_tensors = any(isinstance(array, Tensor) for array in arrays)
        self.gives_tensors = not arrays or isinstance(arrays[0], Tensor)
        self.outputs = self.packed(program.outputs)

    def packed(self, arrays: list[np.ndarray]) -> Any:
        values = list(map(torch.from_numpy, arrays)) if self.gives_tensors else arrays
        return packed(self.program.names, values)


class NativeStep:
    """A function, with a program for each set of argument shapes and dtypes that it has met."""

    def __init__(self, function: Function, backend: NativeBackend) -> None:
        self._function, self._backend = function, backend
        self._eager, self._fell_back = EagerStep(function, torch.device("cpu")), False
        self._programs: dict[tuple[Any, ...], Program] = {}
        self._routes: dict[tuple[Any, ...], _Route] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy captures afresh, since programs hold the addresses of the original's state.
        return NativeStep, (self._function, self._backend)

    def __call__(self, *arrays: Any) -> Any:
        key = tuple(map(_form_of, arrays))
        route = self._routes.get(key)
        if route is None or route.program.is_stale():
            route = self._add_route(key, arrays)
            if route is None:
                return self._eager(*arrays)
        program = route.program
        program.run_on(_as_numpy(arrays) if route.takes_tensors else arrays)
        return route.outputs if program.names is None else route.outputs.copy()

    def scan(self, *stacked: Any) -> Any:
        key = ("scan", *map(_form_of, stacked))
        route = self._routes.get(key)
        if route is None or route.program.is_stale():
            scan_length(stacked)
            route = self._add_route(key, [stack[0] for stack in stacked])
            if route is None:
                return self._eager.scan(*stacked)
        arrays = _as_numpy(stacked) if route.takes_tensors else stacked
        return route.packed(route.program.scan(arrays))

    def program_for(self, *arrays: Array) -> Program | None:
        """What a call with such arguments would run, or None where that is PyTorch."""
        route = self._add_route(tuple(map(_form_of, arrays)), arrays)
        return route.program if route else None

    def _add_route(self, key: tuple[Any, ...], arrays: Sequence[Array]) -> _Route | None:
        """Captures the function, unless a program has met these arguments as other kinds."""
        if self._fell_back:
            return None
        signature = tuple((tuple(x.shape), as_tensor(x).dtype) for x in arrays)
        program = self._programs.get(signature)
        if program is None or program.is_stale():
            program = self._backend.capture(self._function, arrays)
        if program is None:
            self._fell_back = True
            return None
        self._programs[signature], self._routes[key] = program, _Route(program, arrays)
        return self._routes[key]


def _as_numpy(arrays: Sequence[Array]) -> list[np.ndarray]:
    return [x.numpy(force=True) if isinstance(x, Tensor) else x for x in arrays]
