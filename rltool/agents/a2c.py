"""Advantage actor-critic: the synchronous form of Mnih et al. 2016, https://arxiv.org/abs/1602.01783

It departs from the paper in using Adam for RMSProp, GAE, and standardized advantages.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rltool.agents.base.on_policy import OnPolicyAgent, OnPolicySettings
from rltool.agents.base.samples import Samples
from rltool.functional import masked_mean, squared_error, standardize
from rltool.settings import Fraction, NonNegative, Positive

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class A2CSettings(OnPolicySettings):
    learning_rate: Positive = 2e-3
    gae_lambda: Fraction = 0.9
    value_weight: NonNegative = 0.5
    """The weight of the critic's squared error in the loss."""
    entropy_weight: NonNegative = 0.0
    """The weight of the entropy bonus."""
    max_grad_norm: Positive | None = 0.5
    """The gradient of all networks together is scaled down to this length."""
    normalize_advantages: bool = True
    """Whether each rollout's advantages are standardized."""


class A2C(OnPolicyAgent):
    Settings = A2CSettings
    can_be_recurrent = True
    rollout_timesteps, shortest_rollout = 64, 8
    usual_scheduler = "rltool.schedulers.Settling"
    settings: A2CSettings

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.optimizer = self.build_optimizer(
            self.parameters(), epsilon=1e-5, max_grad_norm=self.settings.max_grad_norm
        )
        self._compiled_step = self.compile_descent(self.losses, self.optimizer)

    def improve(self, samples: Samples) -> dict[str, float]:
        (whole_rollout,) = self.shuffled_epochs(samples, self.minibatches(), count=1)
        return self.finish_epoch(self._compiled_step.scan(whole_rollout))

    def losses(self, batch: Samples) -> dict[str, Tensor]:
        settings, mask = self.settings, batch.mask
        output, value = self.forward(batch)
        log_prob, entropies = self.assess(output, batch)
        advantage = batch.advantage
        if settings.normalize_advantages:
            advantage = standardize(advantage, mask)

        policy_loss = -masked_mean(log_prob * advantage, mask)
        value_loss = masked_mean(squared_error(value, batch.value_target), mask)
        entropy = masked_mean(entropies, mask)
        loss = policy_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy
        return {
            "loss/total": loss,
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "policy/entropy": entropy,
        }
