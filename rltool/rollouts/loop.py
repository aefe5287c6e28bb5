"""The loop that defines what a step is. The quick loops must give its results."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rltool.envs import BatchedEnv, Episode

# The observation and `first`, in the env's form, to the action and whatever `Record` needs.
Act = Callable[[Any, Any], tuple[Any, ...]]
Record = Callable[[Any, tuple[Any, ...], Any], None]  # the observation, that result, and the step


@dataclass
class CutShort(Exception):
    """Stepping was left between two steps, since its deadline had passed."""

    steps: int = 0  # those that were taken
    episodes: Sequence[Episode] = ()  # those that ended in them


class Deadline:
    """When to stop stepping, by `time.monotonic`. A signal handler may set it at any moment."""

    at: float | None = None

    def has_passed(self) -> bool:
        return self.at is not None and time.monotonic() >= self.at


NO_DEADLINE = Deadline()


def run_steps(
    env: BatchedEnv, act: Act, record: Record | None, n_steps: int, deadline: Deadline = NO_DEADLINE
) -> list[Episode]:
    """Steps every row of `env` that many times, and returns the episodes that ended."""
    episodes: list[Any] = []
    for taken in range(n_steps):
        if deadline.at and taken and deadline.has_passed():
            raise CutShort(taken, episodes)
        observation = env.observation
        acted = act(observation, env.first)
        step = env.step(acted[0])
        if record is not None:
            record(observation, acted, step)
        episodes += step.episodes
    return episodes
