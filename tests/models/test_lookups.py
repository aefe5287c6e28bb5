"""A large Discrete observation as a row look-up, against the one-hot product."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn.functional import one_hot

from rltool.backends import make_backend
from rltool.models.lookup import LookupLinear
from rltool.optim import Targets
from rltool.optim.lookups import LookupAdam
from rltool.policy import TrainedPolicy
from rltool.rollouts import collect_rollouts
from tests.agents.kit import copies, small_agent, train


class Rooms(gymnasium.Env):
    """Eight of the rooms occur, and every second one of those pays for a positive action."""

    def __init__(self, count=3000, continuous=False):
        self.observation_space, self.gap = spaces.Discrete(count, start=-5), count // 8
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = int(self.np_random.integers(8))
        return self.room * self.gap - 5, {}

    def step(self, action):
        reward = (1 if self.room % 2 else -1) * float(np.sum(action))
        return -5, reward, True, False, {}


def twins():
    """For vectors of a number, one of 7 values, one of 5 values and a number."""
    torch.manual_seed(0)
    dense = nn.Linear(14, 3)
    return dense, LookupLinear(copy.deepcopy(dense), {1: 7, 2: 5})


def expanded(vectors):
    codes = one_hot(vectors[:, 1].long(), 7), one_hot(vectors[:, 2].long(), 5)
    return torch.cat([vectors[:, :1], *codes, vectors[:, 3:]], 1)


VECTORS = torch.tensor([[0.5, 6, 0, -2], [1.5, 2, 4, 3], [-1, 6, 4, 0.25]])


def test_it_gives_what_the_one_hot_product_gives():
    dense, lookup = twins()
    torch.testing.assert_close(lookup(VECTORS), dense(expanded(VECTORS)))


@pytest.mark.parametrize("backend", ["eager", "native"])
def test_its_rows_move_as_under_pytorchs_adam_without_momentum(backend):
    dense, lookup = twins()
    dense.bias.requires_grad_(False), lookup.bias.requires_grad_(False)
    theirs = torch.optim.Adam([dense.weight], 0.1, betas=(0.0, 0.999))
    ours = LookupAdam(lookup.parameters(), 0.1, [lookup.rows], max_grad_norm=0.5)

    def step(vectors):
        ours.minimize(loss := lookup(vectors).square().mean())
        return (loss,)

    compiled = make_backend(backend, torch.device("cpu")).compile(step)
    for rows in ([0, 2], [1, 1], *[[0, 0]] * 40, [1, 2]):  # some rows wait long between their turns
        theirs.zero_grad()
        dense(expanded(VECTORS[rows])).square().mean().backward()
        nn.utils.clip_grad_norm_([dense.weight], 0.5)
        theirs.step()
        compiled(VECTORS[rows])
    torch.testing.assert_close(lookup.weight, dense.weight, atol=2e-4, rtol=0)


def test_a_target_keeps_its_pace_though_the_rows_take_turns():
    layer = LookupLinear(nn.Linear(3000, 2), {0: 3000})
    optimizer = LookupAdam(layer.parameters(), 0.1, [layer.rows])
    optimizer.flat.zero_()
    targets = Targets([layer], [optimizer])
    optimizer.flat.fill_(1)
    for _ in range(3):
        targets.follow(0.5)
    assert targets[0].rows.unique().tolist() == targets[0].bias.unique().tolist() == [0.875]


@pytest.mark.parametrize(
    ("name", "timesteps", "options"),
    [
        ("PPO", 1500, {"learning_rate": 3e-3}),
        ("PPO", 1500, {"learning_rate": 3e-3, "recurrent": True, "sequence_length": 2}),
        ("TRPO", 1000, {}),
        ("DQN", 2500, {}),
        ("SAC", 800, {"temperature": 0.1}),
        ("CrossQ", 400, {"temperature": 0.1, "policy_delay_updates": 1}),
        ("TD3", 800, {"noise": {"std": 0.5}}),
    ],
)
def test_every_kind_of_agent_learns_through_it_natively(name, timesteps, options):
    env = copies(lambda: Rooms(continuous=name in ("SAC", "CrossQ", "TD3")), 2)
    agent = train(small_agent(name, env, backend="native", **options), env, timesteps)
    actions = TrainedPolicy(agent.policy).sample(np.arange(8) * 375 - 5)
    assert (np.ravel(actions) > 0).tolist() == [False, True] * 4


def test_a_gradient_step_does_no_work_for_the_rows_that_it_did_not_read(monkeypatch):
    programs = []

    def elements_computed(count):
        env = Rooms(count, continuous=True)
        agent = small_agent("SAC", env, backend="native")
        capture = agent.backend.capture
        monkeypatch.setattr(
            agent.backend,
            "capture",
            lambda *given: programs.append(capture(*given)) or programs[-1],
        )
        collect_rollouts(agent, env, 33)
        agent.learn()
        return sum(each.out.size for each in programs[-1].instructions)

    assert elements_computed(100_000) < 1.1 * elements_computed(1000)
