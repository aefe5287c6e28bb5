"""Fit convolutions and pooling to their kernels: lay out the stage, and write its tables.

On the tape, their operands are `[batch, channels, *sides]`, with any strides:

    convolve              images, divisor, weight, bias; the images count as divided by the divisor
    convolve_for_weights  images, divisor, gradient
    convolve_for_inputs   gradient, weight
    pool_max, pool_sum    images
    unpool_max            images, gradient
    unpool_sum            gradient
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from rltool.backends.native.machine import LANES
from rltool.backends.native.tape import Instruction, Value, channels_last, channels_last_order
from rltool.backends.native.thread_pool import MOST_THREADS
from rltool.backends.native.views import ITEM_BYTES, Shape, contiguous_strides, merged_axes

# Small images go on the stage in groups, of up to this many positions and floats.
_POSITIONS_IN_GROUP, _FLOATS_IN_GROUP = 192, 16384
# Each part of a batch has its own sum of the weights' gradient, which takes this many to pay.
_POSITIONS_IN_PART = 512
_FLOAT = ITEM_BYTES["float"]


class Window(NamedTuple):
    """Each has a number for each side of the image."""

    size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    @classmethod
    def of(cls, instruction: Instruction) -> Self:
        return cls(*map(tuple, np.reshape(instruction.numbers[1:], (4, -1)).tolist()))

    def numbers(self) -> tuple[int, ...]:
        """For an instruction. The first says whether a ReLU follows."""
        return 0, *(number for each in self for number in each)

    def reach(self) -> list[int]:
        return [gap * (size - 1) + 1 for size, gap in zip(self.size, self.dilation, strict=True)]


def multiply_adds(instruction: Instruction) -> tuple[int, int]:
    """Those that it needs, and those that its kernel makes, whose channels fill whole vectors."""
    kernel, out, inputs, _ = instruction
    taps = math.prod(Window.of(instruction).size)
    if kernel.startswith(("pool", "unpool")):
        return out.size * taps, out.size * taps
    if kernel == "convolve_for_weights":
        by_position, across, other = inputs[2], *out.shape[:2]
    else:
        by_position = out if kernel == "convolve" else inputs[0]
        across, other = out.shape[1], inputs[0].shape[1]
    work = by_position.size // by_position.shape[1] * taps * other
    return work * across, work * _whole_vectors(across)


def fit_window(instruction: Instruction, threads: int) -> None:
    fitters = {
        "convolve": _fit_convolution,
        "convolve_for_weights": _fit_weight_gradient,
        "convolve_for_inputs": _fit_input_gradient,
    }
    fitters.get(instruction.kernel, _fit_pooling)(instruction, Window.of(instruction), threads)


def _fit_convolution(instruction: Instruction, window: Window, threads: int) -> None:
    kernel, out, (images, divisor, weight, bias), (has_relu, *_) = instruction
    images, channels = _in_runs(images), _whole_vectors(out.shape[1])
    stage = _Stage(images, out.shape[2:], window, threads, threads)
    by_tap = _padded(weight.permute([*stage.order, 0]), weight.ndim - 1, channels)
    target = _to_write(out, channels)
    stage.emit(
        kernel,
        stage.by_part(target),
        images,
        divisor=divisor,
        weights=_in_vectors(by_tap),
        bias=_padded(bias, 0, channels).unsqueeze(0),
        has_relu=has_relu,
    )
    _finish(out, target)


def _fit_weight_gradient(instruction: Instruction, window: Window, threads: int) -> None:
    kernel, out, (images, divisor, gradient), _ = instruction
    images, channels = _in_runs(images), _whole_vectors(out.shape[0])
    # The parts follow from the shapes alone, so that the number of threads changes no sum.
    worthwhile = max(1, gradient.size // gradient.shape[1] // _POSITIONS_IN_PART)
    parts = min(MOST_THREADS, 2 ** (worthwhile.bit_length() - 1))
    stage = _Stage(images, gradient.shape[2:], window, parts, threads)
    by_tap = out.permute([*stage.order, 0])
    shape = (*by_tap.shape[:-1], channels)
    sums = out.tape.temporary((stage.parts, math.prod(shape)), torch.float32)
    stage.emit(kernel, sums, images, _to_read(gradient, channels), divisor=divisor)
    if stage.parts > 1:
        sums = out.tape.emit("sum", out.tape.temporary((sums.shape[1], 1), out.dtype), sums.t())
    by_tap.fill_from(sums.as_strided(by_tap.shape, contiguous_strides(shape)))


def _fit_input_gradient(instruction: Instruction, window: Window, threads: int) -> None:
    kernel, out, (gradient, weight), _ = instruction
    target, channels = _to_write(out), _whole_vectors(out.shape[1])
    stage = _Stage(target, gradient.shape[2:], window, threads, threads, channels)
    by_tap = _padded(weight.permute(channels_last_order(weight.ndim)), weight.ndim - 1, channels)
    rows = by_tap.as_strided((weight.shape[0], len(stage.taps)), (len(stage.taps), 1))
    # Vectors go in pairs. An odd one is paired with zeros.
    taps = np.resize(stage.taps[::LANES], -(-len(stage.taps) // (2 * LANES)) * 2)
    stage.taps, rows = taps, _padded(rows, 1, len(taps) * LANES)
    gradient = _to_read(gradient)
    stage.emit(kernel, stage.by_part(target), gradient, gradient, weights=_in_vectors(rows))
    _finish(out, target)


def _fit_pooling(instruction: Instruction, window: Window, threads: int) -> None:
    kernel, out, inputs, _ = instruction
    target, inputs = _to_write(out), tuple(map(_to_read, inputs))
    images, pooled = (inputs[0], target) if kernel.startswith("pool") else (target, inputs[-1])
    channels = _whole_vectors(out.shape[1])
    stage = _Stage(images, pooled.shape[2:], window, threads, threads, channels, pools=True)
    stage.emit(kernel, stage.by_part(target), inputs[0], inputs[-1])
    _finish(out, target)


class _Stage:
    """Where a kernel keeps the images that it is working on. See `kernels/windows.py`.

    Given `channels`, it has room for that many and they come last. Otherwise its axes are in the
    order of the images' own memory. The batch is cut into at most that many `parts`.
    """

    def __init__(
        self,
        images: Value,
        positions: Shape,
        window: Window,
        parts: int,
        threads: int,
        channels: int | None = None,
        pools: bool = False,
    ) -> None:
        self._tape, self._threads, self._pools = images.tape, threads, pools
        count, own_channels, *sides = images.shape
        self._in_part = math.ceil(count / parts)
        self._counts = np.diff([*range(0, count, self._in_part), count])
        self.parts = len(self._counts)

        self.order = channels_last_order(images.ndim)[1:]
        if channels is None:
            self.order.sort(key=lambda dim: -images.strides[dim])
        spans = zip(sides, positions, window.stride, window.padding, window.reach(), strict=True)
        padded = [max(pad + side, (n - 1) * step + reach) for side, n, step, pad, reach in spans]
        shape = [count, channels or own_channels, *padded]
        steps = dict(
            zip(self.order, contiguous_strides([shape[dim] for dim in self.order]), strict=True)
        )
        strides = [0, *(steps[dim] for dim in range(1, images.ndim))]
        self._size = _whole_vectors(math.prod(shape[1:]))

        axes = merged_axes([images, images.as_strided(images.shape, strides)], self.order)
        self._run_length = axes.pop()[0] if axes and axes[-1][1] == (1, 1) else 1
        here, there = (_offsets([(n, each[side]) for n, each in axes]) for side in (0, 1))
        there += int(np.dot(window.padding, strides[2:]))
        self._runs = np.stack([here * ITEM_BYTES[images.buffer.kind], there * _FLOAT], 1)

        most = min(_POSITIONS_IN_GROUP // math.prod(positions), _FLOATS_IN_GROUP // self._size)
        self._group = 1 if pools else max(1, min(most, self._in_part))
        moves = zip(positions, np.multiply(window.stride, strides[2:]), strict=True)
        self._positions = _offsets([(self._group, self._size), *moves]).reshape(self._group, -1)
        lengths, gaps = [0, 1 if pools else shape[1], *window.size], [0, 1, *window.dilation]
        self.taps = _offsets([(lengths[dim], gaps[dim] * strides[dim]) for dim in self.order])

    def by_part(self, images: Value) -> Value:
        """The first element of each image, with a row for each part of the batch."""
        step = images.strides[0]
        return images.as_strided((self.parts, self._in_part), (self._in_part * step, step))

    def emit(
        self,
        kernel: str,
        out: Value,
        images: Value,
        gradients: Value | None = None,
        *,
        divisor: Value | None = None,
        weights: Value | None = None,
        bias: Value | None = None,
        has_relu: int = 0,
    ) -> None:
        tape = self._tape
        room = (2 if self._pools else self._group) * self._size
        tables = self._runs, self._positions * _FLOAT, self.taps[None] * _FLOAT
        unused = tape.convert(1.0, torch.float32)
        factors = [unused if each is None else each for each in (divisor, weights, bias)]
        tape.emit(
            kernel,
            out,
            self.by_part(images),
            self.by_part(images if gradients is None else gradients),
            tape.literal(self._counts[:, None], torch.int64),
            tape.temporary((self._threads, room), torch.float32),
            *(tape.literal(table, torch.int64) for table in tables),
            *(each if each.ndim else each.expand((1, 1)) for each in factors),
            numbers=(self._size * _FLOAT, self._run_length, has_relu),
        )


def _offsets(axes: Sequence[tuple[int, int]]) -> np.ndarray:
    """Of all the elements along axes of those lengths and strides, the last running fastest."""
    offsets = np.zeros(1, np.int64)
    for length, stride in axes:
        offsets = (offsets[:, None] + np.arange(length) * stride).ravel()
    return offsets


def _whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def _padded(x: Value, dim: int, length: int, order: Sequence[int] | None = None) -> Value:
    """Contiguous with its axes in that order, and with zeros up to that length along one."""
    order = order or range(x.ndim)
    x, dim = x.permute(order), order.index(dim)
    shape = (*x.shape[:dim], length, *x.shape[dim + 1 :])
    if shape != x.shape:
        padded = x.tape.full(shape, 0.0, x.dtype)
        padded.narrow(dim, 0, x.shape[dim]).fill_from(x)
    else:
        padded = x if x.has_strides(contiguous_strides(shape)) else x.clone()
    return padded.as_strided(shape, contiguous_strides(shape)).permute(np.argsort(order).tolist())


def _in_vectors(weights: Value) -> Value:
    """A contiguous matrix, copied so that each vector's worth of columns is one run of memory."""
    columns = weights.shape[-1]
    rows = weights.size // columns
    strips = weights.as_strided((columns // LANES, rows, LANES), (LANES, columns, 1)).clone()
    return strips.as_strided((rows, columns), (LANES, rows))


def _in_runs(images: Value) -> Value:
    """Images that a kernel can stage a vector at a time."""
    axes = zip(images.shape[1:], images.strides[1:], strict=True)
    strides = [stride for length, stride in axes if length > 1]
    return images if min(strides, default=1) == 1 else images.clone()


def _to_read(images: Value, channels: int | None = None) -> Value:
    return _padded(images, 1, channels or images.shape[1], channels_last_order(images.ndim))


def _to_write(out: Value, channels: int | None = None) -> Value:
    """Channels-last images with that many channels: `out` itself, if it is such."""
    shape = (out.shape[0], channels or out.shape[1], *out.shape[2:])
    target = channels_last(out.tape, shape)
    is_such = shape == out.shape and out.has_strides(target.strides)
    return out.as_strided(shape, target.strides) if is_such else target


def _finish(out: Value, target: Value) -> None:
    if target.buffer is not out.buffer:
        out.fill_from(target.narrow(1, 0, out.shape[1]))
