"""Soft actor-critic. Haarnoja et al. 2018, https://arxiv.org/abs/1812.05905

As in the authors' code, the temperature is learned through its logarithm. Entropies are of
actions whose bounds are -1 and 1, so the target entropy does not depend on the env's units.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from rltool.agents.base.components import Components, usual_model
from rltool.agents.base.critics import action_values, least
from rltool.agents.base.off_policy import OffPolicyAgent, OffPolicySettings
from rltool.arrays import Array
from rltool.errors import UsageError
from rltool.functional import squared_error
from rltool.models import GSDEHead, VaryingGaussianHead
from rltool.models.gaussian import NormalHead
from rltool.optim import Targets
from rltool.policy.encoder import Features
from rltool.settings import Count, Positive, Share
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class SACSettings(OffPolicySettings):
    critic_learning_rate: Positive | None = None
    """By default the policy's."""
    tau: Share = 0.005
    """The target critics move this share of the way after each update."""
    temperature: Positive = 1.0
    """The weight of entropy against reward: at the start, or for good."""
    learn_temperature: bool = True
    """Whether the temperature is tuned so that the policy keeps its target entropy."""
    target_entropy: float | None = None
    """By default, minus the size of an action."""
    gsde_steps: Count | None = None
    """Turns state-dependent exploration on, with fresh noise after this many steps."""


class SAC(OffPolicyAgent):
    Settings = SACSettings
    roles = ("policy", "critic_1", "critic_2")
    action_kind = "continuous"
    settings: SACSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return cls.usual_components() | {
            "model": usual_model(observations, hidden=[256, 256], activation="relu"),
            "noise": "it explores by sampling from its policy",
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        if settings.target_entropy is not None and not settings.learn_temperature:
            raise UsageError("agent.target_entropy needs agent.learn_temperature=true.")

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        settings, size = self.settings, self.actions.size
        head = self._choose_head()
        head.squashed = True
        self.set_policy(head)
        self.set_replay()
        self.critics = nn.ModuleList(self.build_network(role, 1, size) for role in self.roles[1:])
        self.critic_optimizer = self.build_optimizer(
            self.critics.parameters(), settings.critic_learning_rate
        )
        self.policy_optimizer = self.build_optimizer(self.policy.parameters())
        self.targets = Targets([*self.critics], [self.critic_optimizer])

        start = torch.tensor(math.log(settings.temperature), device=self.device)
        self.log_temperature = nn.ParameterList([start])
        if settings.learn_temperature:
            self.temperature_optimizer = self.build_optimizer(self.log_temperature.parameters())
        self._target_entropy = -size if settings.target_entropy is None else settings.target_entropy
        self._compiled_step = self.backend.compile(self._gradient_step)

    def _choose_head(self) -> NormalHead:
        own, gsde_steps = self.own_head(NormalHead), self.settings.gsde_steps
        if own and gsde_steps:
            raise UsageError("Your policy model has its own spread: drop gsde_steps.")
        if gsde_steps:
            return GSDEHead(self.actions, gsde_steps)
        return own or VaryingGaussianHead(self.actions)

    def update(self, batches: Sequence[Array]) -> Mapping[str, Array]:
        count, batch_size = batches[0].shape[:2]
        noise = self.policy.head.draw(
            self.generator, (count, 2, batch_size, self.policy.head.noise_size)
        )
        return self._compiled_step.scan(self.for_backend(noise), *batches)

    def value_of(self, features: Features) -> Tensor:
        action = self.policy.head.mean(self.policy.network(*features)).tanh()
        return least(action_values(self.critics, self.policy, features, action))

    def _gradient_step(self, noise: Tensor, *tensors: Tensor) -> dict[str, Tensor]:
        batch, policy, head = self.transitions_of(tensors), self.policy, self.policy.head
        log_temperature = self.log_temperature[0]
        with torch.no_grad():
            temperature = log_temperature.exp()
            next_action, next_log_prob = head.sample(policy.network(*batch.next_features), noise[0])
            next_values = action_values(self.targets, policy, batch.next_features, next_action)
            soft_value = least(next_values) - temperature * next_log_prob
            target = batch.reward + batch.discount * soft_value

        values = action_values(self.critics, policy, batch.features, batch.action)
        critic_loss = batch.mean(sum(squared_error(value, target) for value in values) / 2)  # type: ignore[arg-type]
        self.critic_optimizer.minimize(critic_loss)

        action, log_prob = head.sample(policy.network(*batch.features), noise[1])
        value = least(action_values(self.critics, policy, batch.features, action))
        policy_loss = (temperature * log_prob - value).mean()
        self.policy_optimizer.minimize(policy_loss)

        entropy = -log_prob.detach().mean()
        if self.settings.learn_temperature:
            self.temperature_optimizer.minimize(log_temperature * (entropy - self._target_entropy))
        self.targets.follow(self.settings.tau)
        return self.value_metrics(batch, values[0], target) | {
            "loss/total": critic_loss + policy_loss,
            "loss/critic": critic_loss,
            "loss/policy": policy_loss,
            "policy/entropy": entropy,
            "policy/temperature": temperature,
        }
