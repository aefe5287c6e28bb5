"""Give each temporary its place in memory, and write instructions as words for the kernels."""

from collections import defaultdict
from itertools import product

import numpy as np

from rltool.backends.native.library import Library
from rltool.backends.native.machine import CACHE_LINE
from rltool.backends.native.passes import last_uses
from rltool.backends.native.splitting import pieces_of
from rltool.backends.native.tape import INDEXED, PRODUCTS, WINDOWS, Instruction
from rltool.backends.native.views import ITEM_BYTES, Buffer


def encode(
    instructions: list[Instruction], library: Library, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The table of instructions, and the memory of their temporaries."""
    places, size = _place_temporaries(instructions)
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = memory.ctypes.data + -memory.ctypes.data % CACHE_LINE

    def row_of(instruction: Instruction, index: tuple[int, ...]) -> list[int]:
        """For one matrix of the stack."""
        operands = [instruction.out, *instruction.inputs]
        if instruction.is_elementwise and instruction.kernel not in ("copy", "locate"):
            # A formula takes three inputs or five.
            operands += operands[-1:] * ((4 if len(operands) <= 4 else 6) - len(operands))
        row = [library.address(_symbol(instruction)), 0]
        for view in operands:
            buffer, item = view.buffer, ITEM_BYTES[view.buffer.kind]
            base = start + places[buffer] if buffer.address is None else buffer.address
            offset = view.offset + sum(map(int.__mul__, index, view.strides))
            row += base + offset * item, *view.shape[-2:]
            row += view.strides[-2] * item, view.strides[-1] * item
        row += instruction.numbers
        row[1] = len(row)
        return row

    words: list[int] = []
    for instruction in instructions:
        pieces = pieces_of(instruction, threads)
        for index in product(*map(range, instruction.out.shape[:-2])):
            rows = [word for piece in pieces for word in row_of(piece, index)]
            if len(pieces) > 1:
                words += (
                    library.address("share"),
                    4 + len(rows),
                    library.thread_pool.address,
                    len(pieces),
                )
            words += rows
    return np.array([*words, 0], np.int64), memory


def _symbol(instruction: Instruction) -> str:
    kernel, kind = instruction.kernel, instruction.inputs[0].buffer.kind
    if kernel == "copy":
        return f"copy_{kind}_to_{instruction.out.buffer.kind}"
    has_kinds = kernel in INDEXED | WINDOWS or (instruction.is_elementwise and kernel != "locate")
    return f"{kernel}_{kind}" if has_kinds else kernel


def _place_temporaries(instructions: list[Instruction]) -> tuple[dict[Buffer, int], int]:
    """Offsets in bytes, and the bytes in all. The place freed last, still in cache, goes first."""
    last_use = last_uses(instructions)
    places: dict[Buffer, int] = {}
    free: defaultdict[int, list[int]] = defaultdict(list)
    size = 0
    for position, instruction in enumerate(instructions):
        views = instruction.out, *instruction.inputs
        buffers = dict.fromkeys(view.buffer for view in views if view.buffer.is_temporary)
        ending = [buffer for buffer in buffers if last_use[buffer] == position]
        for buffer in buffers:
            if buffer in places:
                continue
            if donor := next((x for x in ending if _can_replace(instruction, buffer, x)), None):
                places[buffer] = places[donor]
                ending.remove(donor)
            elif free[_bytes(buffer)]:
                places[buffer] = free[_bytes(buffer)].pop()
            else:
                places[buffer], size = size, size + _bytes(buffer)
        for buffer in ending:
            free[_bytes(buffer)].append(places[buffer])
    return places, size


def _bytes(buffer: Buffer) -> int:
    return -(-buffer.size * ITEM_BYTES[buffer.kind] // CACHE_LINE) * CACHE_LINE


def _can_replace(instruction: Instruction, new: Buffer, old: Buffer) -> bool:
    """Whether the instruction can write each element of `new` over the one that it comes from."""
    out, inputs = instruction.out, instruction.inputs
    if new is not out.buffer or new is old or (new.kind, new.size) != (old.kind, old.size):
        return False
    if instruction.kernel in PRODUCTS:
        if any(view.buffer is old for view in inputs[1:]):
            return False
    elif not instruction.is_elementwise:
        return False
    return all(view == out.moved(old) for view in inputs if view.buffer is old)
