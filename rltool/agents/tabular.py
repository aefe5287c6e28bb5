"""Q-learning (Watkins 1989) and SARSA (Rummery and Niranjan 1994), on a table.

Each transition updates the table once, in order, and is then dropped. Where a time limit leaves
SARSA without a next action, it takes the mean over those that it would have chosen.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base.agent import Agent, Store
from rltool.agents.base.assembly import AgentSettings
from rltool.agents.base.components import Components, check_noise, is_a
from rltool.arrays import Array, Observation, to_numpy, true_rows
from rltool.errors import UsageError
from rltool.models import Head, QHead, Table, tabular_model
from rltool.settings import Count, Share
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.treatment import VERSION_1

if TYPE_CHECKING:
    from gymnasium import Space

    from rltool.envs import Step


class Transition(NamedTuple):
    row: int
    state: int
    action: int
    reward: float
    terminated: bool
    truncated: bool
    next_state: int
    next_legal: list[bool] | None = None


@dataclass(kw_only=True)
class TabularSettings(AgentSettings):
    learning_rate: Share = 0.2
    """The share of each error by which a value moves."""
    learn_step: Count = 1
    """Steps of each env between passes over the new transitions."""


class TabularAgent(Agent):
    Settings = TabularSettings
    action_kind = "discrete"
    can_use_gpu = False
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
        if settings.weight_decay or settings.betas != AgentSettings().betas:
            raise UsageError(
                f"{cls.__name__} has no Adam. Leave agent.betas and agent.weight_decay out."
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
        (self._weight,) = tabular_model(self.policy.network).parameters()
        self._table = self.table  # fetched once for each `learn`, since entries are read singly
        self.learn_step = self.settings.learn_step
        self._waiting: list[Transition] = []
        self._compiled_indices = self.backend.compile(self._indices)

    def choose_head(self) -> QHead:
        self.own_head(QHead)  # which refuses a model with any other
        return QHead(self.actions)

    def _build_around(self, head: Head) -> None:
        self.set_policy(head, form="state")

    @property
    def table(self) -> np.ndarray:
        """`[states, actions]`, on the policy's own memory."""
        return self._weight.detach().numpy()

    @abstractmethod
    def learn_from(self, transitions: list[Transition]) -> tuple[list[float], list[Transition]]:
        """Updates the table. Returns the errors, and the transitions that must wait."""

    def use_action_masks(self, masked: bool) -> None:
        self.policy.masked = masked

    def record(
        self,
        observation: Observation,
        acted: tuple[Array, ...],
        step: "Step",
        store: Store | None = None,
    ) -> None:
        found = self._compiled_indices(to_numpy(acted[0]), observation, step.next_observation)
        found |= {"reward": step.reward, "terminated": step.terminated, "truncated": step.truncated}
        columns = {name: values.tolist() for name, values in found.items()}
        for row in true_rows(step.valid):
            values = {name: each[row] for name, each in columns.items()}
            self._waiting.append(Transition(row, **values))
        self.timesteps += step.timesteps

    def _indices(
        self, action: Tensor, observation: Observation, reached: Observation
    ) -> dict[str, Tensor]:
        policy = self.policy
        (state,), (next_state,) = policy.encoder(observation), policy.encoder(reached)
        indices = {
            "state": state,
            "action": policy.head.index(action)[:, 0],
            "next_state": next_state,
        }
        legal = policy.legal(reached)
        return indices if legal is None else indices | {"next_legal": policy.head.allowed(legal)}

    def interrupt(self) -> None:
        latest = {transition.row: place for place, transition in enumerate(self._waiting)}
        for place in latest.values():
            self._waiting[place] = self._waiting[place]._replace(truncated=True)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._waiting = list(map(Transition._make, self._waiting))  # a file holds them as lists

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
        return metrics | self.advance_noise()

    def move_toward(self, transition: Transition, next_value: float) -> float:
        """The update that both algorithms make. Returns the temporal-difference error."""
        state, action = transition.state, transition.action
        self._latest_value = value = self._table.item(state, action)
        future = 0.0 if transition.terminated else self.settings.gamma * next_value
        error = transition.reward + future - value
        self._table[state, action] = value + self.scheduler.rate * error
        return error

    def next_values(self, transition: Transition) -> list[float]:
        """Those of the legal actions."""
        state, legal = transition.next_state, transition.next_legal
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
            if earlier := waiting.pop(transition.row, None):
                taken = self._table.item(transition.state, transition.action)
                errors.append(self.move_toward(earlier, taken))
            if transition.terminated or transition.truncated:
                errors.append(self.move_toward(transition, self._expected_value(transition)))
            else:
                waiting[transition.row] = transition
        return errors, list(waiting.values())

    def _expected_value(self, transition: Transition) -> float:
        values, epsilon = self.next_values(transition), getattr(self.actor.noise, "level", 0.0)
        return (1 - epsilon) * max(values) + epsilon * sum(values) / len(values)
