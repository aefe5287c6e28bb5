"""The statistics of random play."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rltool.arrays import to_numpy
from rltool.envs.trials.metric_trial import Sightings
from rltool.envs.trials.random_play import RandomPlayer
from rltool.metrics import episode_metrics
from rltool.spaces import Leaf
from rltool.trainers.checkup.goal_steps import GoalSteps


@dataclass
class Extremes:
    """Of each element of one part of the observation."""

    leaf: Leaf
    low: Any = np.inf
    high: Any = -np.inf

    def include(self, batch: np.ndarray) -> None:
        if len(batch):
            self.low = np.minimum(self.low, batch.min(0))
            self.high = np.maximum(self.high, batch.max(0))


class Play(RandomPlayer):
    """Keeps what the findings need."""

    def __init__(self, env: Any, seed: int) -> None:
        super().__init__(env, seed)
        self.timesteps = 0
        self.largest_reward = 0.0
        self.ends: list[tuple[int, bool]] = []  # an episode's length, and whether it terminated
        self.episodes: list[dict[str, float]] = []  # the metrics of each
        self.sightings, self.goals = Sightings(env), GoalSteps(env)
        self._extremes = [list(map(Extremes, each.observations.leaves)) for each in env.groups]
        self.extremes = [part for group in self._extremes for part in group]

    def _note(self, observations: Sequence[Any], result: Any) -> None:
        self.timesteps += result.timesteps
        is_cut_off = np.zeros(self.env.num_envs, bool)
        for step, before, extremes in zip(result.groups, observations, self._extremes, strict=True):
            valid, reward, terminated, truncated = map(
                to_numpy, (step.valid, step.reward, step.terminated, step.truncated)
            )
            for index, part in enumerate(extremes):
                seen = [to_numpy(each[index])[valid] for each in (before, step.next_observation)]
                part.include(np.concatenate(seen))
            self.largest_reward = max(self.largest_reward, float(np.abs(reward).max()))
            is_cut_off |= (truncated & ~terminated).reshape(-1, self.env.num_envs).any(0)
        self.ends += [(episode.length, not is_cut_off[episode.row]) for episode in result.episodes]
        self.episodes += [episode_metrics(x.score, x.length, x.numbers) for x in result.episodes]
        self.sightings.note_step(result)
        self.goals.note(observations, result)
