import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rltool.agents import CEM, PPO, TRPO
from rltool.agents.base.minibatches import Minibatches
from rltool.agents.cem import Steps
from rltool.errors import UsageError
from rltool.rollouts import collect_rollouts
from tests.agents.kit import copies, learn_rounds, small_agent, weights
from tests.envs.fakes import Counter, Echo


class Ends(Counter):
    """Pays 1 for each of its steps, and `later` from the second episode on."""

    def __init__(self, end, later=1.0, length=1):
        super().__init__(length, end)
        self.later, self.episodes = later, 0

    def reset(self, **options):
        self.episodes += 1
        return super().reset(**options)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 1.0 if self.episodes == 1 else self.later, *rest


def first_target(name, env, **models):
    """With a critic that gives -5 after a reset and 5 one step on."""
    critic = nn.Linear(1, 1)
    critic.weight.data.fill_(10), critic.bias.data.fill_(-5)
    models = models or {"policy": nn.Linear(1, 2), "value": critic}
    agent = small_agent(name, env, models=models, gamma=0.9, gae_lambda=1.0, preprocessor="none")
    collect_rollouts(agent, env, 4)
    return agent.take_rollout()[0].value_target[0].item()


@pytest.mark.parametrize("later", [1.0, 100.0])
@pytest.mark.parametrize(("end", "target"), [("truncated", 5.5), ("terminated", 1), ("both", 1)])
@pytest.mark.parametrize("name", ["PPO", "A2C", "TRPO"])
def test_a_time_limit_is_a_boundary_but_no_terminal_state(name, end, target, later):
    assert first_target(name, Ends(end, later)) == pytest.approx(target)


class StepCounter(nn.Module):
    """Every output is the number of observations that it has seen in this episode."""

    carry_size = 1

    def __init__(self, outputs):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(outputs))

    def forward(self, features, first, carry):
        counts = []
        for starts in first:
            carry = carry * ~starts[:, None] + 1
            counts.append(carry)
        return torch.cat(counts) * self.gain, carry


def test_a_recurrent_critic_bootstraps_with_the_carry_from_before_the_reset():
    # The final observation is the third that it sees: 1 + 0.9 * (1 + 0.9 * 3).
    env = Ends("truncated", length=2)
    target = first_target("PPO", env, policy=StepCounter(2), value=StepCounter(1))
    assert target == pytest.approx(4.33)


def test_the_critics_carry_goes_on_from_one_rollout_to_the_next():
    env = Counter(length=5)
    models = {"policy": StepCounter(2), "value": StepCounter(1)}
    agent = small_agent("PPO", env, models=models, preprocessor="none", learning_rate=1e-12)
    collect_rollouts(agent, env, 3)
    agent.learn()
    collect_rollouts(agent, env, 4)
    assert agent.take_rollout()[0].value.tolist() == [4, 5, 1, 2]


@pytest.mark.parametrize("steps", [1, 65])
def test_a_rollout_that_leaves_one_sample_over_stays_finite(steps):
    env = gymnasium.make("CartPole-v1")
    agent = PPO(env.observation_space, env.action_space, learn_step=steps, batch_size=64, seed=0)
    metrics = learn_rounds(agent, env, 2)
    assert np.isfinite(list(metrics.values())).all()
    assert weights(agent).isfinite().all()


@pytest.mark.parametrize("seed", range(20))
def test_an_epoch_holds_each_valid_step_once_in_whole_sequences(seed):
    random = np.random.default_rng(seed)
    time, rows, length, width = random.integers(1, [20, 5, 6, 5]).tolist()
    valid = random.random((time, rows)) < 0.8
    valid[0, 0] = True
    steps = torch.arange(time * rows)
    minibatches = Minibatches(valid, length * width, length)
    ((dealt, _, mask),) = minibatches.epochs(Steps(steps, []), random, 1)
    assert sorted(dealt[mask > 0]) == valid.ravel().nonzero()[0].tolist()
    assert mask.any(1).all()
    strides = np.diff(dealt.reshape(-1, length, width), axis=1)
    assert (strides[mask.reshape(-1, length, width)[:, 1:] > 0] == rows).all()


@pytest.mark.parametrize(("target_kl", "updates"), [(None, 20), (1e-7, 2)])
def test_the_kl_stop_ends_the_epochs(target_kl, updates):
    env = gymnasium.make("CartPole-v1")
    agent = small_agent(
        "PPO", env, epochs=10, batch_size=16, target_kl=target_kl, learning_rate=0.01
    )
    learn_rounds(agent, env, 1)
    assert agent.updates == updates


def test_rpo_disturbs_the_mean_during_updates_only():
    env = gymnasium.make("Pendulum-v1")
    agents = [
        small_agent(name, env, learning_rate=1e-12, learn_step=2048, initial_log_std=0)
        for name in ("PPO", "RPO")
    ]
    actions, metrics = [], []
    for agent in agents:
        collect_rollouts(agent, env)
        actions.append(agent.memory["action"].clone())
        metrics.append(agent.learn())
    assert torch.equal(*actions)
    assert [each["policy/clip_fraction"] > 0.2 for each in metrics] == [False, True]
    # The weights have not moved, and the KL stop and scheduler must be told so.
    assert [each["policy/kl"] for each in metrics] == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("max_kl", [0.001, 0.05])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_trpo_moves_as_far_as_its_bound_allows_and_no_further(env_id, max_kl):
    env = gymnasium.make(env_id)
    spaces = env.observation_space, env.action_space
    agent = TRPO(*spaces, seed=0, max_kl=max_kl, damping=0.001, preprocessor="none", learn_step=256)

    def distribution(observations):
        output = agent.policy.network(observations).detach()
        if env_id == "CartPole-v1":
            return torch.distributions.Categorical(logits=output)
        return torch.distributions.Normal(output, agent.policy.head.log_std.detach().exp())

    for _ in range(4):
        collect_rollouts(agent, env)
        observations = agent.memory["observation"][:, 0].clone()
        before = distribution(observations)
        agent.learn()
        moved = torch.distributions.kl_divergence(before, distribution(observations)).mean()
        assert 0.25 * max_kl < moved <= max_kl * 1.0001


def test_cem_imitates_the_best_episodes_and_keeps_the_running_ones():
    lengths = iter([2, 3, 5])  # which pay 3, 6 and 15
    env = copies(lambda: Counter(next(lengths)), 3)
    agent = CEM(spaces.Box(0, 5, (1,)), env.action_space, num_envs=3, episodes=6, quantile=0.7)
    collect_rollouts(agent, env, 5)
    assert agent.learn() == {}  # four episodes have ended
    collect_rollouts(agent, env, 2)
    agent._compiled_step.scan, scan, seen = (
        lambda *a: seen.append(a) or scan(*a),
        agent._compiled_step.scan,
        [],
    )
    assert agent.learn()["policy/elite_return"] == 6
    (observations,), mask = seen[0][0].observation, seen[0][0].mask
    assert sorted(observations[..., 0][mask > 0].tolist()) == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 4]
    assert sorted(agent.memory["observation"][agent.memory["valid"]][:, 0].tolist()) == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("PPO", {"noise": "rltool.noises.GaussianNoise"}, "PPO takes no noise"),
        ("PPO", {"memory": {"n_step": 3}}, "n-step returns"),
        ("CEM", {"memory": {"priorities": True}}, "priorities"),
        ("PPO", {"memory": {"recency": 1}}, "recency"),
        ("PPO", {"memory": {"memory_size": 7}}, "must equal agent.learn_step"),
        ("PPO", {"sequence_length": 4}, "is for a recurrent model"),
        ("PPO", {"gsde_steps": 4}, "is for continuous actions"),
        ("PPO", {"mean_noise": 0.5}, "is for continuous actions"),
        ("PPO", {"gama": 0.5}, "Did you mean gamma"),
        ("PPO", {"model": "rltool.models.CNN"}, "needs an image"),
        ("PPO", {"model": "rltool.models.Table"}, "must map"),
        ("PPO", {"model": "rltool.models.MLP", "recurrent": True}, "the model is not"),
        ("RPO", {}, "would fit: a2c, cem, ddqn, dqn, ppo, pqn, qrdqn, rainbow, trpo"),
        ("A2C", {"scheduler": "rltool.schedulers.KLAdaptive"}, "kl_adaptive"),
        ("TRPO", {"shared_network": True}, "cannot share"),
        ("TRPO", {"recurrent": True}, "TRPO cannot be recurrent"),
        ("CEM", {"recurrent": True}, "CEM cannot be recurrent"),
    ],
)
def test_what_makes_no_sense_is_refused(name, options, message):
    with pytest.raises(UsageError, match=message):
        small_agent(name, Echo(), **options)


def test_a_rate_that_follows_the_divergence_stands_still_while_only_the_critic_learns():
    env = Echo()
    agent = small_agent("PPO", env, critic_warmup=32, scheduler="rltool.schedulers.KLAdaptive")
    assert learn_rounds(agent, env, 1)["train/learning_rate"] == agent.settings.learning_rate
    assert learn_rounds(agent, env, 1)["train/learning_rate"] > agent.settings.learning_rate


BOUNDED, UNBOUNDED = spaces.Box(0, 9, (2,)), spaces.Box(-np.inf, np.inf, (2,))


@pytest.mark.parametrize(
    ("actions", "options", "spread"),
    [
        (BOUNDED, {}, 0.497),
        (BOUNDED, {"initial_log_std": 0}, 1),
        (BOUNDED, {"gsde_steps": 4}, 1),
        (UNBOUNDED, {}, 1),
    ],
)
def test_ppos_first_spread_follows_the_actions(actions, options, spread):
    agent = PPO(spaces.Box(-1, 1), actions, **options)
    assert agent.policy.head.log_std.exp().mean().item() == pytest.approx(spread, abs=1e-3)


@pytest.mark.parametrize(
    ("actions", "options", "weight"),
    [
        (spaces.Discrete(2), {}, 0.01),
        (spaces.Discrete(2), {"entropy_weight": 0}, 0),
        (BOUNDED, {}, 0),
    ],
)
def test_ppos_entropy_bonus_follows_the_actions(actions, options, weight):
    assert PPO(spaces.Box(-1, 1), actions, **options).settings.entropy_weight == weight
