"""The loop that runs a table of instructions: the one function that Python calls."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rltool.backends.native.kernels.convention import DONE, WORD_BYTES, inline, kernel, word_at
from rltool.backends.native.kernels.simd import I8, I32, I64, call, primitive, read_int, word
from rltool.backends.native.machine import IS_ARM, IS_X86

# Denormal numbers, which Adam's moments decay into, can take a hundred times longer to compute.
FLUSH_DENORMALS = 0x8040 if IS_X86 else 1 << 24


@primitive(word)
def _get_float_mode(builder: ir.IRBuilder) -> Any:
    if IS_X86:
        place = cgutils.alloca_once(builder, I32)
        call(
            builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(place, I8.as_pointer())
        )
        return builder.zext(builder.load(place), I64)
    return call(builder, "llvm.aarch64.get.fpcr", I64) if IS_ARM else I64(0)


@primitive(types.void, word)
def _set_float_mode(builder: ir.IRBuilder, mode: Any) -> None:
    if IS_X86:
        place = cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
        call(
            builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(place, I8.as_pointer())
        )
    elif IS_ARM:
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


@primitive(word, word)
def execute(builder: ir.IRBuilder, instruction: Any) -> Any:
    """Call the kernel whose address is the instruction's first word."""
    pointer_type = ir.FunctionType(I64, [I64]).as_pointer()
    function = builder.inttoptr(read_int.emit(builder, instruction), pointer_type)
    return builder.call(function, [instruction])


@primitive(types.void, word, word, word)
def copy_bytes(builder: ir.IRBuilder, target: Any, source: Any, count: Any) -> None:
    pointers = (builder.inttoptr(address, I8.as_pointer()) for address in (target, source))
    cgutils.raw_memcpy(builder, *pointers, count, 1)


@inline
def flush_denormals() -> int:
    """In this thread. Returns the mode that it had."""
    mode = _get_float_mode()
    _set_float_mode(mode | FLUSH_DENORMALS)
    return mode


@kernel
def run(job: int) -> int:
    """Run a job: the words `table, repeats, inputs, outputs`, then three for each of those arrays.

    The three are the address of the program's buffer, its size in bytes, and the address of the
    stack of arrays from which each repeat takes its input, or to which it gives its output.
    """
    table, repeats = word_at(job, 0), word_at(job, 1)
    inputs, outputs = word_at(job, 2), word_at(job, 3)
    mode, status = flush_denormals(), DONE
    for repeat in range(repeats):
        for k in range(4, 4 + 3 * inputs, 3):
            size = word_at(job, k + 1)
            copy_bytes(word_at(job, k), word_at(job, k + 2) + repeat * size, size)
        instruction = table
        while status == DONE and word_at(instruction, 0):
            status = execute(instruction)
            instruction += word_at(instruction, 1) * WORD_BYTES
        if status != DONE:
            break
        for k in range(4 + 3 * inputs, 4 + 3 * (inputs + outputs), 3):
            size = word_at(job, k + 1)
            copy_bytes(word_at(job, k + 2) + repeat * size, word_at(job, k), size)
    _set_float_mode(mode)
    return status
