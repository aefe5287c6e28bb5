"""Instructions on whole, flat arrays, which join programs into a chain. Their words are numbers."""

import math

from rltool.backends.native.kernels.convention import (
    DONE,
    REFUSED,
    WORD_BYTES,
    kernel,
    number,
    word_at,
)
from rltool.backends.native.kernels.driver import copy_bytes
from rltool.backends.native.kernels.simd import (
    FLOAT_BYTES,
    read_double,
    read_float,
    read_int,
    write_double,
    write_float,
    write_int,
)

_DOUBLE_BYTES = 8


@kernel
def transfer(instruction: int) -> int:
    """Target, source and bytes; then the steps of both in bytes, and the address of a cursor."""
    row = read_int(number(instruction, 0, 5))
    target = number(instruction, 0, 0) + row * number(instruction, 0, 3)
    source = number(instruction, 0, 1) + row * number(instruction, 0, 4)
    copy_bytes(target, source, number(instruction, 0, 2))
    return DONE


@kernel
def count_on(instruction: int) -> int:
    """The address of a cursor, and the number at which it starts again from 0."""
    cursor = number(instruction, 0, 0)
    following = read_int(cursor) + 1
    write_int(cursor, 0 if following == number(instruction, 0, 1) else following)
    return DONE


@kernel
def narrow_doubles(instruction: int) -> int:
    """Target, source and count."""
    target, source = number(instruction, 0, 0), number(instruction, 0, 1)
    for index in range(number(instruction, 0, 2)):
        write_float(target + index * FLOAT_BYTES, read_double(source + index * _DOUBLE_BYTES))
    return DONE


@kernel
def add_doubles(instruction: int) -> int:
    """Target, source and count."""
    target, source = number(instruction, 0, 0), number(instruction, 0, 1)
    for offset in range(0, number(instruction, 0, 2) * _DOUBLE_BYTES, _DOUBLE_BYTES):
        write_double(target + offset, read_double(target + offset) + read_double(source + offset))
    return DONE


@kernel
def require_finite(instruction: int) -> int:
    """The address of floats, and their count."""
    floats, are_finite = number(instruction, 0, 0), True
    for index in range(number(instruction, 0, 1)):
        are_finite &= abs(read_float(floats + index * FLOAT_BYTES)) < math.inf
    return DONE if are_finite else REFUSED


@kernel
def require_within(instruction: int) -> int:
    """The addresses of integers and of as many lows and highs, and their count."""
    values, lows = number(instruction, 0, 0), number(instruction, 0, 1)
    highs, are_within = number(instruction, 0, 2), True
    for index in range(number(instruction, 0, 3)):
        value = read_int(values + index * WORD_BYTES)
        are_within &= word_at(lows, index) <= value <= word_at(highs, index)
    return DONE if are_within else REFUSED
