"""Matrix products, `out = max(bias + a @ b, floor)`, in two forms that suit different shapes.

The floor is 0 for a product and its ReLU in one, and minus infinity otherwise.
"""

import math
from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rltool.backends.native.kernels.convention import (
    DONE,
    Matrix,
    at,
    inline,
    kernel,
    number,
    operand,
)
from rltool.backends.native.kernels.movement import copy_floats
from rltool.backends.native.kernels.simd import (
    FLOAT_BYTES,
    I64,
    VECTOR_BYTES,
    Vector,
    at_least,
    load,
    load_first,
    muladd,
    primitive,
    read_float,
    splat,
    store,
    store_first,
    sum_lanes,
    vector,
    write_float,
)
from rltool.backends.native.kernels.tiles import emit_element, emit_sums, matrix, part_of
from rltool.backends.native.machine import (
    BLOCK_COLUMNS,
    BLOCK_DEPTH,
    LANES,
    TILE_ROWS,
    TILE_VECTORS,
)

PANEL = TILE_VECTORS * LANES
PANEL_BYTES = PANEL * FLOAT_BYTES
FIRST_LEVEL_BYTES = 32 * 1024


def _tile(vectors: int, ragged: bool) -> Any:
    """A primitive that computes up to TILE_ROWS rows by `vectors` vectors of a product.

    The sums stay in registers, so each number of rows gets a loop of its own. A ragged tile is
    narrower than its one vector.
    """

    def emit_rows(
        builder: ir.IRBuilder, rows: int, floor: Any, out: Any, start: Any, a: Any, b: Any
    ) -> None:
        def vector_at(of: Matrix, row: Any, index: int) -> Any:
            return builder.add(emit_element(builder, of, row, 0), I64(index * VECTOR_BYTES))

        read, write = (load_first.emit, store_first.emit) if ragged else (load.emit, store.emit)
        width = [out.columns] if ragged else []
        cells = product(range(rows), range(vectors))
        first = {(i, v): read(builder, vector_at(start, i, v), *width) for i, v in cells}
        left, right = partial(emit_element, builder, a), partial(vector_at, b)
        for (i, v), total in emit_sums(builder, first, a.columns, left, right).items():
            write(builder, vector_at(out, i, v), at_least.emit(builder, total, floor), *width)

    @primitive(types.void, vector, matrix, matrix, matrix, matrix)
    def tile(builder: ir.IRBuilder, floor: Any, *operands: Any) -> None:
        out, start, a, b = (Matrix(*cgutils.unpack_tuple(builder, each)) for each in operands)
        for rows in range(1, TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", out.rows, I64(rows))):
                emit_rows(builder, rows, floor, out, start, a, b)

    return tile


_wide_tile = _tile(TILE_VECTORS, ragged=False)
_narrow_tile = _tile(1, ragged=False)
_ragged_tile = _tile(1, ragged=True)


@inline
def _pack_panels(b: Matrix, workspace: int) -> Matrix:
    """Copy `b` so that each panel of columns is one run of memory.

    The result's column step is right only for the first column of a panel.
    """
    packed = Matrix(workspace, b.rows, b.columns, PANEL_BYTES, b.rows * FLOAT_BYTES)
    for j in range(0, b.columns, PANEL):
        panel = part_of(b, 0, j, b.rows, PANEL)
        copy_floats(
            Matrix(at(packed, 0, j), b.rows, panel.columns, PANEL_BYTES, FLOAT_BYTES), panel
        )
    return packed


@inline
def _pack_strip(a: Matrix, workspace: int) -> Matrix:
    """Copy a few rows of a transposed `a`, whose columns would crowd each other out of cache."""
    packed = Matrix(workspace, a.rows, a.columns, FLOAT_BYTES, TILE_ROWS * FLOAT_BYTES)
    for k in range(a.columns):
        for i in range(0, TILE_ROWS, LANES):
            store(at(packed, i, k), load_first(at(a, i, k), a.rows - i))
    return packed


@inline
def _multiply_strip(floor: float, out: Matrix, start: Matrix, a: Matrix, b: Matrix) -> None:
    """Compute a few rows, panel by panel, and what is left of the last panel vector by vector."""
    whole = out.columns // PANEL * PANEL
    for j in range(0, whole, PANEL):
        panel = Matrix(at(b, 0, j), b.rows, PANEL, b.row_step, FLOAT_BYTES)
        _wide_tile(
            floor, part_of(out, 0, j, out.rows, PANEL), part_of(start, 0, j, 1, PANEL), a, panel
        )
    for j in range(whole, out.columns, LANES):
        address = at(b, 0, whole) + (j - whole) * FLOAT_BYTES
        panel = Matrix(address, b.rows, LANES, b.row_step, FLOAT_BYTES)
        target, first = part_of(out, 0, j, out.rows, LANES), part_of(start, 0, j, 1, LANES)
        if target.columns == LANES:
            _narrow_tile(floor, target, first, a, panel)
        else:
            _ragged_tile(floor, target, first, a, panel)


@inline
def _floor(instruction: int, operands: int) -> float:
    return 0.0 if number(instruction, operands, 0) else -math.inf


@inline
def _write_dot(address: int, bias: float, terms: Vector, floor: float) -> None:
    total = bias + sum_lanes(terms)
    write_float(address, 0.0 if total < floor else total)


@kernel
def multiply_tiles(instruction: int) -> int:
    """The general form, blocked for cache. The rows of `out` and `bias` are contiguous."""
    out, bias = operand(instruction, 0), operand(instruction, 1)
    a, b = operand(instruction, 2), operand(instruction, 3)
    workspace = operand(instruction, 4).address
    strip_space, panel_space = workspace, workspace + 2 * BLOCK_DEPTH * VECTOR_BYTES
    for j in range(0, out.columns, BLOCK_COLUMNS):
        for k in range(0, b.rows, BLOCK_DEPTH):
            block = part_of(b, k, j, BLOCK_DEPTH, BLOCK_COLUMNS)
            readable = block.column_step == FLOAT_BYTES and block.columns % LANES == 0
            crowded = block.rows * block.row_step > FIRST_LEVEL_BYTES and out.rows > 2 * TILE_ROWS
            if crowded or not readable:
                block = _pack_panels(block, panel_space)
            start = bias if k == 0 else out
            floor = _floor(instruction, 5) if k + BLOCK_DEPTH >= b.rows else -math.inf
            i = 0
            while i < out.rows:
                # Two middling strips keep more sums going than a full one and a sliver.
                rows = TILE_ROWS - 2 if TILE_ROWS < out.rows - i <= TILE_ROWS + 2 else TILE_ROWS
                strip = part_of(a, i, k, rows, BLOCK_DEPTH)
                crowded = strip.columns * strip.column_step > FIRST_LEVEL_BYTES
                if crowded and strip.row_step == FLOAT_BYTES and block.columns > PANEL:
                    strip = _pack_strip(strip, strip_space)
                target = part_of(out, i, j, rows, BLOCK_COLUMNS)
                _multiply_strip(
                    floor, target, part_of(start, i, j, rows, BLOCK_COLUMNS), strip, block
                )
                i += rows
    return DONE


@kernel
def multiply_dots(instruction: int) -> int:
    """For few rows, where `a`'s rows and `b`'s columns are contiguous: four dots at a time."""
    out, bias = operand(instruction, 0), operand(instruction, 1)
    a, b = operand(instruction, 2), operand(instruction, 3)
    rest, last = a.columns % LANES, out.columns - 1
    whole, floor = (a.columns - rest) * FLOAT_BYTES, _floor(instruction, 4)
    for j0 in range(0, out.columns, 4):
        j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
        b0, b1, b2, b3 = at(b, 0, j0), at(b, 0, j1), at(b, 0, j2), at(b, 0, j3)
        for i in range(out.rows):
            row = at(a, i, 0)
            s0 = s1 = s2 = s3 = splat(0.0)
            for k in range(0, whole, VECTOR_BYTES):
                x = load(row + k)
                s0, s1 = muladd(x, load(b0 + k), s0), muladd(x, load(b1 + k), s1)
                s2, s3 = muladd(x, load(b2 + k), s2), muladd(x, load(b3 + k), s3)
            if rest:
                x = load_first(row + whole, rest)
                s0 = muladd(x, load_first(b0 + whole, rest), s0)
                s1 = muladd(x, load_first(b1 + whole, rest), s1)
                s2 = muladd(x, load_first(b2 + whole, rest), s2)
                s3 = muladd(x, load_first(b3 + whole, rest), s3)
            # All are read before any is written, since the bias may lie where `out` does.
            c0, c1 = read_float(at(bias, i, j0)), read_float(at(bias, i, j1))
            c2, c3 = read_float(at(bias, i, j2)), read_float(at(bias, i, j3))
            _write_dot(at(out, i, j0), c0, s0, floor)
            _write_dot(at(out, i, j1), c1, s1, floor)
            _write_dot(at(out, i, j2), c2, s2, floor)
            _write_dot(at(out, i, j3), c3, s3, floor)
    return DONE
