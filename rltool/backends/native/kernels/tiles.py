"""The heart of products and convolutions: a tile of sums that stay in registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rltool.backends.native.kernels.convention import Matrix, at, inline
from rltool.backends.native.kernels.simd import I64, broadcast, load, muladd, read_float, word

Cells = dict[tuple[int, int], Any]  # a vector for each row of a tile, and each vector of the row

matrix = types.NamedUniTuple(word, len(Matrix._fields), Matrix)


@inline
def part_of(x: Matrix, row: int, column: int, rows: int, columns: int) -> Matrix:
    """The part of at most that size that starts at an element."""
    rows, columns = min(rows, x.rows - row), min(columns, x.columns - column)
    return Matrix(at(x, row, column), rows, columns, x.row_step, x.column_step)


def emit_element(builder: ir.IRBuilder, of: Matrix, row: Any, column: Any) -> Any:
    """Emit the address of an element."""
    row, column = (I64(i) if isinstance(i, int) else i for i in (row, column))
    offset = builder.add(builder.mul(row, of.row_step), builder.mul(column, of.column_step))
    return builder.add(of.address, offset)


def emit_sums(
    builder: ir.IRBuilder,
    first: Cells,
    depth: Any,
    left: Callable[[int, Any], Any],
    right: Callable[[Any, int], Any],
) -> Cells:
    """Emit a loop that adds `depth` products to each cell.

    `left(row, k)` emits the address of a number, and `right(k, vector)` that of a vector.
    """
    rows, vectors = (count + 1 for count in max(first))
    sums = {cell: cgutils.alloca_once_value(builder, value) for cell, value in first.items()}
    with cgutils.for_range(builder, depth) as loop:
        factors = [load.emit(builder, right(loop.index, v)) for v in range(vectors)]
        for i in range(rows):
            factor = broadcast(builder, read_float.emit(builder, left(i, loop.index)))
            for v in range(vectors):
                total = muladd.emit(builder, factor, factors[v], builder.load(sums[i, v]))
                builder.store(total, sums[i, v])
    return {cell: builder.load(total) for cell, total in sums.items()}
