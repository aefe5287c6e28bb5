"""A memory's storage: NumPy arrays on the CPU, where calls are cheap, and tensors elsewhere."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch

from rltool.arrays import Array, is_tensor, to_device, to_numpy, torch_dtype


class Format(NamedTuple):
    """Of one env's value at one step."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, buffer: Array) -> Self:
        return cls(tuple(buffer.shape[2:]), to_numpy(buffer[:0]).dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def zeros(self, steps: int, num_envs: int, device: torch.device) -> Array:
        shape = (steps, num_envs, *self.shape)
        if uses_numpy(device):
            return np.zeros(shape, self.dtype)  # takes up no RAM until it is written
        return torch.zeros(shape, dtype=torch_dtype(self.dtype), device=device)

    def __str__(self) -> str:
        return f"{self.dtype} of shape {self.shape}"


def uses_numpy(device: torch.device) -> bool:
    return device.type == "cpu"


def flatten(buffer: Array) -> Array:
    """A view in which env `row` of `slot` is entry `slot * num_envs + row`."""
    return buffer.reshape(buffer.shape[0] * buffer.shape[1], *buffer.shape[2:])


def take(entries: Array, index: np.ndarray) -> Array:
    if type(entries) is np.ndarray:
        return entries.take(index, 0)
    return entries[to_device(index, entries.device)]


def write(buffer: Array, where: int | slice, value: Array) -> None:
    if is_tensor(buffer):
        buffer[where] = to_device(value, buffer.device, buffer.dtype).detach()
    else:
        buffer[where] = to_numpy(value)
