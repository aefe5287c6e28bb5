"""Its categorical critics must hold the values of any env, whatever the size of its rewards."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from tests.agents.kit import learn_rounds, small_agent, train


class Paying(gymnasium.Env):
    """Pays the same for ever, but is cut off after every second step."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, reward):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), self.reward, False, self.steps == 2, {}


@pytest.mark.parametrize("reward", [1e-3, -1e4])
def test_a_constant_reward_of_any_size_is_valued_beyond_the_time_limit(reward):
    env = Paying(reward)
    quick = {"tau": 0.2, "learning_rate": 1e-2, "temperature": 1e-4, "learn_temperature": False}
    agent = train(small_agent("XQC", env, gamma=0.9, **quick), env, 1200)
    assert agent.estimate_values(np.zeros(1)).item() == pytest.approx(10 * reward, rel=0.05)


def test_the_policy_moves_in_every_second_update_and_needs_no_trainer():
    env = Paying(1.0)
    agent = small_agent("XQC", env)
    learn_rounds(agent, env, 42)
    steps = [
        each.state_dict()["steps"] for each in (agent.critic_optimizer, agent.policy_optimizer)
    ]
    assert steps == [10, 5]
