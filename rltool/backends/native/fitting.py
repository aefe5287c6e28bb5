"""Fit each instruction to a kernel: choose its form, and copy operands that it cannot read."""

import math
from collections import Counter, defaultdict

import torch

from rltool.backends.native.machine import LANES, TILE_ROWS, WORKSPACE_FLOATS
from rltool.backends.native.splitting import threads_for_window
from rltool.backends.native.tape import (
    BY_ROWS,
    INDEXED,
    REDUCTIONS,
    WINDOWS,
    Instruction,
    Tape,
    Value,
)
from rltool.backends.native.views import Buffer, merged_axes
from rltool.backends.native.windows import fit_window

_MATRICES_ALREADY = {"multiply_tiles", "multiply_dots", *REDUCTIONS, *BY_ROWS, *WINDOWS}
_ANY_STRIDES = {"copy", *INDEXED, *_MATRICES_ALREADY}


def fit(tape: Tape, instructions: list[Instruction], threads: int) -> list[Instruction]:
    """The same work, with every operand a matrix or a stack of matrices."""
    tape.instructions = []
    weights = _SharedWeights(instructions)
    for instruction in instructions:
        if instruction.kernel == "multiply":
            bias, a, b = instruction.inputs
            b = weights.prepared(a, b)
            _fit_product(instruction.out, bias, a, b, instruction.numbers, threads)
        elif instruction.kernel in WINDOWS:
            fit_window(instruction, threads_for_window(instruction, threads))
        elif instruction.kernel in _ANY_STRIDES or instruction.inputs[0].buffer.kind == "int":
            tape.instructions.append(instruction)
        else:
            _fit_vectors(instruction)
        weights.forget(instruction.out.buffer)
    return [
        each if each.kernel in _MATRICES_ALREADY else _flattened(each) for each in tape.instructions
    ]


def _flattened(instruction: Instruction) -> Instruction:
    """With as few axes as possible but at least two, in the order of the target's memory."""
    views = (instruction.out, *instruction.inputs)
    guide = views[1 if instruction.kernel == "scatter" else 0]
    order = sorted(range(guide.ndim), key=lambda dim: -guide.strides[dim])
    axes = merged_axes(views, order)
    # Python loops over all but two axes, so the longest of the outer ones goes to the kernel.
    # A transposing copy needs the one along which its source's elements are adjacent.
    transposes = instruction.kernel == "copy" and bool(axes) and axes[-1][0] >= LANES
    axes[:-1] = sorted(
        axes[:-1], key=lambda axis: (transposes and axis[1][1] == 1 and axis[0] >= LANES, axis[0])
    )
    axes = [(1, (0,) * len(views))] * (2 - len(axes)) + axes
    shape = [length for length, _ in axes]
    out, *inputs = (
        view.as_strided(shape, [strides[position] for _, strides in axes])
        for position, view in enumerate(views)
    )
    return Instruction(instruction.kernel, out, tuple(inputs), instruction.numbers)


def _fit_vectors(instruction: Instruction) -> None:
    """Vector kernels need rows that are contiguous or one repeated element, and like them long."""
    kernel, out, inputs, _ = _flattened(instruction)
    columns = out.shape[-1]
    short = columns < LANES and out.size > 2 * columns

    def suits(x: Value) -> bool:
        if short:
            return not any(x.strides) or _is_contiguous(x)
        return columns == 1 or x.strides[-1] in (0, 1)

    target = out if suits(out) else out.tape.temporary(out.shape, out.dtype)
    out.tape.emit(kernel, target, *(x if suits(x) else x.clone() for x in inputs))
    if target is not out:
        out.fill_from(target)


def _is_contiguous(x: Value) -> bool:
    axes = merged_axes([x], range(x.ndim))
    return not axes or axes == [(x.size, (1,))]


def _has_rows(x: Value) -> bool:
    """Whether each row of a matrix is one run of memory."""
    return x.shape[1] == 1 or x.strides[1] == 1


def _with_rows(x: Value) -> Value:
    if _has_rows(x):
        return x.as_strided(x.shape, (x.strides[0], 1))
    return (x.narrow(0, 0, 1) if x.strides[0] == 0 else x).clone().expand(x.shape)


class _SharedWeights:
    """Transposes once the weights that many products use, such as an unrolled cell's."""

    _MANY = 8

    def __init__(self, instructions: list[Instruction]) -> None:
        self._uses = Counter(each.inputs[2] for each in instructions if each.kernel == "multiply")
        self._copies: defaultdict[Buffer, dict[Value, Value]] = defaultdict(dict)

    def prepared(self, a: Value, b: Value) -> Value:
        if self._uses[b] < self._MANY or a.shape[0] == 1 or b.shape[1] < LANES:
            return b
        copies = self._copies[b.buffer]
        if b not in copies:
            copies[b] = _with_rows(b)
        return copies[b]

    def forget(self, changed: Buffer) -> None:
        self._copies.pop(changed, None)


def _fit_product(
    out: Value, bias: Value, a: Value, b: Value, numbers: tuple[int, ...], threads: int
) -> None:
    """Takes the cheapest of three forms, by a count of cycles that depends on shapes alone."""
    transposed = out.t(), bias.t(), b.t(), a.t()
    tiles, tiles_transposed = _cost_of_tiles(out, bias, a, b), _cost_of_tiles(*transposed)
    if _cost_of_dots(a, b) < min(tiles, tiles_transposed):
        operands = (out, bias, a, b) if out.shape[1] >= min(out.shape[0], 4) else transposed
        out, bias, a, b = operands
        out.tape.emit(
            "multiply_dots", out, bias, _with_rows(a), _with_rows(b.t()).t(), numbers=numbers
        )
        return
    if tiles_transposed < tiles:
        out, bias, a, b = transposed
    target = _with_rows(out) if _has_rows(out) else out.tape.temporary(out.shape, out.dtype)
    workspace = out.tape.temporary((threads, WORKSPACE_FLOATS), torch.float32)
    out.tape.emit("multiply_tiles", target, _with_rows(bias), a, b, workspace, numbers=numbers)
    if not _has_rows(out):
        out.fill_from(target)


def _cost_of_rows(x: Value) -> float:
    """Of `_with_rows`."""
    if _has_rows(x) or x.strides[0] == 0:
        return 0
    return x.size * (3 / LANES if min(x.shape) >= LANES else 1)


def _cost_of_tiles(out: Value, bias: Value, a: Value, b: Value) -> float:
    (rows, columns), depth = out.shape, a.shape[1]
    vectors, strips = math.ceil(columns / LANES), math.ceil(rows / TILE_ROWS)
    # Two multiply-adds start in a cycle, but each sum must wait four cycles for its last one.
    steps = max(rows * vectors / 2, 4 * strips * math.ceil(vectors / 2)) * depth
    ragged = 12 * rows + b.size / LANES if columns % LANES else 0
    return steps + ragged + sum(map(_cost_of_rows, (out, bias, b)))


def _cost_of_dots(a: Value, b: Value) -> float:
    (rows, depth), columns = a.shape, b.shape[1]
    cycles = 0.7 * math.ceil(depth / LANES) + 4
    return rows * columns * cycles + _cost_of_rows(a) + _cost_of_rows(b.t())
