"""One compiled env for most tests, since each takes a moment to compile."""

import numpy as np
from gymnasium import spaces

from rltool.envs import CompiledEnv

PAY = np.arange(10.0)
SOUND, OUT_OF_RANGE, NOT_A_NUMBER, NO_ACTION, OUTSIDE, IN_RESET, HUGE = range(7)


def allow(state):
    for action in range(3):
        state.action_mask[action] = action != state.count % 3


def reset(state, random):
    if state.fault == IN_RESET and state.count:
        raise ValueError("no second episode")
    state.count, state.level[0] = 0, random.normal()
    allow(state)


def step(state, action, random):
    """It pays the count that it reaches, and raises on an action that is not allowed."""
    assert state.action_mask[action.move + 1]
    state.count += 1
    state.level[0] += action.push[0] * random.random()
    state.spent = action.push[0] + action.boxes[0]
    allow(state)
    reward, fault = PAY[state.count], state.fault if state.count == 2 else SOUND
    if fault == OUT_OF_RANGE:
        reward = PAY[state.count + 100]
    if fault == NOT_A_NUMBER:
        state.level[0] = np.nan
    if fault == OUTSIDE:
        state.count = 10
    if fault == NO_ACTION or state.count == state.size:
        state.action_mask[:] = False
    return reward * (1e300 if fault == HUGE else 1), state.count == state.size, False


class Counter(CompiledEnv, reset=reset, step=step):
    observation_space = spaces.Dict(count=spaces.Discrete(10), level=spaces.Box(-99, 99, (1,)))
    action_space = spaces.Dict(
        move=spaces.Discrete(3, start=-1),
        push=spaces.Box(-0.3, 1.1, (1,)),
        boxes=spaces.Box(0, 5, (1,), np.int32),
    )
    initial_state = {"size": 3, "fault": SOUND, "spent": 0.0, "action_mask": [True] * 3}  # noqa: RUF012
    info_keys = ("spent", "count")
