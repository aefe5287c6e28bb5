"""Convolutions and pooling, with their gradients."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import torch

from rltool.backends.capturing import CaptureError
from rltool.backends.native.operations.arithmetic import where
from rltool.backends.native.operations.movement import cat, constant_pad_nd
from rltool.backends.native.operations.reductions import sum_
from rltool.backends.native.operations.registry import lowers
from rltool.backends.native.tape import Value, channels_last, channels_last_order
from rltool.backends.native.windows import Window

Sides = Sequence[int]


def _window(sides: int, *settings: Sides) -> Window:
    """One number stands for every side."""
    return Window(*(tuple(each) * (sides // len(each)) for each in settings))


def _slide(kernel: str, shape: Sequence[int], window: Window, *inputs: Value) -> Value:
    if inputs[0].dtype != torch.float32:
        raise CaptureError("convolves or pools integers")
    tape = inputs[0].tape
    return tape.emit(kernel, channels_last(tape, shape), *inputs, numbers=window.numbers())


def _groups(x: Value, dim: int, count: int) -> list[Value]:
    length = x.shape[dim] // count
    return [x.narrow(dim, index * length, length) for index in range(count)]


def _joined(parts: list[Value], dim: int) -> Value:
    return parts[0] if len(parts) == 1 else cat(parts, dim)


def _convolved(
    x: Value, weight: Value, bias: Value | None, sides: Sides, window: Window, groups: int
) -> Value:
    one, shape = x.tape.convert(1.0, x.dtype), (x.shape[0], weight.shape[0] // groups, *sides)
    bias = x.tape.convert(0.0 if bias is None else bias, x.dtype).expand(weight.shape[:1])
    parts = zip(
        _groups(x, 1, groups), *(_groups(y, 0, groups) for y in (weight, bias)), strict=True
    )
    return _joined([_slide("convolve", shape, window, a, one, w, b) for a, w, b in parts], 1)


def _for_inputs(grad: Value, weight: Value, sides: Sides, window: Window, groups: int) -> Value:
    shape = (grad.shape[0], weight.shape[1], *sides)
    parts = zip(_groups(grad, 1, groups), _groups(weight, 0, groups), strict=True)
    return _joined([_slide("convolve_for_inputs", shape, window, *part) for part in parts], 1)


def _for_weights(x: Value, grad: Value, window: Window, groups: int) -> Value:
    one = x.tape.convert(1.0, x.dtype)
    shape = (grad.shape[1] // groups, x.shape[1] // groups, *window.size)
    parts = zip(_groups(x, 1, groups), _groups(grad, 1, groups), strict=True)
    return _joined([_slide("convolve_for_weights", shape, window, a, one, g) for a, g in parts], 0)


def _positions(sides: Sides, window: Window, ceil_mode: bool = False) -> list[int]:
    """How often the window fits along each side. In `ceil_mode` the last may hang over."""
    counts = []
    for side, stride, pad, reach in zip(sides, *window[1:3], window.reach(), strict=True):
        count = (side + 2 * pad - reach + (stride - 1) * ceil_mode) // stride + 1
        counts.append(count - (ceil_mode and (count - 1) * stride >= side + pad))
    return counts


@lowers
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sides,
    padding: Sides,
    dilation: Sides,
    transposed: bool,
    output_padding: Sides,
    groups: int,
) -> Value:
    window = _window(x.ndim - 2, weight.shape[2:], stride, padding, dilation)
    if not transposed:
        return _convolved(x, weight, bias, _positions(x.shape[2:], window), window, groups)
    sides = (np.array(x.shape[2:]) - 1) * window.stride - np.multiply(window.padding, 2)
    out = _for_inputs(x, weight, (sides + window.reach() + output_padding).tolist(), window, groups)
    if bias is None:
        return out
    return out + bias.as_strided(
        (*bias.shape, *[1] * len(sides)), (*bias.strides, *[0] * len(sides))
    )


@lowers
def convolution_backward(
    grad: Value,
    x: Value,
    weight: Value,
    bias_shape: object,
    stride: Sides,
    padding: Sides,
    dilation: Sides,
    transposed: bool,
    output_padding: Sides,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Value, Value, Value]:
    window = _window(x.ndim - 2, weight.shape[2:], stride, padding, dilation)
    # Over the batch first, which reads long runs of memory and which threads can share.
    for_bias = sum_(sum_(grad.permute(channels_last_order(x.ndim)), 0), range(x.ndim - 2))
    if transposed:
        for_inputs = _convolved(grad, weight, None, x.shape[2:], window, groups)
        return for_inputs, _for_weights(grad, x, window, groups), for_bias
    for_inputs = _for_inputs(grad, weight, x.shape[2:], window, groups)
    return for_inputs, _for_weights(x, grad, window, groups), for_bias


def _pooling_window(x: Value, size: Sides, stride: Sides, padding: Sides, gaps: Sides) -> Window:
    if x.ndim != 4:
        raise CaptureError("pools an image without a batch axis")
    return _window(2, size, stride or size, padding, gaps)


@lowers
def max_pool2d_with_indices(
    x: Value,
    size: Sides,
    stride: Sides = (),
    padding: Sides = (0,),
    dilation: Sides = (1,),
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    window = _pooling_window(x, size, stride, padding, dilation)
    shape = (*x.shape[:2], *_positions(x.shape[2:], window, ceil_mode))
    largest = _slide("pool_max", shape, window, x)
    return largest, _places_of(largest, x, window)


def _places_of(largest: Value, x: Value, window: Window) -> Value:
    """Slow, but dropped unless a function asks for them: the gradient's kernel needs none."""
    (top, left), (down, across) = window.padding, window.stride
    beyond = max(window.reach()) + max(window.stride)
    padded = constant_pad_nd(x, [left, beyond, top, beyond], math.nan)
    corners = np.ix_(np.arange(largest.shape[2]) * down, np.arange(largest.shape[3]) * across)
    first = x.tape.literal((corners[0] - top) * x.shape[3] + corners[1] - left, torch.int64)
    places = x.tape.convert(0, torch.int64)
    taps = product(*map(range, (0, 0), window.reach(), window.dilation))
    for row, column in reversed([*taps]):
        seen = padded.narrow(2, row, largest.shape[2], down)
        seen = seen.narrow(3, column, largest.shape[3], across)
        places = where(seen.equals(largest), first + (row * x.shape[3] + column), places)
    return places


@lowers
def max_pool2d_with_indices_backward(
    grad: Value, x: Value, size: Sides, stride: Sides, padding: Sides, dilation: Sides, *_: object
) -> Value:
    window = _pooling_window(x, size, stride, padding, dilation)
    return _slide("unpool_max", x.shape, window, x, grad)


def _averaged(
    pooled: Value, x: Value, window: Window, counts_padding: bool, divisor: int | None
) -> Value:
    """Divided by the count of elements in each window."""
    counts = []
    for axis, (size, stride, pad, _) in enumerate(zip(*window, strict=True), 2):
        starts, margin = np.arange(pooled.shape[axis]) * stride - pad, pad * counts_padding
        counts.append(np.minimum(starts + size, x.shape[axis] + margin) - starts.clip(-margin))
    areas = np.outer(*counts)
    if divisor or areas.min() == areas.max():
        return pooled / float(divisor or areas.max())
    return pooled / x.tape.literal(areas, torch.float32)


@lowers
def avg_pool2d(
    x: Value,
    size: Sides,
    stride: Sides = (),
    padding: Sides = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    window = _pooling_window(x, size, stride, padding, (1,))
    shape = (*x.shape[:2], *_positions(x.shape[2:], window, ceil_mode))
    sums = _slide("pool_sum", shape, window, x)
    return _averaged(sums, x, window, count_include_pad, divisor_override)


@lowers
def avg_pool2d_backward(
    grad: Value,
    x: Value,
    size: Sides,
    stride: Sides,
    padding: Sides,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Value:
    window = _pooling_window(x, size, stride, padding, (1,))
    shares = _averaged(grad, x, window, count_include_pad, divisor_override)
    return _slide("unpool_sum", x.shape, window, shares)


def _even_windows(x: Value, sides: Sides) -> list[int]:
    sizes, rests = np.divmod(x.shape[-2:], sides)
    if rests.any():
        raise CaptureError("pools adaptively to a size that does not divide the image's")
    return sizes.tolist()


@lowers
def _adaptive_avg_pool2d(x: Value, sides: Sides) -> Value:
    return avg_pool2d(x, _even_windows(x, sides))


@lowers
def _adaptive_avg_pool2d_backward(grad: Value, x: Value) -> Value:
    return avg_pool2d_backward(
        grad, x, _even_windows(x, grad.shape[-2:]), (), (0,), False, True, None
    )
