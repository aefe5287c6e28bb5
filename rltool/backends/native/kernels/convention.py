"""How a kernel is declared, and how it reads its instruction.

An instruction is a row of int64 words: the kernel's address, the row's length, five words for each
operand (a `Matrix`; the first is the one written) and any numbers that the kernel takes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import njit

from rltool.backends.native.kernels.simd import read_int

DONE, BAD_INDEX, REFUSED = 0, 1, 2
WORD_BYTES = 8
HEADER_WORDS = 2
OPERAND_WORDS = 5

# Without Numba's runtime and its exceptions, the machine code stands alone.
OPTIONS = {"error_model": "numpy", "forceinline": True, "_nrt": False}

Kernel = Callable[[int], int]
KERNELS: dict[str, Kernel] = {}


def kernel(function: Kernel) -> Kernel:
    """Register a kernel under its name. It takes its instruction's address and returns a status."""
    KERNELS[function.__name__] = function
    return function


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function into the kernels that call it."""
    return njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


class Matrix(NamedTuple):
    """An operand. The steps are in bytes, and a step of 0 repeats an element."""

    address: int
    rows: int
    columns: int
    row_step: int
    column_step: int


@inline
def word_at(address: int, index: int) -> int:
    return read_int(address + index * WORD_BYTES)


@inline
def operand(instruction: int, position: int) -> Matrix:
    start = instruction + (HEADER_WORDS + OPERAND_WORDS * position) * WORD_BYTES
    return Matrix(
        read_int(start),
        read_int(start + WORD_BYTES),
        read_int(start + 2 * WORD_BYTES),
        read_int(start + 3 * WORD_BYTES),
        read_int(start + 4 * WORD_BYTES),
    )


@inline
def number(instruction: int, operands: int, position: int) -> int:
    """One of the numbers that follow that many operands."""
    return word_at(instruction, HEADER_WORDS + OPERAND_WORDS * operands + position)


@inline
def at(matrix: Matrix, row: int, column: int) -> int:
    """The address of an element."""
    return matrix.address + row * matrix.row_step + column * matrix.column_step
