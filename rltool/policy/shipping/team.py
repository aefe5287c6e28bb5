"""The trained policies of a multi-agent run: a dict of observations in, a dict of actions out."""

from collections.abc import Mapping
from typing import Any

from rltool.errors import UsageError
from rltool.policy.shipping.restoring import check_agents
from rltool.policy.shipping.trained import TrainedPolicy


class TrainedTeam:
    """`policies` has each agent's own, which keeps that agent's recurrent state."""

    def __init__(self, policies: Mapping[Any, TrainedPolicy]) -> None:
        self.policies = policies

    @property
    def observation_space(self) -> dict[Any, Any]:
        return {name: policy.observation_space for name, policy in self.policies.items()}

    @property
    def action_space(self) -> dict[Any, Any]:
        return {name: policy.action_space for name, policy in self.policies.items()}

    def reset(self) -> None:
        """Call it when an episode begins."""
        for policy in self.policies.values():
            policy.reset()

    def sample(
        self, observation: Any, action_mask: Any = None, *, deterministic: bool = True
    ) -> dict[Any, Any]:
        """An action for each agent in `observation`. `action_mask` is a dict by agent too."""
        masks = {} if action_mask is None else action_mask
        if not (isinstance(observation, Mapping) and isinstance(masks, Mapping)):
            raise UsageError(
                "This policy plays a team, so it takes observations and masks as dicts by agent: "
                f"{', '.join(map(str, self.policies))}."
            )
        check_agents([*observation, *masks], self.policies)
        return {
            name: self.policies[name].sample(own, masks.get(name), deterministic=deterministic)
            for name, own in observation.items()
        }
