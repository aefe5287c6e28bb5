"""Q-learning (Watkins 1989) and SARSA (Rummery and Niranjan 1994), on a table.

Each transition updates the table once, in order, and is then dropped. Where a time limit leaves
SARSA without a next action, it takes the mean over those that it would have chosen.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rltool.agents.base.agent import Agent, AgentSettings
from rltool.agents.base.components import Components, check_noise, is_a
from rltool.arrays import Array, Observation, to_numpy
from rltool.errors import UsageError
from rltool.models import QHead, Table, tabular_model
from rltool.settings import Count, Share
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.treatment import VERSION_1

if TYPE_CHECKING:
    from gymnasium import Space

    from rltool.envs import Step

# Row, state, action, reward, terminated, truncated, next state, and its legal actions or None.
Transition = tuple[int, int, int, float, bool, bool, int, list[bool] | None]


@dataclass(kw_only=True)
class TabularSettings(AgentSettings):
    learning_rate: Share = 0.2
    """The share of each error by which a value moves."""
    learn_step: Count = 1
    """Steps of each env between passes over the new transitions."""


class TabularAgent(Agent):
    Settings = TabularSettings
    action_kind = "discrete"
    counters = (*Agent.counters, "_waiting")
    settings: TabularSettings

    _MOST_ENTRIES = 10**8

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return {
            "model": {"_target_": "rltool.models.Table"},
            "memory": "it learns from each step as it comes",
            "noise": {"_target_": "rltool.noises.EpsilonGreedy"},
            "preprocessor": {},
            "scheduler": {"_target_": "rltool.schedulers.Constant"},
        }

    @classmethod
    def misfit(cls, observations: Layout, actions: ActionCodec) -> str | None:
        if any(leaf.kind == "Box" for leaf in observations.leaves):
            return f"keeps a table of discrete observations, and the env has {observations}"
        counts = [count for leaf in observations.leaves for count in leaf.counts]
        if (entries := math.prod(counts + actions.counts)) > cls._MOST_ENTRIES:
            return f"would need a table of {entries:,} entries"
        return super().misfit(observations, actions)

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        check_noise(components.noise, actions)
        if settings.observe_as not in (None, VERSION_1):
            raise UsageError(
                f"{cls.__name__} has a row for each state. Leave agent.observe_as out."
            )
        if components.model.name.startswith("rltool.") and not is_a(components.model, Table):
            raise UsageError(f"{cls.__name__} takes model=table. For a network, use agent=dqn.")

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        if options.get("device", "auto") not in ("auto", "cpu", torch.device("cpu")):
            raise UsageError("A table is updated one entry at a time, on the CPU: use device=cpu.")
        options["device"] = "cpu"
        super().__init__(observation_space, action_space, **options)
        self.own_head(QHead)
        self.set_policy(QHead(self.actions), form="state")
        (self._weight,) = tabular_model(self.policy.network).parameters()
        self._table = self.table  # fetched once for each `learn`, since entries are read singly
        self.learn_step = self.settings.learn_step
        self._waiting: list[Transition] = []
        self._compiled_indices = self.backend.compile(self._indices)

    @property
    def table(self) -> np.ndarray:
        """`[states, actions]`, on the policy's own memory."""
        return self._weight.detach().numpy()

    @abstractmethod
    def learn_from(self, transitions: list[Transition]) -> tuple[list[float], list[Transition]]:
        """Updates the table. Returns the errors, and the transitions that must wait."""

    def use_action_masks(self, masked: bool) -> None:
        self.policy.masked = masked

    def record(self, observation: Observation, acted: tuple[Array, ...], step: "Step") -> None:
        state, action, reached, *legal = self._compiled_indices(
            to_numpy(acted[0]), *observation, *step.next_observation
        )
        columns = (state, action, step.reward, step.terminated, step.truncated, reached)
        masks = legal[0].tolist() if legal else [None] * self.num_envs
        rows = zip(range(self.num_envs), *(each.tolist() for each in columns), masks, strict=True)
        self._waiting += [each for each, valid in zip(rows, step.valid, strict=True) if valid]
        self.timesteps += step.timesteps

    def _indices(self, action: torch.Tensor, *both: torch.Tensor) -> tuple[torch.Tensor, ...]:
        observation, reached = both[: len(both) // 2], both[len(both) // 2 :]
        encoder, legal = self.policy.encoder, self.policy.legal(reached)
        indices = (*encoder(observation), self.policy.head.index(action)[:, 0], *encoder(reached))
        return indices if legal is None else (*indices, self.policy.head.allowed(legal))

    def interrupt(self) -> None:
        latest = {transition[0]: place for place, transition in enumerate(self._waiting)}
        for place in latest.values():
            transition = self._waiting[place]
            self._waiting[place] = (*transition[:5], True, *transition[6:])

    def learn(self) -> dict[str, float]:
        if not self.timesteps:
            raise UsageError("There are no steps yet: call collect_rollouts before each learn().")
        self.advance_schedule()
        self._table = self.table
        errors, self._waiting = self.learn_from(self._waiting)
        self.updates += len(errors)
        metrics = {"train/learning_rate": self.scheduler.rate}
        if errors:
            metrics["value/td_error"] = sum(map(abs, errors)) / len(errors)
            metrics["value/q"] = self._latest_value
            self.scheduler.observe({"loss/total": metrics["value/td_error"]})
        if (noise := self.actor.noise) is not None:
            noise.advance(self.timesteps, self.budget)
            metrics |= noise.metrics()
        return metrics

    def move_toward(self, transition: Transition, next_value: float) -> float:
        """The update that both algorithms make. Returns the temporal-difference error."""
        _, state, action, reward, terminated, *_ = transition
        self._latest_value = value = self._table.item(state, action)
        error = reward + (0.0 if terminated else self.settings.gamma * next_value) - value
        self._table[state, action] = value + self.scheduler.rate * error
        return error

    def next_values(self, transition: Transition) -> list[float]:
        """Those of the legal actions."""
        *_, state, legal = transition
        return (self._table[state] if legal is None else self._table[state, legal]).tolist()

    def estimate_values(self, observations: Any) -> np.ndarray:
        """The value of the best action, for raw observations."""
        (states,) = self.policy.encoder(self.as_tensors(observations))
        return self.table[states.numpy()].max(-1)


class QLearning(TabularAgent):
    def learn_from(self, transitions: list[Transition]) -> tuple[list[float], list[Transition]]:
        return [self.move_toward(each, max(self.next_values(each))) for each in transitions], []


class SARSA(TabularAgent):
    def learn_from(self, transitions: list[Transition]) -> tuple[list[float], list[Transition]]:
        errors: list[float] = []
        waiting: dict[int, Transition] = {}  # by row, until the next action is known
        for transition in transitions:
            row, state, action, _, terminated, truncated, *_ = transition
            if earlier := waiting.pop(row, None):
                errors.append(self.move_toward(earlier, self._table.item(state, action)))
            if terminated or truncated:
                errors.append(self.move_toward(transition, self._expected_value(transition)))
            else:
                waiting[row] = transition
        return errors, list(waiting.values())

    def _expected_value(self, transition: Transition) -> float:
        values, epsilon = self.next_values(transition), getattr(self.actor.noise, "level", 0.0)
        return (1 - epsilon) * max(values) + epsilon * sum(values) / len(values)
