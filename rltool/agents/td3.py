"""Twin delayed DDPG. Fujimoto et al. 2018, https://arxiv.org/abs/1802.09477

It adds three things to DDPG (Lillicrap et al. 2015, https://arxiv.org/abs/1509.02971): a second
critic, a delayed policy, and noise on the target's action. DDPG is this code without them. Noise
is in units where an action's bounds are -1 and 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base.components import Components, build, check_noise
from rltool.agents.base.replay_actor_critic import ReplayActorCritic, ReplayActorCriticSettings
from rltool.agents.base.transitions import Transitions
from rltool.arrays import Array
from rltool.memories.draw import Draw
from rltool.models import DeterministicHead
from rltool.models.modes import batch_statistics
from rltool.noises import Noise
from rltool.optim import Targets
from rltool.policy.encoder import Features
from rltool.seeding import derive_generator
from rltool.settings import Count, Share
from rltool.spaces import ActionCodec, Layout
from rltool.storage import Recipe, Spec

if TYPE_CHECKING:
    from gymnasium import Space


_TARGET_NOISE = {"_target_": "rltool.noises.GaussianNoise", "std": 0.2, "clip": 0.5}


@dataclass(kw_only=True)
class TD3Settings(ReplayActorCriticSettings):
    tau: Share = 0.005
    """The targets move this share of the way after each update of the policy."""
    policy_delay_updates: Count = 2
    """Updates of the critics for each of the policy."""
    target_noise: Spec = field(default_factory=lambda: dict(_TARGET_NOISE))
    """A noise on the target's action, described as `noise` is; or null."""


class TD3(ReplayActorCritic):
    Settings: ClassVar[type[TD3Settings]] = TD3Settings
    settings: TD3Settings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return super().default_components(observations) | {
            "noise": {"_target_": "rltool.noises.GaussianNoise"}
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        check_noise(components.noise, actions)
        check_noise(_choose_target_noise(settings.target_noise), actions)

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        settings, size = self.settings, self.actions.size
        self.targets = Targets(
            [self.policy.network, *self.critics], [self.policy_optimizer, self.critic_optimizer]
        )
        self.target_q = self.q.with_networks([*map(self.targets.copy_of, self.critics)])
        self._first_q = self.q.with_networks(self.q.networks[:1])  # which alone judges the policy
        self.target_noise = build(_choose_target_noise(settings.target_noise))
        if self.target_noise is not None:
            generator = derive_generator(self.seed, "target noise")
            self.target_noise.start(settings.batch_size, size, generator)
        self._compiled_step = self.backend.compile(self._gradient_step)

    def choose_head(self) -> DeterministicHead:
        return self.own_head(DeterministicHead) or DeterministicHead(self.actions)

    def take_clone(self, policy_state: dict[str, Tensor]) -> None:
        super().take_clone(policy_state)
        self.targets.follow()

    def improve(self, draw: Draw) -> Mapping[str, Array]:
        noise = np.stack([self._smoothing() for _ in range(draw.shape[0])])
        delay = self.settings.policy_delay_updates
        return self.scan_with_delay(self._compiled_step, delay, draw, noise)

    def _smoothing(self) -> np.ndarray:
        if self.target_noise is None:
            return np.zeros((self.settings.batch_size, self.actions.size), np.float32)
        self.target_noise.advance(self.timesteps, self.budget)
        return self.target_noise.sample().copy()

    def _gradient_step(
        self, draw: Draw, noise: Tensor, moves_policy: bool = True
    ) -> dict[str, Tensor]:
        batch, network, head = self.transitions(draw), self.policy.network, self.policy.head
        with torch.no_grad():
            next_action = head.act(self.targets.copy_of(network)(*batch.next_features), noise)
            target = self.critic_target(batch, next_action)

        with batch_statistics(self.critics):
            outputs = self.q(batch.critic_features, batch.action)
        loss = self.critic_loss(batch, outputs, target)
        self.critic_optimizer.minimize(loss)
        metrics = {"loss/total": loss} | self.critic_metrics(batch, outputs, target)

        if moves_policy:
            with batch_statistics(network):
                action = head(network(*batch.features))
            metrics["loss/policy"] = self.policy_loss(batch, action)
            self.policy_optimizer.minimize(metrics["loss/policy"])
            self.targets.follow(self.settings.tau)
        return metrics

    def critic_target(self, batch: Transitions, next_action: Tensor) -> Tensor:
        """`[batch, size]`, where the size of a scalar critic is 1."""
        next_outputs = self.target_q.least(batch.next_critic_features, next_action)
        return self.q.head.target(next_outputs, batch.reward, batch.discount)

    def critic_loss(self, batch: Transitions, outputs: Tensor, target: Tensor) -> Tensor:
        """`outputs` are the critics' for the actions that were taken: `[critics, batch, size]`."""
        return batch.mean(self.q.head.losses(outputs, target).sum(0))

    def policy_loss(self, batch: Transitions, action: Tensor) -> Tensor:
        return -self._first_q.value(batch.critic_features, action).mean()

    def deterministic_value(self, features: Features, critic_features: Features) -> Tensor:
        action = self.policy.head(self.policy.network(*features))
        return self._first_q.value(critic_features, action)


def _choose_target_noise(spec: Spec) -> Any:
    if spec is None or isinstance(spec, Noise):
        return spec
    return Recipe.of(spec, "agent.target_noise", _TARGET_NOISE)


@dataclass(kw_only=True)
class DDPGSettings(TD3Settings):
    policy_delay_updates: Count = 1
    target_noise: Spec = None


class DDPG(TD3):
    """TD3 with one critic, no delay and no target noise."""

    Settings = DDPGSettings
    roles = ("policy", "critic")
