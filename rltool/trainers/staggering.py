"""Takes copies out of step whose episodes all last equally long.

Left alone, they would show each rollout the same stretch of an episode, and the policy would
unlearn the other stretches from it.
"""

import logging
from collections.abc import Sequence
from typing import Any

from rltool.envs import Episode
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.single_agent import SingleAgentEnv
from rltool.trainers.agent_tracker import AgentTracker
from rltool.trainers.hooks import Hook
from rltool.trainers.training import Training


def staggering_hooks(training: Training) -> list[Hook]:
    """One for each agent that learns from rollouts of several copies."""
    env = training.env
    if not (training.settings.stagger_copies and isinstance(env, SingleAgentEnv)):
        return []
    return [
        Staggering(tracker, env)
        for tracker in training.trackers
        if tracker.agent.gains_from_staggering and tracker.agent.num_envs > 1
    ]


class Staggering(Hook):
    """Cuts off one episode of each copy but the first, at places spread evenly over its length."""

    def __init__(self, tracker: AgentTracker, env: SingleAgentEnv) -> None:
        self._tracker, self._env = tracker, env
        self._rows = range(tracker.rows.start, tracker.rows.stop)
        self._seen = self._shortest = self._longest = 0  # of the episodes that have ended
        self._has_warned = False

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        if not self._lengths_vary():
            for length in (each.length for each in episodes if each.row in self._rows):
                self._shortest = min(self._shortest or length, length)
                self._longest = max(self._longest, length)
                self._seen += 1

    def before_collecting(self, training: Training) -> None:
        tracker, env = self._tracker, self._env
        # Only between rollouts, since a signal or a `StepTrainer` may part one anywhere.
        if self._lengths_vary() or tracker.steps_to_learn != tracker.agent.learn_step:
            return
        if not (length := self._length()) or not (rows := self._due(length)):
            return
        if isinstance(env, SerialEnvs) and env.can_cut_off_episodes:
            env.cut_off_episodes(rows)
        elif self._seen and not self._has_warned and training.ranks.is_first:
            self._has_warned = True
            logging.getLogger("rltool").warning(
                "All episodes last about %s steps, so the copies run in step, and each rollout "
                "sees one stretch of an episode. rltool cannot restart one copy of this env. Vary "
                "the length of each copy's first episode, or set agent.learn_step=%s.",
                *(f"{length:,}", length),
            )

    @property
    def _near(self) -> float:
        """Steps of an episode that are closer than this mostly fall into one rollout."""
        return self._tracker.agent.learn_step / 2

    def _lengths_vary(self) -> bool:
        return self._longest - self._shortest > self._near

    def _length(self) -> int | None:
        """The time limit stands in until an episode ends, so that the first ones are of use."""
        if not self._seen:
            return self._env.time_limit
        return self._longest if self._seen >= len(self._rows) else None

    def _due(self, length: int) -> list[int]:
        """Those that are in step with the first copy, and have come to their place."""
        rows, near = self._rows, self._near
        if not near <= (age := self._env.episode_age(rows[0])) < length - near:
            return []
        return [
            row
            for index, row in enumerate(rows[1:], 1)
            if length * index / len(rows) <= age + near
            and abs(self._env.episode_age(row) - age) < near
        ]

    def state_dict(self) -> dict[str, Any]:
        return {"lengths": [self._seen, self._shortest, self._longest]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._seen, self._shortest, self._longest = state["lengths"]
