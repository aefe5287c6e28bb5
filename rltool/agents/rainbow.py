"""Rainbow. Hessel et al. 2018, https://arxiv.org/abs/1710.02298

It is DQN with all its options: the double target, a dueling and categorical head, noisy layers,
returns over three steps, and priorities. It departs from the paper in these ways:

- Value and advantages share their hidden layer.
- A priority is the error of the mean, and not the loss.
- Rewards are scaled so that returns of any size fit the atoms, where the paper clips them.
- For short runs, it has layer norm, frequent copies into the target, and random first actions.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from rltool.agents.base.components import usual_model
from rltool.agents.dqn import DQN, DQNSettings
from rltool.settings import Natural
from rltool.spaces import Layout


@dataclass(kw_only=True)
class RainbowSettings(DQNSettings):
    double: bool = True
    dueling: bool = True
    noisy_layers: Natural = 2
    critic_head: Literal["scalar", "categorical", "quantile"] = "categorical"
    value_range: list[float] | None = field(default_factory=lambda: [-5.0, 5.0])


class Rainbow(DQN):
    Settings = RainbowSettings

    _TARGET_INTERVAL = 100

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        replay = {"n_step": 3, "priorities": {"alpha": 0.5}}
        return super().default_components(observations) | {
            "model": usual_model(observations, hidden=[128, 128], activation="relu", norm="layer"),
            "memory": {"_target_": "rltool.memories.RandomMemory", **replay},
            # A few random actions keep it exploring where the weights' noise has died away.
            "noise": {"_target_": "rltool.noises.EpsilonGreedy", "final_epsilon": 0.01},
            "preprocessor": {
                "observations": "standard",
                "rewards": {"_target_": "rltool.preprocessors.BoundingRewardScaler"},
            },
        }
