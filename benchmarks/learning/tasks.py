"""Envs in a form that both rltool and Stable-Baselines3 take as it is, and rules to clone."""

import gymnasium
import numpy as np
from gymnasium.wrappers import DiscretizeAction, FlattenObservation


def Blackjack():
    return FlattenObservation(gymnasium.make("Blackjack-v1"))


def CliffWalking():
    return gymnasium.make("CliffWalking-v1", max_episode_steps=200)


def DiscreteInvertedPendulum():
    return DiscretizeAction(gymnasium.make("InvertedPendulum-v5"), bins=5)


def DiscreteDoublePendulum():
    return DiscretizeAction(gymnasium.make("InvertedDoublePendulum-v5"), bins=5)


def DiscreteReacher():
    return DiscretizeAction(gymnasium.make("Reacher-v5"), bins=5)


def DiscreteSwimmer():
    return DiscretizeAction(gymnasium.make("Swimmer-v5"), bins=3)


def DiscreteBipedalWalker():
    return DiscretizeAction(gymnasium.make("BipedalWalker-v3"), bins=2)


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
