"""Hands the rows of an env out to those who play them: scopes, or the agents of a team."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from rltool.arrays import Array, Observation, is_tensor
from rltool.policy.critic_state import state_extras

if TYPE_CHECKING:
    from rltool.envs import Step


class PlayerRows(NamedTuple):
    player: Any  # an agent, or an actor where nothing is recorded
    group: int
    rows: slice


class Dispatcher:
    """Its arguments have an item for each group. A group's seats cover its rows, in order."""

    def __init__(self, seats: Sequence[PlayerRows]) -> None:
        self.seats = seats

    def act(self, observation: Any, first: Any) -> tuple[Any, ...]:
        """The actions, and then what each player's `act` returned."""
        actions: list[list[Array]] = [[] for _ in observation]
        acted = []
        for player, group, rows in self.seats:
            acted.append(player.act(_take(observation[group], rows), first[group][rows]))
            actions[group].append(acted[-1][0])
        return [join_rows(parts) for parts in actions], *acted

    def record(self, observation: Any, acted: tuple[Any, ...], step: Any) -> None:
        for (player, group, rows), own in zip(self.seats, acted[1:], strict=True):
            player.record(_take(observation[group], rows), own, _part_of(step[group], rows))


class OneGroup(Dispatcher):
    """For a `BatchedEnv`. Its first `hidden` arrays, the critic's state, reach no policy."""

    def __init__(self, seats: Sequence[PlayerRows], hidden: int) -> None:
        super().__init__(seats)
        self._hidden = hidden

    def act(self, observation: Any, first: Any) -> tuple[Any, ...]:
        actions, *acted = super().act([observation[self._hidden :]], [first])
        return actions[0], *acted

    def record(self, observation: Any, acted: tuple[Any, ...], step: Any) -> None:
        if hidden := self._hidden:
            reached = step.next_observation
            extras = {**step.extras, **state_extras(observation[:hidden], reached[:hidden])}
            step = step._replace(next_observation=reached[hidden:], extras=extras)
        super().record([observation[hidden:]], acted, [step])


def join_rows(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return torch.cat(list(parts)) if is_tensor(parts[0]) else np.concatenate(parts)


def _take(observation: Observation, rows: slice) -> Observation:
    return tuple([part[rows] for part in observation])


def _part_of(step: "Step", rows: slice) -> "Step":
    count = rows.stop - rows.start
    if count == len(step.valid):
        return step
    valid = step.valid[rows]
    return step._replace(
        next_observation=_take(step.next_observation, rows),
        reward=step.reward[rows],
        terminated=step.terminated[rows],
        truncated=step.truncated[rows],
        valid=valid,
        timesteps=count if step.timesteps == len(step.valid) else int(valid.sum()),
        episodes=[
            each._replace(row=each.row - rows.start)
            for each in step.episodes
            if rows.start <= each.row < rows.stop
        ],
        extras={name: values[rows] for name, values in step.extras.items()},
    )
