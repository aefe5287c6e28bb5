"""The reference backend: it calls the function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltool.arrays import to_device, to_numpy_together
from rltool.backends.base import Array, Backend, Function, names_of, packed, scan_length, values_of


def as_tensor(array: Array) -> Tensor:
    """A tensor on the array's own memory, unless torch cannot view that memory."""
    if isinstance(array, Tensor):
        return array.detach()
    array = np.asarray(array)
    viewable = array.flags.writeable and all(
        stride >= 0 and stride % array.itemsize == 0 for stride in array.strides
    )
    return torch.from_numpy(array if viewable else array.copy())


class EagerStep:
    """A function, with its arguments moved to the device and its outputs brought back."""

    def __init__(self, function: Function, device: torch.device) -> None:
        self._function = function
        self._device = device

    def __call__(self, *arrays: Array) -> Any:
        outputs = self._function(*self._to_device(arrays))
        return packed(names_of(outputs), _like_first(arrays, values_of(outputs)))

    def scan(self, *stacked: Array) -> Any:
        tensors = self._to_device(stacked)
        rows, length = [], scan_length(stacked)
        for index in range(length):
            outputs = self._function(*(tensor[index] for tensor in tensors))
            row = [value.detach() for value in values_of(outputs)]
            # An output may alias state that the next iteration changes.
            rows.append([value.clone() for value in row] if index + 1 < length else row)
        columns = [torch.stack(column) for column in zip(*rows, strict=True)]
        return packed(names_of(outputs), _like_first(stacked, columns))

    def _to_device(self, arrays: tuple[Array, ...]) -> list[Tensor]:
        return [to_device(as_tensor(array), self._device) for array in arrays]


def _like_first(arrays: tuple[Array, ...], values: list[Tensor]) -> list[Any]:
    if arrays and not isinstance(arrays[0], Tensor):
        return to_numpy_together(values)
    return [value.detach() for value in values]


class EagerBackend(Backend):
    """Plain PyTorch, on any device and for any module."""

    name = "eager"

    def __init__(self, device: torch.device, reason: str) -> None:
        self.reason = reason
        self._device = device

    def compile_flat(self, function: Function) -> EagerStep:
        return EagerStep(function, self._device)
