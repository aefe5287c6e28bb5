"""Elementwise kernels: floats a vector at a time, integers one by one."""

from collections.abc import Callable
from typing import Any

from rltool.backends.native.kernels import functions
from rltool.backends.native.kernels.convention import (
    DONE,
    KERNELS,
    Kernel,
    Matrix,
    at,
    inline,
    operand,
)
from rltool.backends.native.kernels.simd import (
    VECTOR_BYTES,
    Vector,
    copysign,
    larger,
    load,
    load_first,
    magnitude,
    muladd,
    read_float,
    read_int,
    root,
    select,
    spill,
    store,
    store_first,
    write_float,
    write_int,
)
from rltool.backends.native.machine import LANES


@inline
def _smaller(a: Vector, b: Vector) -> Vector:
    return select(a == a, select(a < b, a, b), a)


@inline
def _lerp(a: Vector, b: Vector, weight: Vector) -> Vector:
    """From the nearer end, so that weights of 0 and 1 are exact."""
    near = weight < 0.5
    return muladd(select(near, weight, weight - 1.0), b - a, select(near, a, b))


# Every formula takes three operands, and an instruction with fewer repeats its last.
# Truth values are the floats 0 and 1.
FLOAT_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, _: a + b,
    "sub": lambda a, b, _: a - b,
    "mul": lambda a, b, _: a * b,
    "div": lambda a, b, _: a / b,
    "muladd": lambda a, b, c: muladd(a, b, c),
    "lerp": lambda a, b, w: _lerp(a, b, w),
    "maximum": lambda a, b, _: larger(a, b),
    "minimum": lambda a, b, _: _smaller(a, b),
    "less": lambda a, b, _: select(a < b, 1.0, 0.0),
    "less_equal": lambda a, b, _: select(a <= b, 1.0, 0.0),
    "equal": lambda a, b, _: select(a == b, 1.0, 0.0),
    "where": lambda condition, a, b: select(condition == 0.0, b, a),
    "copysign": lambda a, b, _: copysign(a, b),
    "sqrt": lambda x, _, __: root(x),
    "exp": lambda x, _, __: functions.exp(x),
    "expm1": lambda x, _, __: functions.expm1(x),
    "log": lambda x, _, __: functions.log(x),
    "log1p": lambda x, _, __: functions.log1p(x),
    "erf": lambda x, _, __: functions.erf(x),
    "tanh": lambda x, _, __: functions.tanh(x),
    "sigmoid": lambda x, _, __: 1.0 / (1.0 + functions.exp(0.0 - x)),
    "round": lambda x, _, __: select(
        magnitude(x) < 2.0**23, copysign(magnitude(x) + 2.0**23 - 2.0**23, x), x
    ),
    # The commonest activations get a backward pass that reads its operands once.
    "tanh_backward": lambda grad, y, _: grad * (1.0 - y * y),
    "sigmoid_backward": lambda grad, y, _: grad * (1.0 - y) * y,
    "threshold_backward": lambda grad, x, threshold: select(x <= threshold, 0.0, grad),
    # Pairs that the passes fuse. With them, an optimizer reads its buffers only a few times.
    "square": lambda x, _, __: x * x,
    "clamp": lambda x, low, high: _smaller(larger(x, low), high),
    "mul_sub_from": lambda a, b, total: total - a * b,
    "sqrt_add": lambda x, b, _: root(x) + b,
    "sqrt_add_divide": lambda x, b, numerator: numerator / (root(x) + b),
    "square_lerp": lambda x, a, weight: _lerp(a, x * x, weight),
}

# Longer chains that the passes fuse: Adam's step, and batch norm with its ReLU and its gradient.
FIVE_OPERAND_FORMULAS: dict[str, Callable[..., Any]] = {
    "adam_move": lambda square, b, mean, rate, weight: weight - mean / (root(square) + b) * rate,
    "muladd_maximum": lambda a, b, c, floor, _: larger(muladd(a, b, c), floor),
    "muladd_twice": lambda a, b, c, d, e: muladd(d, e, muladd(a, b, c)),
}

INT_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, _: a + b,
    "sub": lambda a, b, _: a - b,
    "mul": lambda a, b, _: a * b,
    "floor_divide": lambda a, b, _: a // b,
    "maximum": lambda a, b, _: max(a, b),
    "minimum": lambda a, b, _: min(a, b),
    "where": lambda condition, a, b: a if condition else b,
}

INT_COMPARISONS: dict[str, Callable[..., Any]] = {
    "less": lambda a, b, _: a < b,
    "less_equal": lambda a, b, _: a <= b,
    "equal": lambda a, b, _: a == b,
}


@inline
def _stream(source: Matrix, row: int, repeated: int) -> tuple[int, int]:
    """Where a row's vectors start and how far apart they are, so that one loop serves all."""
    return (repeated, 0) if source.column_step == 0 else (at(source, row, 0), VECTOR_BYTES)


def _vector_kernel(formula: Any) -> Kernel:
    """Each operand's rows are contiguous, or else one repeated element."""

    def apply(instruction: int) -> int:
        out, x = operand(instruction, 0), operand(instruction, 1)
        y, z = operand(instruction, 2), operand(instruction, 3)
        vectors, rest = out.columns // LANES, out.columns % LANES
        for row in range(out.rows):
            a, a_step = _stream(x, row, spill(read_float(at(x, row, 0))))
            b, b_step = _stream(y, row, spill(read_float(at(y, row, 0))))
            c, c_step = _stream(z, row, spill(read_float(at(z, row, 0))))
            target = out.address + row * out.row_step
            # Two at a time, since a long formula spends its time waiting for its own results.
            for _ in range(vectors // 2):
                first = formula(load(a), load(b), load(c))
                second = formula(load(a + a_step), load(b + b_step), load(c + c_step))
                store(target, first)
                store(target + VECTOR_BYTES, second)
                target += 2 * VECTOR_BYTES
                a, b, c = a + 2 * a_step, b + 2 * b_step, c + 2 * c_step
            if vectors % 2:
                store(target, formula(load(a), load(b), load(c)))
                target, a, b, c = target + VECTOR_BYTES, a + a_step, b + b_step, c + c_step
            if rest:
                last = formula(load_first(a, rest), load_first(b, rest), load_first(c, rest))
                store_first(target, last, rest)
        return DONE

    return apply


def _five_operand_kernel(formula: Any) -> Kernel:
    def apply(instruction: int) -> int:
        out, v, w = operand(instruction, 0), operand(instruction, 1), operand(instruction, 2)
        x, y, z = operand(instruction, 3), operand(instruction, 4), operand(instruction, 5)
        vectors, rest = out.columns // LANES, out.columns % LANES
        for row in range(out.rows):
            a, a_step = _stream(v, row, spill(read_float(at(v, row, 0))))
            b, b_step = _stream(w, row, spill(read_float(at(w, row, 0))))
            c, c_step = _stream(x, row, spill(read_float(at(x, row, 0))))
            d, d_step = _stream(y, row, spill(read_float(at(y, row, 0))))
            e, e_step = _stream(z, row, spill(read_float(at(z, row, 0))))
            target = out.address + row * out.row_step
            for _ in range(vectors):
                store(target, formula(load(a), load(b), load(c), load(d), load(e)))
                target, a, b, c = target + VECTOR_BYTES, a + a_step, b + b_step, c + c_step
                d, e = d + d_step, e + e_step
            if rest:
                p, q, r = load_first(a, rest), load_first(b, rest), load_first(c, rest)
                store_first(
                    target, formula(p, q, r, load_first(d, rest), load_first(e, rest)), rest
                )
        return DONE

    return apply


def _integer_kernel(formula: Any, write: Any) -> Kernel:
    def apply(instruction: int) -> int:
        out, x = operand(instruction, 0), operand(instruction, 1)
        y, z = operand(instruction, 2), operand(instruction, 3)
        for i in range(out.rows):
            for j in range(out.columns):
                a, b, c = read_int(at(x, i, j)), read_int(at(y, i, j)), read_int(at(z, i, j))
                write(at(out, i, j), formula(a, b, c))
        return DONE

    return apply


for name, formula in FLOAT_FORMULAS.items():
    KERNELS[f"{name}_float"] = _vector_kernel(inline(formula))
for name, formula in FIVE_OPERAND_FORMULAS.items():
    KERNELS[f"{name}_float"] = _five_operand_kernel(inline(formula))
for name, formula in INT_FORMULAS.items():
    KERNELS[f"{name}_int"] = _integer_kernel(inline(formula), write_int)
for name, formula in INT_COMPARISONS.items():
    KERNELS[f"{name}_int"] = _integer_kernel(inline(formula), write_float)
