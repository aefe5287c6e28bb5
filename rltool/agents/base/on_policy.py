"""What on-policy actor-critics share: their networks, one rollout at a time, and its advantages."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rltool.agents.base.assembly import AgentSettings
from rltool.agents.base.components import Components
from rltool.agents.base.mean_noise import MeanNoiseSettings, draw_mean_noise
from rltool.agents.base.minibatches import Minibatches
from rltool.agents.base.ranks import SharedStep, pool_statistics
from rltool.agents.base.rollout import RolloutAgent
from rltool.agents.base.samples import Recurrence, Samples
from rltool.agents.base.values import ValuePredictor
from rltool.backends.trees import map_arrays, unstacked
from rltool.errors import UsageError
from rltool.functional import approximate_kl, explained_variance, generalized_advantages
from rltool.models import GSDEHead, Head, StochasticHead
from rltool.models.initialization import initialize_orthogonally
from rltool.models.model import usual_head
from rltool.models.modes import batch_norms, batch_statistics
from rltool.models.recurrent import is_recurrent, run_network
from rltool.optim import Adam
from rltool.settings import Count, Fraction
from rltool.spaces import ActionCodec, Layout

_BATCH_FOR_STATISTICS = 64


@dataclass(kw_only=True)
class OnPolicySettings(AgentSettings):
    learn_step: Count | None = None
    """Steps of each env in a rollout. By default, the agent's usual timesteps over all envs."""
    gae_lambda: Fraction = 0.95
    """0 trusts the critic after one step; 1 sums the rewards to the end."""
    shared_network: bool | None = None
    """Whether policy and critic share all layers but the last. By default only on images."""
    asymmetric_critic: bool | None = None
    """Whether the critic sees the env's critic-only state. By default where the env has one."""
    sequence_length: Count | None = None
    """How many steps a recurrent model's gradient reaches back. By default 16."""
    initial_log_std: float | None = 0.0
    """The spread of continuous actions at the start, where their range is [-1, 1]."""
    bounded_mean: bool = False
    """Whether the mean of continuous actions passes through tanh, as a clone's does."""
    gsde_steps: Count | None = None
    """Turns state-dependent exploration on, with fresh noise after this many steps."""


class OnPolicyAgent(RolloutAgent):
    """Builds a policy and a critic, and hands each rollout with its advantages to `improve`."""

    roles: ClassVar[tuple[str, ...]] = ("policy", "value")
    can_share_network: ClassVar[bool] = True
    settings: OnPolicySettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return super().default_components(observations) | {
            "noise": "it explores by sampling from its policy, whose probabilities it must know",
            "preprocessor": dict.fromkeys(("observations", "values", "rewards"), "standard"),
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        applies = {
            "initial_log_std": not actions.discrete,  # Mixed actions have a spread too.
            "bounded_mean": not actions.discrete,
            "gsde_steps": actions.continuous,
            "mean_noise": actions.continuous or not isinstance(settings, MeanNoiseSettings),
        }
        for name in applies:
            if not applies[name] and getattr(settings, name):
                raise UsageError(f"agent.{name} is for continuous actions, not {actions.layout}.")
        if settings.bounded_mean and (settings.gsde_steps or actions.unbounded):
            raise UsageError(
                "agent.bounded_mean needs actions with bounds, and no agent.gsde_steps."
            )
        cls.check_memory_size(settings, components)

    # One rollout

    def learn(self) -> dict[str, float]:
        if self.drop_idle_rollout() or self.drop_misscaled_rollout():
            return {}
        samples, fit = self.take_rollout()
        self.advance_schedule()
        metrics = self.improve(samples)
        self._move_batch_statistics(samples)
        self.finish_rollout()
        return metrics | fit

    @abstractmethod
    def improve(self, samples: Samples) -> dict[str, float]:
        """The algorithm: it learns from one rollout, and returns its metrics."""

    def rollout_rewards(self) -> Tensor:
        """The `[time, rows]` rewards to learn from. An algorithm may add rewards of its own."""
        return self.memory["reward"]

    def take_rollout(self) -> tuple[Samples, dict[str, float]]:
        """The memory's `[time * rows]` steps, with their advantages; and the critic's fit."""
        self.check_collected()
        memory, settings = self.memory, self.settings
        rewards, valid = self.rollout_rewards(), memory["valid"]
        terminated, truncated = memory["terminated"], memory["truncated"]
        if self.reward_scaler is not None:
            self.reward_scaler.update(rewards, terminated | truncated, valid)
            rewards = self.reward_scaler(rewards)

        predicted = self._predictor.of_rollout(memory, self.columns)
        values, next_values = predicted.values, predicted.next_values
        if self.value_scaler is not None:
            values, next_values = map(self.value_scaler.inverse, (values, next_values))
        advantages = generalized_advantages(
            rewards, values, next_values, terminated, truncated, settings.gamma, settings.gae_lambda
        )
        targets = advantages + values
        fit = float(explained_variance(*map(memory.where_valid, (values, targets))))
        if self.value_scaler is not None:
            self.value_scaler.update(memory.where_valid(targets)[:, None])
            targets = self.value_scaler(targets[..., None])[..., 0]

        recurrence: Recurrence | tuple[()] = ()
        if predicted.carries is not None:
            recurrence = Recurrence(memory["first"], memory["carry"], predicted.carries)
        samples = Samples(
            action=memory["action"],
            log_prob=memory["log_prob"],
            advantage=advantages,
            value=predicted.values,
            value_target=targets,
            observation=tuple(memory[name] for name in self.columns.observation),
            state=tuple(memory[name] for name in self.columns.state),
            recurrence=recurrence,
            mask=valid.float(),
        )
        flattened = map_arrays(lambda each: each.flatten(0, 1), samples)
        return flattened, {"value/explained_variance": fit}

    def shuffled_epochs(self, samples: Any, minibatches: Minibatches, count: int) -> Iterator[Any]:
        settings, head = self.settings, self.policy.head
        epochs = super().shuffled_epochs(samples, minibatches, count)
        if (type(self).deal, type(self).batch_of) != (OnPolicyAgent.deal, OnPolicyAgent.batch_of):
            epochs = (self._dealt_by_subclass(samples, minibatches) for _ in range(count))
        for epoch in epochs:
            if isinstance(settings, MeanNoiseSettings) and settings.mean_noise:
                noise = draw_mean_noise(settings.mean_noise, head, epoch.mask.shape, self.generator)
                epoch = epoch._replace(mean_noise=noise)
            yield epoch

    def _move_batch_statistics(self, samples: Samples) -> None:
        """As with the scalers, they stand still while the rollout is learned from, and move now."""
        networks = self.policy.network, self.critic
        if layers := batch_norms(*networks):
            (epoch,) = self.minibatches(_BATCH_FOR_STATISTICS).epochs(samples, self.generator, 1)
            with torch.no_grad(), batch_statistics(*networks):
                for batch in unstacked(epoch):
                    self.forward(map_arrays(partial(torch.as_tensor, device=self.device), batch))
            if self.ranks.count > 1:
                self.ranks.copy_from_first(each for layer in layers for each in layer.buffers())

    # One minibatch

    def compile_descent(
        self, losses: Callable[[Samples], dict[str, Tensor]], optimizer: Adam
    ) -> Any:
        """A gradient step down the `loss/total` that `losses` gives, on all ranks together."""
        if self.ranks.count > 1:
            return SharedStep(self.ranks, self.backend, losses, optimizer)
        return self.backend.compile(partial(self._descend, losses, optimizer))

    def _descend(
        self, losses: Callable[[Samples], dict[str, Tensor]], optimizer: Adam, batch: Samples
    ) -> dict[str, Tensor]:
        metrics = losses(batch)
        optimizer.minimize(metrics["loss/total"])
        return metrics

    def forward(self, batch: Samples) -> tuple[Tensor, Tensor]:
        """The policy's output for its head, and the critic's `[batch]` values."""
        policy, first, carry, critic_carry = self.policy, None, None, None
        if recurrence := batch.recurrence:
            first = recurrence.first.view(self.sequence_length, -1)
            rows = first.shape[1]  # whose first steps come first in the batch
            carry, critic_carry = recurrence.carry[:rows], recurrence.critic_carry[:rows]
        features = policy.encoder(batch.observation)
        output, _ = run_network(policy.network, features, first, carry)
        if self.critic is policy.network:
            output, value = output.split([policy.head.size, 1], -1)
        else:
            if self.state_encoder is not None:
                features = self.state_encoder(batch.state or batch.observation)
            value, _ = run_network(self.critic, features, first, critic_carry)
        return output, value.squeeze(-1)

    def assess(self, output: Tensor, batch: Samples) -> tuple[Tensor, Tensor]:
        """The log-probabilities of the batch's actions, and the entropies."""
        output = output if batch.mean_noise is None else output + batch.mean_noise
        return self.policy.head.assess(output, batch.action, self.policy.legal(batch.observation))

    @torch.no_grad()
    def divergences(self, output: Tensor, batch: Samples, log_prob: Tensor) -> Tensor:
        """Each sample's estimate of the KL divergence from the policy that acted.

        `log_prob` is what `assess` gave.
        """
        if batch.mean_noise is not None:  # it is the policy's divergence, and not the noise's
            log_prob, _ = self.assess(output, batch._replace(mean_noise=None))
        return approximate_kl(log_prob - batch.log_prob)

    def parameters(self) -> list[nn.Parameter]:
        """Those of the policy and of the critic, for `build_optimizer`."""
        return [*self.policy.parameters(), *self.critic.parameters()]

    def estimate_values(self, observations: Any) -> np.ndarray:
        """The expected discounted return of raw observations, in the env's own reward."""
        values = self._predictor.of_states(self.as_tensors(observations, for_critic=True))
        for scaler in filter(None, (self.value_scaler, self.reward_scaler)):
            values = scaler.inverse(values)
        return values.cpu().numpy()

    # Building

    def choose_head(self) -> StochasticHead:
        log_std, gsde_steps = self.settings.initial_log_std or 0.0, self.settings.gsde_steps
        if (own := self.own_head(StochasticHead)) is None:
            if gsde_steps:
                return GSDEHead(self.actions, gsde_steps, log_std)
            return usual_head(self.actions, log_std, self.settings.bounded_mean)
        if log_std or gsde_steps or self.settings.bounded_mean:
            raise UsageError(
                "Your policy model has its own spread: drop initial_log_std, bounded_mean and "
                "gsde_steps."
            )
        return own

    def _build_around(self, head: Head) -> None:
        super()._build_around(head)
        settings = self.settings
        self.value_scaler = self.build_scaler("values", 1)
        self.reward_scaler = self.build_scaler("rewards", self.num_envs, settings.gamma)
        self._predictor = ValuePredictor(
            self.critic,
            self.critic_encoder,
            self.backend,
            self.num_envs,
            "value" in self.actor.extras,
            self.device,
        )
        self.set_sequence_length(settings.sequence_length)
        if self.recurrent:
            self.episode_state["critic_carry"] = self._predictor.carry
        if self.ranks.count > 1:
            scalers = [*self.policy.encoder.scalers, *self.critic_encoder.scalers]
            pool_statistics([self.value_scaler, self.reward_scaler, *scalers], self.ranks)
            for model in (self.policy, self.critic):
                self.ranks.copy_from_first(model.state_dict().values())

    def _build_networks(self, head: Head) -> None:
        shared = self._shares_network()
        extras = ["log_prob", "value"] if shared else ["log_prob"]
        if self.recurrent:
            extras = ["log_prob", "first", "carry"]
        self.set_policy(head, extras, extra_outputs=int(shared))
        self.critic = self.policy.network if shared else self.build_network("value", 1)
        self.models.setdefault("value", self.models["policy"])
        if is_recurrent(self.critic) != self.recurrent:
            raise UsageError("The policy and the value model must both be recurrent, or neither.")
        if not self.own_models:
            with self.seeded():
                gains = self.policy.head.initial_gains() + [1.0] * shared
                initialize_orthogonally(self.policy.network, gains)
                if not shared:
                    initialize_orthogonally(self.critic, [1.0])

    def _critic_sees_state(self) -> bool:
        asked = self.settings.asymmetric_critic
        return self.critic_states is not None if asked is None else asked

    def _shares_network(self) -> bool:
        asked, policy = self.settings.shared_network, self.source_of("policy")
        sees_state = self._critic_sees_state() and self.critic_states is not None
        if self.own_models:
            shared = policy is self.source_of("value")
            if asked not in (None, shared):
                raise UsageError("To share a network, give the same one as policy and as value.")
        elif asked is None:
            has_images = any(leaf.is_image for leaf in self.observations.leaves)
            is_apart = sees_state or self.components.critic_model is not None
            shared = has_images and self.can_share_network and not is_apart
        else:
            shared = asked
        if shared and sees_state:
            raise UsageError(
                "The critic sees the env's state and the policy must not, so they cannot share a "
                "network. Keep them apart, or set agent.asymmetric_critic=false."
            )
        if shared and self.components.critic_model:
            raise UsageError("A shared network is model alone. Leave critic_model out.")
        if shared and not self.can_share_network:
            raise UsageError(f"{type(self).__name__} cannot share a network with its critic.")
        return shared

    # The first release's interface, in which a minibatch is tensors in a fixed order

    def deal(self, samples: Samples, minibatches: Minibatches) -> tuple[Any, ...]:
        """One shuffled epoch, for `scan`: the mask, and then what `batch_of` takes."""
        (epoch,) = minibatches.epochs(samples, self.generator, 1)
        return self.for_backend(epoch.mask), *map(torch.as_tensor, epoch.in_order())

    def batch_of(self, tensors: Sequence[Tensor]) -> Samples:
        """One minibatch of the tensors that `deal` gives after the mask."""
        return Samples.from_order(tensors, len(self.columns.observation), len(self.columns.state))

    def _dealt_by_subclass(self, samples: Samples, minibatches: Minibatches) -> Samples:
        mask, *tensors = self.deal(samples, minibatches)
        batches = [self.batch_of(each).in_order() for each in zip(*tensors, strict=True)]
        stacked = [torch.stack(parts) for parts in zip(*batches, strict=True)]
        return OnPolicyAgent.batch_of(self, stacked)._replace(mask=mask)
