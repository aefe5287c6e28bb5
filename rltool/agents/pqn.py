"""Parallelised Q-network. Gallici et al. 2025, https://arxiv.org/abs/2407.04811

It is Q-learning on the latest rollout, with no replay and no target network. Layer norm keeps it
stable, and its targets are the returns of Q(lambda). It departs from the paper in using Adam and
not RAdam, in scaling the rewards, and in running on fewer envs.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from rltool.agents.base.assembly import AgentSettings
from rltool.agents.base.components import Components, check_noise, usual_model
from rltool.agents.base.rollout import RolloutAgent
from rltool.agents.base.values import ValuePredictor
from rltool.agents.dqn import misfit_of_action_values
from rltool.backends.trees import map_arrays
from rltool.functional import generalized_advantages, masked_mean, squared_error
from rltool.models import Head, QHead
from rltool.models.modes import batch_statistics
from rltool.models.recurrent import run_network
from rltool.settings import Count, Fraction, Positive
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class PQNSettings(AgentSettings):
    learning_rate: Positive = 5e-4
    # With 0.999, all envs ending together after a quiet stretch can jolt the network for good.
    betas: list[Fraction] = field(default_factory=lambda: [0.9, 0.99])
    learn_step: Count | None = None
    """Steps of each env in a rollout. By default 512 timesteps over all envs, or 16 steps."""
    q_lambda: Fraction = 0.65
    """0 trusts the network after one step; 1 sums the rewards to the end."""
    epochs: Count = 4
    """Passes over each rollout."""
    batch_size: Count | None = None
    """Transitions in a minibatch. By default 128, or a 32nd of a larger rollout."""
    dueling: bool = False
    """Whether the network gives a state's value and each action's advantage."""
    max_grad_norm: Positive | None = 10.0
    """The gradient is scaled down to this length."""
    sequence_length: Count | None = None
    """How many steps a recurrent model's gradient reaches back. By default 16."""


class Steps(NamedTuple):
    action: Tensor
    target: Tensor
    observation: list[Tensor]
    first: Tensor | None  # these two for a recurrent model
    carry: Tensor | None
    mask: Any = None


class PQN(RolloutAgent):
    Settings = PQNSettings
    roles = ("q_network",)
    action_kind = "discrete"
    can_be_recurrent = True
    default_num_envs = 16
    rollout_timesteps = 512
    smallest_usual_batch = 128
    settings: PQNSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        model = usual_model(observations, hidden=[128, 128], activation="relu", norm="layer")
        return super().default_components(observations) | {
            "model": model if "norm" in model else model | {"image_norm": "all"},
            "noise": {"_target_": "rltool.noises.EpsilonGreedy"},
            "preprocessor": dict.fromkeys(("observations", "rewards"), "standard"),
        }

    @classmethod
    def misfit(cls, observations: Layout, actions: ActionCodec) -> str | None:
        return misfit_of_action_values(actions) or super().misfit(observations, actions)

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        super().check(settings, components, observations, actions)
        cls.check_memory_size(settings, components)
        check_noise(components.noise, actions)

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        settings, policy = self.settings, self.policy
        self.set_sequence_length(settings.sequence_length)
        self.reward_scaler = self.build_scaler("rewards", self.num_envs, settings.gamma)
        self.optimizer = self.build_optimizer(
            policy.parameters(), max_grad_norm=settings.max_grad_norm
        )
        self._predictor = ValuePredictor(
            *(policy.network, policy.encoder, self.backend, self.num_envs),
            is_stored=not self.recurrent,
            device=self.device,
            value_in=policy.best_value,
        )
        if self.recurrent:
            self.episode_state["critic_carry"] = self._predictor.carry
        self._compiled_step = self.backend.compile(self._gradient_step)

    def choose_head(self) -> QHead:
        self.own_head(QHead)  # which refuses a model with any other
        return QHead(self.actions, self.settings.dueling)

    def _build_networks(self, head: Head) -> None:
        self.set_policy(head, ["first"] if self.recurrent else ["value"])

    def learn(self) -> dict[str, float]:
        if self.drop_idle_rollout() or self.drop_misscaled_rollout():
            return {}
        settings, steps = self.settings, self.take_rollout()
        self.advance_schedule()
        for epoch in self.shuffled_epochs(
            steps, self.minibatches(settings.batch_size), settings.epochs
        ):
            metrics = self.finish_epoch(self._compiled_step.scan(epoch))
        self.finish_rollout()
        return metrics | self.advance_noise()

    def take_rollout(self) -> Steps:
        """The memory's `[time * rows]` steps, with the returns that the network is to give."""
        memory, settings, rewards = self.memory, self.settings, self.memory["reward"]
        ends = memory["terminated"], memory["truncated"]
        if self.reward_scaler is not None:
            self.reward_scaler.update(rewards, ends[0] | ends[1], memory["valid"])
            rewards = self.reward_scaler(rewards)
        # Peng's Q(lambda) return is the best action's value plus its generalized advantage.
        values, next_values, carries = self._predictor.of_rollout(memory, self.columns)
        targets = values + generalized_advantages(
            rewards, values, next_values, *ends, settings.gamma, settings.q_lambda
        )
        observation = [memory[name] for name in self.columns.observation]
        first = memory["first"] if self.recurrent else None
        steps = Steps(memory["action"], targets, observation, first, carries)
        return map_arrays(lambda each: each.flatten(0, 1), steps)

    def _gradient_step(self, batch: Steps) -> dict[str, Tensor]:
        policy, first, carry = self.policy, None, None
        if batch.first is not None and batch.carry is not None:
            first = batch.first.view(self.sequence_length, -1)
            carry = batch.carry[: first.shape[1]]  # the rows' first steps come first in the batch
        with batch_statistics(policy.network):
            output, _ = run_network(policy.network, policy.encoder(batch.observation), first, carry)
        value = policy.head(output).gather(-1, policy.head.index(batch.action)).squeeze(-1)
        loss = self.value_loss(batch, value)
        self.optimizer.minimize(loss)
        return {
            "loss/total": loss,
            "value/q": masked_mean(value.detach(), batch.mask),
            "value/td_error": masked_mean((batch.target - value.detach()).abs(), batch.mask),
        }

    def value_loss(self, batch: Steps, value: Tensor) -> Tensor:
        """`value` is the network's for the actions that were taken."""
        return masked_mean(squared_error(value, batch.target), batch.mask) / 2

    def estimate_values(self, observations: Any) -> np.ndarray:
        """What the best action is worth at those raw observations, in the env's own reward."""
        values = self._predictor.of_states(self.as_tensors(observations))
        if self.reward_scaler is not None:
            values = self.reward_scaler.inverse(values)
        return values.cpu().numpy()
