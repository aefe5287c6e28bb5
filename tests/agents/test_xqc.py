"""Its categorical critics must hold the values of any env, whatever the size of its rewards."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformReward

import rltool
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


class Homing(gymnasium.Env):
    """Ten moves on a line, and only then a reward: minus the distance that is left to a mark."""

    observation_space = spaces.Dict(
        place=spaces.Box(-20, 20, (1,)), mark=spaces.Box(-5, 5, (1,)), step=spaces.Discrete(11)
    )
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.mark = self.np_random.uniform(-4, 4, (2, 1)).astype(np.float32)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.steps = self.place + action, self.steps + 1
        is_over = self.steps == 10
        return self.observe(), -is_over * abs(self.place - self.mark).item(), is_over, False, {}

    def observe(self):
        return {"place": self.place, "mark": self.mark, "step": self.steps}


def pendulum(scale):
    return TransformReward(gymnasium.make("Pendulum-v1"), lambda reward: scale * reward)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "timesteps", "least"),
    [
        pytest.param({"id": pendulum, "kwargs": {"scale": 1e-3}}, 10_000, -0.2, id="tiny rewards"),
        pytest.param({"id": pendulum, "kwargs": {"scale": 1e4}}, 10_000, -2e6, id="huge rewards"),
        pytest.param("Pendulum-v1", 5000, -250, id="a short budget"),
        pytest.param("InvertedPendulum-v5", 10_000, 950, id="a constant reward"),
        pytest.param(Homing, 5000, -0.5, id="a Dict, and a reward at the end"),  # -2.7 at rest
    ],
)
def test_the_defaults_learn(env, timesteps, least, tmp_path):
    trainer = {"timesteps": timesteps, "eval_interval": 0, "eval_episodes": 30}
    settings = {"agent": "xqc", "preset": "none", "env": env, "trainer": trainer, "seed": 301}
    run = rltool.train(**settings, threads=1, run_dir=tmp_path / "run", quiet=True)
    assert run.summary["mean_return"] > least
