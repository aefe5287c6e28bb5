"""Deep Q-learning. Mnih et al. 2015, https://www.nature.com/articles/nature14236

It departs from the paper in using Adam and a clipped gradient. The double target is an option: van
Hasselt et al. 2016, https://arxiv.org/abs/1509.06461
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

import torch
from torch import Tensor, nn

from rltool.agents.base.components import Components, check_noise, usual_model
from rltool.agents.base.critics import Critics, CriticSettings
from rltool.agents.base.off_policy import OffPolicyAgent, OffPolicySettings
from rltool.agents.base.transitions import Transitions
from rltool.agents.base.weight_noise import NoisyActor, WeightNoise
from rltool.arrays import Array
from rltool.errors import UsageError
from rltool.memories.draw import Draw
from rltool.models import QHead
from rltool.models.modes import batch_statistics
from rltool.optim import Targets
from rltool.policy.encoder import Features
from rltool.seeding import derive_generator
from rltool.settings import Count, Natural, Positive, Share
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


_MOST_ACTIONS = 4096


def misfit_of_action_values(actions: ActionCodec) -> str | None:
    if (count := math.prod(actions.counts)) > _MOST_ACTIONS:
        return f"learns a value for each combination of actions, and {count:,} are too many"
    return None


@dataclass(kw_only=True)
class DQNSettings(CriticSettings, OffPolicySettings):
    batch_size: Count = 128
    updates_per_timestep: Positive = 0.25
    target_interval: Count | None = None
    """Timesteps between copies of the network into its target. By default 250; Rainbow's is 100."""
    tau: Share | None = None
    """In place of copies, the target moves this share of the way after each update."""
    double: bool = False
    """Whether the network picks the next action, which the target then values."""
    dueling: bool = False
    """Whether the network gives a state's value and each action's advantage."""
    noisy_layers: Natural = 0
    """How many of the last linear layers explore by learned noise on their weights."""
    max_grad_norm: Positive | None = 10.0
    """The gradient is scaled down to this length."""


class DQN(OffPolicyAgent):
    Settings: ClassVar[type[DQNSettings]] = DQNSettings
    roles = ("q_network",)
    action_kind = "discrete"
    settings: DQNSettings

    _TARGET_INTERVAL = 250

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return cls.usual_components() | {
            "model": usual_model(observations, hidden=[128, 128], activation="relu"),
            "noise": {"_target_": "rltool.noises.EpsilonGreedy"},
            "scheduler": {"_target_": "rltool.schedulers.Settling"},
        }

    @classmethod
    def misfit(cls, observations: Layout, actions: ActionCodec) -> str | None:
        return misfit_of_action_values(actions) or super().misfit(observations, actions)

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        check_noise(components.noise, actions)
        settings.describe_value_head()
        if settings.tau and settings.target_interval:
            raise UsageError(
                "agent.tau moves the target after each update, and agent.target_interval copies it "
                "now and then. Set one of them to null."
            )

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        learned = nn.ModuleList([self.policy.network])
        if self.settings.noisy_layers:
            learned.append(self._add_weight_noise())
        self.optimizer = self.build_optimizer(
            learned.parameters(), max_grad_norm=self.settings.max_grad_norm
        )
        self.targets = Targets([*learned], [self.optimizer])
        self.q = Critics([self.policy.network], self.policy.head.values, choices=self.policy.head)
        self.target_q = self.q.with_networks([self.targets[0]])
        self._compiled_step = self.backend.compile(self._gradient_step)
        self._compiled_noisy_step = self.backend.compile(self._noisy_gradient_step)

    def _add_weight_noise(self) -> WeightNoise:
        self.weight_noise = WeightNoise(self.policy.network, self.settings.noisy_layers)
        self.actor = NoisyActor(
            *(self.policy, self.backend, self.num_envs, self.actor.noise, self.actor.extras),
            weight_noise=self.weight_noise,
            generator=derive_generator(self.seed, "weight noise"),
        )
        return self.weight_noise

    def choose_head(self) -> QHead:
        self.own_head(QHead)  # which refuses a model with any other
        return QHead(self.actions, self.settings.dueling, self.settings.describe_value_head())

    def before_updates(self) -> None:
        super().before_updates()
        interval = self.settings.target_interval or self._TARGET_INTERVAL
        # Until the schedule advances, `_learned_at` is the timestep of the previous updates.
        is_due = self.timesteps // interval > self._learned_at // interval
        if self.timesteps == self._learned_at:  # in `learn_from_memory`, where only updates count
            stood_for = self.updates / self.settings.updates_per_timestep
            stride = self._UPDATES_BETWEEN_TARGET_CHECKS / self.settings.updates_per_timestep
            is_due = bool(self._asked_updates) and stood_for % interval < stride
        if is_due and not self.settings.tau:
            self.targets.follow()

    def improve(self, draw: Draw) -> Mapping[str, Array]:
        if not self.settings.noisy_layers:
            return self._compiled_step.scan(draw)
        shape = (draw.shape[0], 2, 1, self.weight_noise.size)
        return self._compiled_noisy_step.scan(draw, self.weight_noise.draw(self.generator, shape))

    def _noisy_gradient_step(self, draw: Draw, numbers: Tensor) -> dict[str, Tensor]:
        """The network and its target each have one sample of noise for the whole minibatch."""
        target, targets_noise = cast(tuple[nn.Module, WeightNoise], self.targets)
        with (
            self.weight_noise.on(self.policy.network, numbers[0]),
            targets_noise.on(target, numbers[1]),
        ):
            metrics = self._gradient_step(draw)
        return metrics | {"policy/weight_noise": self.weight_noise.spread()}

    def _gradient_step(self, draw: Draw) -> dict[str, Tensor]:
        batch, head = self.transitions(draw), self.q.head
        with torch.no_grad():
            target = self.critic_target(batch)
        with batch_statistics(self.policy.network):
            outputs = self.q(batch.features, batch.action)
        loss = self.critic_loss(batch, outputs, target)
        self.optimizer.minimize(loss)
        if self.settings.tau:
            self.targets.follow(self.settings.tau)
        metrics = self.value_metrics(batch, head.value(outputs.squeeze(0)), head.value(target))
        return {"loss/total": loss} | metrics

    def critic_target(self, batch: Transitions) -> Tensor:
        """`[batch, size]`, where the size of a scalar critic is 1."""
        head, reached = self.q.head, batch.next_features
        next_outputs = self.target_q.of_every_action(reached)
        to_choose_by = self.q.of_every_action(reached) if self.settings.double else next_outputs
        best = self.policy.head.best(head.value(to_choose_by.squeeze(0)), batch.next_legal)
        of_best = self.q.of_choice(next_outputs, best).squeeze(0)
        return head.target(of_best, batch.reward, batch.discount)

    def critic_loss(self, batch: Transitions, outputs: Tensor, target: Tensor) -> Tensor:
        """`outputs` are the network's for the actions that were taken: `[1, batch, size]`."""
        return batch.mean(self.q.head.losses(outputs, target).squeeze(0))

    def value_of(self, features: Features) -> Tensor:
        return self.policy.head(self.policy.network(*features)).amax(-1)


@dataclass(kw_only=True)
class DDQNSettings(DQNSettings):
    double: bool = True


class DDQN(DQN):
    """DQN with the `double` target."""

    Settings = DDQNSettings
