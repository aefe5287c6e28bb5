"""Actions with discrete and continuous parts."""

import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rltool
from rltool import agents
from rltool.errors import UsageError
from rltool.models import MixedHead, gaussian_model
from rltool.rollouts import collect_rollouts
from rltool.spaces import ActionCodec, Layout
from tests.agents.kit import copies, small_agent, train

ORDER = spaces.Dict(size=spaces.Box(10, 30, (1,)), aisle=spaces.Discrete(3, start=5))


class Order(gymnasium.Env):
    """In state 0 the best is aisle 5 and size 15, in state 1 aisle 6 and size 25. 7 is closed."""

    observation_space, action_space = spaces.Discrete(2), ORDER

    def __init__(self, mask=None):
        self.mask = {"aisle": [1, 1, 0]} if mask is None else mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.state, {"action_mask": self.mask}

    def step(self, action):
        assert self.action_space.contains(action)
        size, aisle = action.values() if isinstance(action, dict) else action
        aisle, size = (size, aisle) if np.ndim(aisle) else (aisle, size)
        assert aisle != 7
        reward = (aisle == 5 + self.state) - abs(size[0] - 15 - 10 * self.state) / 10
        return self.state, float(reward), True, False, {}


def test_the_density_and_the_entropy_are_those_of_both_parts():
    head = MixedHead(ActionCodec(Layout.of(ORDER, "action")))
    output = torch.tensor([[0.5, math.log(3), 0.0, 9.0]])  # the mean, and then the logits
    legal = torch.tensor([[True, True, False]])
    log_prob, entropy = head.assess(output, torch.tensor([[1.5, 1.0]]), legal)
    assert log_prob.exp().item() == pytest.approx(0.24197 * 0.25, abs=1e-5)
    assert entropy.item() == pytest.approx(1.41894 + 0.56234, abs=1e-4)
    assert head.act(output, torch.zeros(1, 4), legal).tolist() == [[0.5, 0.0]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PPO", {"learning_rate": 3e-3}),
        ("PPO", {"learning_rate": 3e-3, "recurrent": True, "sequence_length": 2}),
        ("A2C", {"learning_rate": 2e-3, "initial_log_std": -0.7}),
        ("TRPO", {"max_kl": 0.05}),
        ("CEM", {"episodes": 64, "learning_rate": 1e-2, "learn_step": 16}),
    ],
)
def test_both_parts_are_learned_under_a_mask_and_load_again(name, options, tmp_path):
    env = copies(Order, 4)
    train(small_agent(name, env, **options), env, 6000).save(tmp_path / "agent")
    policy = rltool.load_policy(tmp_path / "agent")
    for state in (0, 1):
        policy.reset()
        action = policy.sample(state, {"aisle": [1, 1, 0], "size": None})
        assert action["aisle"] == 5 + state
        assert action["size"] == pytest.approx([15 + 10 * state], abs=2.5)
    assert policy.sample(0, [0, 0, 1])["aisle"] == 7


@pytest.mark.parametrize("mask", [(None, np.int8([1, 1, 0])), np.array([True, True, False])])
def test_the_first_ratio_is_1_for_a_tuple_and_its_masks(mask):
    env = Order(mask)
    env.action_space = spaces.Tuple([ORDER["size"], ORDER["aisle"]])
    agent = small_agent("PPO", env, epochs=1, initial_log_std=-1.0, backend="native")
    collect_rollouts(agent, env)
    assert agent.learn()["policy/kl"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("name", ["DQN", "SAC", "TD3", "DDPG", "RPO", "QLearning"])
def test_other_agents_name_those_that_fit(name):
    with pytest.raises(UsageError, match=r"would fit: a2c, cem, ppo, trpo\."):
        getattr(agents, name)(Order.observation_space, ORDER)


def test_what_is_for_one_kind_of_action_is_refused():
    for setting in ("gsde_steps", "mean_noise"):
        with pytest.raises(UsageError, match=f"{setting} is for continuous actions"):
            agents.PPO(Order.observation_space, ORDER, **{setting: 1})
    with pytest.raises(UsageError, match="Give the bare network"):
        gaussian_model(torch.nn.Linear(2, 4), ORDER)


def test_bounds_are_supplied_to_the_continuous_parts_alone():
    space = spaces.Tuple([spaces.Discrete(3, start=2), spaces.Box(0, np.inf, (1,))])
    codec = ActionCodec(Layout.of(space, "action")).with_bounds(-1, 8)
    ((choice, amount),) = codec.decode_rows(np.float32([[0.5, 2]]))
    assert (choice, amount.tolist()) == (4, [6])
