"""Elementwise arithmetic, comparisons and logic."""

import math
import operator
from collections.abc import Callable
from functools import partial

import torch

from rltool.backends.capturing import CaptureError
from rltool.backends.native.operations.registry import LOWERINGS, lowers
from rltool.backends.native.tape import Operand, Value, apply

sqrt, exp, expm1, log, log1p, erf, tanh, sigmoid, maximum, minimum = (
    LOWERINGS.setdefault(kernel, partial(apply, kernel))
    for kernel in (
        *("sqrt", "exp", "expm1", "log", "log1p", "erf", "tanh", "sigmoid"),
        *("maximum", "minimum"),
    )
)
LOWERINGS.update(
    {name: getattr(operator, name) for name in ("mul", "neg", "abs", "lt", "le", "gt", "ge")},
    lerp=partial(apply, "lerp"),
    round=lambda x: apply("round", x) if x.dtype == torch.float32 else x,
    eq=Value.equals,
    ne=lambda a, b: a.equals(b).logical_not(),
    isnan=lambda x: x.equals(x).logical_not(),
    isinf=lambda x: abs(x).equals(math.inf),
    logical_not=Value.logical_not,
    reciprocal=lambda x: 1 / x,
    rsqrt=lambda x: 1 / sqrt(x),
    log2=lambda x: log(x) * (1 / math.log(2)),
    atanh=lambda x: (log1p(x) - log1p(-x)) * 0.5,
    clamp_min=maximum,
    clamp_max=minimum,
)


def scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor


@lowers
def add(a: Value, b: Value, alpha: float = 1) -> Value:
    return a + scaled(b, alpha)


@lowers
def sub(a: Value, b: Value, alpha: float = 1) -> Value:
    return a - scaled(b, alpha)


@lowers
def rsub(a: Value, b: Value, alpha: float = 1) -> Value:
    return b - scaled(a, alpha)


@lowers
def addcmul(x: Value, a: Value, b: Value, value: float = 1) -> Value:
    return x + scaled(a, value) * b


@lowers
def addcdiv(x: Value, a: Value, b: Value, value: float = 1) -> Value:
    return x + scaled(a, value) / b


@lowers
def div(a: Value, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "trunc":
        raise CaptureError("divides with rounding_mode='trunc'")
    return a / b if rounding_mode is None else floor_divide(a, b)


@lowers
def floor_divide(a: Value, b: Operand) -> Value:
    if a.dtype != torch.int64 or not isinstance(b, int):
        raise CaptureError("uses // or % other than on int64 and a whole number")
    return apply("floor_divide", a, b)


@lowers
def remainder(a: Value, b: Operand) -> Value:
    return a - floor_divide(a, b) * b


@lowers
def floor(x: Value) -> Value:
    nearest = LOWERINGS["round"](x)
    return where(nearest > x, nearest - 1, nearest)


@lowers
def ceil(x: Value) -> Value:
    nearest = LOWERINGS["round"](x)
    return where(nearest < x, nearest + 1, nearest)


@lowers
def pow_(base: Value | float, exponent: Operand) -> Value:
    if not isinstance(base, Value):
        if base <= 0:
            raise CaptureError(f"raises {base} to a tensor's power")
        return exp(exponent * math.log(base))
    if isinstance(exponent, Value):
        return _real_power(base, exponent)
    if exponent == 0:
        return base.tape.full(base.shape, 1, base.dtype)
    if exponent in (0.5, -0.5, -1, -2):
        return sqrt(base) if exponent == 0.5 else 1 / pow_(base, -exponent)
    if exponent == 1:
        return base
    if exponent == int(exponent) and exponent > 0:
        half = pow_(base.to(torch.float32) if isinstance(exponent, float) else base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    return _real_power(base, base.tape.convert(exponent, torch.float32))


def _real_power(base: Value, exponent: Value) -> Value:
    if base.dtype != torch.float32 and exponent.dtype != torch.float32:
        raise CaptureError("raises integers to a tensor's power")
    magnitude = exp(exponent * log(abs(base)))
    whole, even = (apply("round", x).equals(x) for x in (exponent, exponent * 0.5))
    if_fraction = where(base.equals(-math.inf), magnitude, math.nan)
    if_negative = where(even, magnitude, where(whole, -magnitude, if_fraction))
    return where(exponent.equals(0) + base.equals(1), 1.0, where(base < 0, if_negative, magnitude))


@lowers
def logaddexp(a: Value, b: Value) -> Value:
    return maximum(a, b) + log1p(exp(where(a.equals(b), 0.0, -abs(a - b))))


@lowers
def sign(x: Value) -> Value:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@lowers
def sgn(x: Value) -> Value:
    return sign(x)


@lowers
def clamp(x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@lowers
def where(condition: Value, a: Operand, b: Operand) -> Value:
    return apply("where", condition, a, b)


@lowers
def masked_fill(x: Value, mask: Value, value: Operand) -> Value:
    return where(mask, x.tape.convert(value, x.dtype), x)


def _logical(combine: Callable[[Value, Value], Value]) -> Callable[[Value, Operand], Value]:
    return lambda a, b: combine(a.to(torch.bool), a.tape.convert(b, torch.bool))


def _bitwise(logical: Callable[..., Value]) -> Callable[..., Value]:
    def lower(*operands: Operand) -> Value:
        if not all(
            x.dtype == torch.bool if isinstance(x, Value) else type(x) is bool for x in operands
        ):
            raise CaptureError("uses a bitwise operation on integers")
        return logical(*operands)

    return lower


LOWERINGS.update(
    logical_and=_logical(operator.mul),
    logical_or=_logical(operator.add),
    logical_xor=_logical(LOWERINGS["ne"]),
)
for word in ("and", "or", "xor", "not"):
    LOWERINGS[f"bitwise_{word}"] = _bitwise(LOWERINGS[f"logical_{word}"])
