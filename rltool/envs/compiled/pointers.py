"""For compiled code: NumPy's objects, from the addresses of their parts."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


@intrinsic
def _as_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@njit
def array_at(address: int, count: int, dtype: Any) -> Any:
    return carray(_as_pointer(address), count, dtype)


@njit
def copy_bytes(target: int, source: int, count: int) -> None:
    targets, sources = array_at(target, count, np.uint8), array_at(source, count, np.uint8)
    for index in range(count):
        targets[index] = sources[index]


@intrinsic
def call_at(typing_context: Any, function: Any, first: Any, second: Any) -> Any:
    """Of a C function of two integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        pointer = builder.inttoptr(arguments[0], ir.FunctionType(word, [word] * 2).as_pointer())
        return builder.call(pointer, arguments[1:])

    return types.int64(*[types.int64] * 3), generate


@intrinsic
def generator_at(typing_context: Any, state: Any, uint64: Any, uint32: Any, double: Any) -> Any:
    """It draws from a Python generator's own state, by that one's own C functions."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = types.NumPyRandomBitGeneratorType("NumPyRandomBitGeneratorType")
        bits = cgutils.create_struct_proxy(kind)(context, builder)
        bits.state_address = bits.state = arguments[0]
        bits.fnptr_next_uint64, bits.fnptr_next_uint32, bits.fnptr_next_double = arguments[1:]
        generator = cgutils.create_struct_proxy(GENERATOR)(context, builder)
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return GENERATOR(*[types.int64] * 4), generate
