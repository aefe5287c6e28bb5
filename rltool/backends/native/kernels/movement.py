"""Kernels that move elements: copies, conversions, gathers and scatters."""

from typing import Any

from llvmlite import ir
from numba import float32, types

from rltool.backends.native.kernels.convention import (
    BAD_INDEX,
    DONE,
    KERNELS,
    Kernel,
    Matrix,
    at,
    inline,
    kernel,
    number,
    operand,
)
from rltool.backends.native.kernels.simd import (
    FLOAT_BYTES,
    I64,
    load,
    load_bytes,
    primitive,
    read_byte,
    read_float,
    read_int,
    shuffle,
    store,
    word,
    write_byte,
    write_float,
    write_int,
)
from rltool.backends.native.machine import LANES


@primitive(types.void, word, word, word, word)
def _transpose_square(
    builder: ir.IRBuilder, target: Any, target_step: Any, source: Any, source_step: Any
) -> None:
    """Transpose LANES vectors in registers, by swapping ever smaller off-diagonal blocks."""

    def row(start: Any, step: Any, index: int) -> Any:
        return builder.add(start, builder.mul(step, I64(index)))

    rows = [load.emit(builder, row(source, source_step, i)) for i in range(LANES)]
    for size in (LANES >> level for level in range(1, LANES.bit_length())):
        upper = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
        lower = [lane + size for lane in upper]
        rows = [
            shuffle(builder, rows[i & ~size], rows[i | size], lower if i & size else upper)
            for i in range(LANES)
        ]
    for i in range(LANES):
        store.emit(builder, row(target, target_step, i), rows[i])


@inline
def _copy_run(target: int, source: int, count: int) -> None:
    """Copy at least LANES adjacent floats. The last vector overlaps the one before it."""
    last = (count - LANES) * FLOAT_BYTES
    offset = 0
    while offset < last:
        store(target + offset, load(source + offset))
        offset += LANES * FLOAT_BYTES
    store(target + last, load(source + last))


def _scaling_copy(load_vector: Any, read: Any, item_bytes: int) -> Any:
    @inline
    def copy(target: int, source: int, count: int, factor: float) -> None:
        """Writes adjacent elements, times a factor, as adjacent floats."""
        scale, last = float32(factor), count - LANES
        if last < 0:
            for i in range(count):
                write_float(target + i * FLOAT_BYTES, read(source + i * item_bytes) * scale)
            return
        for i in range(0, last, LANES):
            store(target + i * FLOAT_BYTES, load_vector(source + i * item_bytes) * scale)
        store(target + last * FLOAT_BYTES, load_vector(source + last * item_bytes) * scale)

    return copy


FROM_FLOATS = _scaling_copy(load, read_float, FLOAT_BYTES)
FROM_BYTES = _scaling_copy(load_bytes, read_byte, 1)


@inline
def copy_floats(out: Matrix, x: Matrix) -> None:
    """Copy between operands that do not overlap, by vectors where their layouts allow."""
    by_vectors = out.column_step == FLOAT_BYTES and out.columns >= LANES
    last_row, last_column = out.rows - LANES, out.columns - LANES
    if by_vectors and x.column_step == FLOAT_BYTES:
        for i in range(out.rows):
            _copy_run(at(out, i, 0), at(x, i, 0), out.columns)
    elif by_vectors and x.column_step == 0:
        for i in range(out.rows):
            value = read_float(at(x, i, 0))
            for j in range(0, out.columns, LANES):
                store(at(out, i, min(j, last_column)), value)
    elif by_vectors and x.row_step == FLOAT_BYTES and out.rows >= LANES:
        for column in range(0, out.columns, LANES):
            for row in range(0, out.rows, LANES):
                i, j = min(row, last_row), min(column, last_column)
                _transpose_square(at(out, i, j), out.row_step, at(x, i, j), x.column_step)
    elif out.columns < out.rows:
        for j in range(out.columns):
            for i in range(out.rows):
                write_float(at(out, i, j), read_float(at(x, i, j)))
    else:
        for i in range(out.rows):
            for j in range(out.columns):
                write_float(at(out, i, j), read_float(at(x, i, j)))


@kernel
def copy_float_to_float(instruction: int) -> int:
    copy_floats(operand(instruction, 0), operand(instruction, 1))
    return DONE


def _conversion(read: Any, write: Any) -> Kernel:
    reads_bytes = read is read_byte

    def convert(instruction: int) -> int:
        out, x = operand(instruction, 0), operand(instruction, 1)
        for i in range(out.rows):
            if reads_bytes and x.column_step == 1 and out.column_step == FLOAT_BYTES:
                FROM_BYTES(at(out, i, 0), at(x, i, 0), out.columns, 1.0)
                continue
            for j in range(out.columns):
                write(at(out, i, j), read(at(x, i, j)))
        return DONE

    return convert


@inline
def _read_truncated(address: int) -> int:
    return int(read_float(address))


KERNELS["copy_int_to_int"] = _conversion(read_int, write_int)
KERNELS["copy_int_to_float"] = _conversion(read_int, write_float)
KERNELS["copy_float_to_int"] = _conversion(read_float, write_int)
KERNELS["copy_byte_to_float"] = _conversion(read_byte, write_float)
KERNELS["copy_float_to_byte"] = _conversion(_read_truncated, write_byte)


@kernel
def locate(instruction: int) -> int:
    """Add to each offset an index times a stride. Every index passes through this check."""
    out, offsets, index = operand(instruction, 0), operand(instruction, 1), operand(instruction, 2)
    lowest, size = number(instruction, 3, 0), number(instruction, 3, 1)
    stride = number(instruction, 3, 2)
    for i in range(out.rows):
        for j in range(out.columns):
            position = read_int(at(index, i, j))
            if not lowest <= position < size:
                return BAD_INDEX
            if position < 0:
                position += size
            write_int(at(out, i, j), read_int(at(offsets, i, j)) + position * stride)
    return DONE


def _gather(read: Any, write: Any) -> Kernel:
    """Each element is read from where the source has it, plus its offset in bytes."""
    moves_floats, reads_bytes = read is read_float, read is read_byte

    def gather(instruction: int) -> int:
        out, x, offsets = operand(instruction, 0), operand(instruction, 1), operand(instruction, 2)
        by_rows = out.column_step == FLOAT_BYTES and offsets.column_step == 0
        if moves_floats and by_rows and x.column_step == FLOAT_BYTES and out.columns >= LANES:
            for i in range(out.rows):
                _copy_run(at(out, i, 0), at(x, i, 0) + read_int(at(offsets, i, 0)), out.columns)
        elif reads_bytes and by_rows and x.column_step == 1:
            for i in range(out.rows):
                source = at(x, i, 0) + read_int(at(offsets, i, 0))
                FROM_BYTES(at(out, i, 0), source, out.columns, 1.0)
        else:
            for i in range(out.rows):
                for j in range(out.columns):
                    write(at(out, i, j), read(at(x, i, j) + read_int(at(offsets, i, j))))
        return DONE

    return gather


def _scatter(read: Any, write: Any) -> Kernel:
    """Each element is written, or added, to where the target has it, plus its offset in bytes."""

    def scatter(instruction: int) -> int:
        out, x, offsets = operand(instruction, 0), operand(instruction, 1), operand(instruction, 2)
        accumulate = number(instruction, 3, 0)
        for i in range(out.rows):
            for j in range(out.columns):
                target, value = at(out, i, j) + read_int(at(offsets, i, j)), read(at(x, i, j))
                write(target, read(target) + value if accumulate else value)
        return DONE

    return scatter


KERNELS["gather_float"] = _gather(read_float, write_float)
KERNELS["gather_int"] = _gather(read_int, write_int)
KERNELS["gather_byte"] = _gather(read_byte, write_float)
KERNELS["scatter_float"] = _scatter(read_float, write_float)
KERNELS["scatter_int"] = _scatter(read_int, write_int)
