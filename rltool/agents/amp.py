"""Adversarial motion priors. Peng et al. 2021, https://arxiv.org/abs/2104.02180

A discriminator learns to tell the agent's motions from reference motions, and PPO is paid for
fooling it. As in the authors' later code and in skrl, the discriminator's loss is the logistic one,
not least squares, and the style reward is `-log(1 - D)`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import softplus

from rltool.agents.base.agent import Store
from rltool.agents.ppo import PPO, PPOSettings
from rltool.arrays import Array, Observation, to_device
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.models import MLP
from rltool.policy.encoder import Encoder
from rltool.policy.networks import make_network
from rltool.preprocessors import RunningStandardScaler
from rltool.seeding import derive_generator, derive_seed, global_streams_seeded
from rltool.settings import Count, NonNegative, Positive
from rltool.spaces import Layout
from rltool.storage import Recipe

if TYPE_CHECKING:
    from gymnasium import Space

    from rltool.envs import Step

_MOST_STYLE_REWARD = -math.log(1e-4)


@dataclass(kw_only=True)
class AMPSettings(PPOSettings):
    task_weight: NonNegative = 0.5
    """The weight of the env's own reward."""
    style_weight: NonNegative = 0.5
    """The weight of the discriminator's reward."""
    discriminator_hidden: list[Count] = field(default_factory=lambda: [64, 64])
    """The widths of its layers."""
    discriminator_learning_rate: Positive = 1e-3
    """At the start; it follows the scheduler in proportion."""
    discriminator_updates: Count = 16
    """Its gradient steps after each rollout."""
    discriminator_batch_size: Count = 128
    """A minibatch has this many fresh motions, as many replayed, and twice as many references."""
    gradient_penalty_weight: NonNegative = 5.0
    """The weight of the squared slope of its logit at reference motions."""
    replay_size: Count = 100_000
    """How many of its own past motions the agent keeps for the discriminator."""


class AMP(PPO):
    """The env gives `info["amp_obs"]`; `collect_reference_motions(n)` gives `n` to compare with."""

    Settings = AMPSettings
    roles = (*PPO.roles, "discriminator")
    env_attributes = ("amp_observation_space", "collect_reference_motions")
    can_be_data_parallel = False
    settings: AMPSettings

    def __init__(
        self,
        observation_space: "Space[Any]",
        action_space: "Space[Any]",
        *,
        amp_observation_space: "Space[Any] | None" = None,
        collect_reference_motions: Callable[[int], Array] | None = None,
        **options: Any,
    ) -> None:
        if not getattr(amp_observation_space, "shape", None) or collect_reference_motions is None:
            raise UsageError(
                "AMP needs the env's amp_observation_space, a Box, and its "
                'collect_reference_motions(n); and info["amp_obs"] from each step.'
            )
        super().__init__(observation_space, action_space, **options)
        settings = self.settings
        self._shape: tuple[int, ...] = amp_observation_space.shape  # type: ignore[union-attr, assignment]
        self._size, self._collect_references = math.prod(self._shape), collect_reference_motions
        self.watched_info = {"amp_obs": self._shape}
        steps = math.ceil(settings.replay_size / self.num_envs)
        self.motion_memory = RandomMemory(steps, self.num_envs, self.device)
        self.motion_memory.create_tensor("motion", (self._size,))
        self.motion_scaler = RunningStandardScaler(self._size).to(self.device)
        self._references(2)  # a mistake shows before training

        layers = {"_target_": MLP, "hidden": settings.discriminator_hidden, "activation": "relu"}
        usual = Recipe.of(layers, "agent.discriminator", leading=2)
        source = self.source_of("discriminator") if self.own_models else usual
        motions = Layout.of(spaces.Box(-np.inf, np.inf, (self._size,)), "motion")
        with global_streams_seeded(derive_seed(self.seed, "weights", 1)):
            self.discriminator = make_network(
                source, "discriminator", 1, Encoder(motions, None, False, 1)
            )
        self.adopt("discriminator", self.discriminator)
        self.discriminator_optimizer = self.build_optimizer(
            self.discriminator.parameters(), settings.discriminator_learning_rate
        )
        self._motion_generator = derive_generator(self.seed, "learn")
        self._discriminator_step = self.backend.compile(self._discriminator_gradient_step)

    def prepare(self, n_steps: int) -> None:
        super().prepare(n_steps)
        self.motion_memory.grow(self.memory.memory_size)

    def record(
        self,
        observation: Observation,
        acted: tuple[Array, ...],
        step: "Step",
        store: Store | None = None,
    ) -> None:
        super().record(observation, acted, step, store)
        motion = step.extras["amp_obs"].reshape(self.num_envs, -1)
        self.motion_memory.add({"motion": motion, "valid": step.valid})

    def learn(self) -> dict[str, float]:
        if self.drop_idle_rollout():
            return {}
        self.discriminator_optimizer.reclaim()
        valid = self.memory["valid"]
        metrics = self._train_discriminator(self._rollout_motions()[valid])
        metrics["amp/style_reward"] = self._style_rewards()[valid].mean().item()
        return metrics | super().learn()

    def rollout_rewards(self) -> Tensor:
        task, style = super().rollout_rewards(), self._style_rewards()
        return self.settings.task_weight * task + self.settings.style_weight * style

    def _rollout_motions(self) -> Tensor:
        return self.motion_memory.latest("motion", self.memory.steps)

    @torch.no_grad()
    def _style_rewards(self) -> Tensor:
        logits = self.discriminator(self.motion_scaler(self._rollout_motions().flatten(0, 1)))
        return softplus(logits).clamp(max=_MOST_STYLE_REWARD).view(-1, self.num_envs)

    def _train_discriminator(self, recent: Tensor) -> dict[str, float]:
        shape = (self.settings.discriminator_updates, self.settings.discriminator_batch_size)
        past = self.motion_memory["motion"][self.motion_memory["valid"]]
        drawn = [
            each[self._motion_generator.integers(len(each), size=shape)] for each in (recent, past)
        ]
        own = torch.cat(drawn, 1)
        references = self._references(2 * math.prod(shape)).view_as(own)
        self.motion_scaler.update(torch.cat([own, references]))
        results = self._discriminator_step.scan(own, references)
        return {name: values.mean().item() for name, values in results.items()}

    def _references(self, count: int) -> Tensor:
        motions = to_device(self._collect_references(count), self.device, torch.float32)
        if motions.shape != (count, *self._shape) or not motions.isfinite().all():
            raise UsageError(
                f"collect_reference_motions({count}) must give finite numbers of shape "
                f"{(count, *self._shape)}. It gave shape {tuple(motions.shape)}."
            )
        return motions.reshape(count, -1)

    def _discriminator_gradient_step(self, own: Tensor, references: Tensor) -> dict[str, Tensor]:
        references = self.motion_scaler(references).requires_grad_()
        own_logits = self.discriminator(self.motion_scaler(own))
        reference_logits = self.discriminator(references)
        loss = (softplus(own_logits).mean() + softplus(-reference_logits).mean()) / 2
        (slope,) = torch.autograd.grad(reference_logits.sum(), references, create_graph=True)
        penalty = slope.square().sum(-1).mean()
        penalized = loss + self.settings.gradient_penalty_weight * penalty
        self.discriminator_optimizer.minimize(penalized)
        return {"loss/discriminator": loss, "loss/gradient_penalty": penalty}

    @property
    def ppo(self) -> PPO:
        """In the first release, AMP held a PPO under this name."""
        return self

    def state_dict(self) -> dict[str, Any]:
        generator = self._motion_generator.bit_generator.state
        return super().state_dict() | {"motion_generator": generator}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._motion_generator.bit_generator.state = self.upgraded_state(state)["motion_generator"]

    def upgraded_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """The first release kept the progress of AMP's PPO apart from its own."""
        state = super().upgraded_state(state)
        if "ppo" in state:
            state |= {"motion_generator": state["generator"]} | state.pop("ppo")
        return state
