"""Proximal policy optimization. Schulman et al. 2017, https://arxiv.org/abs/1707.06347

As in the authors' code but not the paper: orthogonal initial weights, advantages standardized in
each minibatch, a clipped gradient, and optional value clipping. The KL stop looks at whole epochs.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from rltool.agents.base.components import Components
from rltool.agents.base.mean_noise import MeanNoiseSettings
from rltool.agents.base.on_policy import OnPolicyAgent, OnPolicySettings
from rltool.agents.base.samples import Samples
from rltool.errors import UsageError
from rltool.functional import clipped_surrogate_loss, clipped_value_loss, masked_mean, standardize
from rltool.models import StochasticHead
from rltool.settings import Count, Natural, NonNegative, Positive
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space

NOT_PLAYED = 2.0**100  # stored as the log-probability of an action that the env has dropped


@dataclass(kw_only=True)
class PPOSettings(MeanNoiseSettings, OnPolicySettings):
    epochs: Count = 10
    """Passes over each rollout."""
    batch_size: Count | None = None
    """Transitions in a minibatch, rounded down to a recurrent model's whole sequences. By default
    64, or a 32nd of a larger rollout."""
    minibatches: Count | None = None
    """How many an epoch has, in place of `batch_size`."""
    clip_range: Positive = 0.2
    """How far the probability ratio may leave 1 before the objective stops rewarding it."""
    final_clip_range: NonNegative | None = None
    """If set, the clip range moves to this in a straight line over the run."""
    value_clip_range: Positive | None = None
    """A clip range for the critic's output, in its own units."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's squared error in the loss."""
    entropy_weight: NonNegative | None = None
    """The weight of the entropy bonus. By default 0.01 for discrete actions, and else 0."""
    initial_log_std: float | None = None
    """The spread of continuous actions at the start, where their range is [-1, 1]. By default
    -0.7, or 0 without bounds or with `gsde_steps`."""
    target_kl: Positive | None = None
    """No further epoch follows one whose mean KL divergence is above this."""
    max_grad_norm: Positive | None = 0.5
    """The gradient of all networks together is scaled down to this length."""
    normalize_advantages: bool = True
    """Whether each minibatch's advantages are standardized."""
    critic_warmup: Natural = 0
    """For carrying on from a clone: only the critic learns for this many timesteps."""


class PPO(OnPolicyAgent):
    Settings: ClassVar[type[PPOSettings]] = PPOSettings
    can_be_recurrent = measures_kl = can_be_data_parallel = True
    smallest_usual_batch = 64
    usual_scheduler = "rltool.schedulers.Settling"
    settings: PPOSettings

    may_wait = False  # In a team, it is asked for actions when it is not its turn.

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        if settings.minibatches and settings.batch_size:
            raise UsageError(
                "agent.minibatches and agent.batch_size each fix the other. Set one to null."
            )

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.optimizer = self.build_optimizer(
            self.parameters(), epsilon=1e-5, max_grad_norm=self.settings.max_grad_norm
        )
        # A tensor, since a compiled gradient step would keep a number at its first value.
        self._scheduled_clip_range = torch.tensor(self.settings.clip_range, device=self.device)
        self._compiled_step = self.compile_descent(self.losses, self.optimizer)
        if self.settings.critic_warmup:
            if self.critic is self.policy.network:
                raise UsageError("agent.critic_warmup needs agent.shared_network=false.")
            self._compiled_critic_step = self.compile_descent(self._critic_losses, self.optimizer)

    def _usual_settings(self) -> dict[str, Any]:
        actions = self.actions
        has_usual_spread = not (self.settings.gsde_steps or self.own_head(StochasticHead))
        is_bounded = not (actions.discrete or actions.unbounded)
        return {
            # A spread of 1 would put a third of the actions on their bounds.
            "initial_log_std": -0.7 if has_usual_spread and is_bounded else 0.0,
            # Until a reward tells actions apart, the policy would commit to the advantages' noise.
            "entropy_weight": 0.01 if actions.discrete else 0.0,
        }

    @classmethod
    def settings_for_clone(cls, clone: dict[str, Any]) -> dict[str, Any] | None:
        head = clone["head"]
        is_bounded = head.get("bounded_mean") or head["_target_"].endswith(".DeterministicHead")
        gentle = {"critic_warmup": 8192, "learning_rate": 1e-4, "target_kl": 0.02}
        return gentle | {"entropy_weight": 0.0, "bounded_mean": is_bounded, "shared_network": False}

    def improve(self, samples: Samples) -> dict[str, float]:
        settings, epochs = self.settings, []
        minibatches = self.minibatches(settings.batch_size)
        is_warming_up = self.timesteps <= settings.critic_warmup
        step = self._compiled_critic_step if is_warming_up else self._compiled_step
        for epoch in self.shuffled_epochs(samples, minibatches, settings.epochs):
            epochs.append(self.finish_epoch(step.scan(epoch)))
            if settings.target_kl and epochs[-1].get("policy/kl", 0) > settings.target_kl:
                break
        if is_warming_up:  # or the policy's first steps would be many times their usual size
            self.optimizer.restart()
        return {name: sum(each[name] for each in epochs) / len(epochs) for name in epochs[0]}

    def _critic_losses(self, batch: Samples) -> dict[str, Tensor]:
        loss = self.value_loss(batch, self.forward(batch)[1])
        return {"loss/total": loss, "loss/value": loss}

    def losses(self, batch: Samples) -> dict[str, Tensor]:
        """`loss/total` of one minibatch, and what is logged beside it."""
        settings = self.settings
        output, value = self.forward(batch)
        log_prob, entropies = self.assess(output, batch)
        advantage = batch.advantage
        if settings.normalize_advantages:
            advantage = standardize(advantage, batch.mask)
        weight = None
        if self.may_wait:  # The critic learns from every step, and the policy from its moves alone.
            is_played = batch.log_prob < NOT_PLAYED
            batch = batch._replace(log_prob=batch.log_prob.where(is_played, log_prob.detach()))
            played = is_played.float()
            weight = played * (batch.mask.sum() / (played * batch.mask).sum().clamp(min=1))
            advantage, entropies = advantage * weight, entropies * weight
        ratio = (log_prob - batch.log_prob).exp()

        policy_loss = self.policy_loss(batch, ratio, advantage)
        value_loss = self.value_loss(batch, value)
        entropy = masked_mean(entropies, batch.mask)
        loss = policy_loss + settings.value_weight * value_loss
        if settings.entropy_weight:
            loss = loss - settings.entropy_weight * entropy

        clipped = ((ratio.detach() - 1).abs() > self.current_clip_range).float()
        divergences = self.divergences(output, batch, log_prob)
        if weight is not None:
            clipped, divergences = clipped * weight, divergences * weight
        return {
            "loss/total": loss,
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "policy/entropy": entropy,
            "policy/kl": masked_mean(divergences, batch.mask),
            "policy/clip_fraction": masked_mean(clipped, batch.mask),
        }

    def policy_loss(self, batch: Samples, ratio: Tensor, advantage: Tensor) -> Tensor:
        """`ratio` is each action's probability now, over its probability when it was taken."""
        losses = clipped_surrogate_loss(ratio, advantage, self.current_clip_range)
        return masked_mean(losses, batch.mask)

    def value_loss(self, batch: Samples, value: Tensor) -> Tensor:
        """`value` is the critic's output now, in the units of `batch.value_target`."""
        clip_range = self.settings.value_clip_range
        losses = clipped_value_loss(value, batch.value, batch.value_target, clip_range)
        return masked_mean(losses, batch.mask)

    @property
    def current_clip_range(self) -> Any:
        is_scheduled = self.settings.final_clip_range is not None
        return self._scheduled_clip_range if is_scheduled else self.settings.clip_range

    def advance_schedule(self) -> None:
        first, last = self.settings.clip_range, self.settings.final_clip_range
        if last is not None:
            share = self.share_of_run("final_clip_range")
            self._scheduled_clip_range.fill_(first + (last - first) * share)
        super().advance_schedule()
