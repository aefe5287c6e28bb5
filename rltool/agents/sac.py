"""Soft actor-critic. Haarnoja et al. 2018, https://arxiv.org/abs/1812.05905

As in the authors' code, the temperature is learned through its logarithm. Entropies are of
actions whose bounds are -1 and 1, so the target entropy does not depend on the env's units.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from rltool.agents.base.components import Components
from rltool.agents.base.replay_actor_critic import ReplayActorCritic, ReplayActorCriticSettings
from rltool.agents.base.transitions import Transitions
from rltool.arrays import Array
from rltool.errors import UsageError
from rltool.memories.draw import Draw
from rltool.models import GSDEHead, VaryingGaussianHead
from rltool.models.gaussian import NormalHead
from rltool.models.modes import adopting_statistics, batch_norms, batch_statistics
from rltool.optim import Targets
from rltool.policy.encoder import Features
from rltool.settings import Count, Natural, Positive, Share
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space

# The weight of the distance from the memory's actions, for values of size 1, as a warm-up ends; and
# what is left of it after each further stretch of the warm-up's length.
_FIRST_HOLD, _HOLD_LEFT = 2.0, 0.4


@dataclass(kw_only=True)
class SoftActorCriticSettings(ReplayActorCriticSettings):
    temperature: Positive = 1.0
    """The weight of entropy against reward: at the start, or for good."""
    learn_temperature: bool = True
    """Whether the temperature is tuned so that the policy keeps its target entropy."""
    target_entropy: float | None = None
    """By default, minus the size of an action."""
    gsde_steps: Count | None = None
    """Turns state-dependent exploration on, with fresh noise after this many steps."""
    policy_delay_updates: Count = 1
    """Updates of the critics for each of the policy."""
    critic_warmup: Natural = 0
    """For carrying on from a clone: the policy acts from the start, and only the critics learn
    for this many timesteps. Then the policy is held ever more loosely to the memory's actions."""


class SoftActorCritic(ReplayActorCritic):
    """All of SAC but its target networks, which CrossQ goes without."""

    Settings: ClassVar[type[SoftActorCriticSettings]]
    settings: SoftActorCriticSettings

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
        settings = self.settings
        start = torch.tensor(math.log(settings.temperature), device=self.device)
        self.log_temperature = nn.ParameterList([start])
        if settings.learn_temperature:
            # The agent's betas and weight decay are for its networks.
            self.temperature_optimizer = self.build_optimizer(
                self.log_temperature.parameters(), betas=(0.9, 0.999), weight_decay=0.0
            )
        asked = settings.target_entropy
        self.target_entropy = self.usual_target_entropy() if asked is None else asked
        self._hold = torch.zeros((), device=self.device)  # follows from the timesteps
        self._compiled_step = self.backend.compile(self._gradient_step)

    @classmethod
    def settings_for_clone(cls, clone: dict[str, Any]) -> dict[str, Any] | None:
        return {"critic_warmup": 5000, "temperature": 0.01}

    @property
    def starts_at_random(self) -> bool:
        return not self.settings.critic_warmup

    def usual_target_entropy(self) -> float:
        return -self.actions.size

    def choose_head(self) -> NormalHead:
        own, gsde_steps = self.own_head(NormalHead), self.settings.gsde_steps
        if own and gsde_steps:
            raise UsageError("Your policy model has its own spread: drop gsde_steps.")
        head = (
            GSDEHead(self.actions, gsde_steps)
            if gsde_steps
            else own or VaryingGaussianHead(self.actions)
        )
        head.squashed = True
        return head

    def improve(self, draw: Draw) -> Mapping[str, Array]:
        (count, batch_size), head = draw.shape, self.policy.head
        noises = head.draw(self.generator, (count, 2, batch_size, head.noise_size))
        next_noise, noise = noises.swapaxes(0, 1)
        if warmup := self.settings.critic_warmup:
            if (released := self.timesteps / warmup - 1) <= 0:
                return self._compiled_step.scan(draw, next_noise, noise, False)
            self._hold.fill_(_FIRST_HOLD * _HOLD_LEFT**released)
        delay = self.settings.policy_delay_updates
        return self.scan_with_delay(self._compiled_step, delay, draw, next_noise, noise)

    def _gradient_step(
        self, draw: Draw, next_noise: Tensor, noise: Tensor, moves_policy: bool = True
    ) -> dict[str, Tensor]:
        batch, network, head = self.transitions(draw), self.policy.network, self.policy.head
        with torch.no_grad():
            next_action, next_log_prob = head.sample(network(*batch.next_features), next_noise)
        outputs, target = self.outputs_and_target(batch, next_action, next_log_prob)
        critic_loss = self.critic_loss(batch, outputs, target)
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"loss/total": critic_loss, "loss/critic": critic_loss}

        if moves_policy:
            with batch_statistics(network):
                action, log_prob = head.sample(network(*batch.features), noise)
            policy_loss = self.policy_loss(batch, action, log_prob)
            if self.settings.critic_warmup:
                # The critics know only actions near the clone's, and would lure it far from those.
                scale = self.q.head.value(target).abs().mean()
                distance = (action - batch.action).square().mean()
                policy_loss = policy_loss + self._hold * scale * distance
            self.policy_optimizer.minimize(policy_loss)

            entropy, temperature = -log_prob.detach().mean(), self.current_temperature
            if self.settings.learn_temperature:
                self.temperature_optimizer.minimize(self.temperature_loss(entropy))
            metrics |= {
                "loss/total": critic_loss + policy_loss,
                "loss/policy": policy_loss,
                "policy/entropy": entropy,
                "policy/temperature": temperature,
            }
        self.after_gradient_step()
        return self.critic_metrics(batch, outputs, target) | metrics

    @abstractmethod
    def outputs_and_target(
        self, batch: Transitions, next_action: Tensor, next_log_prob: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What the critics make of the actions that were taken, and what they should."""

    def after_gradient_step(self) -> None:
        """The last part of the compiled step, so it works on tensors alone."""

    def soft_target(
        self, batch: Transitions, next_outputs: Tensor, next_log_prob: Tensor
    ) -> Tensor:
        entropy_bonus = -self.current_temperature * next_log_prob
        return self.q.head.target(next_outputs, batch.reward, batch.discount, entropy_bonus)

    def critic_loss(self, batch: Transitions, outputs: Tensor, target: Tensor) -> Tensor:
        """`outputs` are the critics' for the actions that were taken: `[critics, batch, size]`."""
        return batch.mean(self.q.head.losses(outputs, target).mean(0))

    def policy_loss(self, batch: Transitions, action: Tensor, log_prob: Tensor) -> Tensor:
        """`action` is freshly sampled, and carries the policy's gradient."""
        value = self.action_value(batch.critic_features, action)
        return (self.current_temperature * log_prob - value).mean()

    def action_value(self, critic_features: Features, action: Tensor) -> Tensor:
        """The `[batch]` values that the policy seeks to raise."""
        return self.q.value(critic_features, action)

    def temperature_loss(self, entropy: Tensor) -> Tensor:
        """`entropy` is the policy's mean. Below its target, the temperature rises."""
        return self.log_temperature[0] * (entropy - self.target_entropy)

    @property
    def current_temperature(self) -> Tensor:
        return self.log_temperature[0].detach().exp()

    def deterministic_value(self, features: Features, critic_features: Features) -> Tensor:
        action = self.policy.head.mean(self.policy.network(*features)).tanh()
        return self.action_value(critic_features, action)


@dataclass(kw_only=True)
class SACSettings(SoftActorCriticSettings):
    tau: Share = 0.005
    """The target critics move this share of the way after each update."""


class SAC(SoftActorCritic):
    Settings: ClassVar[type[SACSettings]] = SACSettings
    settings: SACSettings

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.targets = Targets([*self.critics], [self.critic_optimizer])
        self.target_q = self.q.with_networks([*self.targets])
        self._target_norms = [*map(self.targets.copy_of, batch_norms(self.critics))]

    def outputs_and_target(
        self, batch: Transitions, next_action: Tensor, next_log_prob: Tensor
    ) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            if self._target_norms:
                # Averaged statistics do not fit averaged weights, and each backup would add that
                # error. So the targets measure their own, on the batch that the critics train on.
                with adopting_statistics(self._target_norms):
                    self.target_q(batch.critic_features, batch.action)
            target = self.critic_target(batch, next_action, next_log_prob)
        with batch_statistics(self.critics):
            return self.q(batch.critic_features, batch.action), target

    def critic_target(
        self, batch: Transitions, next_action: Tensor, next_log_prob: Tensor
    ) -> Tensor:
        """`[batch, size]`, where the size of a scalar critic is 1."""
        next_outputs = self.target_q.least(batch.next_critic_features, next_action)
        return self.soft_target(batch, next_outputs, next_log_prob)

    def after_gradient_step(self) -> None:
        self.targets.follow(self.settings.tau)
