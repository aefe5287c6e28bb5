"""Changing one loss of a shipped agent. Each class keeps its parent's preset and its speed.

rltool train agent._target_=examples/own_loss.py:SimplePolicyOptimization
rltool train agent._target_=examples/own_loss.py:ConservativeDQN
rltool train agent._target_=examples/own_loss.py:GentleSAC env=Pendulum-v1
"""

from rltool.agents import DQN, PPO, SAC
from rltool.functional import masked_mean


class SimplePolicyOptimization(PPO):
    """A penalty on the ratio in place of clipping. Xie et al. 2024, arXiv:2401.16025."""

    def policy_loss(self, batch, ratio, advantage):
        penalty = advantage.abs() * (ratio - 1) ** 2 / (2 * self.current_clip_range)
        return masked_mean(penalty - advantage * ratio, batch.mask)


class ConservativeDQN(DQN):
    """Pushes down the values of actions that were not taken. Kumar et al. 2020, CQL."""

    def critic_loss(self, batch, outputs, target):
        of_every_action = self.q.head.value(self.q.of_every_action(batch.features))
        excess = of_every_action.logsumexp(-1) - self.q.head.value(outputs)
        return super().critic_loss(batch, outputs, target) + 0.1 * excess.mean()


class GentleSAC(SAC):
    """Prefers small actions where the critics do not mind."""

    def policy_loss(self, batch, action, log_prob):
        return super().policy_loss(batch, action, log_prob) + 0.1 * action.square().mean()
