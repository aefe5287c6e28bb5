"""XQC: SAC with well-conditioned critics. Palenicek et al. 2025, https://arxiv.org/abs/2509.25174

The critics are categorical and batch-normalized, and their units' weights keep length 1. It departs
from the paper to suit a CPU:

- Networks, minibatches and the count of atoms are smaller, and there is one update a step.
- The rate is higher, the targets are faster, returns span three steps, and recent steps are drawn
  more often, so that those few updates go further.
- The critics train on the stored actions alone, and their targets take batch statistics from those
  too. The paper joins the next actions to both batches, which doubles the work.
- Observations are standardized by running statistics, where the paper has batch norm on the input.

From FlashSAC come the fixed discount and the bound on scaled returns.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from rltool.agents.base.components import usual_model
from rltool.agents.sac import SAC, SACSettings
from rltool.settings import Count, Positive, Share
from rltool.spaces import Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class XQCSettings(SACSettings):
    critic_head: Literal["scalar", "categorical", "quantile"] = "categorical"
    value_range: list[float] | None = field(default_factory=lambda: [-5.0, 5.0])
    learning_rate: Positive = 1.5e-3
    batch_size: Count = 128
    tau: Share = 0.02
    temperature: Positive = 0.01
    policy_delay_updates: Count = 2


class XQC(SAC):
    Settings = XQCSettings

    _BUDGET_OUTSIDE_A_TRAINER = 100_000

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        layers = {"hidden": [128, 128], "activation": "relu"}
        return super().default_components(observations) | {
            "model": usual_model(observations, **layers) | {"norm": "batch", "unit_weights": True},
            "memory": {"_target_": "rltool.memories.RandomMemory", "n_step": 3, "recency": 1.5},
            "preprocessor": {
                "observations": "standard",
                "rewards": {"_target_": "rltool.preprocessors.BoundingRewardScaler"},
            },
            "scheduler": {"_target_": "rltool.schedulers.Linear", "final_factor": 0.1},
        }

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.budget = self._BUDGET_OUTSIDE_A_TRAINER

    def usual_target_entropy(self) -> float:
        return -self.actions.size / 2
