"""Whether an env with goals can learn with hindsight, tried on random play."""

import numpy as np

from rltool.arrays import to_numpy
from rltool.errors import UsageError
from rltool.memories import HindsightMemory
from rltool.memories.goals import RewardMismatch
from rltool.trainers.checkup.findings import Finding
from rltool.trainers.checkup.goal_steps import GoalSteps


def goal_advice(played: GoalSteps) -> tuple[list[Finding], list[str]]:
    """What to say of the env's goals, and the words with which hindsight replay trains on it."""
    if not played.steps:
        return [], []
    try:
        memory = played.as_memory()
        goal_reward = None if memory.knows_ends() else _reward_that_ends_episodes(memory)
        memory.check_steps()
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
