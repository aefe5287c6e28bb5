"""Convolution and pooling: kernels that slide a window over images.

Each copies a few images at a time onto a stage that stays in cache, as floats and with their
padding. What a window sees then lies at the sum of two offsets from tables, one for its position
and one for the tap within it. So a convolution is a matrix product that needs no copy of patches.
"""

import math
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rltool.backends.native.kernels.convention import (
    DONE,
    KERNELS,
    WORD_BYTES,
    Kernel,
    Matrix,
    at,
    inline,
    kernel,
    number,
    operand,
    word_at,
)
from rltool.backends.native.kernels.movement import FROM_BYTES, FROM_FLOATS
from rltool.backends.native.kernels.simd import (
    FLOAT_BYTES,
    FLOATS,
    I64,
    VECTOR_BYTES,
    at_least,
    larger,
    load,
    load_first,
    plus,
    primitive,
    read_float,
    read_int,
    select,
    splat,
    store,
    store_first,
    vector,
    word,
)
from rltool.backends.native.kernels.tiles import emit_element, emit_sums, matrix, part_of
from rltool.backends.native.machine import BLOCK_DEPTH, LANES, TILE_ROWS

# The operands. The first four have a row for each part of the batch, which one thread takes.
OUT, IMAGES, GRADIENTS, COUNTS, WORKSPACE, RUNS, POSITIONS, TAPS, DIVISOR, WEIGHTS, BIAS = range(11)
OPERANDS = 11
PAIR = 2 * LANES


class Stage(NamedTuple):
    """It holds `group` images, each of which comes in `runs` of `run_length` adjacent elements."""

    address: int
    group: int
    image_bytes: int
    run_length: int
    runs: int  # a table of pairs: the offset in the image, and that on the stage
    run_count: int
    positions: int  # a table, for all the images of a group
    positions_in_image: int
    taps: int
    tap_count: int


@inline
def _stage_of(instruction: int) -> Stage:
    runs, taps = operand(instruction, RUNS), operand(instruction, TAPS)
    positions = operand(instruction, POSITIONS)
    return Stage(
        operand(instruction, WORKSPACE).address,
        positions.rows,
        number(instruction, OPERANDS, 0),
        number(instruction, OPERANDS, 1),
        runs.address,
        runs.rows,
        positions.address,
        positions.columns,
        taps.address,
        taps.columns,
    )


@inline
def _blocks(total: int, size: int) -> int:
    """How many it takes. A `range` with that step would need Python, to refuse a step of 0."""
    return (total + size - 1) // size


@inline
def _fill(address: int, size: int, value: float) -> None:
    for offset in range(0, size, VECTOR_BYTES):
        store(address + offset, value)


def _stager(copy_run: Any) -> Any:
    @inline
    def put_on_stage(stage: Stage, first: int, step: int, count: int, factor: float) -> None:
        for image in range(count):
            source, target = first + image * step, stage.address + image * stage.image_bytes
            for run in range(stage.run_count):
                here, there = word_at(stage.runs, 2 * run), word_at(stage.runs, 2 * run + 1)
                copy_run(target + there, source + here, stage.run_length, factor)

    return put_on_stage


_stage_floats, _stage_bytes = _stager(FROM_FLOATS), _stager(FROM_BYTES)


@inline
def _take_off_stage(stage: Stage, address: int, first: int, step: int, count: int) -> None:
    for image in range(count):
        source, target = address + image * stage.image_bytes, first + image * step
        for run in range(stage.run_count):
            here, there = word_at(stage.runs, 2 * run), word_at(stage.runs, 2 * run + 1)
            FROM_FLOATS(target + here, source + there, stage.run_length, 1.0)


@inline
def _by_position(images: Matrix, part: int, first: int, count: int, stage: Stage) -> Matrix:
    """Some channels-last images as one matrix, with a row for each position."""
    step = images.column_step // stage.positions_in_image
    rows = count * stage.positions_in_image
    return Matrix(at(images, part, first), rows, step // FLOAT_BYTES, step, FLOAT_BYTES)


def _emit_rows(builder: ir.IRBuilder, count: Any) -> list[Any]:
    """The row numbers of a tile. One that has fewer rows repeats its last."""
    last = builder.sub(count, I64(1))
    return [
        builder.select(builder.icmp_signed("<", I64(i), last), I64(i), last)
        for i in range(TILE_ROWS)
    ]


def _emit_entry(builder: ir.IRBuilder, table: Any, index: Any) -> Any:
    return read_int.emit(builder, builder.add(table, builder.mul(index, I64(WORD_BYTES))))


def _gathering_tile(vectors: int) -> Any:
    """A primitive for `out = max(start + a @ b, floor)`, where two tables locate `a`'s elements."""

    @primitive(types.void, vector, word, word, word, matrix, matrix, matrix)
    def tile(builder: ir.IRBuilder, floor: Any, a: Any, down: Any, across: Any, *rest: Any) -> None:
        out, start, b = (Matrix(*cgutils.unpack_tuple(builder, each)) for each in rest)
        rows = _emit_rows(builder, out.rows)
        bases = [builder.add(a, _emit_entry(builder, down, row)) for row in rows]
        cells = list(product(range(TILE_ROWS), range(vectors)))
        first = {
            (i, v): load.emit(builder, emit_element(builder, start, rows[i], v * LANES))
            for i, v in cells
        }
        sums = emit_sums(
            builder,
            first,
            b.rows,
            lambda i, k: builder.add(bases[i], _emit_entry(builder, across, k)),
            lambda k, v: emit_element(builder, b, k, v * LANES),
        )
        for i, v in cells:
            target = emit_element(builder, out, rows[i], v * LANES)
            store.emit(builder, target, at_least.emit(builder, sums[i, v], floor))

    return tile


_gather_pair, _gather_one = _gathering_tile(2), _gathering_tile(1)


@primitive(types.void, word, word, word, matrix, matrix)
def _scatter_pair(builder: ir.IRBuilder, out: Any, down: Any, across: Any, *rest: Any) -> None:
    """Adds two vectors' worth of columns of `a @ b` to the places that two tables give."""
    a, b = (Matrix(*cgutils.unpack_tuple(builder, each)) for each in rest)
    bases = [emit_element(builder, a, row, 0) for row in _emit_rows(builder, a.rows)]
    sums = emit_sums(
        builder,
        dict.fromkeys(product(range(TILE_ROWS), range(2)), ir.Constant(FLOATS, None)),
        b.rows,
        lambda i, k: builder.add(bases[i], builder.mul(k, I64(FLOAT_BYTES))),
        lambda k, v: emit_element(builder, b, k, v * LANES),
    )
    columns = [builder.add(out, _emit_entry(builder, across, I64(v))) for v in range(2)]
    for i in range(TILE_ROWS):
        with builder.if_then(builder.icmp_signed("<", I64(i), a.rows), likely=True):
            row = _emit_entry(builder, down, I64(i))
            for v in range(2):
                target = builder.add(columns[v], row)
                store.emit(builder, target, builder.fadd(load.emit(builder, target), sums[i, v]))


@inline
def _multiply_gathered(
    floor: float, a: int, down: int, across: int, out: Matrix, start: Matrix, b: Matrix
) -> None:
    """The columns are whole vectors. `b`'s column step need only suit the first of each vector."""
    depth = _blocks(b.rows, _blocks(b.rows, BLOCK_DEPTH))  # so that the last is no sliver
    for block in range(_blocks(b.rows, depth)):
        k = block * depth
        bound, terms = floor if k + depth >= b.rows else -math.inf, across + k * WORD_BYTES
        for j in range(0, out.columns, PAIR):
            panel = part_of(b, k, j, depth, PAIR)
            for i in range(0, out.rows, TILE_ROWS):
                target = part_of(out, i, j, TILE_ROWS, PAIR)
                first = part_of(start, i, j, TILE_ROWS, PAIR) if k == 0 else target
                if target.columns == PAIR:
                    _gather_pair(bound, a, down + i * WORD_BYTES, terms, target, first, panel)
                else:
                    _gather_one(bound, a, down + i * WORD_BYTES, terms, target, first, panel)


def _convolution(put_on_stage: Any) -> Kernel:
    """Its third number says whether a ReLU follows."""

    def convolve(instruction: int) -> int:
        out, images = operand(instruction, OUT), operand(instruction, IMAGES)
        weights, bias = operand(instruction, WEIGHTS), operand(instruction, BIAS)
        counts, stage = operand(instruction, COUNTS), _stage_of(instruction)
        factor = 1.0 / read_float(operand(instruction, DIVISOR).address)
        floor = 0.0 if number(instruction, OPERANDS, 2) else -math.inf
        _fill(stage.address, stage.group * stage.image_bytes, 0.0)
        for part in range(out.rows):
            total = read_int(at(counts, part, 0))
            for group in range(_blocks(total, stage.group)):
                first = group * stage.group
                count = min(stage.group, total - first)
                put_on_stage(stage, at(images, part, first), images.column_step, count, factor)
                target = _by_position(out, part, first, count, stage)
                _multiply_gathered(
                    floor, stage.address, stage.positions, stage.taps, target, bias, weights
                )
        return DONE

    return convolve


def _weight_gradient(put_on_stage: Any) -> Kernel:
    """Each part of the batch gives a sum of its own, as `[taps, channels]`."""

    def convolve_for_weights(instruction: int) -> int:
        out, images = operand(instruction, OUT), operand(instruction, IMAGES)
        gradients = operand(instruction, GRADIENTS)
        counts, stage = operand(instruction, COUNTS), _stage_of(instruction)
        factor = 1.0 / read_float(operand(instruction, DIVISOR).address)
        channels = out.columns // stage.tap_count
        _fill(stage.address, stage.group * stage.image_bytes, 0.0)
        for part in range(out.rows):
            total, step = read_int(at(counts, part, 0)), channels * FLOAT_BYTES
            sums = Matrix(at(out, part, 0), stage.tap_count, channels, step, FLOAT_BYTES)
            _fill(sums.address, out.columns * FLOAT_BYTES, 0.0)
            for group in range(_blocks(total, stage.group)):
                first = group * stage.group
                count = min(stage.group, total - first)
                put_on_stage(stage, at(images, part, first), images.column_step, count, factor)
                b = _by_position(gradients, part, first, count, stage)
                _multiply_gathered(
                    -math.inf, stage.address, stage.taps, stage.positions, sums, sums, b
                )
        return DONE

    return convolve_for_weights


for kind, put in {"float": _stage_floats, "byte": _stage_bytes}.items():
    KERNELS[f"convolve_{kind}"] = _convolution(put)
    KERNELS[f"convolve_for_weights_{kind}"] = _weight_gradient(put)


@kernel
def convolve_for_inputs_float(instruction: int) -> int:
    """The stage gathers the result. Here a tap is a vector of channels, and their count is even."""
    out, gradients = operand(instruction, OUT), operand(instruction, GRADIENTS)
    weights = operand(instruction, WEIGHTS)
    counts, stage = operand(instruction, COUNTS), _stage_of(instruction)
    for part in range(out.rows):
        total = read_int(at(counts, part, 0))
        for group in range(_blocks(total, stage.group)):
            first = group * stage.group
            count = min(stage.group, total - first)
            _fill(stage.address, count * stage.image_bytes, 0.0)
            a = _by_position(gradients, part, first, count, stage)
            for tap in range(0, stage.tap_count, 2):
                panel = part_of(weights, 0, tap * LANES, weights.rows, PAIR)
                for i in range(0, a.rows, TILE_ROWS):
                    down, across = stage.positions + i * WORD_BYTES, stage.taps + tap * WORD_BYTES
                    strip = part_of(a, i, 0, TILE_ROWS, a.columns)
                    _scatter_pair(stage.address, down, across, strip, panel)
            _take_off_stage(stage, stage.address, at(out, part, first), out.column_step, count)
    return DONE


def _over_window(combine: Any, identity: float) -> Any:
    @inline
    def fold(stage: Stage, corner: int) -> Any:
        total = splat(identity)
        for tap in range(stage.tap_count):
            total = combine(total, load(corner + word_at(stage.taps, tap)))
        return total

    return fold


_largest_in_window = _over_window(larger, -math.inf)


def _pooling(fold: Any, identity: float) -> Kernel:
    """On the stage, the channels come last and fill whole vectors."""

    def pool(instruction: int) -> int:
        out, images = operand(instruction, OUT), operand(instruction, IMAGES)
        counts, stage = operand(instruction, COUNTS), _stage_of(instruction)
        _fill(stage.address, stage.image_bytes, identity)
        for part in range(out.rows):
            for image in range(read_int(at(counts, part, 0))):
                _stage_floats(stage, at(images, part, image), 0, 1, 1.0)
                target = _by_position(out, part, image, 1, stage)
                for i in range(target.rows):
                    corner = stage.address + word_at(stage.positions, i)
                    for j in range(0, target.columns, LANES):
                        result = fold(stage, corner + j * FLOAT_BYTES)
                        if j + LANES <= target.columns:
                            store(at(target, i, j), result)
                        else:
                            store_first(at(target, i, j), result, target.columns - j)
        return DONE

    return pool


KERNELS["pool_max_float"] = _pooling(_largest_in_window, -math.inf)
KERNELS["pool_sum_float"] = _pooling(_over_window(plus, 0.0), 0.0)


@inline
def _give_to_all(stage: Stage, corner: int, gradient: Any) -> None:
    for tap in range(stage.tap_count):
        target = corner + word_at(stage.taps, tap) + stage.image_bytes
        store(target, load(target) + gradient)


@inline
def _give_to_largest(stage: Stage, corner: int, gradient: Any) -> None:
    """As in torch, to the first of several maxima."""
    largest = _largest_in_window(stage, corner)
    for tap in range(stage.tap_count):
        source = corner + word_at(stage.taps, tap)
        wins, target = load(source) == largest, source + stage.image_bytes
        store(target, load(target) + select(wins, gradient, 0.0))
        gradient = select(wins, 0.0, gradient)


def _pooling_gradient(give: Any, reads_images: bool) -> Kernel:
    """The result gathers behind the staged image."""

    def unpool(instruction: int) -> int:
        out, images = operand(instruction, OUT), operand(instruction, IMAGES)
        gradients = operand(instruction, GRADIENTS)
        counts, stage = operand(instruction, COUNTS), _stage_of(instruction)
        result = stage.address + stage.image_bytes
        _fill(stage.address, stage.image_bytes, -math.inf)
        for part in range(out.rows):
            for image in range(read_int(at(counts, part, 0))):
                if reads_images:
                    _stage_floats(stage, at(images, part, image), 0, 1, 1.0)
                _fill(result, stage.image_bytes, 0.0)
                given = _by_position(gradients, part, image, 1, stage)
                for i in range(given.rows):
                    corner = stage.address + word_at(stage.positions, i)
                    for j in range(0, given.columns, LANES):
                        gradient = load_first(at(given, i, j), given.columns - j)
                        give(stage, corner + j * FLOAT_BYTES, gradient)
                _take_off_stage(stage, result, at(out, part, image), 0, 1)
        return DONE

    return unpool


KERNELS["unpool_max_float"] = _pooling_gradient(_give_to_largest, reads_images=True)
KERNELS["unpool_sum_float"] = _pooling_gradient(_give_to_all, reads_images=False)
