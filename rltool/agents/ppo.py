"""Proximal policy optimization. Schulman et al. 2017, https://arxiv.org/abs/1707.06347

As in the authors' code but not the paper: orthogonal initial weights, advantages standardized in
each minibatch, a clipped gradient, and optional value clipping. The KL stop looks at whole epochs.
Robust policy optimization is an option: Rahman and Xue 2022, https://arxiv.org/abs/2212.07536
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base.components import Components
from rltool.agents.base.on_policy import OnPolicyAgent, OnPolicySettings
from rltool.agents.base.ranks import SharedStep
from rltool.agents.base.rollout import Samples
from rltool.errors import UsageError
from rltool.functional import (
    approximate_kl,
    clipped_surrogate_loss,
    clipped_value_loss,
    masked_mean,
    standardize,
)
from rltool.preprocessors import PoolingScaler
from rltool.settings import Count, NonNegative, Positive
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class PPOSettings(OnPolicySettings):
    epochs: Count = 10
    """Passes over each rollout."""
    batch_size: Count = 64
    """Transitions in a minibatch; for a recurrent model, rounded down to whole sequences."""
    clip_range: Positive = 0.2
    """How far the probability ratio may leave 1 before the objective stops rewarding it."""
    value_clip_range: Positive | None = None
    """The same for the critic's output, in its own units."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's squared error in the loss."""
    entropy_weight: NonNegative = 0.0
    """The weight of the entropy bonus."""
    target_kl: Positive | None = None
    """No further epoch follows one whose mean KL divergence is above this."""
    max_grad_norm: Positive | None = 0.5
    """The gradient of all networks together is scaled down to this length."""
    normalize_advantages: bool = True
    """Whether each minibatch's advantages are standardized."""
    mean_noise: NonNegative = 0.0
    """RPO: the bound of uniform noise on the policy's mean, during updates only."""


class PPO(OnPolicyAgent):
    Settings: ClassVar[type[PPOSettings]] = PPOSettings
    can_be_recurrent = measures_kl = can_be_data_parallel = True
    settings: PPOSettings

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        if settings.mean_noise and not actions.continuous:
            raise UsageError(f"agent.mean_noise is for continuous actions, not {actions.layout}.")

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.optimizer = self.build_optimizer(
            self.parameters(), epsilon=1e-5, max_grad_norm=self.settings.max_grad_norm
        )
        self._compiled_step: Any = self.backend.compile(self._gradient_step)
        if self.ranks.count > 1:
            self._join_ranks()

    def _join_ranks(self) -> None:
        encoders = filter(None, (self.policy.encoder, self.state_encoder))
        scalers = (
            self.value_scaler,
            self.reward_scaler,
            *(one for each in encoders for one in each.scalers),
        )
        for scaler in filter(None, scalers):
            if not isinstance(scaler, PoolingScaler):
                raise UsageError(
                    f"{type(scaler).__name__} cannot share its statistics between ranks. Derive it "
                    "from RunningStandardScaler or RewardScaler, or use preprocessor=standard."
                )
            scaler.total = self.ranks.total
        for model in (self.policy, self.critic):
            self.ranks.copy_from_first(model.state_dict().values())
        self._compiled_step = SharedStep(self.ranks, self.backend, self._gradient, self.optimizer)

    def improve(self, samples: Samples) -> dict[str, float]:
        settings = self.settings
        minibatches, epochs = self.minibatches(settings.batch_size), []
        for _ in range(settings.epochs):
            mask, *tensors = self.deal(samples, minibatches)
            if settings.mean_noise:
                tensors.append(self._draw_mean_noise(mask.shape))
            epochs.append(self.finish_epoch(self._compiled_step.scan(mask, *tensors)))
            if settings.target_kl is not None and epochs[-1]["policy/kl"] > settings.target_kl:
                break
        return {name: sum(each[name] for each in epochs) / len(epochs) for name in epochs[0]}

    def _draw_mean_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        bound, means = self.settings.mean_noise, self.actions.size
        noise = np.zeros((*shape, self.policy.head.size), np.float32)
        noise[..., :means] = self.generator.uniform(-bound, bound, (*shape, means))
        return noise

    def _gradient_step(self, *tensors: Tensor) -> dict[str, Tensor]:
        results = self._losses(*tensors)
        self.optimizer.minimize(results["loss/total"])
        return results

    def _gradient(self, *tensors: Tensor) -> dict[str, Tensor]:
        results = self._losses(*tensors)
        return results | {"gradient": self.optimizer.gradient_of(results["loss/total"])}

    def _losses(self, mask: Tensor, *tensors: Tensor) -> dict[str, Tensor]:
        settings = self.settings
        batch = self.batch_of(tensors[:-1] if settings.mean_noise else tensors)
        output, value = self.forward(batch)
        disturbed = output + tensors[-1] if settings.mean_noise else output
        log_prob, entropies = self.assess(disturbed, batch)

        advantage = batch.advantage
        if settings.normalize_advantages:
            advantage = standardize(advantage, mask)
        log_ratio = log_prob - batch.log_prob
        ratio = log_ratio.exp()
        policy_losses = clipped_surrogate_loss(ratio, advantage, settings.clip_range)
        value_losses = clipped_value_loss(
            value, batch.value, batch.value_target, settings.value_clip_range
        )
        policy_loss, value_loss, entropy = (
            masked_mean(each, mask) for each in (policy_losses, value_losses, entropies)
        )
        loss = policy_loss + settings.value_weight * value_loss
        if settings.entropy_weight:
            loss = loss - settings.entropy_weight * entropy

        with torch.no_grad():
            clipped = ((ratio - 1).abs() > settings.clip_range).float()
            if settings.mean_noise:  # the divergence is the policy's, and not the noise's
                log_ratio = self.assess(output, batch)[0] - batch.log_prob
            return {
                "loss/total": loss,
                "loss/policy": policy_loss,
                "loss/value": value_loss,
                "policy/entropy": entropy,
                "policy/kl": masked_mean(approximate_kl(log_ratio), mask),
                "policy/clip_fraction": masked_mean(clipped, mask),
            }


@dataclass(kw_only=True)
class RPOSettings(PPOSettings):
    mean_noise: NonNegative = 0.5


class RPO(PPO):
    """PPO with `mean_noise` on."""

    Settings = RPOSettings
    action_kind: ClassVar[Literal["any", "discrete", "continuous"]] = "continuous"
