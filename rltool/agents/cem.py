"""The cross-entropy method: play some episodes, and imitate the best. Szita and Lorincz 2006.

It fits the policy's probabilities to the elite's actions, and not a distribution to their weights.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base.agent import Agent, AgentSettings
from rltool.agents.base.components import Components, usual_model
from rltool.agents.base.minibatches import Minibatches
from rltool.agents.base.rollout import check_rollout_memory, make_room
from rltool.functional import discounted_sums, masked_mean
from rltool.models import StochasticHead
from rltool.models.model import usual_head
from rltool.settings import Count, Fraction, Positive
from rltool.spaces import ActionCodec, Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class CEMSettings(AgentSettings):
    gamma: Fraction = 1.0
    learning_rate: Positive = 1e-3
    episodes: Count = 24
    """It learns once this many episodes have ended."""
    quantile: Fraction = 0.7
    """Episodes whose return is at or above this quantile are imitated."""
    epochs: Count = 2
    """Passes over those episodes."""
    batch_size: Count = 64
    """Transitions in a minibatch."""
    learn_step: Count = 32
    """Steps of each env between looks at how many episodes have ended."""


class CEM(Agent):
    Settings = CEMSettings
    default_num_envs = 8
    settings: CEMSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        return {
            "model": usual_model(observations),
            "memory": {"_target_": "rltool.memories.RandomMemory"},
            "noise": "it explores by sampling from its policy",
            "preprocessor": {"observations": "standard"},
            "scheduler": {"_target_": "rltool.schedulers.Constant"},
        }

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        check_rollout_memory(cls.__name__, components)

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.set_policy(self.own_head(StochasticHead) or usual_head(self.actions))
        self.learn_step = self.settings.learn_step
        self.set_memory(self.learn_step)
        self.optimizer = self.build_optimizer(self.policy.parameters())
        self._compiled_step = self.backend.compile(self._gradient_step)

    def prepare(self, n_steps: int) -> None:
        make_room(self.memory, n_steps)

    def learn(self) -> dict[str, float]:
        self.check_collected()
        settings, memory = self.settings, self.memory
        ended = (memory["terminated"] | memory["truncated"]) & memory["valid"]
        if ended.sum() < settings.episodes:
            return {}
        finished = memory["valid"] & (ended.flip(0).cumsum(0).flip(0) > 0)
        elite, threshold = self._elite_steps(finished, ended)

        self.advance_schedule()
        tensors = [memory[name].flatten(0, 1) for name in ("action", *self.observation_names)]
        minibatches = Minibatches(elite, settings.batch_size)
        for _ in range(settings.epochs):
            mask, gathered = minibatches.epoch(tensors, self.generator)
            metrics = self.finish_epoch(self._compiled_step.scan(self.for_backend(mask), *gathered))
        self.policy.encoder.update([memory[name][finished] for name in self.observation_names])
        self._keep_only(memory["valid"] & ~finished)
        return metrics | {"policy/elite_return": threshold}

    def _elite_steps(self, finished: Tensor, ended: Tensor) -> tuple[np.ndarray, float]:
        """A `[time, rows]` mask of the best episodes' steps, and the least of their returns."""
        to_go = discounted_sums(self.memory["reward"], self.settings.gamma * ~ended)
        # Row after row, so that each episode's steps are neighbours.
        last = ended.T[finished.T].cpu().numpy()
        returns = to_go.T[finished.T].cpu().numpy()[np.roll(last, 1)]
        threshold = np.quantile(returns, self.settings.quantile)
        elite = finished.T.cpu().numpy().copy()
        elite[elite.copy()] = (returns >= threshold)[last.cumsum() - last]
        return elite.T, float(threshold)

    def _keep_only(self, running: Tensor) -> None:
        """Running episodes stay for the next round, which would otherwise lack the long ones."""
        memory = self.memory
        columns = {name: memory[name].clone() for name in self.recorded_names} | {"valid": running}
        memory.clear()
        for step in running.any(1).nonzero()[:, 0].tolist():
            memory.add({name: column[step] for name, column in columns.items()})

    def _gradient_step(
        self, mask: Tensor, action: Tensor, *observation: Tensor
    ) -> dict[str, Tensor]:
        policy = self.policy
        output = policy.network(*policy.encoder(observation))
        log_prob, entropy = policy.head.assess(output, action, policy.legal(observation))
        loss = -masked_mean(log_prob, mask)
        self.optimizer.minimize(loss)
        with torch.no_grad():
            return {"loss/total": loss, "policy/entropy": masked_mean(entropy, mask)}
