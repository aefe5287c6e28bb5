"""Hand-written rules, for agents to clone."""

import numpy as np


def swing(observation):
    """MountainCar's rule: push the way that the car moves."""
    return 2 if observation[1] > 0 else 0


def swing_smoothly(observation):
    return np.float32([0.7 if observation[1] > 0 else -0.7])


def pump(observation):
    """Pendulum's rule: add energy until it is nearly upright, and then hold it there."""
    cosine, sine, speed = observation
    if cosine > 0.85:
        return np.float32([np.clip(-10 * sine - 2 * speed, -2, 2)])
    return np.float32([np.clip(speed * (15 * (1 - cosine) - speed**2 / 2), -1, 1)])
