"""What agents share: parameters in a team, and a replay memory between scopes."""

from collections.abc import Mapping, Sequence
from typing import Any

from rltool.arrays import Array
from rltool.envs.groups import Group
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.policy.dispatch import join_rows


def share_out(
    groups: Sequence[Group], share: bool | None, models: Any, memories: Any
) -> list[list[Any]]:
    """The agents of each PPO: a whole group that shares parameters, or one alone."""
    names = [name for group in groups for name in group.members]
    objects: dict[Any, set[int]] = {name: set() for name in names}
    for argument, given in {"models": models, "memories": memories}.items():
        if given is None:
            continue
        if not isinstance(given, Mapping) or {*given} != {*names}:
            raise UsageError(f"{argument} must be a dict with an item for each of {names}.")
        for name, item in given.items():
            parts = item.values() if isinstance(item, Mapping) else [item]
            objects[name] |= {id(getattr(part, "network", part)) for part in parts}

    teams: list[list[Any]] = []
    for group in groups:
        alike = all(objects[name] == objects[group.members[0]] for name in group.members)
        if share and not alike:
            raise UsageError(
                f"share_parameters=True makes {group.members} one PPO, and they were given models "
                "or memories of their own. Give them the same objects, or leave the setting out."
            )
        teams += [group.members] if alike and share is not False else [[n] for n in group.members]
    owned = [part for members in teams for part in objects[members[0]]]
    if len(owned) > len(set(owned)):
        raise UsageError(
            "A network or a memory was given to agents that learn apart. Agents with equal spaces "
            "share all their models and their memory, or nothing."
        )
    return teams


class JointWriter:
    """Adds one step of several agents to their memory, side by side, once the last has come.

    Each env keeps a column of its own, so no n-step window or history passes from one to another.
    """

    def __init__(self, memory: RandomMemory, writers: int) -> None:
        self._memory, self._writers = memory, writers
        self._waiting: list[Mapping[str, Array]] = []

    def __call__(self, names: list[str], values: Sequence[Array]) -> None:
        self._waiting.append(dict(zip(names, values, strict=True)))
        if len(self._waiting) == self._writers:
            parts, self._waiting = self._waiting, []
            self._memory.add({name: join_rows([each[name] for each in parts]) for name in names})
