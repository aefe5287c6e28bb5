"""What is particular to Rainbow, QR-DQN and PQN."""

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import rltool
from rltool.agents import PQN, Transitions
from rltool.agents.base.weight_noise import WeightNoise
from rltool.errors import UsageError
from rltool.policy import TrainedPolicy
from rltool.rollouts import collect_rollouts
from tests.agents.kit import copies, learn_rounds, small_agent, train
from tests.agents.probes import Cue
from tests.envs.fakes import Echo, Picky
from tests.policy.test_export import assert_file_acts_as

BACKENDS = pytest.mark.parametrize("backend", ["eager", "native"])


class Paying(Echo):
    """Pays 1, 2 and 4, and then ends in that way. Only action 1 is ever legal."""

    def __init__(self, end):
        super().__init__(length=3)
        self.end = end

    def action_masks(self):
        return np.array([False, True])

    def step(self, action):
        observation, _, _, is_over, info = super().step(action)
        ends = (is_over and self.end == end for end in ("terminated", "truncated"))
        return observation, 2.0 ** (self.steps - 1), *ends, info


def constant(*outputs):
    layer = nn.Linear(2, len(outputs))
    layer.weight.data.zero_(), layer.bias.data.copy_(torch.tensor(outputs))
    return layer


@BACKENDS
@pytest.mark.parametrize(
    ("end", "q_lambda", "expected"),
    [
        ("terminated", 0.0, [5, 6, 4, 5]),
        ("terminated", 1.0, [3, 4, 4, 5]),
        ("terminated", 0.5, [4.25, 5, 4, 5]),
        ("truncated", 0.5, [4.5, 6, 8, 5]),
    ],
)
def test_pqns_returns_bootstrap_from_the_best_legal_action(end, q_lambda, expected, backend):
    env, models = Paying(end), {"q_network": constant(100.0, 8.0)}
    options = {"gamma": 0.5, "q_lambda": q_lambda, "learn_step": 4, "backend": backend}
    agent = small_agent("PQN", env, models=models, preprocessor="none", **options)
    collect_rollouts(agent, env)
    assert agent.take_rollout().target.tolist() == pytest.approx(expected)


def test_pqn_keeps_one_rollout_and_lets_epsilon_fall():
    env = copies(Echo, 2)
    agent = small_agent("PQN", env, noise={"decay_timesteps": 128, "final_epsilon": 0.0})
    assert learn_rounds(agent, env, 1)["policy/epsilon"] == 0.5
    assert (agent.memory.memory_size, len(agent.memory)) == (32, 0)


@pytest.mark.parametrize(("recurrent", "least", "most"), [(True, 0.95, 1), (False, -0.3, 0.7)])
def test_pqn_remembers_a_cue_only_if_it_is_recurrent(recurrent, least, most):
    env = copies(Cue, 8)
    model = {"size": 16, "hidden": []} if recurrent else {"hidden": [16]}
    options = {"recurrent": recurrent, "model": model, "learning_rate": 5e-3, "seed": 0}
    agent = PQN(env.observation_space, env.action_space, num_envs=8, learn_step=16, **options)
    score = rltool.evaluate(TrainedPolicy(train(agent, env, 8000).policy), Cue(), episodes=100)
    assert least <= score.mean_return <= most


def test_weight_noise_is_the_papers_factorized_noise():
    layer = constant(1.0, -1.0)
    noise = WeightNoise(layer, 1)
    noise.weights[0].data.copy_(torch.tensor([[1.0, 2], [3, 4]]))
    noise.biases[0].data.copy_(torch.tensor([10.0, 20]))
    inputs, numbers = torch.tensor([[1.0, 2]]), torch.tensor([[1.0, -1, 2, 0.5]])
    with noise.on(layer, numbers):
        assert layer(inputs).tolist() == [[15, 6.5]]
    assert layer(inputs).tolist() == [[1, -1]]


@BACKENDS
def test_noisy_layers_explore_row_by_row_and_never_in_evaluation(backend):
    env, models = copies(Echo, 64), {"q_network": constant(0.0, 0.01)}
    options = {"noise": {"_target_": None}, "learning_starts": 0, "backend": backend}
    agent = small_agent("DQN", env, models=models, noisy_layers=1, **options)
    same = (np.ones((64, 2), np.float32),)
    first, second = (agent.act(same, np.ones(64, bool))[0].copy() for _ in range(2))
    assert 16 < first.sum() < 48
    assert (first != second).any()
    assert TrainedPolicy(agent.policy).sample(same[0]).all()


@BACKENDS
def test_the_size_of_the_noise_is_learned_and_the_target_follows_it(backend):
    env = gymnasium.make("CartPole-v1")
    agent = small_agent("Rainbow", env, tau=1.0, backend=backend)
    before = [each.clone() for each in agent.weight_noise.parameters()]
    train(agent, env, 60)
    learned, followed = (each.parameters() for each in (agent.weight_noise, agent.targets[1]))
    for old, new, target in zip(before, learned, followed, strict=True):
        assert not torch.equal(old, new)
        torch.testing.assert_close(target, new)


@BACKENDS
@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [(0, 1, [0, 1, 0]), (0.5, 1, [0, 0.5, 0.5]), (9, 1, [0, 0, 1]), (-1, 0, [1, 0, 0])],
)
def test_rainbows_target_keeps_its_mass_and_to_legal_actions(reward, discount, expected, backend):
    """The atoms are -1, 0 and 1. The illegal action is sure of 1, and the legal one of 0."""
    network = constant(-50.0, -50, 50, -50, 50, -50)
    head = {"atoms": 3, "value_range": [-1, 1], "dueling": False, "noisy_layers": 0}
    agent = small_agent("Rainbow", Echo(), models={"q_network": network}, backend=backend, **head)
    seen, legal = (torch.zeros(1, 2),), torch.tensor([[False, True]])

    @torch.no_grad()
    def masses(reward, discount):
        batch = Transitions(seen, None, reward, discount, seen, legal, None)
        return (agent.critic_target(batch).exp(),)

    (found,) = agent.backend.compile(masses)(np.float32([reward]), np.float32([discount]))
    assert found[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [("Rainbow", {}), ("QRDQN", {}), ("PQN", {}), ("PQN", {"recurrent": True})],
)
def test_a_masked_policy_is_exported(name, options, tmp_path):
    env = Picky()
    agent = train(small_agent(name, env, **options), env, 64)
    assert_file_acts_as(agent.policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (
            "Rainbow",
            {"model": {"hidden": [], "norm": "none"}},
            "needs that many linear layers, and the model has 1",
        ),
        ("Rainbow", {"recurrent": True}, "Use agent=ppo, a2c or pqn"),
        ("QRDQN", {"critic_head": "scalar"}, "or use agent=dqn"),
        ("PQN", {"memory": {"n_step": 3}}, "n-step returns and frame memories do not apply"),
        ("PQN", {"memory": {"memory_size": 7}}, "must equal agent.learn_step"),
        ("PQN", {"sequence_length": 4}, "Add model=lstm"),
        ("PQN", {"noise": "rltool.noises.GaussianNoise"}, "noise=epsilon_greedy"),
    ],
)
def test_what_cannot_apply_is_refused(name, options, message):
    with pytest.raises(UsageError, match=message):
        small_agent(name, Echo(), **options)
