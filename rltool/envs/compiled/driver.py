"""The C function around an env's two. Each env gets a copy, with the first six names filled in."""

from typing import Any

from rltool.envs.compiled import records
from rltool.envs.compiled.pointers import array_at, copy_bytes, generator_at
from rltool.envs.compiled.records import COPY

STATE: Any = None
STATE_BYTES = 0
ACTION: Any = None
given_action: Any = None  # picks what `step` gets from a record of ACTION
users_reset: Any = None
users_step: Any = None


def entry(address: int, work: int) -> int:
    """Resets or steps the COPY at that address, and tells whether that has raised."""
    copy = array_at(address, 1, COPY)[0]
    copy_bytes(copy.state_before, copy.state, STATE_BYTES)  # from which Python can repeat a fault
    state = array_at(copy.state, 1, STATE)[0]
    random = generator_at(copy.random, copy.next_uint64, copy.next_uint32, copy.next_double)
    try:
        if work == records.RESET:
            users_reset(state, random)
        else:
            action = given_action(array_at(copy.action, 1, ACTION)[0])
            reward, terminated, truncated = users_step(state, action, random)
            copy.reward, copy.terminated, copy.truncated = reward, bool(terminated), bool(truncated)
    except Exception:
        return 1
    return 0
