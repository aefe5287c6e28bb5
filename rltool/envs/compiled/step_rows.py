"""A step of many copies, as one instruction of a native chain. It is compiled once for all envs."""

from typing import Any

import numpy as np
from numba import njit

from rltool.envs.compiled import records
from rltool.envs.compiled.pointers import array_at, call_at, copy_bytes
from rltool.envs.compiled.records import COPY, DECODER, OUTPUT, ROWS


def entry(instruction: int) -> int:
    """After two words of the chain's come the address of a ROWS, and a span of those."""
    _, _, address, start, stop = array_at(instruction, 5, np.int64)
    batch = array_at(address, 1, ROWS)[0]
    for row in range(start, stop):
        array_at(batch.faults, batch.rows, np.int64)[row] = _step_row(batch, row)
    return 0


@njit
def _step_row(batch: Any, row: int) -> int:
    """What `SerialEnvs` and a TimeLimit do with one copy in one step."""
    rows = batch.rows
    address = array_at(batch.copies, rows, np.int64)[row]
    copy = array_at(address, 1, COPY)[0]
    _decode(batch, row, copy.action)
    if call_at(copy.driver, address, records.STEP):
        return records.RAISED_IN_STEP
    elapsed, scores = (
        array_at(batch.elapsed, rows, np.int64),
        array_at(batch.scores, rows, np.float64),
    )
    elapsed[row] += 1
    truncated = copy.truncated != 0 or elapsed[row] >= array_at(batch.limits, rows, np.int64)[row]
    has_ended = truncated or copy.terminated != 0
    array_at(batch.rewards, rows, np.float64)[row] = copy.reward
    array_at(batch.terminated, rows, np.bool_)[row] = copy.terminated
    array_at(batch.truncated, rows, np.bool_)[row] = truncated
    array_at(batch.first, rows, np.bool_)[row] = has_ended
    total = scores[row] + copy.reward
    array_at(batch.totals, rows, np.float64)[row] = total
    scores[row] = 0.0 if has_ended else total

    outputs = array_at(batch.outputs, batch.output_count, OUTPUT)
    for output in outputs:
        _put(output, copy.state, output.reached, row)
    if has_ended:
        if not _allows_an_action(batch, batch.mask, row):  # Nothing is chosen there.
            _mask_of(batch, batch.mask, row)[:] = True
        elapsed[row] = 0
        if call_at(copy.driver, address, records.RESET):
            return records.RAISED_IN_RESET
    for output in outputs:
        if output.following:
            _put(output, copy.state, output.following, row)
    is_stuck = not _allows_an_action(batch, batch.next_mask, row)
    return records.NO_ACTION_ALLOWED if is_stuck else records.SOUND


@njit
def _decode(batch: Any, row: int, target: int) -> None:
    size = batch.action_size
    for index, decoder in enumerate(array_at(batch.decoders, size, DECODER)):
        place = row * size + decoder.column
        if batch.action_is_whole:
            number = float(array_at(batch.actions, batch.rows * size, np.int64)[place])
        else:
            number = float(array_at(batch.actions, batch.rows * size, np.float32)[place])
        if decoder.in_single_precision:
            product = np.float32(number) * np.float32(decoder.scale)
            number = float(product + np.float32(decoder.middle))
        else:
            number = number * decoder.scale + decoder.middle
        number = np.minimum(np.maximum(number, decoder.low), decoder.high)
        if decoder.is_whole:
            array_at(target, size, np.int64)[index] = np.rint(number)
        else:
            array_at(target, size, np.float64)[index] = number


@njit
def _put(output: Any, state: int, array: int, row: int) -> None:
    source, count = state + output.offset, output.count
    if output.kind == records.AS_BYTES:
        copy_bytes(array + row * count, source, count)
        return
    floats = array_at(array + row * count * 4, count, np.float32)
    flags, integers = (
        array_at(array + row * count, count, np.bool_),
        array_at(source, count, np.int64),
    )
    for index in range(count):
        if output.kind == records.FROM_DOUBLES:
            floats[index] = array_at(source, count, np.float64)[index]
        elif output.kind == records.FROM_INTEGERS:
            floats[index] = integers[index]
        else:
            flags[index] = integers[index] != 0


@njit
def _mask_of(batch: Any, masks: int, row: int) -> Any:
    width = array_at(batch.choice_ends, batch.choices, np.int64)[-1]
    return array_at(masks + row * width, width, np.bool_)


@njit
def _allows_an_action(batch: Any, masks: int, row: int) -> bool:
    start = 0
    for end in array_at(batch.choice_ends, batch.choices, np.int64):
        if not _mask_of(batch, masks, row)[start:end].any():
            return False
        start = end
    return True
