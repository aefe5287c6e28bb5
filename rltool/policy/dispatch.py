"""Hands the rows of an env out to those who play them: scopes, or the agents of a team."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from rltool.arrays import Array, Observation, is_tensor
from rltool.policy.critic_state import split_layout, state_extras

if TYPE_CHECKING:
    from rltool.envs import BatchedEnv, Step


class PlayerRows(NamedTuple):
    """A player, and the rows of one group that it plays."""

    player: Any  # an agent, or an actor where nothing is recorded
    group: int
    rows: slice


class JointAction(NamedTuple):
    action: Any  # for the env
    acted: list[tuple[Any, ...]]  # what each player's `act` returned


def as_one_player(players: Sequence[PlayerRows], env: "BatchedEnv") -> Any:
    """Something with `act` and `record` for all the env's rows, which the players cover."""
    if env.is_team:
        return Dispatcher(players)
    if state := split_layout(env.groups[0].observations).critic:
        return OneGroup(players, len(state.leaves))
    return OneGroup(players, 0) if len(players) > 1 else players[0].player


class Dispatcher:
    """Its arguments have an item for each group. A group's players cover its rows, in order."""

    def __init__(self, players: Sequence[PlayerRows]) -> None:
        self.players = players

    def act(self, observation: Any, first: Any) -> JointAction:
        actions: list[list[Array]] = [[] for _ in observation]
        acted = []
        for player, group, rows in self.players:
            acted.append(player.act(_take(observation[group], rows), first[group][rows]))
            actions[group].append(acted[-1][0])
        return JointAction([join_rows(parts) for parts in actions], acted)

    def record(self, observation: Any, joint: JointAction, step: Any) -> None:
        for (player, group, rows), own in zip(self.players, joint.acted, strict=True):
            player.record(_take(observation[group], rows), own, _part_of(step[group], rows))


class OneGroup(Dispatcher):
    """For an env of one agent. Its first `hidden` arrays, the critic's state, reach no policy."""

    def __init__(self, players: Sequence[PlayerRows], hidden: int) -> None:
        super().__init__(players)
        self._hidden = hidden

    def act(self, observation: Any, first: Any) -> JointAction:
        joint = super().act([observation[self._hidden :]], [first])
        return JointAction(joint.action[0], joint.acted)

    def record(self, observation: Any, joint: JointAction, step: Any) -> None:
        if hidden := self._hidden:
            reached = step.next_observation
            extras = {**step.extras, **state_extras(observation[:hidden], reached[:hidden])}
            step = step._replace(next_observation=reached[hidden:], extras=extras)
        super().record([observation[hidden:]], joint, [step])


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
