"""Behaviour cloning: make the logged actions likely. Pomerleau 1988.

An amount's mean passes through tanh and its spread lies around that, so an action on a bound has a
finite loss. A recurrent model walks along the episodes, with its carry kept from update to update.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base.components import Components, setting_of
from rltool.agents.base.off_policy import OffPolicySettings
from rltool.agents.base.offline import OfflineAgent, OfflineSettings
from rltool.arrays import Array
from rltool.datasets.dataset import Dataset
from rltool.datasets.memory import DatasetMemory
from rltool.errors import UsageError
from rltool.memories.draw import Draw
from rltool.models import StochasticHead
from rltool.models.model import imitating_head
from rltool.models.modes import batch_statistics
from rltool.models.recurrent import USUAL_SEQUENCE_LENGTH, run_network
from rltool.policy.encoder import Features
from rltool.settings import Count
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class BCSettings(OfflineSettings, OffPolicySettings):  # type: ignore[misc]
    gamma: ClassVar[float] = 1.0  # type: ignore[misc]
    sequence_length: Count | None = None
    """How many steps a recurrent model's gradient reaches back. By default 16."""


class BC(OfflineAgent):
    Settings = BCSettings
    can_be_recurrent = True
    needs_bounds = needs_outcomes = False
    settings: BCSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return super().default_components(observations) | {
            "preprocessor": {"observations": "standard"},
            "scheduler": {"_target_": "rltool.schedulers.Linear", "final_factor": 0.1},
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        if setting_of(components.memory, "n_step", 1) > 1:
            raise UsageError("BC learns no returns, so memory.n_step cannot apply. Leave it out.")

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        settings = self.settings
        self.optimizer = self.build_optimizer(self.policy.parameters())
        self._compiled_step = self.backend.compile(self._gradient_step)
        if self.recurrent:
            if self.history_len > 1:
                raise UsageError("A recurrent model needs no memory=frames. Leave one of them out.")
            self._length = settings.sequence_length or USUAL_SEQUENCE_LENGTH
            (carry,) = self.policy.initial_carry(max(1, settings.batch_size // self._length))
            self.episode_state["carry"] = carry
        elif settings.sequence_length:
            raise UsageError("agent.sequence_length is for a recurrent model. Add model=lstm.")

    def choose_head(self) -> StochasticHead:
        return self.own_head(StochasticHead) or imitating_head(self.actions)

    def use_dataset(self, dataset: Dataset, *, held_out: float = 0.0) -> None:  # type: ignore[override]
        super().use_dataset(dataset, held_out=held_out)
        if self.recurrent:
            self._in_order = np.flatnonzero(self.memory["valid"].cpu().numpy())

    def improve(self, draw: Draw) -> Mapping[str, Array]:
        if not self.recurrent:
            return self._compiled_step.scan(draw, None)
        if not isinstance(memory := self.memory, DatasetMemory):
            raise UsageError("A recurrent BC learns from whole episodes: call use_dataset first.")
        count, rows, total = draw.shape[0], len(self.episode_state["carry"]), len(self._in_order)
        steps = self.updates * self._length + np.arange(count * self._length)
        entries = self._in_order[(steps[:, None] + np.arange(rows) * total // rows) % total]
        walk = Draw(entries.reshape(count, -1), None, {}, memory, 1.0)
        first = memory.are_first(entries).reshape(count, self._length, rows)
        return self._compiled_step.scan(self.for_backend(walk), first)

    def _gradient_step(self, draw: Draw, first: Tensor | None) -> dict[str, Tensor]:
        policy, carry = self.policy, self.episode_state.get("carry")
        action, *observation = draw.gather(["action", *self.columns.observation]).values()
        with batch_statistics(policy.network):
            output, reached = run_network(policy.network, policy.encoder(observation), first, carry)
        log_prob, entropy = policy.head.assess(output, action, policy.legal(observation))
        loss = self.policy_loss(log_prob)
        self.optimizer.minimize(loss)
        if carry is not None:
            with torch.no_grad():
                carry.copy_(reached)
        return {"loss/total": loss, "policy/entropy": entropy.detach().mean()}

    def policy_loss(self, log_prob: Tensor) -> Tensor:
        """`log_prob` is that of each logged action."""
        return -log_prob.mean()

    def value_of(self, features: Features) -> Tensor:
        raise UsageError("BC learns actions, and no values.")
