"""CartPole with its velocities hidden, which takes a memory to solve.

rltool train env=examples/hidden_velocity.py:HiddenVelocity

Its preset chooses model=lstm.
"""

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation


def HiddenVelocity():
    env = gymnasium.make("CartPole-v1")
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return TransformObservation(env, lambda observation: observation[::2], space)
