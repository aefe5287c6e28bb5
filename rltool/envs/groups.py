"""Which rows of an env belong to which of its agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium

from rltool.spaces import ActionCodec, Layout

Spaces = Mapping[Any, gymnasium.Space[Any]]  # by the agent's name


@dataclass(frozen=True)
class Group:
    """Agents with equal spaces. Its rows are the first one's in every env, then the second's..."""

    members: list[Any]
    observations: Layout
    actions: ActionCodec

    def __str__(self) -> str:
        names = ", ".join(map(str, self.members))
        return f"{names}: observations {self.observations}, actions {self.actions.layout}"


def groups_of(observation_spaces: Spaces, action_spaces: Spaces) -> list[Group]:
    groups: dict[str, Group] = {}
    for name, space in observation_spaces.items():
        observations = Layout.of(space, "observation")
        actions = Layout.of(action_spaces[name], "action")
        key = repr([observations.description, actions.description])
        groups.setdefault(key, Group([], observations, ActionCodec(actions))).members.append(name)
    return list(groups.values())


def places_in(groups: Sequence[Group], num_envs: int) -> dict[Any, tuple[int, slice]]:
    """For each agent, its group and its rows there."""
    return {
        name: (index, slice(place * num_envs, (place + 1) * num_envs))
        for index, group in enumerate(groups)
        for place, name in enumerate(group.members)
    }
