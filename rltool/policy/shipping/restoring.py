"""From a checkpoint to the policies in it: one agent's, or a team's."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from torch import nn

from rltool.errors import UsageError, suggest
from rltool.policy.limits import WithinLimits
from rltool.policy.policy import Policy
from rltool.seeding import global_streams_seeded
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.states import check_same_shapes


class ParameterSet(NamedTuple):
    """Agents of a team that share parameters, and their part, like one agent's checkpoint."""

    members: list[Any]
    checkpoint: Checkpoint


def restore_policies(checkpoint: Checkpoint, network: Any = None) -> Policy | dict[Any, Policy]:
    """One agent's policy, or a team's by agent, where those that share parameters have the same."""
    if not is_team(checkpoint):
        if isinstance(network, Mapping):
            raise UsageError(f"{checkpoint.path} holds one agent, so give network without a dict.")
        return _restore_policy(checkpoint, network)
    if not isinstance(network, Mapping | None):
        raise UsageError(f"{checkpoint.path} holds a team, so network must be a dict by agent.")
    networks, parts = network or {}, split_team(checkpoint)
    check_agents(networks, [name for part in parts for name in part.members])
    policies: dict[Any, Policy] = {}
    for part in parts:
        shared = next((networks[name] for name in part.members if name in networks), None)
        policies |= dict.fromkeys(part.members, _restore_policy(part.checkpoint, shared))
    return policies


def _restore_policy(checkpoint: Checkpoint, network: nn.Module | None) -> Policy:
    try:
        description, state = checkpoint.description["policy"], checkpoint.state["policy"]
    except KeyError:
        raise UsageError(f"{checkpoint.path} is damaged: it holds no policy.") from None
    limits = nullcontext() if checkpoint.trusted else WithinLimits(checkpoint)
    # Seeded so that building, which draws weights, leaves the caller's random streams alone.
    with checkpoint.building(), global_streams_seeded(0), limits:
        policy = Policy.from_description(description, network)
    problem = f"The model's code is not what {checkpoint.path} was trained with"
    check_same_shapes(policy.state_dict(), state, problem)
    policy.load_state_dict(state)
    return policy


def is_team(checkpoint: Checkpoint) -> bool:
    return "team" in checkpoint.description


def split_team(checkpoint: Checkpoint) -> list[ParameterSet]:
    try:
        whole = checkpoint.description
        return [
            ParameterSet(own["members"], replace(checkpoint, description=whole | own, state=state))
            for own, state in zip(whole["team"], checkpoint.state["team"], strict=True)
        ]
    except (KeyError, TypeError, ValueError):
        raise UsageError(f"{checkpoint.path} is damaged: parts of its team are missing.") from None


def check_agents(names: Iterable[Any], team: Collection[Any]) -> None:
    for name in names:
        if name not in team:
            advice = suggest(str(name), map(str, team))
            raise UsageError(f"The team has no agent {name!r}. {advice}".strip())
