"""Copies, joins, gathers and scatters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rltool.backends.capturing import CaptureError
from rltool.backends.native.operations.arithmetic import scaled, where
from rltool.backends.native.operations.registry import IN_PLACE_LOWERINGS, LOWERINGS, lowers
from rltool.backends.native.tape import Operand, Value, broadcast_shape
from rltool.backends.native.views import ITEM_BYTES, Shape

# The recorder converts each result to the dtype and layout that torch gave it.
LOWERINGS.update(
    clone=lambda x, **_: x,
    _to_copy=lambda x, **_: x,
    copy=lambda x, source, non_blocking=False: source,
    fill=lambda x, value: x.tape.convert(value, x.dtype),
    zero=lambda x: x.tape.convert(0, x.dtype),
)


@lowers
def cat(parts: Sequence[Value], dim: int = 0) -> Value:
    dtype = parts[0].dtype
    for part in parts:
        dtype = torch.promote_types(dtype, part.dtype) if part.dtype != dtype else dtype
    parts = [part if part.dtype == dtype else part.to(dtype) for part in parts if part.size]
    shape = list(parts[0].shape)
    shape[dim] = sum(part.shape[dim] for part in parts)
    out, start = parts[0].tape.temporary(shape, dtype), 0
    for part in parts:
        out.narrow(dim, start, part.shape[dim]).fill_from(part)
        start += part.shape[dim]
    return out


@lowers
def stack(parts: Sequence[Value], dim: int = 0) -> Value:
    first, step = parts[0], parts[-1].offset - parts[len(parts) - 2].offset
    if step and all(x == first.moved(first.buffer, i * step) for i, x in enumerate(parts)):
        # Slices of one tensor, as after `unbind`: their stack is a view of it.
        dim %= first.ndim + 1
        shape, strides = list(first.shape), list(first.strides)
        shape[dim:dim], strides[dim:dim] = [len(parts)], [step]
        return first.as_strided(shape, strides)
    return cat([part.unsqueeze(dim) for part in parts], dim)


@lowers
def repeat(x: Value, repeats: Sequence[int]) -> Value:
    x = x.expand((1,) * (len(repeats) - x.ndim) + x.shape)
    axes = list(zip(repeats, x.shape, x.strides, strict=True))
    out = x.tape.temporary([times * length for times, length, _ in axes], x.dtype)
    shape = [n for times, length, _ in axes for n in (times, length)]
    tiled = x.as_strided(shape, [s for _, _, stride in axes for s in (0, stride)]).clone()
    return tiled.as_strided(out.shape, out.strides)


@lowers
def flip(x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.ndim else ():
        x = x.narrow(dim, x.shape[dim] - 1, x.shape[dim], -1)
    return x


@lowers
def roll(x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    if not dims:
        flat = x.clone()
        return roll(flat.as_strided([x.size], [1]), shifts, [0]).as_strided(x.shape, flat.strides)
    for shift, dim in zip(shifts, dims, strict=True):
        length = x.shape[dim]
        cut = -shift % length
        x = cat([x.narrow(dim, cut, length - cut), x.narrow(dim, 0, cut)], dim)
    return x


@lowers
def constant_pad_nd(x: Value, padding: Sequence[int], value: float = 0) -> Value:
    """The padding is a pair for each axis, from the last. A negative amount crops."""
    for dim, before, after in zip(
        reversed(range(x.ndim)), padding[::2], padding[1::2], strict=False
    ):
        start, length = max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0)
        filler = x.tape.convert(value, x.dtype).expand(x.shape)
        left, right = (filler.narrow(dim, 0, max(amount, 0)) for amount in (before, after))
        x = cat([left, x.narrow(dim, start, length), right], dim) if before or after else x
    return x


@lowers
def tril(x: Value, diagonal: int = 0) -> Value:
    kept = np.tri(x.shape[-2], x.shape[-1], diagonal)
    return where(x.tape.literal(kept, torch.bool), x, False)


@lowers
def triu(x: Value, diagonal: int = 0) -> Value:
    dropped = np.tri(x.shape[-2], x.shape[-1], diagonal - 1)
    return where(x.tape.literal(dropped, torch.bool), False, x)


@lowers
def select_backward(grad: Value, shape: Sequence[int], dim: int, index: int) -> Value:
    out = grad.tape.full(shape, 0, grad.dtype)
    out.select(dim, index).assign(grad)
    return out


@lowers
def slice_backward(
    grad: Value, shape: Sequence[int], dim: int, start: int, end: int, step: int
) -> Value:
    if grad.shape == tuple(shape):
        return grad
    out = grad.tape.full(shape, 0, grad.dtype)
    out.narrow(dim, range(shape[dim])[start:end].start, grad.shape[dim], step).assign(grad)
    return out


@lowers
def diagonal_backward(
    grad: Value, shape: Sequence[int], offset: int, dim1: int, dim2: int
) -> Value:
    out = grad.tape.full(shape, 0, grad.dtype)
    dim1, dim2 = dim1 % out.ndim, dim2 % out.ndim
    corner = out.narrow(dim2 if offset > 0 else dim1, abs(offset), 1).squeeze([dim1, dim2])
    strides = (*corner.strides, out.strides[dim1] + out.strides[dim2])
    corner.as_strided(grad.shape, strides).assign(grad)
    return out


@lowers
def diag_embed(x: Value, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    shape = list(x.shape[:-1])
    for dim in sorted((dim1 % (x.ndim + 1), dim2 % (x.ndim + 1))):
        shape.insert(dim, x.shape[-1] + abs(offset))
    return diagonal_backward(x, shape, offset, dim1, dim2)


class _Selection:
    """Elements of `x`, picked by an index for each of some adjacent axes.

    `base` steps through the other axes, and `offsets` adds the bytes that the indices ask for.
    """

    def __init__(self, x: Value, indices: dict[int, Value], wraps: bool = False) -> None:
        tape, shape = x.tape, broadcast_shape(list(indices.values()))
        self.offsets = tape.convert(0, torch.int64)
        for dim, index in indices.items():
            if index.dtype != torch.int64:
                raise CaptureError("indexes with a mask, so its shapes depend on values")
            length = x.shape[dim]
            numbers = (-length if wraps else 0, length, x.strides[dim] * ITEM_BYTES[x.buffer.kind])
            inputs = self.offsets.expand(shape), index.expand(shape)
            out = tape.temporary(shape, torch.int64)
            self.offsets = tape.emit("locate", out, *inputs, numbers=numbers)
        self.base = x

    @classmethod
    def along(cls, x: Value, dim: int, index: Value) -> "_Selection":
        """As `gather` picks: each element has an index of its own."""
        if x.ndim != index.ndim or not x.ndim:
            raise CaptureError("gathers or scatters with a 0-dimensional tensor")
        selection = cls(x, {dim: index})
        selection.base = x.as_strided(index.shape, x.narrow(dim, 0, 1, 0).strides)
        return selection

    @classmethod
    def of_slices(cls, x: Value, indices: Sequence[Value | None], wraps: bool) -> "_Selection":
        """As `x[indices]` picks."""
        given = {dim: index for dim, index in enumerate(indices) if index is not None}
        first, last = min(given), max(given)
        if last - first >= len(given):
            raise CaptureError("indexes axes that are not adjacent")
        selection = cls(x, given, wraps)
        offsets, after = selection.offsets, x.ndim - last - 1
        shape: Shape = (*x.shape[:first], *offsets.shape, *x.shape[last + 1 :])
        strides = (*x.strides[:first], *[0] * offsets.ndim, *x.strides[last + 1 :])
        selection.base = x.as_strided(shape, strides)
        selection.offsets = offsets.as_strided(
            shape, (*[0] * first, *offsets.strides, *[0] * after)
        )
        return selection

    def read(self) -> Value:
        out = self.base.tape.temporary(self.base.shape, self.base.dtype)
        return out.tape.emit("gather", out, self.base, self.offsets)

    def write(self, source: Operand, accumulate: bool) -> None:
        base = self.base
        if accumulate and base.dtype in (torch.bool, torch.uint8):
            raise CaptureError(f"accumulates into {base.dtype}")
        source = base.tape.convert(source, base.dtype).expand(base.shape)
        base.buffer.overwritten = True
        base.tape.emit("scatter", base, source, self.offsets, numbers=(int(accumulate),))


def _on_axis(x: Value, dim: int, index: Value) -> _Selection:
    if not x.ndim:
        raise CaptureError("indexes a 0-dimensional tensor")
    index = index if index.ndim else index.unsqueeze(0)
    return _Selection.of_slices(x, [*[None] * (dim % x.ndim), index], wraps=False)


@lowers
def gather(x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    return _Selection.along(x, dim, index).read()


@lowers
def index_select(x: Value, dim: int, index: Value) -> Value:
    return _on_axis(x, dim, index).read()


@lowers
def embedding(weight: Value, indices: Value, *_: Any) -> Value:
    return _Selection.of_slices(weight, [indices], wraps=False).read()


@lowers
def embedding_dense_backward(
    grad: Value, indices: Value, rows: int, padding_index: int, by_frequency: bool
) -> Value:
    if by_frequency:
        raise CaptureError("scales an embedding's gradient by frequency")
    out = grad.tape.full((rows, grad.shape[-1]), 0, grad.dtype)
    grad = where(indices.unsqueeze(-1).equals(padding_index), 0.0, grad)
    _Selection.of_slices(out, [indices], wraps=False).write(grad, accumulate=True)
    return out


@lowers
def index(x: Value, indices: Sequence[Value | None]) -> Value:
    return _Selection.of_slices(x, indices, wraps=True).read()


@lowers
def scatter(x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None) -> Value:
    if reduce not in (None, "add"):
        raise CaptureError(f"scatters with reduce='{reduce}'")
    if isinstance(source, Value) and source.ndim:
        source = source.as_strided(index.shape, source.strides)
    out = x.clone()
    _Selection.along(out, dim, index).write(source, accumulate=reduce == "add")
    return out


@lowers
def scatter_add(x: Value, dim: int, index: Value, source: Value) -> Value:
    return scatter(x, dim, index, source, "add")


@lowers
def index_add(x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    out = x.clone()
    _on_axis(out, dim, index).write(scaled(source, alpha), accumulate=True)
    return out


@lowers
def index_put(
    x: Value, indices: Sequence[Value | None], source: Value, accumulate: bool = False, *_: Any
) -> Value:
    out = x.clone()
    _index_put_in_place(out, indices, source, accumulate)
    return out


def _index_put_in_place(
    x: Value, indices: Sequence[Value | None], source: Value, accumulate: bool = False, *_: Any
) -> None:
    source = source.clone() if source.buffer is x.buffer else source
    _Selection.of_slices(x, indices, wraps=True).write(source, accumulate)


LOWERINGS["_index_put_impl"] = index_put
IN_PLACE_LOWERINGS.update(index_put_=_index_put_in_place, _index_put_impl_=_index_put_in_place)
