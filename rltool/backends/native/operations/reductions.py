"""Sums, extremes and moments over some axes."""

import math
from collections.abc import Sequence

import torch

from rltool.backends.capturing import CaptureError
from rltool.backends.native.machine import LANES
from rltool.backends.native.operations.arithmetic import exp, log, maximum, minimum, sqrt, where
from rltool.backends.native.operations.registry import lowers
from rltool.backends.native.tape import Operand, Value
from rltool.backends.native.views import merged_axes

Dims = Sequence[int] | int | None


def _axes(x: Value, dims: Dims) -> list[int]:
    """As in torch, naming no axis means all of them."""
    dims = [dims] if isinstance(dims, int) else dims
    return sorted(dim % x.ndim for dim in dims) if dims and x.ndim else list(range(x.ndim))


def _count(x: Value, dims: Dims) -> int:
    return math.prod(x.shape[dim] for dim in _axes(x, dims))


def _reduce(kernel: str, x: Value, dims: Dims, keepdim: bool) -> Value:
    reduced = _axes(x, dims)
    shape = [1 if dim in reduced else length for dim, length in enumerate(x.shape)]
    out = x.tape.temporary(shape, torch.int64 if kernel == "argmax" else x.dtype)
    x = x.to(x.dtype)
    if x.dtype == torch.int64:
        _accumulate_integers(kernel, out, x)
    elif out.size == x.size and kernel != "argmax":
        out.fill_from(x)
    else:
        matrix = _as_matrix(x, reduced, any_strides=kernel == "argmax")
        x.tape.emit(kernel, out.as_strided((out.size, 1), (1, 1)), matrix)
    return out if keepdim else out.squeeze(reduced)


def _accumulate_integers(kernel: str, out: Value, x: Value) -> None:
    """Integer kernels go element by element, so a repeated target gathers a running result."""
    first = x.as_strided(out.shape, x.strides)
    out.assign(first if kernel == "max" else x.tape.convert(0, torch.int64))
    running = out.expand(x.shape)
    x.tape.emit("maximum" if kernel == "max" else "add", running, running, x)


def _as_matrix(x: Value, reduced: list[int], any_strides: bool) -> Value:
    """A row for each result, laid out so that a kernel can read whole vectors."""
    kept = [dim for dim in range(x.ndim) if dim not in reduced]
    down, across = (merged_axes([x], dims) or [(1, (0,))] for dims in (kept, reduced))
    rows, columns = math.prod(n for n, _ in down), math.prod(n for n, _ in across)
    along_rows = columns >= min(rows, 2 * LANES)
    if len(down) == len(across) == 1:
        row_stride, column_stride = down[0][1][0], across[0][1][0]
        if any_strides or (along_rows if column_stride == 1 else row_stride == 1):
            return x.as_strided((rows, columns), (row_stride, column_stride))
    if along_rows:
        return x.permute(kept + reduced).clone().as_strided((rows, columns), (columns, 1))
    return x.permute(reduced + kept).clone().as_strided((rows, columns), (1, rows))


def comoment(a: Value, a_centre: Operand, b: Value, b_centre: Operand, dims: Dims) -> Value:
    """The sum of `(a - a_centre) * (b - b_centre)` in one pass, with the axes kept."""
    tape, reduced = a.tape, _axes(a, dims)
    shape = [1 if dim in reduced else length for dim, length in enumerate(a.shape)]
    out = tape.temporary(shape, torch.float32)
    if not b.has_strides(a.strides):
        a, b = a.clone(), b.clone()
    matrices = [_as_matrix(each, reduced, any_strides=False) for each in (a, b)]
    centres = [tape.full(shape, each, torch.float32) for each in (a_centre, b_centre)]
    target, *centres = (each.as_strided((out.size, 1), (1, 1)) for each in (out, *centres))
    tape.emit("comoment", target, *matrices, *centres)
    return out


@lowers
def sum_(
    x: Value, dims: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None
) -> Value:
    x = x.to(dtype or x.dtype)
    counts_exactly = x.dtype == torch.bool and x.size < 2**24
    dtype = torch.float32 if x.dtype == torch.float32 or counts_exactly else torch.int64
    return _reduce("sum", x.to(dtype), dims, keepdim)


@lowers
def mean(
    x: Value, dims: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None
) -> Value:
    return sum_(x, dims, keepdim, dtype) / _count(x, dims)


@lowers
def var(
    x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Value:
    # Not through `moments`, whose sums round differently: seeded runs would end on other weights.
    centred = x - mean(x, dims, True)
    freedom = _count(x, dims) - (1 if correction is None else correction)
    return sum_(centred * centred, dims, keepdim) / max(freedom, 0)


def moments(x: Value, dims: Dims, correction: float = 0) -> tuple[Value, Value]:
    """The mean and the variance, with the axes kept."""
    centre = mean(x, dims, True)
    return centre, comoment(x, centre, x, centre, dims) / max(_count(x, dims) - correction, 0)


@lowers
def var_mean(
    x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Value, ...]:
    centre, variance = moments(x, dims, 1 if correction is None else correction)
    return tuple(each if keepdim else each.squeeze(_axes(x, dims)) for each in (variance, centre))


@lowers
def std(
    x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Value:
    return sqrt(var(x, dims, correction, keepdim))


@lowers
def linalg_vector_norm(
    x: Value, order: float = 2, dims: Dims = None, keepdim: bool = False, dtype: object = None
) -> Value:
    if order == 2:
        return sqrt(sum_(x * x, dims, keepdim))
    if order not in (1, math.inf):
        raise CaptureError(f"takes a norm of order {order}")
    return (sum_ if order == 1 else amax)(abs(x), dims, keepdim)


@lowers
def logsumexp(x: Value, dims: Dims, keepdim: bool = False) -> Value:
    largest = amax(x, dims, True)
    shift = where(abs(largest) < math.inf, largest, 0.0)
    result = log(sum_(exp(x - shift), dims, True)) + shift
    return result if keepdim else result.squeeze(_axes(x, dims))


def _reversed(x: Value) -> Value:
    """Values in the opposite order, and `x` again if done twice."""
    return -x if x.dtype == torch.float32 else -1 - x.to(torch.int64)


@lowers
def amax(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return _reduce("max", x, dims, keepdim)


@lowers
def amin(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return _reversed(amax(_reversed(x), dims, keepdim))


@lowers
def argmax(x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if x.dtype == torch.int64:
        x = x.equals(amax(x, dim, True))
    return _reduce("argmax", x, dim, keepdim)


@lowers
def argmin(x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return argmax(_reversed(x), dim, keepdim)


@lowers
def max_(x: Value, dim: Value | int | None = None, keepdim: bool = False) -> object:
    if isinstance(dim, Value):
        return maximum(x, dim)
    return amax(x) if dim is None else (amax(x, dim, keepdim), argmax(x, dim, keepdim))


@lowers
def min_(x: Value, dim: Value | int | None = None, keepdim: bool = False) -> object:
    if isinstance(dim, Value):
        return minimum(x, dim)
    return amin(x) if dim is None else (amin(x, dim, keepdim), argmin(x, dim, keepdim))


@lowers
def any_(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return amax(x.to(torch.bool), dims, keepdim)


@lowers
def all_(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return any_(x.logical_not(), dims, keepdim).logical_not()
