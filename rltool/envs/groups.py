"""Which rows of an env belong to which of its agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium

from rltool.arrays import Observation, copy_as
from rltool.spaces import ActionCodec, Layout

Spaces = Mapping[Any, gymnasium.Space[Any]]  # by the agent's name
SOLE_AGENT = None  # the name of the agent of an env that has only one


@dataclass(frozen=True)
class Group:
    """Agents with equal spaces. Its rows are the first one's in every env, then the second's..."""

    members: list[Any]
    observations: Layout
    actions: ActionCodec

    @property
    def is_of_team(self) -> bool:
        return self.members != [SOLE_AGENT]

    def __str__(self) -> str:
        names = f"{', '.join(map(str, self.members))}: " if self.is_of_team else ""
        return f"{names}observations {self.observations}, actions {self.actions.layout}"

    def as_given(self, observation: Observation, rows: slice) -> Any:
        """A copy of those rows, nested and typed as the space is, and without any mask."""
        pairs = zip(observation, self.observations.leaves, strict=False)
        return self.observations.nest([copy_as(part[rows], leaf.dtype) for part, leaf in pairs])


class Place(NamedTuple):
    """Where one agent is: the index of its group, and its rows there."""

    group: int
    rows: slice


def groups_of(observation_spaces: Spaces, action_spaces: Spaces) -> list[Group]:
    groups: dict[str, Group] = {}
    for name, space in observation_spaces.items():
        observations = Layout.of(space, "observation")
        actions = Layout.of(action_spaces[name], "action")
        key = repr([observations.description, actions.description])
        groups.setdefault(key, Group([], observations, ActionCodec(actions))).members.append(name)
    return list(groups.values())


def places_in(groups: Sequence[Group], num_envs: int) -> dict[Any, Place]:
    return {
        name: Place(index, slice(position * num_envs, (position + 1) * num_envs))
        for index, group in enumerate(groups)
        for position, name in enumerate(group.members)
    }


def describe_spaces(groups: Sequence[Group]) -> str:
    return "; ".join(map(str, groups))
