"""Whether an env with goals can learn with hindsight, tried on random play."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltool.arrays import to_numpy
from rltool.envs.trials.random_play import RandomPlayer
from rltool.errors import UsageError
from rltool.memories import HindsightMemory
from rltool.memories.goals import RewardMismatch
from rltool.trainers.checkup.findings import Finding

_GOALS = {("achieved_goal",), ("desired_goal",)}


def goal_advice(env: Any, seed: int, steps: int) -> tuple[list[Finding], bool]:
    """What to say of the env's goals, and whether `memory=hindsight` trains on it as it is."""
    if env.is_team or not {leaf.path[:1] for leaf in env.observations.leaves} >= _GOALS:
        return [], False
    memory = HindsightMemory(steps, env.num_envs)
    try:
        memory.use_env(env)
        env.reset(seed)
        _Recorder(env, seed, memory).run(steps)
        memory.check_steps()
    except UsageError as error:
        remedy = error.remedy
        if isinstance(error, RewardMismatch):
            remedy = f"The env has goals, which memory=hindsight would learn from sooner. {remedy}"
        return [Finding("note", error.problem, remedy)], False
    problem = (
        "The env has goals, so a replay agent can also learn from those that it met by chance."
    )
    return [Finding("note", problem, "Train with memory=hindsight.")], True


class _Recorder(RandomPlayer):
    def __init__(self, env: Any, seed: int, memory: HindsightMemory) -> None:
        super().__init__(env, seed)
        self._memory = memory

    def _note(self, observations: Sequence[Any], result: Any) -> None:
        values = {name: getattr(result, name) for name in ("terminated", "truncated", "valid")}
        values["reward"] = to_numpy(result.reward).astype(np.float32)
        for index, leaf in enumerate(self.env.observations.leaves):
            if leaf.path in _GOALS:
                values[leaf.label("observation")] = observations[0][index]
                values[leaf.label("next_observation")] = result.next_observation[index]
        for name, value in values.items():
            self._memory.create_tensor(name, value.shape[1:], to_numpy(value).dtype)
        self._memory.add(values)
