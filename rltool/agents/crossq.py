"""CrossQ: SAC without target networks. Bhatt et al. 2024, https://arxiv.org/abs/1902.05605

Batch renormalization keeps the critics stable in their place. The defaults are SB3-Contrib's, with
these departures. To suit a CPU the critics are 256 wide, like the policy: SB3-Contrib's are
`critic_model.hidden=[1024,1024]`, and the paper's twice that. Observations are standardized.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rltool.agents.base.transitions import Transitions
from rltool.agents.sac import SoftActorCritic, SoftActorCriticSettings
from rltool.errors import UsageError
from rltool.models.modes import batch_norms, batch_statistics
from rltool.settings import Count, Fraction, Natural
from rltool.spaces import Layout

if TYPE_CHECKING:
    from gymnasium import Space


@dataclass(kw_only=True)
class CrossQSettings(SoftActorCriticSettings):
    betas: list[Fraction] = field(default_factory=lambda: [0.5, 0.999])
    learning_starts: Natural = 100
    policy_delay_updates: Count = 3


class CrossQ(SoftActorCritic):
    Settings = CrossQSettings

    @classmethod
    def default_components(cls, observations: Layout) -> dict[str, Any]:
        components = super().default_components(observations)
        return components | {"model": components["model"] | {"norm": "renorm"}}

    def __init__(
        self, observation_space: "Space[Any]", action_space: "Space[Any]", **options: Any
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        if not all(map(batch_norms, self.critics)):
            raise UsageError(
                "CrossQ has batch norm in place of target networks, and these critics have none.\n"
                "Give them model.norm=renorm, or a torch.nn.BatchNorm1d in a network of your own. "
                "To go without both, use agent=sac agent.tau=1."
            )

    def outputs_and_target(
        self, batch: Transitions, next_action: Tensor, next_log_prob: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The critics see the stored actions and the policy's next ones as one batch.

        The two differ in distribution, and batch norm must treat them alike.
        """
        with batch_statistics(self.critics):
            outputs, next_outputs = self.q.of_both(
                batch.critic_features, batch.action, batch.next_critic_features, next_action
            )
        least = self.q.head.least(next_outputs.detach())
        return outputs, self.soft_target(batch, least, next_log_prob)
