"""The goals, rewards and ends of random play."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltool.arrays import to_numpy
from rltool.memories import HindsightMemory

_GOALS = {("achieved_goal",), ("desired_goal",)}


class GoalSteps:
    """What hindsight replay needs of each step. It stays empty for an env without goals."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.steps: list[dict[str, np.ndarray]] = []
        self._has_goals = (
            not env.is_team and {leaf.path[:1] for leaf in env.observations.leaves} >= _GOALS
        )

    def note(self, observations: Sequence[Any], result: Any) -> None:
        if not self._has_goals:
            return
        values = {name: getattr(result, name) for name in ("terminated", "truncated", "valid")}
        values["reward"] = to_numpy(result.reward).astype(np.float32)
        for index, leaf in enumerate(self.env.observations.leaves):
            if leaf.path in _GOALS:
                values[leaf.label("observation")] = observations[0][index]
                values[leaf.label("next_observation")] = result.next_observation[index]
        self.steps.append({name: to_numpy(value).copy() for name, value in values.items()})

    def as_memory(self) -> HindsightMemory:
        memory = HindsightMemory(len(self.steps), self.env.num_envs)
        memory.use_env(self.env)
        for name, value in self.steps[0].items():
            memory.create_tensor(name, value.shape[1:], value.dtype)
        for values in self.steps:
            memory.add(values)
        return memory
