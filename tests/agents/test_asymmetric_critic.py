import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rltool
from rltool.errors import UsageError
from rltool.rollouts import collect_rollouts
from rltool.trainers import evaluate_checkpoint
from rltool.trainers import train as train_job
from tests.agents.kit import copies, learn_rounds, small_agent, train
from tests.envs.fakes import Counter


class Secret(gymnasium.Env):
    """Pays 1 or -1 for ever, as only a state near 1,000 tells. Episodes are cut off at once."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
    state_space = spaces.Box(999, 1001, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pay = 2.0 * self.np_random.integers(2) - 1
        return np.zeros(2, np.float32), {}

    def step(self, action):
        return np.zeros(2, np.float32), self.pay, False, True, {}

    def state(self):
        return np.float32([1000 + self.pay])


BOTH = {"policy": np.zeros((2, 2)), "critic": np.array([[1001], [999]])}


@pytest.mark.parametrize(
    ("name", "options", "value"),
    [
        ("PPO", {"gamma": 0.5}, 2),
        ("TRPO", {"gamma": 0.5}, 2),
        # With a future, it would have to guess the value of a second step, which is never played.
        ("PPO", {"gamma": 0, "recurrent": True, "model": {"size": 8}, "sequence_length": 1}, 1),
    ],
)
def test_the_critic_learns_what_only_the_state_tells(name, options, value):
    env = copies(Secret, 4)
    quick = {"epochs": 8, "learning_rate": 1e-2, "scheduler": "rltool.schedulers.Linear"}
    agent = train(small_agent(name, env, **quick, **options), env, 2000)
    assert agent.estimate_values(BOTH) == pytest.approx([value, -value], abs=0.15)
    assert agent.state_encoder.scaler.mean.item() == pytest.approx(1000, abs=0.2)
    assert agent.policy.encoder.scaler.mean.tolist() == [0, 0]


class SteeredSecret(Secret):
    action_space = spaces.Box(-1, 1, (1,))


@pytest.mark.parametrize(
    ("name", "options"), [("TD3", {}), ("SAC", {"temperature": 1e-3, "learn_temperature": False})]
)
def test_replay_critics_learn_it_too(name, options):
    env = copies(SteeredSecret, 4)
    quick = {"tau": 0.1, "learning_rate": 1e-2, "scheduler": "rltool.schedulers.Linear"}
    agent = small_agent(name, env, gamma=0.5, asymmetric_critic=True, **quick, **options)
    assert train(agent, env, 1500).estimate_values(BOTH) == pytest.approx([2, -2], abs=0.15)
    assert agent.policy.encoder.size == 2


@pytest.mark.parametrize(
    ("name", "options"), [("DQN", {}), ("CEM", {}), ("PPO", {"asymmetric_critic": False})]
)
def test_an_agent_with_no_use_for_the_state_never_gets_it(name, options):
    env = copies(Secret, 2)
    agent = small_agent(name, env, **options)
    learn_rounds(agent, env, 2)
    collect_rollouts(agent, env, 2)
    assert agent.memory["observation"].shape[2:] == (2,)
    assert max(each.max() for each in agent.memory.state_dict()["tensors"].values()) < 999


def test_a_run_takes_the_state_by_itself_and_its_policy_needs_none(tmp_path):
    config = {"env": {"id": f"{__file__}:Secret"}, "trainer": {"timesteps": 64, "eval_episodes": 3}}
    summary = train_job(config | {"run_dir": tmp_path})
    assert evaluate_checkpoint(tmp_path, episodes=3).mean_return == summary["mean_return"]
    policy = rltool.load_policy(tmp_path)
    assert policy.observation_space == Secret.observation_space
    assert policy.sample(BOTH).tolist() == policy.sample(BOTH["policy"]).tolist()


def test_what_cannot_be_asymmetric_is_refused():
    with pytest.raises(UsageError, match="needs an env with state_space"):
        small_agent("PPO", Counter(), asymmetric_critic=True)
    with pytest.raises(UsageError, match="cannot share a network"):
        small_agent("PPO", copies(Secret, 1), shared_network=True)
