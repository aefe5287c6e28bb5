"""Robust policy optimization. Rahman and Xue 2022, https://arxiv.org/abs/2212.07536

It is PPO with uniform noise on the policy's mean during updates, which keeps the spread from
collapsing. The base adds the noise; see `base/mean_noise.py`.
"""

from dataclasses import dataclass

from rltool.agents.ppo import PPO, PPOSettings
from rltool.settings import NonNegative


@dataclass(kw_only=True)
class RPOSettings(PPOSettings):
    mean_noise: NonNegative = 0.5
    initial_log_std: float | None = 0.0


class RPO(PPO):
    """PPO with `mean_noise` on."""

    Settings = RPOSettings
    action_kind = "continuous"
