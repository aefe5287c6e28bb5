"""Copies of a game, in each of which the learner has one seat and an opponent all others."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from rltool.arrays import Observation
from rltool.envs.adapters.copies import End, Infos
from rltool.envs.adapters.pettingzoo import attribute_of_game
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.exits import close_despite_exit, exits_refused
from rltool.envs.games.opponents import SELF, Opponent, Turn
from rltool.envs.games.seats import move_of, ready_reset, step_with
from rltool.envs.games.table import Table
from rltool.envs.groups import groups_of
from rltool.envs.infos import kept_through_reset
from rltool.envs.results import read_step
from rltool.envs.signals import MASK_KEY
from rltool.errors import UsageError
from rltool.metrics import outcome_metrics
from rltool.seeding import derive_generator

View = gymnasium.Env[Any, Any]  # a `Seat` in its wrappers
_MOST_MOVES_IN_A_ROW = 10_000
_CHANCE = Opponent()


class Games(SerialEnvs):
    """`views` are the learner's, and `others` the opponent's: for each copy, one by player.

    The learner takes each of `seats` in turn. `settings` are the `EnvSettings`. An `opponent` with
    a network is None until the trainer or the evaluation has built it.
    """

    can_cut_off_episodes = False
    _saved: Sequence[str] = (*SerialEnvs._saved, "_generator")

    def __init__(
        self,
        games: Sequence[Any],
        seats: Sequence[Any],
        views: Sequence[View],
        others: Sequence[Mapping[Any, View]],
        opponent: Opponent | None,
        settings: Any,
    ) -> None:
        self._tables, self._seats, self._others = [*map(Table, games)], seats, others
        self.opponent, self.settings = opponent, settings
        super().__init__(views)
        self._generator = np.random.default_rng()
        self.opposing = groups_of(
            {player: view.observation_space for player, view in others[0].items()},
            {player: view.action_space for player, view in others[0].items()},
        )
        self._group_of = {x: at for at, group in enumerate(self.opposing) for x in group.members}

    def _reset(self, seeds: list[int] | None) -> tuple[Observation, Mapping[str, Any]]:
        if self.opponent is None:
            raise UsageError(
                f"env.opponent={self.settings.opponent} needs a network, which a trainer or "
                "rltool.evaluate builds. In a loop of your own, name random or a rule."
            )
        if seeds:
            self._generator = derive_generator(seeds[0], "opponent")
        for table in self._tables:
            table.games_begun = 0
        # A resumed run must begin as the saved one did, and may lack the weights that that had.
        opens = _CHANCE if self.settings.opponent == SELF else self.opponent
        self._start_games(range(self.num_envs), seeds, opens)
        return super()._reset(seeds)

    def _step_copies(self, action: np.ndarray) -> tuple[Infos, dict[int, End]]:
        assert self.opponent is not None
        rows, actions = range(self.num_envs), self.actions.decode_rows(action)
        for row, table, view in zip(rows, self._tables, self.envs, strict=True):
            move = move_of(view, actions[row])
            if not table.is_over:
                self._play(row, table.seat, move, self.show_moves)
        self._let_others_move(rows, self.opponent, self.show_moves)
        results = [self._result(row) for row in rows]
        ended = [row for row in rows if results[row][2] or results[row][3]]
        self._start_games(ended, None, self.opponent)
        return self._local.take(results, self.reached, self.rewards)

    def _result(self, row: int) -> tuple[Any, ...]:
        table = self._tables[row]
        result = step_with(self.envs[row], table.result(table.seat))
        observation, reward, terminated, truncated, info = read_step(result)
        if terminated or truncated:
            assert self.opponent is not None
            self.opponent.finish(table)
            # Copied, since the next game begins before they are read.
            observation = copy.deepcopy(observation)
            info = kept_through_reset(info) | outcome_metrics(table.seat, table.points)
        return observation, reward, terminated, truncated, info

    def _start_games(self, rows: Sequence[int], seeds: list[int] | None, opens: Opponent) -> None:
        assert self.opponent is not None
        for row in rows:
            table = self._tables[row]
            number = self.first_episode + row + table.games_begun
            table.start(seeds[row] if seeds else None, self._seats[number % len(self._seats)])
            self.opponent.begin(table, self._generator)
        self._let_others_move(rows, opens)
        for row in rows:
            table = self._tables[row]
            observation, info = table.sight(table.seat)
            if table.is_over and MASK_KEY in info:  # Its one step then only collects the result.
                info[MASK_KEY] = np.ones_like(info[MASK_KEY])
                if isinstance(observation, Mapping) and MASK_KEY in observation:
                    observation = {**observation, MASK_KEY: info[MASK_KEY]}
            ready_reset(self.envs[row], (observation, info))

    def _let_others_move(
        self, rows: Iterable[int], opponent: Opponent, show: Callable[[], Any] | None = None
    ) -> None:
        """Until it is the learner's turn in each of those copies, or its game is over."""
        for _ in range(_MOST_MOVES_IN_A_ROW):
            rows = [row for row in rows if self._awaits_others(self._tables[row])]
            if not rows:
                return
            by_group = defaultdict(list)
            for row in rows:
                for player in self._tables[row].to_move:
                    by_group[self._group_of[player]].append((row, player))
            for group, places in by_group.items():
                moves = self._moves(opponent, group, [self._turn(*each) for each in places])
                for (row, player), action in zip(places, moves, strict=True):
                    self._play(row, player, move_of(self._others[row][player], action), show)
        raise UsageError(
            f"The other players made {_MOST_MOVES_IN_A_ROW:,} moves in a row {self._when()}, and "
            "the game has not ended. Give every player a turn, or end the game."
        )

    @staticmethod
    def _awaits_others(table: Table) -> bool:
        return not table.is_over and table.seat not in table.to_move

    def _turn(self, row: int, player: Any) -> Turn:
        table, view = self._tables[row], self._others[row][player]
        if player in table.has_moved:
            observation, *_, info = step_with(view, table.result(player))
        else:
            ready_reset(view, table.sight(player))
            observation, info = view.reset()
        actions, legal = self.opposing[self._group_of[player]].actions, None
        if not actions.continuous and (mask := info.get(MASK_KEY)) is not None:
            try:
                legal = actions.parse_mask(mask, 1)[0]
            except UsageError as error:
                raise UsageError(f"For {player} in env {row} {self._when()}: {error}") from None
        return Turn(table, player, observation, legal)

    def _moves(self, opponent: Opponent, index: int, turns: list[Turn]) -> list[Any]:
        group, generator = self.opposing[index], self._generator
        moves = opponent.moves(turns, group, generator)
        if noise := self.settings.noise_of_opponent:
            slips = np.flatnonzero(generator.random(len(turns)) < noise).tolist()
            chance = _CHANCE.moves([turns[at] for at in slips], group, generator) if slips else []
            for at, move in zip(slips, chance, strict=True):
                moves[at] = move
        return moves

    def _play(self, row: int, player: Any, move: Any, show: Callable[[], Any] | None) -> None:
        table = self._tables[row]
        has_changed = table.choose(player, move)
        # Whoever watches sees the learner's turns anyway.
        if show and row == 0 and has_changed and table.seat not in table.to_move:
            show()

    def _copies(self) -> Sequence[Any]:
        return self._tables

    def _users_envs(self) -> Sequence[Any]:
        return [table.env for table in self._tables]

    def _stateful(self) -> Any:
        others = (view for views in self._others for view in views.values())
        converted = (getattr(game, "aec_env", None) for game in self._users_envs())
        return [*self.envs, *others, *self._tables, *(x for x in converted if x is not None)]

    def attribute(self, name: str) -> Any:
        if (found := super().attribute(name)) is not None:
            return found
        return attribute_of_game(self._tables[0].env, name)

    def render(self) -> Any:
        with exits_refused("the render of env 0", self._when):
            return self._tables[0].env.render()

    def close(self) -> None:
        super().close()
        for table in self._tables:
            close_despite_exit(table.env)
