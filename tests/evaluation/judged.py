"""Envs and rules whose returns show which episodes were played."""

import random
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces


class Luck(gymnasium.Env):
    """Three steps, whose pay no action changes. `source` says where the luck comes from."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)
    open_copies: ClassVar[list["Luck"]] = []

    def __init__(self, source="own", bonus=0.0):
        self.source, self.bonus, self.resets, self.at_birth = source, bonus, 0, np.random.rand()
        self.open_copies.append(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.resets = 0, self.resets + 1
        return self.look(), {}

    def step(self, action):
        self.time += 1
        luck = {
            "own": self.np_random.random,
            "global": lambda: random.random() + np.random.rand() + torch.rand(()).item(),
            "constructor": lambda: self.at_birth,
            "counter": lambda: self.resets,
            "none": lambda: 0,
        }[self.source]()
        return self.look(), luck + self.bonus, self.time == 3, False, {"t": self.time}

    def look(self):
        return np.zeros(self.observation_space.shape, np.float32)

    def close(self):
        if self in self.open_copies:
            self.open_copies.remove(self)


class Seven(Luck):
    def __init__(self):
        super().__init__("none", 7.0)


class Wide(Luck):
    observation_space = spaces.Box(-1, 1, (2,))


class Dial(Luck):
    """Pays its action, so that each set of weights has a score of its own."""

    def __init__(self, reach=1.0):
        super().__init__()
        self.action_space = spaces.Box(-reach, reach, (1,))

    def step(self, action):
        observation, luck, *rest = super().step(action)
        return observation, luck + float(action[0]), *rest


class Jackpot(Luck):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": True} if self.bonus else {}


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Shop(gymnasium.Env):
    """Nested and mixed spaces, with numbers that float32 cannot hold, and awkward keys."""

    observation_space = spaces.Dict(
        {
            "=clock": spaces.Box(0, np.inf, (), np.float64),
            'a,"b"': spaces.Tuple([spaces.Discrete(9)]),
        }
    )
    action_space = spaces.Dict(
        supplier=spaces.Discrete(3, start=1), amount=spaces.Box(0, 77, (1,), np.float64)
    )

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.look(), {"from_reset": 1}

    def look(self):
        return {"=clock": np.array(1.7e9 + self.time / 3), 'a,"b"': (self.time,)}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        info = {"time": self.time, "text": "=1+1"} | (
            {"=late,\nkey": 0.1} if self.time == 3 else {}
        )
        return self.look(), action["amount"][0] * action["supplier"], self.time == 3, False, info


class Masked(Luck):
    """Only the action that equals the time is legal."""

    action_space = spaces.Discrete(4)

    def action_masks(self):
        return np.arange(4) == self.time

    def step(self, action):
        assert action == self.time
        return super().step(action)


def gambler(observation):
    return int(random.random() + np.random.rand() + torch.rand(()).item() > 1.5)


def zero(observation):
    return 0
