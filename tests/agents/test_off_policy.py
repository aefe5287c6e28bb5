import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rltool.agents import DQN, SARSA, QLearning
from rltool.errors import UsageError
from rltool.policy import TrainedPolicy
from rltool.rollouts import collect_rollouts
from tests.agents.kit import copies, learn_rounds, small_agent, train
from tests.agents.probes import Probes
from tests.envs.fakes import Counter, Echo

BOX = spaces.Box(-1, 1, (2,))


def constant_q(name, online, target, **options):
    """An agent whose networks give these values in every state."""
    network = nn.Linear(2, 2)
    agent = small_agent(name, Echo(), models={"q_network": network}, preprocessor="none", **options)
    for layer, values in [(network, online), (agent.targets[0], target)]:
        layer.weight.data.zero_(), layer.bias.data.copy_(torch.tensor(values))
    return agent


def update(agent, rewards, discount=1.0, masks=(), weights=()):
    """One update on transitions that took action 0."""
    size = len(rewards)
    seen = [np.zeros((size, 2), np.float32), *(np.array([mask] * size, bool) for mask in masks)]
    batch = [
        np.zeros((size, 1), np.int64),
        np.float32(rewards),
        np.full(size, discount, np.float32),
    ]
    batch += [*seen, *seen, *([np.float32(weights)] if weights else [])]
    return {name: value[0] for name, value in agent.update([each[None] for each in batch]).items()}


@pytest.mark.parametrize("name", ["DQN", "DDQN"])
def test_the_target_bootstraps_from_legal_actions_only(name):
    agent = constant_q(name, online=[0.0, -1.0], target=[100.0, 1.0])
    agent.use_action_masks(True)
    assert update(agent, [0], masks=[[0, 1]])["value/td_error"] == 1


@pytest.mark.parametrize(("name", "error"), [("DQN", 7), ("DDQN", 3)])
def test_the_double_target_values_the_action_that_the_network_picks(name, error):
    agent = constant_q(name, online=[0.0, 1.0], target=[7.0, 3.0])
    assert update(agent, [0])["value/td_error"] == error


def test_importance_weights_meet_their_own_samples():
    agent = constant_q("DQN", [0.0, 0.0], [0.0, 0.0], memory={"priorities": True})
    results = update(agent, [1.5, 3.5], weights=[1, 0.5])  # Huber losses of 1 and 3
    assert results["loss/total"] == pytest.approx(1.25)
    assert results["errors"].tolist() == [1.5, 3.5]


@pytest.mark.parametrize("num_envs", [1, 3, 8])
def test_hard_targets_are_copied_by_timesteps(num_envs):
    env = copies(Probes, num_envs)
    agent = small_agent("DQN", env, target_interval=100, learning_starts=0)
    copied = []
    agent.targets.follow = lambda: copied.append(agent.timesteps // 100)
    train(agent, env, 1000)
    assert copied == list(range(1, 11))


@pytest.mark.parametrize("name", ["DDPG", "TD3", "SAC", "TQC", "CrossQ", "XQC"])
def test_the_warm_up_is_uniform_and_makes_no_updates(name):
    env = Echo(action_space=BOX)
    agent = small_agent(name, env, learning_starts=500)
    learn_rounds(agent, env, 500)
    counts = np.histogram(agent.memory["action"], 4, (-1, 1))[0]
    assert agent.updates == 0
    assert counts == pytest.approx([250] * 4, abs=50)


@pytest.mark.parametrize(
    ("name", "watched"),
    [("DQN", "policy/epsilon"), ("TD3", "policy/noise_scale"), ("SAC", "policy/temperature")],
)
def test_metrics(name, watched):
    env = Probes(name != "DQN")
    assert {"value/q", "value/td_error", watched} <= learn_rounds(
        small_agent(name, env), env, 40
    ).keys()


def test_the_temperature_finds_the_target_entropy():
    env = Probes(continuous=True)
    agent = small_agent("SAC", env, target_entropy=-0.3, learning_rate=0.01, batch_size=64)
    learn_rounds(agent, env, 1200)
    entropies = [learn_rounds(agent, env, 1)["policy/entropy"] for _ in range(200)]
    assert np.mean(entropies) == pytest.approx(-0.3, abs=0.1)


def test_replay_stays_raw_while_the_scaler_follows():
    env = Echo(spaces.Box(999, 1001, (2,)))
    agent = train(small_agent("DQN", env), env, 100)
    assert agent.memory["observation"].min() >= 999
    assert agent.policy.encoder.scaler.mean.tolist() == pytest.approx([1000, 1000], abs=0.5)


class Spy(nn.Linear):
    def forward(self, features):
        self.seen.append(features.tolist())
        return super().forward(features)


def test_acting_replay_and_a_loaded_policy_see_the_same_history():
    env, network = Counter(length=4, end="truncated"), Spy(3, 2)
    network.seen = []
    frames = {"_target_": "rltool.memories.FrameMemory", "history_len": 3, "max_size": 100}
    agent = small_agent(
        "DQN", env, models={"q_network": network}, memory=frames, preprocessor="none"
    )
    network.seen.clear()
    collect_rollouts(agent, env, 8)
    episode = [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]]
    assert [rows[0] for rows in network.seen] == episode * 2

    batch = agent.memory.sample(1, 64, np.random.default_rng(0), 0.99)
    assert sorted(map(list, {*map(tuple, batch["observation"][0, :, 0].tolist())})) == episode

    policy = TrainedPolicy(agent.policy)
    for count in (3, 2, 1):
        policy.sample(np.float32([count]))
    policy.reset()
    policy.sample(np.float32([4]))
    assert network.seen[-2:] == [[[3, 2, 1]], [[0, 0, 4]]]


class Corridor(gymnasium.Env):
    """Four cells. Leaving on the left pays 0.6, and on the right 1; either ends the episode."""

    observation_space, action_space = spaces.Discrete(4, start=10), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = self.np_random.integers(4), 0
        return 10 + self.cell, {}

    def step(self, action):
        self.cell, self.steps = self.cell + 2 * action - 1, self.steps + 1
        reward = {-1: 0.6, 4: 1.0}.get(self.cell, 0.0)
        return 10 + self.cell % 4, reward, reward > 0, self.steps == 3, {}


@pytest.mark.parametrize("num_envs", [1, 4])
@pytest.mark.parametrize(
    ("agent_class", "epsilon", "expected"),
    [
        # Value iteration's answer, with a discount of 0.8.
        (QLearning, 1.0, [[0.6, 0.512], [0.48, 0.64], [0.512, 0.8], [0.64, 1]]),
        (SARSA, 0.0, [[0.6, 0.512], [0.48, 0.64], [0.512, 0.8], [0.64, 1]]),
        # The values of acting at random, from solving Bellman's linear equations.
        (SARSA, 1.0, [[0.6, 0.2651], [0.346, 0.3167], [0.2651, 0.5267], [0.3167, 1]]),
    ],
)
def test_tables_reach_the_known_answer(agent_class, epsilon, expected, num_envs):
    env = copies(Corridor, num_envs)
    agent = agent_class(
        env.observation_space,
        env.action_space,
        num_envs=num_envs,
        seed=0,
        gamma=0.8,
        scheduler="rltool.schedulers.Cosine",
        learning_rate=0.05,
        model={"initial_value": 1},
        noise={"final_epsilon": epsilon, "decay_timesteps": 4000},
    )
    table, expected = train(agent, env, 12_000).table, np.array(expected)
    if epsilon == 0:  # it no longer tries the worse actions
        table, expected = table.max(1), expected.max(1)
    np.testing.assert_allclose(table, expected, atol=0.03)


@pytest.mark.parametrize(
    ("name", "actions", "options", "message"),
    [
        ("DQN", BOX, {}, "would fit: a2c, cem, crossq, ddpg, ppo, rpo, sac, td3, tqc, trpo, xqc"),
        ("SAC", None, {}, "would fit: a2c, cem, ddqn, dqn, ppo, pqn, qrdqn, rainbow, trpo"),
        ("QLearning", None, {}, "discrete observations"),
        ("DQN", spaces.MultiBinary(20), {}, "1,048,576 are too many"),
        ("DQN", None, {"noise": "rltool.noises.GaussianNoise"}, "noise=epsilon_greedy"),
        ("TD3", BOX, {"noise": "rltool.noises.EpsilonGreedy"}, "noise=gaussian"),
        ("TD3", BOX, {"target_noise": {"sdt": 1}}, "Did you mean std"),
        ("SAC", BOX, {"noise": "rltool.noises.GaussianNoise"}, "SAC takes no noise"),
        ("SAC", BOX, {"learn_temperature": False, "target_entropy": 0}, "learn_temperature"),
        ("DQN", None, {"tau": 0.1, "target_interval": 10}, "Set one of them to null"),
        ("DQN", None, {"recurrent": True}, "DQN cannot be recurrent"),
        ("DQN", None, {"memory": {"memory_size": 10**12}}, "memory.memory_size"),
        ("DQN", None, {"preprocessor": {"values": {"clip": 1}}}, "does not scale its values"),
    ],
)
def test_what_makes_no_sense_is_refused(name, actions, options, message):
    with pytest.raises(UsageError, match=message):
        small_agent(name, Echo(action_space=actions), **options)


def test_a_table_takes_no_memory_and_no_network():
    with pytest.raises(UsageError, match="takes no memory"):
        small_agent("SARSA", Probes(), memory={"memory_size": 5})
    with pytest.raises(UsageError, match="model=table"):
        small_agent("SARSA", Probes(), model="rltool.models.MLP")
    with pytest.raises(UsageError, match="takes one array"):
        frames = {"_target_": "rltool.memories.FrameMemory", "history_len": 2}
        DQN(spaces.Dict(a=BOX), spaces.Discrete(2), memory=frames)


@pytest.mark.parametrize("change", ["memory", "gamma"])
def test_a_compiled_gather_follows_a_new_memory_or_discount(change):
    errors = []
    for backend in ("eager", "native"):
        env = gymnasium.make("CartPole-v1")
        agent = small_agent("DQN", env, backend=backend)
        learn_rounds(agent, env, 10)
        if change == "memory":
            agent.memory = copy.deepcopy(agent.memory)
            agent.memory["reward"].fill_(1000)
        else:
            agent.settings.gamma = 0.0
        agent.timesteps += 4
        errors.append(agent.learn()["value/td_error"])
    assert errors[0] == pytest.approx(errors[1], rel=1e-4)
