"""A vector of floats as a Numba type, with arithmetic, and loads and stores at raw addresses.

A primitive is written as a function that emits LLVM instructions; kernels call it without the
builder. A number stands for a vector of that number.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from rltool.backends.native.machine import LANES

Vector = Any
Emitter = Callable[..., Any]

FLOAT_BYTES = 4
VECTOR_BYTES = LANES * FLOAT_BYTES
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(I32, LANES)


class Lanes(types.Type):
    """The Numba type of an LLVM vector."""

    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.llvm_type = ir.VectorType(element, LANES)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm_type)


vector, mask, word = Lanes("vector", ir.FloatType()), Lanes("mask", ir.IntType(1)), types.int64


def primitive(result: Any, *parameters: Any) -> Callable[[Emitter], Any]:
    """Turn an emitter into a function that kernels can call."""

    def declare(emit: Emitter) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            given = cgutils.unpack_tuple(builder, packed[0])
            casts = zip(given, signature.args[0], parameters, strict=True)
            value = emit(builder, *(context.cast(builder, *cast) for cast in casts))
            return context.get_dummy_value() if result is types.void else value

        def resolve(typing_context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        function = intrinsic(resolve)
        function.emit = emit
        return function

    return declare


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call of one of LLVM's intrinsics."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
    """Emit a choice of lanes from `a` followed by `b`."""
    return builder.shuffle_vector(a, b, ir.Constant(INTEGERS, lanes))


def broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Emit a vector with the scalar in every lane."""
    undefined = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(undefined, scalar, I32(0))
    return shuffle(builder, first, undefined, [0] * LANES)


@lower_cast(types.Number, Lanes)
def _number_to_vector(context: Any, builder: ir.IRBuilder, kind: Any, _: Any, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, kind, types.float32))


def _define_operator(function: Any, result: Lanes, emit: Emitter) -> None:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, operands: Any) -> Any:
        pairs = zip(operands, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *pair, vector) for pair in pairs))

    type_callable(function)(lambda _: lambda a, b: result if vector in (a, b) else None)
    for kinds in [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
        lower_builtin(function, *kinds)(generate)


_define_operator(operator.add, vector, ir.IRBuilder.fadd)
_define_operator(operator.sub, vector, ir.IRBuilder.fsub)
_define_operator(operator.mul, vector, ir.IRBuilder.fmul)
_define_operator(operator.truediv, vector, ir.IRBuilder.fdiv)
_define_operator(operator.lt, mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define_operator(operator.le, mask, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
_define_operator(operator.gt, mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define_operator(operator.eq, mask, lambda builder, a, b: builder.fcmp_ordered("==", a, b))


def _llvm_function(name: str, arity: int) -> Any:
    return primitive(vector, *[vector] * arity)(
        lambda builder, *operands: call(builder, f"llvm.{name}.v{LANES}f32", FLOATS, *operands)
    )


magnitude = _llvm_function("fabs", 1)
root = _llvm_function("sqrt", 1)
copysign = _llvm_function("copysign", 2)
muladd = _llvm_function("fmuladd", 3)
splat = primitive(vector, vector)(lambda builder, x: x)
plus = primitive(vector, vector, vector)(ir.IRBuilder.fadd)
select = primitive(vector, mask, vector, vector)(ir.IRBuilder.select)


@primitive(vector, vector, vector)
def larger(builder: ir.IRBuilder, a: Vector, b: Vector) -> Vector:
    """The larger of each pair, or NaN if either is."""
    b_if_unordered = builder.select(builder.fcmp_ordered(">", a, b), a, b)
    return builder.select(builder.fcmp_unordered("uno", a, a), a, b_if_unordered)


@primitive(vector, vector, vector)
def at_least(builder: ir.IRBuilder, x: Vector, floor: Vector) -> Vector:
    """`larger` in one instruction, for a floor that is not NaN."""
    return builder.select(builder.fcmp_ordered(">", floor, x), floor, x)


@primitive(vector, vector)
def shift_into_exponent(builder: ir.IRBuilder, x: Vector) -> Vector:
    """The float whose exponent field is the lowest bits of `x`."""
    shifted = builder.shl(builder.bitcast(x, INTEGERS), broadcast(builder, I32(23)))
    return builder.bitcast(shifted, FLOATS)


@primitive(vector, vector)
def exponent(builder: ir.IRBuilder, x: Vector) -> Vector:
    """The `e` of a positive `x = m * 2**e` with `m` in [1, 2)."""
    field = builder.lshr(builder.bitcast(x, INTEGERS), broadcast(builder, I32(23)))
    return builder.sitofp(builder.sub(field, broadcast(builder, I32(127))), FLOATS)


@primitive(vector, vector)
def mantissa(builder: ir.IRBuilder, x: Vector) -> Vector:
    """The `m` of a positive `x = m * 2**e` with `m` in [1, 2)."""
    fraction = builder.and_(builder.bitcast(x, INTEGERS), broadcast(builder, I32(0x007FFFFF)))
    return builder.bitcast(builder.or_(fraction, broadcast(builder, I32(0x3F800000))), FLOATS)


def across_lanes(combine: Any) -> Any:
    """A primitive that combines the lanes of a vector into one number."""

    @primitive(types.float32, vector)
    def fold(builder: ir.IRBuilder, x: Vector) -> Any:
        for level in range(1, LANES.bit_length()):
            partners = [lane ^ (LANES >> level) for lane in range(LANES)]
            x = combine.emit(builder, x, shuffle(builder, x, x, partners))
        return builder.extract_element(x, I32(0))

    return fold


sum_lanes = across_lanes(plus)


@primitive(mask, word)
def first_lanes(builder: ir.IRBuilder, count: Any) -> Any:
    """The mask of the first `count` lanes."""
    limit = broadcast(builder, builder.trunc(count, I32))
    return builder.icmp_signed("<", ir.Constant(INTEGERS, list(range(LANES))), limit)


@primitive(vector, word)
def load(builder: ir.IRBuilder, address: Any) -> Vector:
    return builder.load(builder.inttoptr(address, FLOATS.as_pointer()), align=1)


@primitive(vector, word)
def load_bytes(builder: ir.IRBuilder, address: Any) -> Vector:
    """A vector's worth of bytes, as floats."""
    pointer = builder.inttoptr(address, ir.VectorType(I8, LANES).as_pointer())
    return builder.sitofp(builder.zext(builder.load(pointer, align=1), INTEGERS), FLOATS)


@primitive(types.void, word, vector)
def store(builder: ir.IRBuilder, address: Any, x: Vector) -> None:
    builder.store(x, builder.inttoptr(address, FLOATS.as_pointer()), align=1)


@primitive(vector, word, word)
def load_first(builder: ir.IRBuilder, address: Any, count: Any) -> Vector:
    """The first `count` lanes, then zeros. Memory past them is not touched."""
    pointer = builder.inttoptr(address, FLOATS.as_pointer())
    lanes, zeros = first_lanes.emit(builder, count), ir.Constant(FLOATS, None)
    return call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, pointer, I32(1), lanes, zeros)


@primitive(types.void, word, vector, word)
def store_first(builder: ir.IRBuilder, address: Any, x: Vector, count: Any) -> None:
    pointer = builder.inttoptr(address, FLOATS.as_pointer())
    lanes = first_lanes.emit(builder, count)
    call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), x, pointer, I32(1), lanes)


@primitive(word, vector)
def spill(builder: ir.IRBuilder, x: Vector) -> Any:
    """The address of a copy of `x` on the stack. Each call site has one such place."""
    place = cgutils.alloca_once(builder, FLOATS)
    builder.store(x, place)
    return builder.ptrtoint(place, I64)


def _scalar_access(kind: Any, element: ir.Type) -> tuple[Any, Any]:
    def read(builder: ir.IRBuilder, address: Any) -> Any:
        return builder.load(builder.inttoptr(address, element.as_pointer()), align=1)

    def write(builder: ir.IRBuilder, address: Any, value: Any) -> None:
        builder.store(value, builder.inttoptr(address, element.as_pointer()), align=1)

    return primitive(kind, word)(read), primitive(types.void, word, kind)(write)


read_float, write_float = _scalar_access(types.float32, ir.FloatType())
read_double, write_double = _scalar_access(types.float64, ir.DoubleType())
read_int, write_int = _scalar_access(types.int64, I64)
read_byte, write_byte = _scalar_access(types.uint8, I8)
