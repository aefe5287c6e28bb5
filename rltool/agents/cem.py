"""The cross-entropy method: play some episodes, and imitate the best. Szita and Lorincz 2006.

It fits the policy's probabilities to the elite's actions, and not a distribution to their weights.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from rltool.agents.base.assembly import AgentSettings
from rltool.agents.base.minibatches import Minibatches
from rltool.agents.base.rollout import RolloutAgent
from rltool.functional import discounted_sums, masked_mean
from rltool.models.modes import batch_statistics
from rltool.settings import Count, Fraction, Positive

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


class Steps(NamedTuple):
    action: Tensor
    observation: list[Tensor]
    mask: Any = None


class CEM(RolloutAgent):
    Settings = CEMSettings
    gains_from_staggering = False  # It learns from whole episodes.
    settings: CEMSettings

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.optimizer = self.build_optimizer(self.policy.parameters())
        self._compiled_step = self.backend.compile(self._gradient_step)

    def learn(self) -> dict[str, float]:
        self.check_collected()
        settings, memory = self.settings, self.memory
        ended = (memory["terminated"] | memory["truncated"]) & memory["valid"]
        if ended.sum() < settings.episodes:
            return {}
        finished = memory["valid"] & (ended.flip(0).cumsum(0).flip(0) > 0)
        elite, threshold = self._elite_steps(finished, ended)

        self.advance_schedule()
        observation = [memory[name].flatten(0, 1) for name in self.columns.observation]
        steps = Steps(memory["action"].flatten(0, 1), observation)
        minibatches = Minibatches(elite, settings.batch_size)
        for epoch in self.shuffled_epochs(steps, minibatches, settings.epochs):
            metrics = self.finish_epoch(self._compiled_step.scan(epoch))
        self.update_scalers(lambda name: memory[name][finished])
        self._keep_only(memory["valid"] & ~finished)
        return metrics | {"policy/elite_return": threshold}

    def _elite_steps(self, finished: Tensor, ended: Tensor) -> tuple[np.ndarray, float]:
        """A `[time, rows]` mask of the best episodes' steps, and the least of their returns."""
        to_go = discounted_sums(self.memory["reward"], self.settings.gamma * ~ended)
        # Row after row, so that each episode's steps are neighbours.
        is_last = ended.T[finished.T].cpu().numpy()
        is_first, episode = np.roll(is_last, 1), is_last.cumsum() - is_last
        returns = to_go.T[finished.T].cpu().numpy()[is_first]
        threshold = np.quantile(returns, self.settings.quantile)
        elite = finished.T.cpu().numpy().copy()
        elite[elite.copy()] = (returns >= threshold)[episode]
        return elite.T, float(threshold)

    def _keep_only(self, running: Tensor) -> None:
        """Running episodes stay for the next round, which would otherwise lack the long ones."""
        memory = self.memory
        columns = {name: memory[name].clone() for name in self.recorded_names} | {"valid": running}
        memory.clear()
        for step in running.any(1).nonzero()[:, 0].tolist():
            memory.add({name: column[step] for name, column in columns.items()})

    def _gradient_step(self, batch: Steps) -> dict[str, Tensor]:
        policy = self.policy
        with batch_statistics(policy.network):
            output = policy.network(*policy.encoder(batch.observation))
        legal = policy.legal(batch.observation)
        log_prob, entropy = policy.head.assess(output, batch.action, legal)
        loss = -masked_mean(log_prob, batch.mask)
        self.optimizer.minimize(loss)
        return {"loss/total": loss, "policy/entropy": masked_mean(entropy.detach(), batch.mask)}
