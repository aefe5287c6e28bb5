"""Deep Q-learning. Mnih et al. 2015, https://www.nature.com/articles/nature14236

It departs from the paper in using Adam and a clipped gradient. The double target is an option: van
Hasselt et al. 2016, https://arxiv.org/abs/1509.06461
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from rltool.agents.base.components import Components, check_noise, usual_model
from rltool.agents.base.off_policy import OffPolicyAgent, OffPolicySettings
from rltool.arrays import Array
from rltool.errors import UsageError
from rltool.functional import huber_loss
from rltool.models import QHead
from rltool.optim import Targets
from rltool.policy.encoder import Features
from rltool.settings import Count, Positive, Share
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class DQNSettings(OffPolicySettings):
    batch_size: Count = 128
    updates_per_timestep: Positive = 0.25
    target_interval: Count | None = None
    """Timesteps between copies of the network into its target. By default 250."""
    tau: Share | None = None
    """In place of copies, the target moves this share of the way after each update."""
    double: bool = False
    """Whether the network picks the next action, which the target then values."""
    dueling: bool = False
    """Whether the network gives a state's value and each action's advantage."""
    max_grad_norm: Positive | None = 10.0
    """The gradient is scaled down to this length."""


class DQN(OffPolicyAgent):
    Settings: ClassVar[type[DQNSettings]] = DQNSettings
    roles = ("q_network",)
    action_kind = "discrete"
    settings: DQNSettings

    _TARGET_INTERVAL = 250
    _MOST_ACTIONS = 4096

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return cls.usual_components() | {
            "model": usual_model(observations, hidden=[128, 128], activation="relu"),
            "noise": {"_target_": "rltool.noises.EpsilonGreedy"},
        }

    @classmethod
    def misfit(cls, observations: Layout, actions: ActionCodec) -> str | None:
        if (count := math.prod(actions.counts)) > cls._MOST_ACTIONS:
            return f"learns a value for each combination of actions, and {count:,} are too many"
        return super().misfit(observations, actions)

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        check_noise(components.noise, actions)
        if settings.tau and settings.target_interval:
            raise UsageError(
                "agent.tau moves the target after each update, and agent.target_interval copies it "
                "now and then. Set one of them to null."
            )

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.own_head(QHead)
        self.set_policy(QHead(self.actions, self.settings.dueling))
        self.set_replay()
        self.optimizer = self.build_optimizer(
            self.policy.parameters(), max_grad_norm=self.settings.max_grad_norm
        )
        self.targets = Targets([self.policy.network], [self.optimizer])
        self._compiled_step = self.backend.compile(self._gradient_step)

    def before_updates(self) -> None:
        super().before_updates()
        interval = self.settings.target_interval or self._TARGET_INTERVAL
        if not self.settings.tau and self.timesteps // interval > self._learned_at // interval:
            self.targets.follow()

    def update(self, batches: Sequence[Array]) -> Mapping[str, Array]:
        return self._compiled_step.scan(*batches)

    def value_of(self, features: Features) -> Tensor:
        return self.policy.head(self.policy.network(*features)).amax(-1)

    def _gradient_step(self, *tensors: Tensor) -> dict[str, Tensor]:
        batch, head, network = self.transitions_of(tensors), self.policy.head, self.policy.network
        with torch.no_grad():
            next_values = head(self.targets[0](*batch.next_features))
            scores = head(network(*batch.next_features)) if self.settings.double else next_values
            next_value = next_values.gather(-1, head.best(scores, batch.next_legal)).squeeze(-1)
            target = batch.reward + batch.discount * next_value

        value = head(network(*batch.features)).gather(-1, head.index(batch.action)).squeeze(-1)
        loss = batch.mean(huber_loss(value, target))
        self.optimizer.minimize(loss)
        if self.settings.tau:
            self.targets.follow(self.settings.tau)
        return {"loss/total": loss} | self.value_metrics(batch, value, target)


@dataclass(kw_only=True)
class DDQNSettings(DQNSettings):
    double: bool = True


class DDQN(DQN):
    """DQN with the `double` target."""

    Settings = DDQNSettings
