"""The compiled code around an env's two functions.

Numba keeps its cache by source file, so each env gets a copy of this one, in which the five names
below are filled in.
"""

from typing import Any

import numpy as np
from numba import njit

from rltool.envs.compiled import records
from rltool.envs.compiled.pointers import array_at, generator_at
from rltool.envs.compiled.records import COPY, DECODER, OUTPUT, ROWS

STATE: Any = None
ACTION: Any = None
users_reset: Any = None
users_step: Any = None
given_action: Any = None  # picks what `step` gets from a record of ACTION
STATE_BYTES = 0


def whole_record(action: Any) -> Any:
    return action


def only_field(action: Any) -> Any:
    return action.action


def advance(instruction: int) -> int:
    """After two words of the caller's come what to do, a record's address, and a span of rows."""
    _, _, work, address, start, stop = array_at(instruction, 6, np.int64)
    if work == records.STEP_ROWS:
        batch = array_at(address, 1, ROWS)[0]
        for row in range(start, stop):
            array_at(batch.faults, batch.rows, np.int64)[row] = _step_row(batch, row)
        return 0
    return _call(array_at(address, 1, COPY)[0], work == records.RESET_ONE)


@njit
def _call(copy: Any, resets: bool) -> int:
    _copy_bytes(copy.state_before, copy.state, STATE_BYTES)  # from which Python can repeat a fault
    state = array_at(copy.state, 1, STATE)[0]
    random = generator_at(copy.random, copy.next_uint64, copy.next_uint32, copy.next_double)
    try:
        if resets:
            users_reset(state, random)
        else:
            action = given_action(array_at(copy.action, 1, ACTION)[0])
            reward, terminated, truncated = users_step(state, action, random)
            copy.reward, copy.terminated, copy.truncated = reward, bool(terminated), bool(truncated)
    except Exception:
        return records.RAISED_IN_RESET if resets else records.RAISED_IN_STEP
    return records.SOUND


@njit
def _step_row(batch: Any, row: int) -> int:
    """What `SerialEnvs` and a TimeLimit do with one copy in one step."""
    rows = batch.rows
    copy = array_at(array_at(batch.copies, rows, np.int64)[row], 1, COPY)[0]
    _decode(batch, row, copy.action)
    if _call(copy, False):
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
        if _call(copy, True):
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
        _copy_bytes(array + row * count, source, count)
        return
    floats = array_at(array + row * count * 4, count, np.float32)
    for index in range(count):
        if output.kind == records.FROM_DOUBLES:
            floats[index] = array_at(source, count, np.float64)[index]
        else:
            floats[index] = array_at(source, count, np.int64)[index]


@njit
def _copy_bytes(target: int, source: int, count: int) -> None:
    targets, sources = array_at(target, count, np.uint8), array_at(source, count, np.uint8)
    for index in range(count):
        targets[index] = sources[index]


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
