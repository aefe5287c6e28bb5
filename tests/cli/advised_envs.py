"""Envs that draw advice from rltool. Tests copy this file."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Text
from gymnasium.vector import SyncVectorEnv
from pettingzoo import ParallelEnv

SPACES = {
    "numbers": Box(-1, 1, (2,)),
    "wider": Box(-2, 2, (2,)),
    "unbounded": Box(-np.inf, np.inf, (2,)),
    "choice": Discrete(2),
    "vast": Discrete(10**9),
    "worded": Dict(place=Discrete(2), mission=Text(5)),
    "image": Box(0, 255, (12, 12, 3), np.uint8),
    "parts": Dict(left=Box(-1, 1, (2,)), right=Box(-1, 1, (2, 2))),
    "privileged": Dict(policy=Box(-1, 1, (2,)), critic=Box(-1, 1, (3,))),
}


class Any(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, sees="numbers", does="choice", length=3, pay=1.0, mask=None, **kwargs):
        self.observation_space, self.action_space = SPACES[sees], SPACES[does]
        self.length, self.pay, self.render_mode = length, pay, kwargs.get("render_mode")
        self.info = {} if mask is None else {"action_mask": np.array(mask)}
        self.observation_space.seed(0)
        self.seen = self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.seen, self.info

    def step(self, action):
        self.time += 1
        return self.seen, self.pay, False, self.time == self.length, self.info

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class OnlyOne(Any):
    is_taken = False

    def __init__(self):
        if OnlyOne.is_taken:
            raise OSError("The licence is in use.")
        super().__init__()
        OnlyOne.is_taken = True

    def close(self):
        OnlyOne.is_taken = False


class OldReset(Any):
    def reset(self, seed=None):
        self.time = self.length
        return self.seen, {}


def three(**kwargs):
    return SyncVectorEnv([lambda: Any(**kwargs)] * 3)


class Pair(ParallelEnv):
    possible_agents = ("left", "right")
    metadata = {}  # noqa: RUF012

    def __init__(self, does="choice", length=3):
        self.does, self.length = does, length

    def observation_space(self, agent):
        return SPACES["numbers"]

    def action_space(self, agent):
        return SPACES[self.does]

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self._all(np.zeros(2, np.float32)), self._all({})

    def step(self, actions):
        self.time += 1
        is_over = self.time == self.length
        self.agents = [] if is_over else self.agents
        return tuple(map(self._all, (np.zeros(2, np.float32), 1.0, False, is_over, {})))

    def _all(self, value):
        return dict.fromkeys(self.possible_agents, value)
