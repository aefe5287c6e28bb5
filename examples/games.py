"""A small game of one's own, and rules to play PettingZoo's games against.

rltool train agent=ppo env=examples/games.py:Nim eval_env.opponent=examples/games.py:perfect_nim
"""

import functools
import random

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Nim(AECEnv):
    """Players take one to three sticks in turn, and whoever takes the last wins."""

    def __init__(self, sticks=21):
        self.sticks, self.possible_agents = sticks, ["first", "second"]
        self.metadata, self.render_mode = {"name": "nim"}, None

    def observation_space(self, agent):
        return spaces.Discrete(self.sticks + 1)

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def observe(self, agent):
        return self.left

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.left = self.sticks
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._show_legal_moves()

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.left -= int(action)
        self.agent_selection = "second" if mover == "first" else "first"
        if self.left == 0:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()
        self._show_legal_moves()

    def _show_legal_moves(self):
        mask = np.int8([take <= self.left for take in (1, 2, 3)])
        self.infos = {agent: {"action_mask": mask} for agent in self.agents}


def perfect_nim(left):
    """Leaves a multiple of four, where it can."""
    return left % 4 or random.randint(1, 3)


_ROWS_OF_THREE = [
    *[(start, start + 1, start + 2) for start in (0, 3, 6)],
    *[(start, start + 3, start + 6) for start in (0, 1, 2)],
    *[(0, 4, 8), (2, 4, 6)],
]


@functools.cache
def _worth_of_moves(own, other):
    """By free square: 1, 0 or -1, if both sides play their best after it."""
    worth = {}
    for square in sorted(set(range(9)) - own - other):
        marked = own | {square}
        has_won = any(marked.issuperset(row) for row in _ROWS_OF_THREE)
        worth[square] = 1 if has_won else -max(_worth_of_moves(other, marked).values(), default=0)
    return worth


def perfect_tictactoe(seen):
    """Picks among its best moves at random."""
    own, other = (frozenset(np.flatnonzero(seen["observation"][..., x]).tolist()) for x in (0, 1))
    worth = _worth_of_moves(own, other)
    return random.choice([square for square in worth if worth[square] == max(worth.values())])


def _makes_four(stones, row, column):
    def run(down, across):
        """The stones in a row beside the new one, in that direction."""
        for count in range(3):
            y, x = row + down * (count + 1), column + across * (count + 1)
            if not (0 <= y < 6 and 0 <= x < 7 and stones[y, x]):
                return count
        return 3

    return any(run(y, x) + run(-y, -x) >= 3 for y, x in [(0, 1), (1, 0), (1, 1), (1, -1)])


def careful_connect_four(seen, action_mask):
    """Takes a win, or else blocks a loss, one move ahead. Otherwise it plays at random."""
    board, columns = seen["observation"], np.flatnonzero(action_mask).tolist()
    lowest_free_row = 5 - board.sum((0, 2))
    for side in (0, 1):
        for column in columns:
            if _makes_four(board[..., side], lowest_free_row[column], column):
                return column
    return random.choice(columns)
