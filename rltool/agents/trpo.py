"""Trust region policy optimization. Schulman et al. 2015, https://arxiv.org/abs/1502.05477

As in later work: advantages come from GAE and are standardized, and Adam fits the critic. The
learning rate, the betas and the weight decay are the critic's alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.distributions import Distribution, kl_divergence

from rltool.agents.base.components import Components, setting_of
from rltool.agents.base.on_policy import OnPolicyAgent, OnPolicySettings
from rltool.agents.base.samples import Samples
from rltool.errors import UsageError
from rltool.functional import conjugate_gradient, masked_mean, squared_error, standardize
from rltool.optim.weights import FlatWeights, trainable
from rltool.settings import Count, Fraction, NonNegative, Positive
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class TRPOSettings(OnPolicySettings):
    learning_rate: Positive = 1e-3
    max_kl: Positive = 0.01
    """The bound on the mean KL divergence between the policies before and after a step."""
    solver_steps: Count = 10
    """Iterations of the conjugate gradient method."""
    damping: NonNegative = 0.1
    """Added to the diagonal of the Fisher matrix."""
    line_search_steps: Count = 10
    """How many ever shorter steps are tried before the policy is left as it was."""
    line_search_factor: Fraction = 0.8
    """Each try is this share of the last."""
    epochs: Count = 10
    """The critic's passes over each rollout."""
    batch_size: Count | None = None
    """Transitions in the critic's minibatches. By default 128, or a 32nd of a larger rollout."""


class TRPO(OnPolicyAgent):
    Settings = TRPOSettings
    can_share_network = False
    smallest_usual_batch = 128
    settings: TRPOSettings

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        if setting_of(components.model, "unit_weights"):
            raise UsageError(
                "model.unit_weights would move TRPO's policy past its KL bound. Leave it out, or "
                "set critic_model.unit_weights in its place."
            )

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self._weights = FlatWeights(trainable(self.policy.parameters()))
        if set(self._weights.parameters) & set(self.critic.parameters()):
            raise UsageError(
                "TRPO's critic would move shared weights past the KL bound: share none."
            )
        self.optimizer = self.build_optimizer(self.critic.parameters())
        self._critic_step = self.compile_descent(self._critic_losses, self.optimizer)

    def improve(self, samples: Samples) -> dict[str, float]:
        self._weights.reclaim()
        policy_metrics = self._improve_policy(samples)
        minibatches = self.minibatches(self.settings.batch_size)
        for epoch in self.shuffled_epochs(samples, minibatches, self.settings.epochs):
            metrics = self.finish_epoch(self._critic_step.scan(epoch))
        return metrics | policy_metrics

    def _improve_policy(self, samples: Samples) -> dict[str, float]:
        settings, policy, mask = self.settings, self.policy, samples.mask
        features, legal = policy.encoder(samples.observation), policy.legal(samples.observation)
        advantage = standardize(samples.advantage, mask)

        def distributions(output: Tensor) -> list[Distribution]:
            return policy.head.distributions(output, legal)

        with torch.no_grad():
            old = distributions(policy.network(*features))

        def measure() -> tuple[Tensor, Tensor, Tensor]:
            """The surrogate objective, the KL divergence from the old policy, and the entropy."""
            output = policy.network(*features)
            log_prob, entropy = self.assess(output, samples)
            objective = (log_prob - samples.log_prob).exp() * advantage
            kl = torch.stack([*map(kl_divergence, old, distributions(output))]).sum(0)
            return masked_mean(objective, mask), masked_mean(kl, mask), masked_mean(entropy, mask)

        objective, kl, entropy = measure()
        step = self._full_step(self._gradient(objective), self._fisher_product(kl))
        metrics = {"loss/policy": -objective.item(), "policy/entropy": entropy.item()}
        with torch.no_grad():
            start = self._weights.flat.clone()
            for attempt in range(settings.line_search_steps):
                share = settings.line_search_factor**attempt
                self._weights.flat.copy_(start + share * step)
                reached, kl, _ = measure()
                if kl <= settings.max_kl and reached > objective:
                    taken = {"policy/kl": kl.item(), "policy/step_share": share}
                    return metrics | taken | {"loss/policy": -reached.item()}
            self._weights.flat.copy_(start)
        return metrics | {"policy/kl": 0.0, "policy/step_share": 0.0}

    def _full_step(self, gradient: Tensor, fisher: Callable[[Tensor], Tensor]) -> Tensor:
        """The natural gradient, as long as the KL bound allows to second order."""
        direction = conjugate_gradient(fisher, gradient, self.settings.solver_steps)
        curvature = (direction @ fisher(direction)).clamp(min=1e-12)
        return direction * (2 * self.settings.max_kl / curvature).sqrt()

    def _fisher_product(self, kl: Tensor) -> Callable[[Tensor], Tensor]:
        slope = self._gradient(kl, create_graph=True)
        return lambda vector: self._gradient(slope @ vector) + self.settings.damping * vector

    def _gradient(self, scalar: Tensor, create_graph: bool = False) -> Tensor:
        parts = torch.autograd.grad(
            scalar,
            self._weights.parameters,
            retain_graph=True,
            create_graph=create_graph,
            materialize_grads=True,
        )
        return torch.cat([part.reshape(-1) for part in parts])

    def _critic_losses(self, batch: Samples) -> dict[str, Tensor]:
        value = self.critic(*self.critic_encoder(batch.state or batch.observation)).squeeze(-1)
        loss = masked_mean(squared_error(value, batch.value_target), batch.mask)
        return {"loss/total": loss, "loss/value": loss}
