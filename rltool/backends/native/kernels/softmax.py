"""Softmax and log-softmax of each row, and their gradients, with a row kept in cache throughout.

Rows are contiguous and at least a vector long. A row's last vector overlaps the one before it,
since masked stores are slow on many CPUs.
"""

import math
from typing import Any

from rltool.backends.native.kernels import functions
from rltool.backends.native.kernels.convention import (
    DONE,
    KERNELS,
    Kernel,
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
    at_least,
    first_lanes,
    load,
    select,
    splat,
    store,
    sum_lanes,
)
from rltool.backends.native.machine import LANES

_largest_lane = across_lanes(at_least)


@inline
def _last_vector(columns: int) -> int:
    """Its offset in bytes."""
    return (columns - LANES) * FLOAT_BYTES


@inline
def _finish_sum(total: Vector, last: Vector, columns: int) -> Vector:
    """In every lane, counting only those of the last vector that do not overlap."""
    return splat(sum_lanes(total + select(first_lanes(-columns % LANES), 0.0, last)))


@inline
def _exponentiate(target: int, row: int, columns: int) -> tuple[Vector, Vector]:
    """Writes `exp(row - largest)`, and returns the largest and the sum of what it wrote."""
    # The largest may miss a NaN, which reaches every result through the sum all the same.
    last, largest, total = _last_vector(columns), splat(-math.inf), splat(0.0)
    for k in range(0, last, VECTOR_BYTES):
        largest = at_least(largest, load(row + k))
    largest = splat(_largest_lane(at_least(largest, load(row + last))))
    for k in range(0, last, VECTOR_BYTES):
        weights = functions.exp(load(row + k) - largest)
        store(target + k, weights)
        total = total + weights
    weights = functions.exp(load(row + last) - largest)
    store(target + last, weights)
    return largest, _finish_sum(total, weights, columns)


@kernel
def softmax(instruction: int) -> int:
    out, x = operand(instruction, 0), operand(instruction, 1)
    last = _last_vector(out.columns)
    for i in range(out.rows):
        target = at(out, i, 0)
        share = 1.0 / _exponentiate(target, at(x, i, 0), out.columns)[1]
        ending = load(target + last) * share
        for k in range(0, last, VECTOR_BYTES):
            store(target + k, load(target + k) * share)
        store(target + last, ending)
    return DONE


@kernel
def log_softmax(instruction: int) -> int:
    out, x = operand(instruction, 0), operand(instruction, 1)
    last = _last_vector(out.columns)
    for i in range(out.rows):
        target, row = at(out, i, 0), at(x, i, 0)
        largest, total = _exponentiate(target, row, out.columns)
        log_total = functions.log(total)
        for k in range(0, last + VECTOR_BYTES, VECTOR_BYTES):
            store(target + min(k, last), load(row + min(k, last)) - largest - log_total)
    return DONE


def _gradient(term: Any, formula: Any) -> Kernel:
    """From the gradient and the result: a row's sum of `term`, and then `formula` of all three."""

    def backward(instruction: int) -> int:
        out, grad, y = operand(instruction, 0), operand(instruction, 1), operand(instruction, 2)
        last = _last_vector(out.columns)
        for i in range(out.rows):
            target, grads, ys, total = at(out, i, 0), at(grad, i, 0), at(y, i, 0), splat(0.0)
            for k in range(0, last, VECTOR_BYTES):
                total = total + term(load(grads + k), load(ys + k))
            total = _finish_sum(total, term(load(grads + last), load(ys + last)), out.columns)
            for k in range(0, last + VECTOR_BYTES, VECTOR_BYTES):
                place = min(k, last)
                store(target + place, formula(load(grads + place), load(ys + place), total))
        return DONE

    return backward


KERNELS["softmax_backward"] = _gradient(
    inline(lambda grad, y: grad * y), inline(lambda grad, y, total: y * (grad - total))
)
KERNELS["log_softmax_backward"] = _gradient(
    inline(lambda grad, y: grad), inline(lambda grad, y, total: grad - functions.exp(y) * total)
)
