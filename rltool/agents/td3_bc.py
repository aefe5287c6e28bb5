"""TD3+BC. Fujimoto and Gu 2021, https://arxiv.org/abs/2106.06860

It is TD3 on a dataset, whose policy is also held near the logged actions. It departs from the paper
in narrower networks, and in dividing rewards by their root mean square.
"""

from dataclasses import dataclass

from torch import Tensor

from rltool.agents.base.offline import OfflineAgent, OfflineSettings
from rltool.agents.base.transitions import Transitions
from rltool.agents.td3 import TD3, TD3Settings
from rltool.settings import NonNegative


@dataclass(kw_only=True)
class TD3BCSettings(OfflineSettings, TD3Settings):  # type: ignore[misc]
    value_weight: NonNegative = 2.5
    """How much the critic counts against the logged actions. 0 is plain cloning."""


class TD3BC(OfflineAgent, TD3):
    Settings = TD3BCSettings
    settings: TD3BCSettings

    def policy_loss(self, batch: Transitions, action: Tensor) -> Tensor:
        value = self._first_q.value(batch.critic_features, action)
        weight = self.settings.value_weight / (value.detach().abs().mean() + 1e-8)
        return (action - batch.action).square().mean() - weight * value.mean()
