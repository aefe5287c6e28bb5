"""One copy of a PettingZoo game, whether its players take turns or move at once."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from rltool.envs.results import read_flag, read_info, read_reward, unpack_reset, unpack_step
from rltool.envs.signals import MASK_KEY

_REMEMBERED_MOVES = 50


class Table:
    """Keeps each player's rewards until its next turn. Snapshots save it with the game.

    `seat` is the learner's in the running game. The opponent keeps what it needs in `notes`.
    """

    def __init__(self, game: Any) -> None:
        self.env, self.takes_turns = game, hasattr(game, "agent_iter")
        self.games_begun = 0
        self.notes: dict[Any, Any] = {}

    def start(self, seed: int | None, seat: Any) -> None:
        self.seat, self.games_begun = seat, self.games_begun + 1
        self.totals = dict.fromkeys(self.env.possible_agents, 0.0)
        self._unpaid = dict(self.totals)
        self._chosen: dict[Any, Any] = {}
        self._ends: dict[Any, tuple[bool, bool]] = {}  # terminated and truncated, of who has left
        self.moves: deque[tuple[Any, Any]] = deque(maxlen=_REMEMBERED_MOVES)
        self.has_moved: set[Any] = set()
        self._seen: dict[Any, Any] = {}
        self._infos: dict[Any, Any] = {}
        result = self.env.reset(seed=seed)
        if not self.takes_turns:
            self._keep(*unpack_reset(result))
        self._settle([])

    @property
    def is_over(self) -> bool:
        """For the learner. Any others would play on unseen."""
        return self.seat in self._ends

    def choose(self, player: Any, action: Any) -> bool:
        """Whether the game has moved on, which it does once all in `to_move` have chosen."""
        self._chosen[player] = action
        self.has_moved.add(player)
        self.moves.append((player, action))
        self.to_move.remove(player)
        if self.to_move:
            return False
        game, chosen, self._chosen = self.env, self._chosen, {}
        if self.takes_turns:
            game.step(action)
            rewards, terminations, truncations = game.rewards, game.terminations, game.truncations
        else:
            seen, rewards, terminations, truncations, infos = unpack_step(game.step(chosen))
            self._keep(seen, infos)
        for each, reward in rewards.items():
            if each not in self._ends and (amount := read_reward(reward)):
                self.totals[each] += amount
                self._unpaid[each] += amount
        for each in self.totals.keys() - self._ends.keys():
            terminated = read_flag(terminations.get(each), "terminated")
            if (truncated := read_flag(truncations.get(each), "truncated")) or terminated:
                self._ends[each] = terminated, truncated
        self._settle(list(chosen))
        return True

    def _keep(self, observations: Mapping[Any, Any], infos: Any) -> None:
        self._seen.update(observations)
        self._infos.update(read_info(infos))

    def _settle(self, moved: list[Any]) -> None:
        """Finds who is to move, and sees off those who have left."""
        game = self.env
        if self.takes_turns:
            while not self.is_over and game.agents and game.agent_selection in self._ends:
                game.step(None)
        present = game.agents
        for each in moved if present else self.totals:
            if each not in present:
                self._ends.setdefault(each, (True, False))
        movers = [game.agent_selection] if self.takes_turns and present else present
        self.to_move = [] if self.is_over else [each for each in movers if each not in self._ends]

    def sight(self, player: Any) -> tuple[Any, dict[Any, Any]]:
        """Its observation and info. The info has any mask, which wrappers then cannot hide."""
        if self.takes_turns:
            observation, info = self.env.observe(player), self.env.infos.get(player)
        else:
            observation, info = self._seen[player], self._infos.get(player)
        info = dict(read_info(info))
        if isinstance(observation, Mapping) and MASK_KEY in observation:
            info[MASK_KEY] = observation[MASK_KEY]
        return observation, info

    def result(self, player: Any) -> tuple[Any, float, bool, bool, dict[Any, Any]]:
        """Of that player's step, which has lasted since its latest move."""
        (observation, info), reward = self.sight(player), self._unpaid[player]
        self._unpaid[player] = 0.0
        return observation, reward, *self._ends.get(player, (False, False)), info

    @property
    def points(self) -> float:
        """The learner's: 1 if it has earned more than every other, 0.5 if as much as the best."""
        best = max(total for each, total in self.totals.items() if each != self.seat)
        own = self.totals[self.seat]
        return 1.0 if own > best else 0.5 if own == best else 0.0
