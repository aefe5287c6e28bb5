"""Starting from a clone: the policy that an offline agent of another kind has learned."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from rltool.datasets.minari_files import check_same_actions
from rltool.errors import UsageError
from rltool.models import VaryingGaussianHead
from rltool.policy.policy import described_observations
from rltool.spaces import ActionCodec, Layout
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.flat import spell
from rltool.storage.states import check_same_shapes

if TYPE_CHECKING:
    from rltool.agents.base.agent import Agent

_LOG_STD_OF_A_DETERMINISTIC_CLONE = -2.0


def is_clone_for(agent_class: type, description: dict[str, Any]) -> bool:
    return bool(description.get("offline")) and description["agent"]["name"] != agent_class.__name__


def settings_for(agent_class: Any, checkpoint: Checkpoint) -> dict[str, Any]:
    """Those that suit carrying on from it. It refuses an agent that cannot."""
    if (settings := agent_class.settings_for_clone(checkpoint.description["policy"])) is None:
        raise UsageError(
            f"{checkpoint.path} was learned from a dataset, and {agent_class.__name__} cannot "
            "carry on from such a policy. Use agent=ppo, sac or xqc."
        )
    return settings


def policy_state_for(agent: "Agent", checkpoint: Checkpoint) -> dict[str, Tensor]:
    """The clone's weights and scalers, in the form of the agent's own policy."""
    described, name = checkpoint.description["policy"], str(checkpoint.path)
    problem = f"{name} does not fit this {type(agent).__name__}"
    if not (seen := described_observations(described)).fits(agent.observations):
        raise UsageError(f"{problem}: it observes {seen}, and the env has {agent.observations}.")
    check_same_actions(name, ActionCodec(Layout(described["actions"])), agent.actions, "the env")
    needed = settings_for(type(agent), checkpoint)
    for key in needed.keys() & {"bounded_mean", "shared_network"}:
        if bool(getattr(agent.settings, key)) != needed[key]:
            raise UsageError(f"{problem}, which needs agent.{key}={spell(needed[key])} for that.")

    own, state = agent.policy.state_dict(), dict(checkpoint.state["policy"])
    usual = torch.full((agent.actions.size,), _LOG_STD_OF_A_DETERMINISTIC_CLONE)
    log_std = state.pop("head.log_std", usual)
    if "head.log_std" in own:
        state["head.log_std"] = log_std
    elif isinstance(agent.policy.head, VaryingGaussianHead):
        # Its last layer gives the spreads too, which start as the clone's in every state.
        weight, bias = [key for key in own if key.startswith("network.")][-2:]
        if weight in state and bias in state:
            state[weight] = torch.cat([state[weight], torch.zeros_like(state[weight])])
            state[bias] = torch.cat([state[bias], log_std])
    try:
        check_same_shapes(own, state, problem)
    except UsageError as error:
        raise UsageError(f"{error}\nIt needs the clone's model and preprocessor.") from None
    return state
