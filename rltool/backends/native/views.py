"""Buffers, and strided views of them. A view's offset and strides count elements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch

Shape = tuple[int, ...]

ITEM_BYTES = {"float": 4, "int": 8, "byte": 1}


@dataclass(eq=False, slots=True)
class Buffer:
    """A run of memory. One with no address is a temporary, which gets its place last of all.

    `kind` is how it stores its elements: temporaries hold truth values and bytes as floats.
    Unless it is `overwritten`, no element changes once it has a value.
    """

    dtype: torch.dtype
    kind: str
    size: int
    address: int | None = None
    overwritten: bool = False

    @property
    def is_temporary(self) -> bool:
        return self.address is None


def contiguous_strides(shape: Sequence[int]) -> Shape:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


@dataclass(slots=True, unsafe_hash=True)
class View:
    """Methods that have a namesake in torch do what it does."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements are one run of memory, in some order of the axes."""
        expected = 1
        for stride, length in sorted(zip(self.strides, self.shape, strict=True)):
            if length > 1 and stride != expected:
                return False
            expected *= length
        return True

    @property
    def is_whole(self) -> bool:
        """Whether the view has each element of its buffer once."""
        return self.size == self.buffer.size and self.is_dense

    def has_strides(self, strides: Sequence[int]) -> bool:
        """The stride of an axis of length 1 does not matter."""
        axes = zip(self.shape, self.strides, strides, strict=True)
        return all(length == 1 or own == other for length, own, other in axes)

    def as_strided(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> Self:
        return type(self)(self.buffer, self.offset + shift, tuple(shape), tuple(strides))

    def moved(self, buffer: Buffer, shift: int = 0) -> Self:
        """The same view of another buffer."""
        return type(self)(buffer, self.offset + shift, self.shape, self.strides)

    def expand(self, shape: Shape) -> Self:
        if shape == self.shape:
            return self
        strides = [0] * len(shape)
        for dim in range(-self.ndim, 0):
            if self.shape[dim] != 1:
                # Kernels trust their operands, so a wrong shape would reach beyond a buffer.
                if self.shape[dim] != shape[dim]:
                    raise ValueError(f"{self.shape} does not broadcast to {shape}")
                strides[dim] = self.strides[dim]
        return self.as_strided(shape, strides)

    def permute(self, dims: Sequence[int]) -> Self:
        """Axes that are left out stay at their first index."""
        return self.as_strided([self.shape[d] for d in dims], [self.strides[d] for d in dims])

    def t(self) -> Self:
        return self.permute((1, 0))

    def narrow(self, dim: int, start: int, length: int, step: int = 1) -> Self:
        shape, strides = list(self.shape), list(self.strides)
        shape[dim], strides[dim] = length, strides[dim] * step
        return self.as_strided(shape, strides, start * self.strides[dim])

    def select(self, dim: int, index: int) -> Self:
        return self.narrow(dim, index % self.shape[dim], 1).squeeze([dim % self.ndim])

    def squeeze(self, dims: Sequence[int]) -> Self:
        return self.permute([dim for dim in range(self.ndim) if dim not in dims])

    def unsqueeze(self, dim: int) -> Self:
        dim %= self.ndim + 1
        shape, strides = self.shape, self.strides
        return self.as_strided((*shape[:dim], 1, *shape[dim:]), (*strides[:dim], 0, *strides[dim:]))


def merged_axes(views: Sequence[View], order: Sequence[int]) -> list[tuple[int, Shape]]:
    """Those axes of equally shaped views, in that order, joined wherever every view allows it.

    Each is a length, and a stride for each view.
    """
    axes: list[tuple[int, Shape]] = []
    for dim in order:
        length = views[0].shape[dim]
        if length == 1:
            continue
        strides = tuple(view.strides[dim] for view in views)
        if axes and axes[-1][1] == tuple(stride * length for stride in strides):
            length *= axes.pop()[0]
        axes.append((length, strides))
    return axes
