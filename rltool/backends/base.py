"""What every backend offers: `compile`, and the function that it returns."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from rltool.backends.trees import flatten_each, rebuild

Array = Tensor | np.ndarray
Outputs = tuple[Tensor, ...] | dict[str, Tensor]
Function = Callable[..., Outputs]


class CompiledFunction(Protocol):
    """Its outputs are of the kind of its first array, NumPy or torch."""

    def __call__(self, *arrays: Any) -> Any:
        """Run the function once. The outputs are valid only until the next call."""

    def scan(self, *stacked: Any) -> Any:
        """Run the function for each index of the leading axis, and stack the outputs afresh."""


class Backend(Protocol):
    """A way to run functions of tensors. `name` is what really runs, and `reason` says why."""

    reason: str

    @property
    def name(self) -> str:
        """It changes if a function has to fall back to eager."""

    def compile(self, function: Function) -> CompiledFunction:
        """Wrap a function that has fixed shapes and updates its state in place.

        Its arguments are arrays, or named, nested batches of them.
        """
        return _ForBatches(function, self)

    def compile_flat(self, function: Function) -> CompiledFunction:
        """The same for a function of arrays alone, which saves a microsecond in each call."""


class _ForBatches:
    """Compiles a function of flat arrays for each structure that the arguments come in."""

    def __init__(self, function: Function, backend: Backend) -> None:
        self._function, self._backend = function, backend
        self._by_structure: dict[Hashable, CompiledFunction] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _ForBatches, (self._function, self._backend)  # a copy's constants are its own

    def __call__(self, *arrays: Any) -> Any:
        flat: list[Array] = []
        return self._compiled_for(flatten_each(arrays, flat))(*flat)

    def scan(self, *stacked: Any) -> Any:
        flat: list[Array] = []
        return self._compiled_for(flatten_each(stacked, flat)).scan(*flat)

    def _compiled_for(self, structures: tuple[Hashable, ...]) -> CompiledFunction:
        if (compiled := self._by_structure.get(structures)) is None:
            function = self._function

            def of_arrays(*arrays: Tensor) -> Outputs:
                remaining = iter(arrays)
                return function(*[rebuild(each, remaining) for each in structures])

            of_arrays.__wrapped__ = function  # type: ignore[attr-defined]
            compiled = self._by_structure[structures] = self._backend.compile_flat(of_arrays)
        return compiled


def values_of(outputs: Outputs) -> list[Tensor]:
    """The tensors that a function returned, in order."""
    return list(outputs.values() if isinstance(outputs, dict) else outputs)


def names_of(outputs: Outputs) -> tuple[str, ...] | None:
    """The keys of a dict of outputs, or None for a tuple."""
    return tuple(outputs) if isinstance(outputs, dict) else None


def packed(names: tuple[str, ...] | None, values: list[Any]) -> Any:
    """The inverse of `names_of` and `values_of`."""
    return tuple(values) if names is None else dict(zip(names, values, strict=True))


def scan_length(stacked: tuple[Array, ...]) -> int:
    """The length of the leading axis that the arguments of a scan share."""
    lengths = {len(array) for array in stacked}
    if len(lengths) != 1 or 0 in lengths:
        shapes = [tuple(array.shape) for array in stacked]
        raise ValueError(f"scan needs arguments that share a non-empty leading axis, not {shapes}")
    return lengths.pop()
