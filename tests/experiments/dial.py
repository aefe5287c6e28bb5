"""An env whose return is known from its arguments, so that a search has a right answer."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np


class Dial(gymnasium.Env):
    """Pays most at a `turn` of 0.7. A file named `trap` springs in the run that it names."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, turn=0.0, fault=None):
        self.turn, self.fault = turn, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if Path("trap").exists():
            name, folder = Path("trap").read_text().split()
            if Path(folder).exists():
                Path("trap").unlink()
                os.kill(os.getpid(), getattr(signal, name))
        if self.fault == "raise":
            raise RuntimeError("the dial broke")
        pay = 1e30 if self.fault == "explode" else 1 - abs(self.turn - 0.7)
        return np.zeros(1, np.float32), pay, True, False, {}


class CostlyDial(Dial):
    """Its cost is lowest at a `turn` of 0.2, far from where it pays most."""

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"cost": abs(self.turn - 0.2), "is_success": False}


class Lottery(Dial):
    """Pays by the episode's luck alone: `turn` times a number that each reset draws."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, (self.turn - 0.5) * float(self.np_random.normal()), *rest
