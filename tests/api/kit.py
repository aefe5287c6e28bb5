import gymnasium
import numpy as np

import rltool

TINY = [
    "preset=none",
    "backend=eager",
    "env.num_envs=2",
    "agent.learn_step=10",
    "agent.epochs=1",
    "trainer.timesteps=60",
    "trainer.log_interval=20",
    "trainer.eval_interval=40",
    "trainer.eval_episodes=1",
    "trainer.eval_max_episode_steps=20",
]


def train(*words, **settings):
    return rltool.train(*TINY, *words, **{"quiet": True} | settings)


class Payer(gymnasium.Env):
    """Whatever the action, each of its five steps pays the sum of the table."""

    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, table=(1,), extra=None):
        self.table, self.extra, self.bonus = table, extra, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        reward = float(np.sum(np.asarray(self.table))) + self.bonus
        return np.float32([self.steps]), reward, self.steps == 5, False, {}
