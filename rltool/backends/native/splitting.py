"""Cut large instructions into pieces for several threads.

A piece has whole elements of the result, and computes each as the uncut instruction would. So the
results are the same to the bit, whatever the number of threads.
"""

import math
from itertools import pairwise

from rltool.backends.native.machine import LANES
from rltool.backends.native.tape import BY_ROWS, PRODUCTS, REDUCTIONS, WINDOWS, Instruction, Value
from rltool.backends.native.windows import multiply_adds

# In cycles. Below these, handing work over and fetching its results cost what a thread saves.
_LEAST_PROGRAM = 1_500_000
_LEAST_PIECE = 1500
# `locate` can fail, and two elements of a scatter can land on one.
_WHOLE = {"locate", "scatter"}
_CYCLES_PER_VECTOR = {"tanh": 10, "sigmoid": 10, "exp": 8, "log": 10, "sqrt_add_divide": 8}
_CYCLES_PER_VECTOR |= dict.fromkeys(("adam_move", *BY_ROWS), 10)


def threads_for(instructions: list[Instruction], available: int) -> int:
    """As many as have enough to do."""
    cycles = sum(_cycles(each) for each in instructions if _cycles(each) >= 2 * _LEAST_PIECE)
    return max(1, min(available, int(2 * math.sqrt(cycles / _LEAST_PROGRAM))))


def threads_for_window(instruction: Instruction, threads: int) -> int:
    """Of a convolution or a pooling, whose batch is cut before it is fitted to its kernel."""
    return max(1, min(threads, int(_cycles(instruction) / _LEAST_PIECE)))


def pieces_of(instruction: Instruction, threads: int) -> list[Instruction]:
    """Cut along the rows, so that a thread keeps to its part of a batch from layer to layer."""
    kernel, out, inputs, numbers = instruction
    if kernel in WINDOWS:
        return _pieces_of_batch(instruction)
    matrices = math.prod(out.shape[:-2])
    count = min(threads, int(_cycles(instruction) / matrices / _LEAST_PIECE))
    if count < 2 or kernel in _WHOLE:
        return [instruction]
    rows, columns = out.shape[-2:]
    is_wide = kernel == "multiply_dots" and columns > rows
    needs_whole_rows = kernel in REDUCTIONS or kernel in BY_ROWS
    axis = -1 if is_wide or (rows < 8 * count and not needs_whole_rows) else -2
    # Whole cache lines, and for a reduction the groups of rows that it sums together.
    grain = 4 * LANES if kernel in REDUCTIONS else 16 if axis == -1 else 8
    length = out.shape[axis]
    cuts = sorted({round(length * i / count / grain) * grain for i in range(count)} - {length})
    cuts = [cut for cut in cuts if cut < length]

    def piece(index: int, start: int, stop: int) -> Instruction:
        def part(x: Value) -> Value:
            return x.narrow(axis, start, stop - start)

        if kernel not in PRODUCTS:
            return Instruction(kernel, part(out), tuple(map(part, inputs)), numbers)
        bias, a, b, *workspace = inputs
        factors = (part(a), b) if axis == -2 else (a, part(b))
        own_space = [each.narrow(0, index, 1) for each in workspace]
        return Instruction(kernel, part(out), (part(bias), *factors, *own_space), numbers)

    return [piece(index, *span) for index, span in enumerate(pairwise([*cuts, length]))]


def _pieces_of_batch(instruction: Instruction) -> list[Instruction]:
    """Of a convolution or a pooling, whose first operands have a row for each part of the batch."""
    kernel, out, (images, gradients, counts, workspace, *shared), numbers = instruction
    parts = out.shape[0]
    count = min(workspace.shape[0], parts)
    cuts = [round(parts * index / count) for index in range(count + 1)]
    pieces = []
    for index, (start, stop) in enumerate(pairwise(cuts)):
        own = [each.narrow(0, start, stop - start) for each in (out, images, gradients, counts)]
        inputs = (*own[1:], workspace.narrow(0, index, 1), *shared)
        pieces.append(Instruction(kernel, own[0], inputs, numbers))
    return pieces


def _cycles(instruction: Instruction) -> float:
    kernel, out, inputs, _ = instruction
    if kernel in WINDOWS:
        return multiply_adds(instruction)[1] / 2 / LANES
    if kernel.startswith("multiply"):
        return out.size * (inputs[1].shape[1] / 2 + 2) / LANES
    size = inputs[0].size if kernel in REDUCTIONS else out.size
    return size * _CYCLES_PER_VECTOR.get(kernel, 2) / LANES
