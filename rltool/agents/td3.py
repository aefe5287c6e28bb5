"""Twin delayed DDPG. Fujimoto et al. 2018, https://arxiv.org/abs/1802.09477

It adds three things to DDPG (Lillicrap et al. 2015, https://arxiv.org/abs/1509.02971): a second
critic, a delayed policy, and noise on the target's action. DDPG is this code without them. Noise
is in units where an action's bounds are -1 and 1.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rltool.agents.base.components import Components, build, check_noise, usual_model
from rltool.agents.base.critics import action_values, least
from rltool.agents.base.off_policy import OffPolicyAgent, OffPolicySettings
from rltool.arrays import Array, copy_as, stack
from rltool.functional import squared_error
from rltool.models import DeterministicHead
from rltool.noises import Noise
from rltool.optim import Targets
from rltool.policy.encoder import Features
from rltool.seeding import derive_generator
from rltool.settings import Count, Positive, Share
from rltool.spaces import ActionCodec, Layout
from rltool.storage import Recipe, Spec

if TYPE_CHECKING:
    from gymnasium import Space

_TARGET_NOISE = {"_target_": "rltool.noises.GaussianNoise", "std": 0.2, "clip": 0.5}


@dataclass(kw_only=True)
class TD3Settings(OffPolicySettings):
    critic_learning_rate: Positive | None = None
    """By default the policy's."""
    tau: Share = 0.005
    """The targets move this share of the way after each update of the policy."""
    policy_delay_updates: Count = 2
    """Updates of the critics for each of the policy."""
    target_noise: Spec = field(default_factory=lambda: dict(_TARGET_NOISE))
    """A noise on the target's action, described as `noise` is; or null."""


class TD3(OffPolicyAgent):
    Settings: ClassVar[type[TD3Settings]] = TD3Settings
    roles: ClassVar[tuple[str, ...]] = ("policy", "critic_1", "critic_2")
    action_kind = "continuous"
    settings: TD3Settings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return cls.usual_components() | {
            "model": usual_model(observations, hidden=[256, 256], activation="relu"),
            "noise": {"_target_": "rltool.noises.GaussianNoise"},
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
        self.set_policy(self.own_head(DeterministicHead) or DeterministicHead(self.actions))
        self.set_replay()
        self.critics = nn.ModuleList(self.build_network(role, 1, size) for role in self.roles[1:])
        self.critic_optimizer = self.build_optimizer(
            self.critics.parameters(), settings.critic_learning_rate
        )
        self.policy_optimizer = self.build_optimizer(self.policy.parameters())
        self.targets = Targets(
            [self.policy.network, *self.critics], [self.policy_optimizer, self.critic_optimizer]
        )
        self.target_noise = build(_choose_target_noise(settings.target_noise))
        if self.target_noise is not None:
            generator = derive_generator(self.seed, "target noise")
            self.target_noise.start(settings.batch_size, size, generator)
        self._compiled_steps = [
            self.backend.compile(partial(self._gradient_step, moves_policy))
            for moves_policy in (False, True)
        ]

    def update(self, batches: Sequence[Array]) -> Mapping[str, Array]:
        results = defaultdict(list)
        for index, batch in enumerate(zip(*batches, strict=True)):
            moves_policy = (self.updates + index + 1) % self.settings.policy_delay_updates == 0
            noise = self.for_backend(self._smoothing())
            for name, value in self._compiled_steps[moves_policy](noise, *batch).items():
                results[name].append(copy_as(value, None))
        return {name: stack(values) for name, values in results.items()}

    def _smoothing(self) -> np.ndarray:
        if self.target_noise is None:
            return np.zeros((self.settings.batch_size, self.actions.size), np.float32)
        self.target_noise.advance(self.timesteps, self.budget)
        return self.target_noise.sample()

    def value_of(self, features: Features) -> Tensor:
        action = self.policy.head(self.policy.network(*features))
        return action_values([self.critics[0]], self.policy, features, action)[0]

    def _gradient_step(
        self, moves_policy: bool, noise: Tensor, *tensors: Tensor
    ) -> dict[str, Tensor]:
        batch, policy = self.transitions_of(tensors), self.policy
        target_policy, *target_critics = self.targets
        with torch.no_grad():
            next_action = policy.head.act(target_policy(*batch.next_features), noise)
            next_values = action_values(target_critics, policy, batch.next_features, next_action)
            target = batch.reward + batch.discount * least(next_values)

        values = action_values(self.critics, policy, batch.features, batch.action)
        loss = torch.stack([batch.mean(squared_error(value, target)) for value in values]).sum()
        self.critic_optimizer.minimize(loss)
        metrics = {"loss/total": loss} | self.value_metrics(batch, values[0], target)

        if moves_policy:
            metrics["loss/policy"] = -self.value_of(batch.features).mean()
            self.policy_optimizer.minimize(metrics["loss/policy"])
            self.targets.follow(self.settings.tau)
        return metrics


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
