"""Envs whose true values and best actions are known."""

import gymnasium
import numpy as np
from gymnasium import spaces

GAMMA = 0.8


class Probes(gymnasium.Env):
    """Six probes side by side; each episode is one of them.

    0: pays 1. 1 and 2: pay -1 and 1. 3: leads to 4, which pays 1. 5: pays 1 for the high action.
    6 and 7: pay 1 for the low and the high action. 8: pays 0.5 for ever, but is cut off after two
    steps. Continuous actions are low at -0.5 and high at 0.5, and pay less further off.

    A recurrent critic would count those steps, and never learn the value of the third. For it,
    `cuts_by_chance` cuts off each step with a chance of a half.
    """

    def __init__(self, continuous=False, cuts_by_chance=False):
        self.observation_space = spaces.Discrete(9)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.continuous, self.cuts_by_chance = continuous, cuts_by_chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = (0, 1, 2, 3, 5, 6, 7, 8)[self.np_random.integers(8)], 0
        return self.state, {}

    def step(self, action):
        self.steps += 1
        if self.state == 3:
            self.state = 4
            return 4, 0.0, False, False, {}
        if self.state == 8:
            is_cut = self.np_random.random() < 0.5 if self.cuts_by_chance else self.steps == 2
            return 8, 0.5, False, is_cut, {}
        reward = {0: 1.0, 1: -1.0, 2: 1.0, 4: 1.0}.get(self.state)
        if reward is None:
            level = float(action[0]) if self.continuous else action - 0.5
            reward = 1 - (level - (-0.5 if self.state == 6 else 0.5)) ** 2
        # A state of another value, so that bootstrapping from it would show.
        return 8, reward, True, False, {}


class Cue(gymnasium.Env):
    """Shows a cue, then nothing for some steps, and then pays 1 for naming the cue, or else -1."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, shortest=3, longest=8):
        self.waits = (shortest, longest + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers(2), self.np_random.integers(*self.waits)
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        if self.left == 0:
            return np.zeros(2, np.float32), 1.0 if action == self.cue else -1.0, True, False, {}
        self.left -= 1
        return np.float32([0, self.left == 0]), 0.0, False, False, {}


class Spot(gymnasium.Env):
    """Pays 1 for naming the quarter of the image that holds a bright spot: 0.25 if played blind."""

    action_space = spaces.Discrete(4)

    def __init__(self, shape=(12, 12, 3), dtype="uint8"):
        self.observation_space = spaces.Box(0, 255 if dtype == "uint8" else 1, shape, dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        space = self.observation_space
        self.image = np.zeros(space.shape, space.dtype)
        channels_first = len(space.shape) == 3 and space.shape[0] < space.shape[2]
        pixels = np.moveaxis(self.image, 0, -1) if channels_first else self.image
        half = len(pixels) // 2
        self.quarter, (row, column) = (
            self.np_random.integers(4),
            self.np_random.integers(half, size=2),
        )
        pixels[self.quarter // 2 * half + row, self.quarter % 2 * half + column] = space.high.max()
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.quarter), True, False, {}
