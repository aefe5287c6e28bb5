"""Truncated quantile critics. Kuznetsov et al. 2020, https://arxiv.org/abs/2005.04269

It is SAC whose targets pool the quantiles of all critics and drop the highest, in place of taking
the lowest critic. The defaults are SB3-Contrib's, which has two critics where the paper has five.
It departs from both in standardizing the observations.
"""

from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from rltool.agents.base.components import Components
from rltool.agents.base.transitions import Transitions
from rltool.agents.sac import SAC, SACSettings
from rltool.errors import UsageError
from rltool.functional.returns import without_largest
from rltool.policy.encoder import Features
from rltool.settings import Natural, Positive
from rltool.spaces import ActionCodec, Layout


@dataclass(kw_only=True)
class TQCSettings(SACSettings):
    learning_rate: Positive = 3e-4
    learning_starts: Natural = 100
    critic_head: Literal["scalar", "categorical", "quantile"] = "quantile"
    dropped_quantiles: Natural = 2
    """For each critic, targets go without this many of the highest quantiles of them all."""


class TQC(SAC):
    Settings = TQCSettings
    settings: TQCSettings

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        if settings.critic_head != "quantile":
            raise UsageError(
                "TQC's critics give quantiles. Leave agent.critic_head out, or use agent=sac."
            )
        super().check(settings, components, observations, actions)
        if settings.dropped_quantiles >= (atoms := settings.describe_value_head()["size"]):
            raise UsageError(
                f"agent.dropped_quantiles={settings.dropped_quantiles} leaves none of a critic's "
                f"{atoms} quantiles. Drop fewer, or raise agent.atoms."
            )

    def critic_target(
        self, batch: Transitions, next_action: Tensor, next_log_prob: Tensor
    ) -> Tensor:
        """`[batch, kept quantiles]`, in no order."""
        quantiles = self.target_q(batch.next_critic_features, next_action)
        pooled = quantiles.transpose(0, 1).flatten(1)
        kept = without_largest(pooled, self.settings.dropped_quantiles * len(quantiles))
        return self.soft_target(batch, kept, next_log_prob)

    def critic_loss(self, batch: Transitions, outputs: Tensor, target: Tensor) -> Tensor:
        """The mean over a critic's quantiles, where QR-DQN has their sum."""
        return super().critic_loss(batch, outputs, target) / self.q.head.size

    def action_value(self, critic_features: Features, action: Tensor) -> Tensor:
        """The mean of all quantiles, since the targets are cautious already."""
        return self.q.head.value(self.q(critic_features, action)).mean(0)
