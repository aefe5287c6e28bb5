"""Hindsight experience replay. Andrychowicz et al. 2017, https://arxiv.org/abs/1707.01495

Goals are replaced as steps are drawn, so the memory holds each step once, as it happened.
"""

from typing import Any, Literal

import numpy as np
import torch

from rltool.errors import UsageError
from rltool.memories.draw import Draw
from rltool.memories.episodes import EpisodeIndex
from rltool.memories.goal_methods import method_finder
from rltool.memories.goals import DESIRED, NEXT_ACHIEVED, NEXT_DESIRED, ExtraReward, GoalRules
from rltool.memories.priorities import Priorities
from rltool.memories.random import RandomMemory, Recency
from rltool.memories.samplers import read, summed, window_from
from rltool.settings import Count, Share, checked
from rltool.spaces import Layout


class HindsightMemory(RandomMemory):
    """Gives a `share` of the drawn steps a goal that their own episode achieved.

    The `strategy` takes it from that step or a later one, from the last, or from any.
    `extra_reward` says what becomes of a reward beyond the env's `compute_reward`. For an env
    without `compute_terminated`, a reward of `terminal_reward` or more ends an episode.
    """

    @checked
    def __init__(
        self,
        memory_size: Count,
        num_envs: Count = 1,
        device: str | torch.device = "cpu",
        n_step: Count = 1,
        priorities: Priorities | bool | None = None,
        *,
        strategy: Literal["future", "final", "episode"] = "future",
        share: Share = 0.8,
        extra_reward: ExtraReward = "refuse",
        terminal_reward: float | None = None,
        recency: Recency = 0.0,
    ) -> None:
        super().__init__(memory_size, num_envs, device, n_step, priorities, recency=recency)
        self.strategy, self.share = strategy, share
        self.extra_reward, self.terminal_reward = extra_reward, terminal_reward
        self._rules: GoalRules | None = None
        self._episodes: EpisodeIndex | None = None
        self._checked_steps = 0

    def use_env(self, env: Any) -> None:
        """Takes the rules from a Gymnasium env, or from a batched one."""
        space = env.observation_space
        space = space["policy"] if getattr(env, "critic_only", False) else space
        find, observations = method_finder(env), Layout.of(space, "observation")
        self._rules = GoalRules(find, observations, self.extra_reward, self.terminal_reward)

    def knows_ends(self) -> bool:
        """Whether it can tell which steps would end an episode under another goal."""
        return self._goal_rules().knows_ends(self)

    def check_steps(self) -> None:
        """Refuses an env whose new steps do not follow its own rules. Sampling does it too."""
        entries = self._latest_entries(self.steps - self._checked_steps).reshape(-1)
        if len(entries := entries[read(self, "valid", entries)]):
            self._goal_rules().check(self, entries)
        self._checked_steps = self.steps

    def latest_as_learned(self, name: str, steps: int) -> torch.Tensor:
        """The later half has achieved goals, and the rewards and ends of the final strategy.

        Real goals may never vary in some element, and real rewards may all be 0. A scaler that saw
        those alone would blow up the ones of hindsight.
        """
        values = self.latest(name, steps)
        if name not in (DESIRED, "reward", "terminated"):
            return values
        self.check_steps()
        entries = self._latest_entries(steps).reshape(-1)
        places = np.arange(len(entries) // 2, len(entries))
        places = places[read(self, "valid", entries[places])]
        entries = entries[places]
        if name == DESIRED:
            changed = read(self, NEXT_ACHIEVED, entries)
        else:
            goals = self._achieved_at(self._spans(entries)[2], entries)
            changed = self._goal_rules().outcomes(self, entries, goals)[name == "terminated"]
        values.flatten(0, 1)[places] = torch.as_tensor(changed).to(values)
        return values

    def _draw(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> Draw:
        draw = self._choose(count, batch_size, generator, gamma)
        self.check_steps()
        start = np.asarray(draw.entries)
        is_chosen = generator.random(start.shape) < self.share
        goals = self._goals_for(start[is_chosen], generator)

        window = window_from(start, self, self.n_step)
        # Steps past a window's stop may be of another episode, or not yet written.
        counts = is_chosen[..., None] & (window.stops.cumsum(-1) == window.stops)
        window.rewards[counts], window.terminated[counts] = self._goal_rules().outcomes(
            self, window.entries[counts], goals.repeat(counts.sum(-1)[is_chosen], 0)
        )
        draw = summed(draw, window._replace(stops=window.stops | window.terminated))

        before = read(self, DESIRED, start)
        after = read(self, NEXT_DESIRED, np.asarray(draw.last_entries))
        before[is_chosen] = after[is_chosen] = goals
        return draw.with_columns(**{DESIRED: before, NEXT_DESIRED: after})

    def _goals_for(self, entries: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A running episode counts as ending at its newest step."""
        first, own, last = self._spans(entries)
        earliest = {"future": own, "final": last, "episode": first}[self.strategy]
        further = generator.random(len(entries)) * (last - earliest + 1)
        return self._achieved_at(earliest + further.astype(np.int64), entries)

    def _achieved_at(self, steps: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """What those steps reached, in the envs of those entries."""
        rows = self.num_envs
        return read(self, NEXT_ACHIEVED, steps % self.memory_size * rows + entries % rows)

    def _spans(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._episodes is None:
            self._episodes = EpisodeIndex(self.memory_size, self.num_envs)
        return self._episodes.spans(self, entries)

    def _goal_rules(self) -> GoalRules:
        if self._rules is None:
            raise UsageError(
                "A HindsightMemory needs its env's compute_reward. Call memory.use_env(env) first."
            )
        self._require(DESIRED, NEXT_DESIRED, NEXT_ACHIEVED)
        return self._rules

    def clear(self) -> None:
        super().clear()
        self._episodes, self._checked_steps = None, 0

    def grow(self, memory_size: int) -> None:
        unchecked = self.steps - self._checked_steps
        super().grow(memory_size)
        self._episodes, self._checked_steps = None, max(0, self.steps - unchecked)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.memory_size * self.num_envs * EpisodeIndex.BYTES_PER_ENTRY

    def _extent(self) -> str:
        return f"{super()._extent()}, {self.share:.0%} {self.strategy} goals"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has met no env yet."""
        return super().__getstate__() | {"_rules": None}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"checked_steps": self._checked_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """It also takes a `RandomMemory`'s."""
        super().load_state_dict(state)
        self._episodes, self._checked_steps = None, state.get("checked_steps", 0)
        if self._rules is not None:
            self._rules.forget_methods()
