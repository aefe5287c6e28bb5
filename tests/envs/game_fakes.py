"""Games whose every move can be told in advance."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

HERE = "tests.envs.game_fakes"


class Script(AECEnv):
    """Players move in the `order` given, and the last mover wins. Each sees the moves so far."""

    metadata: ClassVar = {"name": "script", "render_modes": ["rgb_array"], "render_fps": 1}

    def __init__(self, order="abab", render_mode=None, players="ab"):
        self.order, self.render_mode, self.possible_agents = order, render_mode, list(players)
        self.prize = 1.0

    def observation_space(self, agent):
        seen = spaces.Box(0, 9, (1,))
        return spaces.Dict(moves=seen, action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        moves = agent == self.agent_selection and not self.terminations[agent]
        return {"moves": np.float32([len(self.played)]), "action_mask": np.int8([0, moves, moves])}

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.played = self.possible_agents[:], self.order[0], []
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.played.append((mover, int(action)))
        if len(self.played) < len(self.order):
            self.agent_selection = self.order[len(self.played)]
        else:
            self.rewards = {each: self.prize * (1 if each == mover else -1) for each in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)

    def render(self):
        return np.full((16, 16, 3), 40 * len(self.played), np.uint8)


class Uneven(Script):
    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "a" else spaces.Discrete(3, start=5)


class Thrifty(Script):
    """Writes its masks and its infos into the same objects, game after game."""

    def __init__(self):
        super().__init__("ababab")
        self.mask, self.tally = np.ones(3, np.int8), {}

    def observe(self, agent):
        self.mask[:] = [bool(self.played), 1, 1]
        return super().observe(agent) | {"action_mask": self.mask}

    def reset(self, seed=None, options=None):
        super().reset()
        self.infos["a"], self.tally["moves"] = {"tally": self.tally}, 0

    def step(self, action):
        super().step(action)
        self.tally["moves"] += 1


class Higher(ParallelEnv):
    """For two rounds, both name a number at once, and each earns the difference."""

    metadata: ClassVar = {"name": "higher"}
    possible_agents: ClassVar = ["a", "b"]

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Box(0, 10, (1,))

    def reset(self, seed=None, options=None):
        self.agents, self.round = ["a", "b"], 0
        return {"a": 0, "b": 0}, {"a": {}, "b": {}}

    def step(self, actions):
        self.round += 1
        lead = float(actions["a"][0] - actions["b"][0])
        everyone, self.agents = self.agents, self.agents if self.round < 2 else []
        seen, over, cut = (dict.fromkeys(everyone, x) for x in (self.round, False, self.round == 2))
        return seen, {"a": lead, "b": -lead}, over, cut, {"a": {"lead": lead}, "b": {}}


class Mirrored(gymnasium.ActionWrapper):
    def action(self, action):
        return 3 - action


class Fickle(gymnasium.Wrapper):
    def step(self, action):
        return self.env.step(3 - action)


def two(observation):
    return 2


def four(observation):
    return [4.0]


def cheat(observation):
    return 2 if observation["moves"][0] < 3 else 0


def scribble(observation, action_mask):
    action_mask[:] = True
    return 0


class Remembering(list):
    """Plays 1 and then 2 in each game. Like any empty list, it starts out false."""

    def reset(self):
        self.turns = 0

    def __call__(self, observation):
        self.turns += 1
        return self.turns


class Counting:
    """Plays 1 and then 2 in each game."""

    def reset(self):
        self.count = 0

    def __call__(self, observation, action_mask, agent):
        assert action_mask.tolist() == [False, True, True] and agent == "b"
        self.count += 1
        return self.count
