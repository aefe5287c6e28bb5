"""The records through which Python and the compiled driver tell each other where things are."""

import numpy as np

# What a call of an env's driver is to do.
RESET, STEP = range(2)
# What has gone wrong in a copy.
SOUND, RAISED_IN_RESET, RAISED_IN_STEP, NO_ACTION_ALLOWED = range(4)
# How a field of the state reaches its array.
AS_BYTES, FROM_DOUBLES, FROM_INTEGERS, TO_FLAGS = range(4)


def _record(integers: str, doubles: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float64) for name in doubles.split()], align=True)


# One copy of an env: the addresses of its arrays and of its generator's parts, and its last result.
COPY = _record(
    "driver state state_before action random next_uint64 next_uint32 next_double "
    "terminated truncated",
    "reward",
)
# Copies that step together. But for the counts at the end, each is the address of an array.
ROWS = _record(
    "copies actions decoders outputs elapsed limits scores totals rewards terminated truncated "
    "first faults choice_ends mask next_mask rows action_size action_is_whole output_count choices"
)
# One number of an action, as `ActionCodec` makes it of a column of the agent's.
DECODER = _record("column in_single_precision is_whole", "scale middle low high")
# One field, which goes into a row of `reached`, and unless that is 0, of `following` after a reset.
OUTPUT = _record("offset count kind reached following")
