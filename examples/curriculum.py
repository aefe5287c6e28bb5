"""A task that is learned with a curriculum, and not without. docs/curricula.md has the figures.

rltool train env=examples/curriculum.py:Docking 'env.curriculum={distance:{levels:[2,4,8,16,30],threshold:0.8}}'
"""  # noqa: E501

import gymnasium
import numpy as np
from gymnasium import spaces


class Docking(gymnasium.Env):
    """Steer to a port that is `distance` away, in any direction. Only arriving is rewarded.

    Random steps almost never cover the full distance, so there is nothing to learn from.
    """

    observation_space = spaces.Box(-5, 5, (3,))
    action_space = spaces.Box(-1, 1, (3,))

    def __init__(self, distance=30.0):
        self.distance = distance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        direction = self.np_random.normal(size=3)
        self.offset, self.steps = self.distance * direction / np.linalg.norm(direction), 0
        return self.observe(), {}

    def step(self, action):
        self.offset, self.steps = self.offset + action, self.steps + 1
        docked = bool(np.linalg.norm(self.offset) < 1)
        return self.observe(), float(docked), docked, self.steps == 40, {"is_success": docked}

    def observe(self):
        return (self.offset / 20).astype(np.float32)
