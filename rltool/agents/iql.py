"""Implicit Q-learning. Kostrikov et al. 2021, https://arxiv.org/abs/2110.06169

It never values an action that the data lacks. A state's value is an upper expectile of the logged
actions' values, and the policy imitates those actions the more, the further they lie above it. It
departs from the paper in narrower networks, in a rate that falls in a straight line, and in
dividing rewards by their root mean square, where the paper has the span of the returns.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from rltool.agents.base.offline import OfflineAgent, OfflineSettings
from rltool.agents.base.replay_actor_critic import ReplayActorCritic, ReplayActorCriticSettings
from rltool.agents.base.transitions import Transitions
from rltool.arrays import Array
from rltool.functional import expectile_loss
from rltool.memories.draw import Draw
from rltool.models import StochasticHead
from rltool.models.model import imitating_head
from rltool.models.modes import batch_statistics
from rltool.optim import Targets
from rltool.policy.encoder import Features
from rltool.settings import NonNegative, Positive, Share
from rltool.spaces import Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class IQLSettings(OfflineSettings, ReplayActorCriticSettings):  # type: ignore[misc]
    critic_head: ClassVar[Any] = "scalar"  # type: ignore[misc]
    atoms: ClassVar[None] = None  # type: ignore[misc]
    value_range: ClassVar[None] = None  # type: ignore[misc]
    tau: Share = 0.005
    """The target critics move this share of the way after each update."""
    expectile: Share = 0.7
    """At 0.5 a state is worth what the data made of it; toward 1, what its best actions would."""
    advantage_weight: NonNegative = 3.0
    """An action is imitated by the exponential of this times its advantage. 0 is plain cloning."""
    max_weight: Positive = 100.0
    """The most that one action counts for."""


class IQL(OfflineAgent, ReplayActorCritic):
    Settings = IQLSettings
    roles = ("policy", "critic_1", "critic_2", "value")
    critic_roles = ("critic_1", "critic_2")
    settings: IQLSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return super().default_components(observations) | {
            "scheduler": {"_target_": "rltool.schedulers.Linear", "final_factor": 0.1}
        }

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.value_network = self.build_network("value", 1)
        self.value_optimizer = self.build_optimizer(
            self.value_network.parameters(), self.settings.critic_learning_rate
        )
        self.targets = Targets([*self.critics], [self.critic_optimizer])
        self.target_q = self.q.with_networks([*self.targets])
        self._compiled_step = self.backend.compile(self._gradient_step)

    def choose_head(self) -> StochasticHead:
        return self.own_head(StochasticHead) or imitating_head(self.actions)

    def improve(self, draw: Draw) -> Mapping[str, Array]:
        return self._compiled_step.scan(draw)

    def _gradient_step(self, draw: Draw) -> dict[str, Tensor]:
        batch, network = self.transitions(draw), self.policy.network
        with torch.no_grad():
            action_value = self.target_q.value(batch.critic_features, batch.action)
            next_value = self.value_network(*batch.next_critic_features)
            target = self.q.head.target(next_value, batch.reward, batch.discount)
        with batch_statistics(self.value_network, self.critics, network):
            advantage = action_value - self.value_network(*batch.critic_features).squeeze(-1)
            outputs = self.q(batch.critic_features, batch.action)
            log_prob, _ = self.policy.head.assess(network(*batch.features), batch.action)

        losses = {
            "loss/value": self.value_loss(batch, advantage),
            "loss/critic": self.critic_loss(batch, outputs, target),
            "loss/policy": self.policy_loss(batch, log_prob, advantage.detach()),
        }
        optimizers = self.value_optimizer, self.critic_optimizer, self.policy_optimizer
        for optimizer, loss in zip(optimizers, losses.values(), strict=True):
            optimizer.minimize(loss)
        self.targets.follow(self.settings.tau)
        total = {"loss/total": torch.stack([*losses.values()]).sum()}
        return total | losses | self.critic_metrics(batch, outputs, target)

    def value_loss(self, batch: Transitions, advantage: Tensor) -> Tensor:
        """`advantage` is the logged action's value, less the state's."""
        return batch.mean(expectile_loss(advantage, self.settings.expectile))

    def critic_loss(self, batch: Transitions, outputs: Tensor, target: Tensor) -> Tensor:
        """`outputs` are the critics' for the logged actions: `[critics, batch, 1]`."""
        return batch.mean(self.q.head.losses(outputs, target).sum(0))

    def policy_loss(self, batch: Transitions, log_prob: Tensor, advantage: Tensor) -> Tensor:
        settings = self.settings
        exponent = (settings.advantage_weight * advantage).clamp(max=math.log(settings.max_weight))
        return -batch.mean(exponent.exp() * log_prob)

    def deterministic_value(self, features: Features, critic_features: Features) -> Tensor:
        return self.value_network(*critic_features).squeeze(-1)
