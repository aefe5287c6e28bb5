"""Published mean returns, and the env steps that they took."""

from typing import NamedTuple


class Figure(NamedTuple):
    score: float
    timesteps: int
    source: str = "Zoo"  # docs/results.md says what each is


K, M = 1000, 1_000_000
PUBLISHED = {
    "CartPole-v1": {
        "PPO": Figure(500, 100 * K),
        "A2C": Figure(500, 500 * K),
        "TRPO": Figure(500, 100 * K),
        "DQN": Figure(500, 50 * K),
    },
    "Acrobot-v1": {
        "PPO": Figure(-73.5, M),
        "A2C": Figure(-83.4, 500 * K),
        "TRPO": Figure(-83.1, 100 * K),
        "DQN": Figure(-76.6, 100 * K),
    },
    "MountainCar-v0": {
        "PPO": Figure(-110.4, M),
        "A2C": Figure(-111.3, M),
        "TRPO": Figure(-107.3, 100 * K),
        "DQN": Figure(-100.8, 120 * K),
    },
    "LunarLander-v3": {
        "PPO": Figure(242, M, "Zoo, v2"),
        "A2C": Figure(156, 200 * K, "Zoo, v2"),
        "TRPO": Figure(133, 200 * K, "Zoo, v2"),
        "DQN": Figure(154, 100 * K, "Zoo, v2"),
    },
    "Pendulum-v1": {
        "PPO": Figure(-172, 100 * K),
        "SAC": Figure(-157, 20 * K),
        "TD3": Figure(-152, 20 * K),
        "DDPG": Figure(-152, 20 * K),
    },
    "MountainCarContinuous-v0": {
        "PPO": Figure(88.3, 20 * K),
        "SAC": Figure(94.7, 50 * K),
        "TD3": Figure(93.5, 300 * K),
        "DDPG": Figure(93.5, 300 * K),
    },
    "LunarLanderContinuous-v3": {
        "SAC": Figure(260, 500 * K, "Zoo, v2"),
        "TD3": Figure(207, 300 * K, "Zoo, v2"),
    },
    "HalfCheetah-v5": {
        "PPO": Figure(5819, M, "Zoo, v3"),
        "SAC": Figure(9535, M, "Zoo, v3"),
        "TD3": Figure(9656, M, "Zoo, v3"),
    },
    "Hopper-v5": {"PPO": Figure(2410, M, "Zoo, v3")},
    "Walker2d-v5": {"PPO": Figure(2288, M, "CleanRL, v4")},
    "HiddenVelocity": {"PPO": Figure(500, 100 * K, "SB3-Contrib")},
}
