"""Adversarial motion priors. Peng et al. 2021, https://arxiv.org/abs/2104.02180

A discriminator learns to tell the agent's motions from reference motions, and PPO is paid for
fooling it. As in the authors' later code and in skrl, the discriminator's loss is the logistic one,
not least squares, and the style reward is `-log(1 - D)`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from rltool.agents.base.agent import Agent
from rltool.agents.base.components import Components
from rltool.agents.ppo import PPO, PPOSettings
from rltool.arrays import Array, Observation, like
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.models import MLP
from rltool.policy.networks import make_network
from rltool.policy.placement import choose_backend
from rltool.preprocessors import RunningStandardScaler
from rltool.settings import Count, NonNegative, Positive
from rltool.spaces import ActionCodec, Layout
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


class AMP(Agent):
    """The env gives `info["amp_obs"]`; `collect_reference_motions(n)` gives `n` to compare with."""

    Settings = AMPSettings
    roles = (*PPO.roles, "discriminator")
    env_attributes = ("amp_observation_space", "collect_reference_motions")
    can_be_recurrent = measures_kl = True
    default_num_envs = PPO.default_num_envs
    settings: AMPSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return PPO.default_components(observations)

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        PPO.check(settings, components, observations, actions)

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
        self.ppo = ppo = PPO(observation_space, action_space, **self._options_for_ppo(options))
        self.policy, self.actor, self.memory = ppo.policy, ppo.actor, ppo.memory
        self.device, self.learn_step, self.scheduler = ppo.device, ppo.learn_step, ppo.scheduler
        self.models |= ppo.models
        self.backend = choose_backend(
            options.get("backend", "auto"), ppo.device, *self.models.values()
        )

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
        with self.seeded():
            source = self.source_of("discriminator") if self.own_models else usual
            self.discriminator = make_network(source, "discriminator", self._size, 1, "vector")
        self.adopt("discriminator", self.discriminator)
        self.discriminator_optimizer = self.build_optimizer(
            self.discriminator.parameters(), settings.discriminator_learning_rate
        )
        self._compiled_step = self.backend.compile(self._gradient_step)

    def _options_for_ppo(self, options: Mapping[str, Any]) -> dict[str, Any]:
        own = AMPSettings.__annotations__.keys()
        models = {role: self.own_models[role] for role in PPO.roles} if self.own_models else None
        shared = {name: value for name, value in options.items() if name not in own}
        return shared | {"models": models, "seed": self.seed}

    def use_action_masks(self, masked: bool) -> None:
        self.ppo.use_action_masks(masked)

    def prepare(self, n_steps: int) -> None:
        self.ppo.prepare(n_steps)
        self.motion_memory.grow(self.memory.memory_size)

    def record(self, observation: Observation, acted: tuple[Array, ...], step: "Step") -> None:
        self.ppo.record(observation, acted, step)
        motion = step.extras["amp_obs"].reshape(self.num_envs, -1)
        self.motion_memory.add({"motion": motion, "valid": step.valid})
        self.timesteps = self.ppo.timesteps

    def learn(self) -> dict[str, float]:
        if self.ppo.drop_idle_rollout():
            return {}
        self.discriminator_optimizer.reclaim()
        settings, memory = self.settings, self.memory
        motions = self.motion_memory.latest("motion", memory.steps)
        metrics = self._train_discriminator(motions[memory["valid"]])

        with torch.no_grad():
            logits = self.discriminator(self.motion_scaler(motions.flatten(0, 1)))
        style = softplus(logits).clamp(max=_MOST_STYLE_REWARD).view_as(memory["reward"])
        metrics["amp/style_reward"] = style[memory["valid"]].mean().item()
        memory["reward"].mul_(settings.task_weight).add_(settings.style_weight * style)
        self.ppo.budget = self.budget
        metrics |= self.ppo.learn()
        self.updates = self.ppo.updates
        self.apply_rate()
        return metrics

    def estimate_values(self, observations: Any) -> np.ndarray:
        """The expected discounted sum of the weighted task and style rewards."""
        return self.ppo.estimate_values(observations)

    def _train_discriminator(self, recent: Tensor) -> dict[str, float]:
        shape = (self.settings.discriminator_updates, self.settings.discriminator_batch_size)
        past = self.motion_memory["motion"][self.motion_memory["valid"]]
        drawn = [each[self.generator.integers(len(each), size=shape)] for each in (recent, past)]
        own = torch.cat(drawn, 1)
        references = self._references(2 * math.prod(shape)).view_as(own)
        self.motion_scaler.update(torch.cat([own, references]))
        results = self._compiled_step.scan(own, references)
        return {name: values.mean().item() for name, values in results.items()}

    def _references(self, count: int) -> Tensor:
        motions = like(self._collect_references(count), self.motion_scaler.mean).float()
        if motions.shape != (count, *self._shape) or not motions.isfinite().all():
            raise UsageError(
                f"collect_reference_motions({count}) must give finite numbers of shape "
                f"{(count, *self._shape)}. It gave shape {tuple(motions.shape)}."
            )
        return motions.reshape(count, -1)

    def _gradient_step(self, own: Tensor, references: Tensor) -> dict[str, Tensor]:
        references = self.motion_scaler(references).requires_grad_()
        own_logits = self.discriminator(self.motion_scaler(own))
        reference_logits = self.discriminator(references)
        loss = (softplus(own_logits).mean() + softplus(-reference_logits).mean()) / 2
        (slope,) = torch.autograd.grad(reference_logits.sum(), references, create_graph=True)
        penalty = slope.square().sum(-1).mean()
        self.discriminator_optimizer.minimize(
            loss + self.settings.gradient_penalty_weight * penalty
        )
        return {"loss/discriminator": loss, "loss/gradient_penalty": penalty}

    def stateful_parts(self) -> dict[str, Any]:
        own = {name: part for name, part in super().stateful_parts().items() if name != "ppo"}
        return self.ppo.stateful_parts() | own

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"ppo": self.ppo.progress()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.ppo.load_progress(state["ppo"])
