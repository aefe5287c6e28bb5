"""What the manual leaves to its reader: my_env.py, my_net.py, my_wrappers.py and some names."""

import gymnasium
import numpy as np
from torch import nn


class MyEnv(gymnasium.Env):
    def __init__(self, size=3):
        self.observation_space = gymnasium.spaces.Box(-1, 1, (size,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(action[0]), False, self.steps == 10, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32)


def MyParallelEnv():
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env()


class MyNet(nn.Sequential):
    def __init__(self, inputs, outputs, width=8):
        super().__init__(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, outputs))


class Noisy(gymnasium.RewardWrapper):
    def __init__(self, env, scale):
        super().__init__(env)
        self.scale = scale

    def reward(self, reward):
        return reward + self.scale * self.np_random.normal()


class OnlyPositions(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation * np.float32([1, 0, 1, 0])


class Moves(gymnasium.ActionWrapper):
    def action(self, action):
        return 1 - action
