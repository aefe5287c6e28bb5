"""Policies that play the other side of a game."""

import functools
import logging
from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltool.backends import Backend
from rltool.envs.games.batch import Games
from rltool.envs.games.opponents import Opponent, Turn, is_stored, legal_moves
from rltool.envs.games.table import Table
from rltool.envs.groups import Group
from rltool.errors import UsageError
from rltool.models import StochasticHead
from rltool.policy.placement import choose_backend
from rltool.policy.policy import Policy
from rltool.policy.shipping.loading import open_policy
from rltool.spaces.values import Reader

_FEWEST_ROWS = 4


class Mover:
    """Runs a policy on any number of turns. It samples its moves, if it has a distribution."""

    def __init__(self, policy: Policy, backend: Backend) -> None:
        self.policy, self._reader = policy, Reader(policy.observations)
        self._no_carry = [each.numpy(force=True)[0] for each in policy.initial_carry(1)]
        self._compiled = backend.compile_flat(self._act)

    def moves(self, turns: list[Turn], group: Group, generator: np.random.Generator) -> list[Any]:
        policy, count = self.policy, len(turns)
        # A backend records a function once for each size, so there are few sizes.
        rows = max(_FEWEST_ROWS, 1 << (count - 1).bit_length())
        padded = np.arange(rows) % count
        carries = [turn.table.notes.get(turn.player) for turn in turns]
        first = np.array([carry is None for carry in carries])  # Each game starts with no notes.
        by_turn = [
            [*(carry or self._no_carry), *self._reader.one(turn.observation)]
            for turn, carry in zip(turns, carries, strict=True)
        ]
        arrays = [np.array(column)[padded] for column in zip(*by_turn, strict=True)]
        if (legal := legal_moves(turns, group)) is not None:
            arrays.append(legal[padded])
        shape = rows, policy.head.noise_size
        samples = isinstance(policy.head, StochasticHead)
        noise = policy.head.draw(generator, shape) if samples else np.zeros(shape)
        action, *kept = self._compiled(first[padded], noise.astype(np.float32), *arrays)
        if kept:
            for row, turn in enumerate(turns):
                turn.table.notes[turn.player] = [each[row].copy() for each in kept]
        return list(policy.actions.decode_rows(action[:count].copy()))

    @torch.no_grad()
    def _act(self, first: Tensor, noise: Tensor, *arrays: Tensor) -> tuple[Tensor, ...]:
        carried = len(self._no_carry)
        action, carry, _ = self.policy.act(arrays[carried:], arrays[:carried], first, noise)
        return action, *carry


class PolicyOpponent(Opponent):
    """Each game is played by the one of `movers` that `choose` gives at its start."""

    _CHOSEN = ("mover",)  # a key of a table's notes that no player has for a name

    def __init__(self, movers: list[Mover]) -> None:
        self.movers = movers

    def choose(self, generator: np.random.Generator) -> int:
        return 0

    def chosen_at(self, table: Table) -> int:
        return table.notes[self._CHOSEN]

    def begin(self, table: Table, generator: np.random.Generator) -> None:
        table.notes = {self._CHOSEN: self.choose(generator)}

    def moves(self, turns: list[Turn], group: Group, generator: np.random.Generator) -> list[Any]:
        places = defaultdict(list)
        moves: dict[int, Any] = {}
        for place, turn in enumerate(turns):
            places[self.chosen_at(turn.table)].append(place)
        for mover, own in places.items():
            found = self.movers[mover].moves([turns[place] for place in own], group, generator)
            moves.update(zip(own, found, strict=True))
        return [moves[place] for place in range(len(turns))]


def seat_stored_opponent(env: Any) -> None:
    """Builds the network of a game's opponent, if that is a run or a checkpoint."""
    if not isinstance(env, Games) or env.opponent or not is_stored(name := env.settings.opponent):
        return
    policy = open_policy(name).policy
    if not isinstance(policy, Policy):
        raise UsageError(f"env.opponent takes a run of one agent, and {name} holds a team.")
    for group in env.opposing:
        layouts = (policy.observations, policy.actions.layout)
        if not (layouts[0].fits(group.observations) and layouts[1].fits(group.actions.layout)):
            raise UsageError(
                f"The opponent {name} was trained on observations of {layouts[0]} and actions of "
                f"{layouts[1]}. The game has {group}."
            )
    env.opponent = PolicyOpponent(
        [Mover(policy, choose_backend("auto", torch.device("cpu"), policy))]
    )
    if not (isinstance(policy.head, StochasticHead) or env.settings.noise_of_opponent):
        _warn_of_repeated_games(name)


@functools.cache  # A run makes its env several times.
def _warn_of_repeated_games(name: str) -> None:
    logging.getLogger("rltool").warning(
        "The opponent %s always answers a position with the same move, so a game without chance "
        "may repeat itself. env.opponent_noise=0.05 varies the games.",
        name,
    )
