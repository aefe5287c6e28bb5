"""Kernels that reduce each row of a matrix to one element."""

import math
from typing import Any

from rltool.backends.native.kernels.convention import (
    DONE,
    KERNELS,
    Kernel,
    Matrix,
    at,
    inline,
    kernel,
    operand,
)
from rltool.backends.native.kernels.simd import (
    FLOAT_BYTES,
    VECTOR_BYTES,
    Vector,
    across_lanes,
    first_lanes,
    larger,
    load,
    load_first,
    muladd,
    plus,
    read_float,
    select,
    splat,
    store,
    store_first,
    sum_lanes,
    write_float,
    write_int,
)
from rltool.backends.native.machine import LANES

# Long sums are made of partial sums of this many terms, which keeps rounding errors small.
TERMS = 256


def _reduction(combine: Any, identity: float) -> Kernel:
    """Either the rows are contiguous, or the columns and the result are."""
    combine_lanes = across_lanes(combine)

    @inline
    def fold(address: int, step: int, count: int, lanes: int) -> Vector:
        """Combine `count` vectors, in four chains that do not wait for each other."""
        total = splat(identity)
        while count >= 4:
            a = b = c = d = splat(identity)
            for _ in range(min(count, TERMS) // 4):
                a = combine(a, load_first(address, lanes))
                b = combine(b, load_first(address + step, lanes))
                c = combine(c, load_first(address + 2 * step, lanes))
                d = combine(d, load_first(address + 3 * step, lanes))
                address, count = address + 4 * step, count - 4
            total = combine(total, combine(combine(a, b), combine(c, d)))
        for index in range(count):
            total = combine(total, load_first(address + index * step, lanes))
        return total

    @inline
    def fold_four(target: int, address: int, step: int, count: int, is_first: bool) -> None:
        """Combine up to TERMS runs of four vectors into the target, using whole cache lines."""
        a = b = c = d = splat(identity)
        for _ in range(min(count, TERMS)):
            a = combine(a, load(address))
            b = combine(b, load(address + VECTOR_BYTES))
            c = combine(c, load(address + 2 * VECTOR_BYTES))
            d = combine(d, load(address + 3 * VECTOR_BYTES))
            address += step
        for part in (a, b, c, d):
            store(target, part if is_first else combine(load(target), part))
            target += VECTOR_BYTES

    def reduce(instruction: int) -> int:
        out, x = operand(instruction, 0), operand(instruction, 1)
        if x.column_step == FLOAT_BYTES:
            vectors, rest = x.columns // LANES, x.columns % LANES
            for i in range(x.rows):
                last = load_first(at(x, i, vectors * LANES), rest)
                last = select(first_lanes(rest), last, identity)
                total = combine(fold(at(x, i, 0), VECTOR_BYTES, vectors, LANES), last)
                write_float(at(out, i, 0), combine_lanes(total))
        else:
            whole = x.rows // (4 * LANES) * 4 * LANES
            for j in range(0, x.columns, TERMS):
                for i in range(0, whole, 4 * LANES):
                    fold_four(at(out, i, 0), at(x, i, j), x.column_step, x.columns - j, j == 0)
            for i in range(whole, x.rows, LANES):
                lanes = min(x.rows - i, LANES)
                total = fold(at(x, i, 0), x.column_step, x.columns, lanes)
                store_first(at(out, i, 0), total, lanes)
        return DONE

    return reduce


KERNELS["sum"] = _reduction(plus, 0.0)
KERNELS["max"] = _reduction(larger, -math.inf)


@inline
def _comoment_along(a: Matrix, b: Matrix, a_centre: float, b_centre: float, row: int) -> float:
    total = splat(0.0)
    for start in range(0, a.columns, TERMS * LANES):
        part = splat(0.0)
        for j in range(start, min(start + TERMS * LANES, a.columns), LANES):
            lanes = min(a.columns - j, LANES)
            x = select(first_lanes(lanes), load_first(at(a, row, j), lanes) - a_centre, 0.0)
            part = muladd(x, load_first(at(b, row, j), lanes) - b_centre, part)
        total = total + part
    return sum_lanes(total)


@inline
def _comoments_down(out: int, a: Matrix, b: Matrix, a_centres: int, b_centres: int, i: int) -> None:
    """Of two vectors' worth of rows, from `i` on, which on most CPUs is a whole cache line."""
    near, far = min(a.rows - i, LANES), min(a.rows - i - LANES, LANES)
    a0, a1 = load_first(a_centres, near), load_first(a_centres + VECTOR_BYTES, far)
    b0, b1 = load_first(b_centres, near), load_first(b_centres + VECTOR_BYTES, far)
    total0 = total1 = splat(0.0)
    for start in range(0, a.columns, TERMS):
        part0 = part1 = splat(0.0)
        for j in range(start, min(start + TERMS, a.columns)):
            x, y = at(a, i, j), at(b, i, j)
            part0 = muladd(load_first(x, near) - a0, load_first(y, near) - b0, part0)
            x, y = x + VECTOR_BYTES, y + VECTOR_BYTES
            part1 = muladd(load_first(x, far) - a1, load_first(y, far) - b1, part1)
        total0, total1 = total0 + part0, total1 + part1
    store_first(out, total0, near)
    store_first(out + VECTOR_BYTES, total1, far)


@kernel
def comoment(instruction: int) -> int:
    """Each row's sum of `(a - a_centre) * (b - b_centre)`, where `a` and `b` are laid out alike."""
    out, a, b = operand(instruction, 0), operand(instruction, 1), operand(instruction, 2)
    a_centres, b_centres = operand(instruction, 3), operand(instruction, 4)
    if a.column_step == FLOAT_BYTES:
        for i in range(a.rows):
            a_centre, b_centre = read_float(at(a_centres, i, 0)), read_float(at(b_centres, i, 0))
            write_float(at(out, i, 0), _comoment_along(a, b, a_centre, b_centre, i))
    else:
        for i in range(0, a.rows, 2 * LANES):
            _comoments_down(at(out, i, 0), a, b, at(a_centres, i, 0), at(b_centres, i, 0), i)
    return DONE


@kernel
def argmax(instruction: int) -> int:
    """As in torch, the first of several maxima wins, and NaN beats any number."""
    out, x = operand(instruction, 0), operand(instruction, 1)
    for i in range(x.rows):
        best, winner = read_float(at(x, i, 0)), 0
        for j in range(1, x.columns):
            value = read_float(at(x, i, j))
            wins = (best == best) & (not value <= best)
            best, winner = (value, j) if wins else (best, winner)
        write_int(at(out, i, 0), winner)
    return DONE
