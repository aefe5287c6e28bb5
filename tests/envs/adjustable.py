"""Envs that show which values their attributes had when an episode began."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.envs.team_fakes import Team, Turns

HERE = "tests.envs.adjustable"


class Ramp(gymnasium.Env):
    """It shows its gap, mass and size. An episode has three steps, and a return of `gap`."""

    observation_space = spaces.Box(-100, 100, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, mass=1.0):
        self.gap, self.mass, self.size = 7.0, mass, 3
        self.floor, self.is_wet, self.wind = "sand", False, np.zeros(2, np.float32)

    @property
    def weight(self):
        return 10 * self.mass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown, self.steps_left = np.float32([self.gap, self.mass, self.size]), self.length()
        return self.shown, {}

    def length(self):
        return 3

    def step(self, action):
        self.steps_left -= 1
        is_over = self.steps_left == 0
        info = {"gap": self.gap, "mass": self.mass, "cost": -self.gap}
        return self.shown, self.gap * is_over, is_over, False, info


class Uneven(Ramp):
    """Its episodes differ in length, and actions earn a little. $STOP_AT sends a signal once."""

    steps = 0

    def length(self):
        return int(self.np_random.integers(1, 6))

    def step(self, action):
        self.steps += 1
        if os.environ.get("STOP_AT") == str(self.steps):
            del os.environ["STOP_AT"]
            os.kill(os.getpid(), signal.SIGTERM)
        observation, reward, *rest = super().step(action)
        return observation, reward + 0.01 * action * self.mass, *rest


class Forgetful(Ramp):
    def reset(self, *, seed=None, options=None):
        self.gap = 7.0
        return super().reset(seed=seed)


class Endless(Ramp):
    def length(self):
        return -1


class RampTeam(Team):
    def __init__(self):
        super().__init__(left=Ramp(), right=Ramp())
        self.gap = 7.0

    def reset(self, seed=None, options=None):
        for env in self.envs.values():
            env.gap = self.gap
        return super().reset(seed, options)


class NotingTurns(Turns):
    gap = 7.0

    def reset(self, seed=None, options=None):
        self.gap_at_reset = self.gap
        super().reset(seed, options)


def own_vector(num_envs, kind="SyncVectorEnv"):
    return getattr(gymnasium.vector, kind)([Ramp] * num_envs)
