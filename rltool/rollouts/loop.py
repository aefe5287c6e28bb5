"""The one stepping loop."""

from collections.abc import Callable
from typing import Any

from rltool.envs import BatchedEnv, Episode

# The observation and `first`, in the env's form, to the action and whatever `Record` needs.
Act = Callable[[Any, Any], tuple[Any, ...]]
Record = Callable[[Any, tuple[Any, ...], Any], None]  # the observation, that result, and the step


def run_steps(env: BatchedEnv, act: Act, record: Record | None, n_steps: int) -> list[Episode]:
    """Steps every row of `env` that many times, and returns the episodes that ended."""
    episodes: list[Any] = []
    for _ in range(n_steps):
        observation = env.observation
        acted = act(observation, env.first)
        step = env.step(acted[0])
        if record is not None:
            record(observation, acted, step)
        episodes += step.episodes
    return episodes
