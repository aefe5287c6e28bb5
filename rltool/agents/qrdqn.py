"""Quantile regression DQN. Dabney et al. 2018, https://arxiv.org/abs/1710.10044

It is DQN whose network gives quantiles of each action's return. It has DQN's defaults, and 25
quantiles where the paper has 200, since the loss costs their number squared.
"""

from dataclasses import dataclass
from typing import Any, Literal

from rltool.agents.base.components import Components
from rltool.agents.dqn import DQN, DQNSettings
from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout


@dataclass(kw_only=True)
class QRDQNSettings(DQNSettings):
    critic_head: Literal["scalar", "categorical", "quantile"] = "quantile"


class QRDQN(DQN):
    Settings = QRDQNSettings

    @classmethod
    def check(
        cls, settings: Any, components: Components, observations: Layout, actions: ActionCodec
    ) -> None:
        if settings.critic_head != "quantile":
            raise UsageError(
                "QRDQN's network gives quantiles. Leave agent.critic_head out, or use agent=dqn."
            )
        super().check(settings, components, observations, actions)
