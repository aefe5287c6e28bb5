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


def goal_advice(env: Any, seed: int, steps: int) -> tuple[list[Finding], list[str]]:
    """What to say of the env's goals, and the words with which hindsight replay trains on it."""
    if env.is_team or not {leaf.path[:1] for leaf in env.observations.leaves} >= _GOALS:
        return [], []
    memory = HindsightMemory(steps, env.num_envs)
    try:
        memory.use_env(env)
        env.reset(seed)
        _Recorder(env, seed, memory).run(steps)
        goal_reward = None if memory.knows_ends() else _reward_that_ends_episodes(memory)
        memory.check_steps(warns=False)
    except UsageError as error:
        remedy = error.remedy
        if isinstance(error, RewardMismatch):
            remedy = f"The env has goals, which memory=hindsight would learn from sooner. {remedy}"
        return [Finding("note", error.problem, remedy)], []
    problem = (
        "The env has goals, so a replay agent can also learn from those that it met by chance."
    )
    findings, words = (
        [Finding("note", problem, "Train with memory=hindsight.")],
        ["memory=hindsight"],
    )
    if goal_reward is not None:
        words.append(f"memory.terminal_reward={goal_reward}")
        problem = (
            "Reaching the goal seems to end an episode, and the env has no compute_terminated. "
            "Hindsight would then learn that episodes go on at its own goals."
        )
        findings.append(Finding("warning", problem, f"Add that method, or set {words[-1]}."))
    return findings, words


def _reward_that_ends_episodes(memory: HindsightMemory) -> float | None:
    """The least of those that are above any with which an episode went on."""
    rewards, ended = (to_numpy(memory.where_valid(memory[x])) for x in ("reward", "terminated"))
    at_goals = rewards[rewards > rewards[~ended].max(initial=-np.inf)]
    return float(str(at_goals.min())) if len(at_goals) and not ended.all() else None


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
