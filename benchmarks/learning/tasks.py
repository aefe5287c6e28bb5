"""Envs in a form that both rltool and Stable-Baselines3 take as it is."""

import gymnasium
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
