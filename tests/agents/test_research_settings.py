"""Settings for networks and optimizers, which would otherwise take a class."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import rltool
from rltool.backends.trees import map_arrays
from rltool.errors import UsageError
from rltool.models.layers import BatchNorm
from rltool.models.modes import batch_norms
from rltool.optim import Adam
from rltool.policy import TrainedPolicy
from rltool.rollouts import collect_rollouts
from tests.agents.kit import DISCRETE, learn_rounds, small_agent, train, weights
from tests.policy.test_export import assert_file_acts_as

BATCH_NORM = {"hidden": [16], "norm": "batch"}


def env_for(name):
    return gymnasium.make("CartPole-v1" if name in DISCRETE else "Pendulum-v1")


def trained(name, timesteps=100, **options):
    env = env_for(name)
    return train(small_agent(name, env, **options), env, timesteps)


def test_batch_norm_is_pytorchs():
    torch.manual_seed(0)
    ours, theirs = BatchNorm(3), nn.BatchNorm1d(3)
    for is_training in (True, True, False):
        values = 5 + 2 * torch.randn(7, 3)
        torch.testing.assert_close(
            ours.train(is_training)(values), theirs.train(is_training)(values)
        )
    torch.testing.assert_close(ours.running_var, theirs.running_var)


@pytest.mark.parametrize("backend", ["eager", "native"])
@pytest.mark.parametrize("name", ["DQN", "Rainbow", "QRDQN", "SAC", "TD3", "TQC"])
def test_targets_follow_batch_statistics(name, backend):
    agent = trained(name, model=BATCH_NORM, tau=1.0, backend=backend)
    network = agent.q.networks[0]
    assert network[1].running_mean.abs().min() > 0
    target = agent.targets.copy_of(network)
    torch.testing.assert_close(target[1].running_mean, network[1].running_mean)
    torch.testing.assert_close(target[1].running_var, network[1].running_var)


@pytest.mark.parametrize("name", ["SAC", "TQC"])
def test_targets_with_the_critics_weights_give_what_the_critics_train_on(name):
    agent = trained(name, model=BATCH_NORM, tau=1.0, backend="eager")
    draw = agent.memory.draw(1, 8, np.random.default_rng(0), 0.9)
    batch = agent.transitions(map_arrays(lambda array: torch.as_tensor(array[0]), draw))
    outputs, _ = agent.outputs_and_target(batch, batch.action, torch.zeros(8))
    torch.testing.assert_close(agent.target_q(batch.features, batch.action), outputs)


@pytest.mark.parametrize(
    ("name", "norm"),
    [
        *(
            (name, "batch")
            for name in ("PPO", "A2C", "TRPO", "CEM", "DQN", "SAC", "TD3", "TQC", "XQC")
        ),
        *((name, "batch") for name in ("Rainbow", "QRDQN", "PQN")),
        ("PPO", "renorm"),
        ("CrossQ", "renorm"),
    ],
)
def test_with_batch_norm_an_action_is_the_same_alone_and_in_a_batch(name, norm, tmp_path):
    agent = trained(name, 300, model=BATCH_NORM | {"norm": norm})
    assert batch_norms(agent.policy.network)[0].running_mean.abs().min() > 0
    agent.save(tmp_path / "saved")
    policy = rltool.load_policy(tmp_path / "saved")
    observations = np.random.default_rng(0).uniform(-1, 1, (7, *policy.observation_space.shape))
    alone = np.array([TrainedPolicy(agent.policy).sample(each) for each in observations])
    np.testing.assert_allclose(policy.sample(observations), alone, atol=1e-5)


@pytest.mark.parametrize("name", ["SAC", "Rainbow", "PQN"])
def test_batch_norm_is_exported_with_its_statistics(name, tmp_path):
    assert_file_acts_as(trained(name, model=BATCH_NORM).policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize("backend", ["eager", "native"])
def test_pytorchs_own_batch_norm_trains_in_a_users_network(backend):
    network = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
    agent = trained("DQN", models={"q_network": network}, backend=backend)
    assert network[1].running_mean.abs().min() > 0
    assert network[1].num_batches_tracked == agent.updates > 0
    assert not network[1].training


@pytest.mark.parametrize("backend", ["eager", "native"])
def test_unit_weights_keep_their_length(backend):
    agent = trained("SAC", model={"hidden": [16], "unit_weights": True}, backend=backend)
    for model in agent.models.values():
        assert model.network[0].weight.norm(dim=1).tolist() == pytest.approx([1] * 16, abs=1e-5)


def test_betas_and_weight_decay_are_adamws():
    torch.manual_seed(0)
    ours = nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    options = {"betas": (0.5, 0.9), "weight_decay": 0.3}
    optimizer = Adam(ours.parameters(), 0.1, **options)
    reference = torch.optim.AdamW(theirs.parameters(), 0.1, **options)
    for values in torch.randn(5, 4, 3):
        optimizer.minimize(ours(values).square().sum())
        reference.zero_grad()
        theirs(values).square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours.weight, theirs.weight)


@pytest.mark.parametrize("name", ["PPO", "A2C", "TRPO", "CEM", "DQN", "SAC", "TD3"])
def test_the_optimizers_settings_reach_every_agent(name):
    plain = weights(trained(name, 200))
    assert weights(trained(name, 200, weight_decay=10.0)).norm() < plain.norm()
    assert not torch.equal(weights(trained(name, 200, betas=[0.5, 0.9])), plain)


@pytest.mark.parametrize(("name", "role"), [("PPO", "value"), ("SAC", "critic_2")])
def test_the_critic_has_a_model_of_its_own(name, role):
    agent = trained(name, critic_model={"hidden": [5, 6]})
    widths = [each.out_features for each in [*agent.models[role].network][::2]]
    assert widths == [5, 6, 1]
    assert agent.policy.network[0].out_features == 16


def test_the_clip_range_follows_its_schedule():
    env = env_for("PPO")
    agents = [
        small_agent("PPO", env, backend="native", learning_rate=0.01, **options)
        for options in ({"clip_range": 9.0, "final_clip_range": 0.0}, {"clip_range": 9.0})
    ]
    shares_clipped = []
    for agent in agents:
        agent.budget = 64
        learn_rounds(agent, env, 1)
        assert float(agent.current_clip_range) == 9
        learn_rounds(agent, env, 1)
        halfway = float(agent.current_clip_range)
        shares_clipped.append((halfway, learn_rounds(agent, env, 1)["policy/clip_fraction"] > 0.4))
    assert shares_clipped == [(4.5, True), (9, False)]


class KnowsItsRole(nn.Linear):
    def __init__(self, inputs, outputs, role=None):
        super().__init__(inputs, outputs)
        self.role = role


def test_a_network_class_can_ask_for_its_role(tmp_path):
    agent = trained("SAC", model=KnowsItsRole)
    roles = [model.network.role for model in agent.models.values()]
    assert roles == ["policy", "critic_1", "critic_2"]
    agent.save(tmp_path / "saved")
    assert rltool.load_policy(tmp_path / "saved", trust=True).sample(np.zeros(3)).shape == (1,)


class StrictLSTM(nn.LSTM):
    def forward(self, *arguments):
        assert self.training or not torch.is_grad_enabled(), "cuDNN would refuse the backward pass"
        return super().forward(*arguments)


class ReadsASequence(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.lstm = StrictLSTM(1, 8, num_layers=2, dropout=0.5, batch_first=True)
        self.last = nn.Linear(8, outputs)

    def forward(self, features):
        return self.last(self.lstm(features[..., None])[0][:, -1])


@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_a_users_lstm_trains_in_the_mode_that_cudnn_needs_and_without_dropout(name):
    env = env_for(name)
    agent = small_agent(name, env, model=ReadsASequence)
    before = agent.policy.network.lstm.weight_hh_l0.clone()
    collect_rollouts(agent, env, 40)
    agent.learn()
    assert not torch.equal(agent.policy.network.lstm.weight_hh_l0, before)
    assert len({agent.estimate_values(np.ones(4)).item() for _ in range(5)}) == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("DQN", {"critic_model": {"hidden": [4]}}, "has one network"),
        ("PPO", {"critic_model": {"hidden": [4]}, "shared_network": True}, "Leave critic_model"),
        ("SAC", {"critic_model": "rltool.models.LSTM"}, "cannot have a recurrent critic_model"),
        ("PPO", {"betas": [0.9]}, "two numbers below 1"),
        ("PPO", {"model": {"hidden": [], "norm": "layer"}}, "it has none"),
        ("SAC", {"atoms": 5}, "needs agent.critic_head"),
        ("SAC", {"critic_head": "categorical"}, "agent.value_range"),
        ("DQN", {"critic_head": "quantile", "value_range": [0, 1]}, "critic_head=categorical"),
        ("SAC", {"asymmetric_critic": True}, "needs an env with state_space"),
    ],
)
def test_what_would_be_ignored_is_refused(name, options, message):
    with pytest.raises(UsageError, match=message):
        small_agent(name, env_for(name), **options)
