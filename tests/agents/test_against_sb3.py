"""Given the same weights, batch and noise, an update agrees with Stable-Baselines3's."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from sb3_contrib.common.torch_layers import BatchRenorm1d
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from rltool import agents
from rltool.backends import make_backend
from rltool.models.layers import BatchRenorm
from rltool.rollouts import collect_rollouts

pytestmark = pytest.mark.parametrize("backend", ["eager", "native"])
BATCH = 32


def pair_up(ours, *theirs):
    linear = [m for part in theirs for m in part.modules() if isinstance(m, torch.nn.Linear)]
    return list(zip(ours.parameters(), [p for m in linear for p in m.parameters()], strict=True))


@torch.no_grad()
def copy_over(pairs):
    for ours, theirs in pairs:
        theirs.copy_(ours)


def assert_same(pairs, atol=2e-6):
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=atol)


def peer(name, env, **options):
    library = sb3_contrib if name in ("TQC", "CrossQ", "QRDQN") else sb3
    model = getattr(library, name)("MlpPolicy", env, device="cpu", **options)
    model.set_logger(Logger(None, []))
    return model


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("name", ["PPO", "A2C"])
def test_advantages_loss_and_weights(name, env_id, backend):
    env, steps = gymnasium.make(env_id, max_episode_steps=25), 128
    ours_only = (
        {"epochs": 3, "batch_size": steps} if name == "PPO" else {"normalize_advantages": False}
    )
    agent = getattr(agents, name)(
        env.observation_space,
        env.action_space,
        seed=0,
        backend=backend,
        preprocessor="none",
        learn_step=steps,
        entropy_weight=0.01,
        gae_lambda=0.95,
        learning_rate=1e-2,
        **ours_only,
    )
    adam = {"use_rms_prop": False}
    theirs_only = {"n_epochs": 3, "batch_size": steps} if name == "PPO" else adam
    model = peer(
        name, env, n_steps=steps, ent_coef=0.01, gae_lambda=0.95, learning_rate=1e-2, **theirs_only
    )
    policy = model.policy
    pairs = pair_up(agent.policy.network, policy.mlp_extractor.policy_net, policy.action_net)
    pairs += pair_up(agent.critic, policy.mlp_extractor.value_net, policy.value_net)
    if env_id == "Pendulum-v1":
        pairs.append((agent.policy.head.log_std, policy.log_std))
    copy_over(pairs)

    collect_rollouts(agent, env)
    memory, buffer = agent.memory, model.rollout_buffer
    assert memory["truncated"].any()
    started = True
    with torch.no_grad():
        for t in range(steps):
            observation, action = memory["observation"][t], memory["action"][t]
            value, log_prob, _ = policy.evaluate_actions(
                observation, action if env_id == "Pendulum-v1" else action[0]
            )
            next_value = policy.predict_values(memory["next_observation"][t])
            # Stable-Baselines3's collector adds the value that a time limit cut off to the reward.
            cut_off = memory["truncated"][t] & ~memory["terminated"][t]
            reward = memory["reward"][t] + 0.99 * next_value[0] * cut_off
            buffer.add(
                observation.numpy(), action.numpy(), reward.numpy(), started, value, log_prob
            )
            started = (memory["terminated"][t] | memory["truncated"][t]).numpy()
    buffer.compute_returns_and_advantage(next_value, started)
    advantages = agent.take_rollout()[0].advantage
    np.testing.assert_allclose(advantages, buffer.advantages[:, 0], rtol=1e-4, atol=1e-4)

    metrics = agent.learn()
    model.train()
    logged = model.logger.name_to_value
    policy_loss = logged["train/policy_gradient_loss" if name == "PPO" else "train/policy_loss"]
    assert metrics["loss/policy"] == pytest.approx(policy_loss, rel=1e-3, abs=1e-5)
    assert metrics["loss/value"] == pytest.approx(logged["train/value_loss"], rel=1e-4)
    assert metrics["policy/entropy"] == pytest.approx(-logged["train/entropy_loss"], rel=1e-4)
    assert_same(pairs, atol=2e-5)


def replaying(name, env_id, backend, ours, theirs):
    """Both agents, and one minibatch: ours as `update` takes it, theirs in their memory's place."""
    env = gymnasium.make(env_id)
    agent = getattr(agents, name)(
        env.observation_space,
        env.action_space,
        seed=0,
        backend=backend,
        preprocessor="none",
        model={"hidden": [16, 16]},
        batch_size=BATCH,
        learning_rate=1e-3,
        **ours,
    )
    model = peer(
        name,
        env,
        learning_rate=1e-3,
        buffer_size=10,
        **theirs | {"policy_kwargs": {"net_arch": [16, 16], **theirs.get("policy_kwargs", {})}},
    )
    collect_rollouts(agent, env, 200)
    batch = agent.memory.sample(1, BATCH, np.random.default_rng(0), 0.99)
    batch["discount"][0, ::5] = 0
    names = ("action", "reward", "discount", "observation", "next_observation")
    action, reward, discount, observation, reached = (
        torch.tensor(batch[name][0]) for name in names
    )
    done = (discount == 0).float()[:, None]
    samples = ReplayBufferSamples(observation, action, reached, done, reward[:, None])
    model.replay_buffer.sample = lambda *args, **kwargs: samples
    return agent, model, [batch[name] for name in names]


@torch.no_grad()
def set_targets_apart(targets):
    generator = torch.Generator().manual_seed(0)
    for weight in targets.parameters():
        weight += 0.1 * torch.randn(weight.shape, generator=generator)


def test_qrdqn(backend):
    policy = {"n_quantiles": 25, "optimizer_class": torch.optim.Adam}
    theirs = {"policy_kwargs": policy, "max_grad_norm": 10}
    agent, model, batch = replaying("QRDQN", "CartPole-v1", backend, {}, theirs)
    set_targets_apart(agent.targets)
    pairs = []
    for ours, net in [(agent.q, model.quantile_net), (agent.target_q, model.quantile_net_target)]:
        *hidden, weight, bias = pair_up(ours.networks[0], net)
        # Their outputs run through the actions within each quantile, and ours the other way.
        by_action = [
            (own.unflatten(0, (2, 25)), other.unflatten(0, (25, 2)).transpose(0, 1))
            for own, other in (weight, bias)
        ]
        pairs += [(own.detach(), other.detach()) for own, other in [*hidden, *by_action]]
    copy_over(pairs)
    for _ in range(3):
        loss = agent.update(batch)["loss/total"]
        model.train(1, BATCH)
        assert loss.item() == pytest.approx(model.logger.name_to_value["train/loss"], rel=1e-4)
    assert_same(pairs)


def test_dqn(backend):
    agent, model, batch = replaying("DQN", "CartPole-v1", backend, {}, {})
    set_targets_apart(agent.targets)
    pairs = pair_up(agent.policy.network, model.q_net) + pair_up(agent.targets, model.q_net_target)
    copy_over(pairs)
    for _ in range(3):
        loss = agent.update(batch)["loss/total"]
        model.train(1, BATCH)
        assert loss.item() == pytest.approx(model.logger.name_to_value["train/loss"], rel=1e-4)
    assert_same(pairs)


@pytest.mark.parametrize("name", ["TD3", "DDPG"])
def test_td3_and_ddpg(name, backend, monkeypatch):
    agent, model, batch = replaying(name, "Pendulum-v1", backend, {}, {})
    set_targets_apart(agent.targets)
    pairs = pair_up(agent.policy.network, model.actor) + pair_up(agent.critics, model.critic)
    pairs += pair_up(agent.targets, model.actor_target, model.critic_target)
    copy_over(pairs)
    if name == "TD3":
        noise = agent.target_noise.sample()
        assert 0.1 < noise.std() < 0.3
        agent.target_noise.sample = lambda: noise
        monkeypatch.setattr(torch.Tensor, "normal_", lambda *args: torch.tensor(noise))
    for _ in range(4):
        loss = agent.finish_epoch(agent.update(batch))["loss/total"]
        model.train(1, BATCH)
        assert loss == pytest.approx(model.logger.name_to_value["train/critic_loss"], rel=1e-4)
    assert_same(pairs)


def weights_and_statistics(*networks):
    """Of either library's networks, in the same order."""
    tensors = []
    for layer in (each for network in networks for each in network.modules()):
        if isinstance(layer, torch.nn.Linear):
            tensors += [layer.weight, layer.bias]
        elif isinstance(layer, torch.nn.BatchNorm1d):
            tensors += [layer.weight, layer.bias, layer.running_mean, layer.running_var]
        elif isinstance(layer, BatchRenorm1d):
            tensors += [layer.scale, layer.bias, layer.ra_mean, layer.ra_var]
    return tensors


def pair_soft_agents(agent, model):
    *body, last = agent.policy.network
    ours = weights_and_statistics(*body, agent.critics)
    theirs = weights_and_statistics(model.actor.latent_pi, model.critic)
    for row, layer in enumerate([model.actor.mu, model.actor.log_std]):
        ours += [last.weight[row : row + 1], last.bias[row : row + 1]]
        theirs += [layer.weight, layer.bias]
    if hasattr(model, "critic_target"):
        set_targets_apart(agent.targets)
        ours += weights_and_statistics(agent.targets)
        theirs += weights_and_statistics(model.critic_target)
    ours.append(agent.log_temperature[0][None])
    theirs.append(model.log_ent_coef)
    return [(one.detach(), other) for one, other in zip(ours, theirs, strict=True)]


# The order in which the peer samples actions, over the updates that move the policy once.
@pytest.mark.parametrize(
    ("name", "order"),
    [("SAC", ["now", "next"]), ("TQC", ["now", "next"]), ("CrossQ", ["next"] * 3 + ["now"])],
)
def test_sac_and_its_kin(name, order, backend, monkeypatch):
    agent, model, batch = replaying(name, "Pendulum-v1", backend, {}, {})
    pairs = pair_soft_agents(agent, model)
    copy_over(pairs)

    noise = np.random.default_rng(0).standard_normal((1, 2, BATCH, 1), np.float32)
    agent.policy.head.draw = lambda *args: noise
    by_name = dict(zip(("next", "now"), torch.tensor(noise[0]), strict=True))
    draws = [by_name[each] for each in order * 3]
    monkeypatch.setattr(
        torch.distributions.normal, "_standard_normal", lambda *a, **k: draws.pop(0)
    )
    while draws:
        results = agent.finish_epoch(agent.update(batch))
        model.train(1, BATCH)
        logged = model.logger.name_to_value
        assert results["loss/critic"] == pytest.approx(logged["train/critic_loss"], rel=1e-4)
        if "loss/policy" in results:
            assert results["loss/policy"] == pytest.approx(logged["train/actor_loss"], rel=1e-3)
    assert_same(pairs, atol=1e-5)
    assert agent.log_temperature[0].item() == pytest.approx(-0.003, abs=1e-4)


@pytest.mark.parametrize("name", ["TQC", "CrossQ"])
def test_the_defaults_are_sb3_contribs(name, backend):
    env = gymnasium.make("Pendulum-v1")
    agent = getattr(agents, name)(env.observation_space, env.action_space, backend=backend)
    model = peer(name, env, buffer_size=10)
    for setting in ("gamma", "learning_rate", "learning_starts", "batch_size"):
        assert getattr(agent.settings, setting) == getattr(model, setting)
    assert agent.settings.policy_delay_updates == getattr(model, "policy_delay", 1)


@pytest.mark.parametrize(("spread", "offset"), [(1.5, 1.0), (20.0, 9.0)])  # within limits, beyond
def test_batch_renormalization_after_its_warm_up(spread, offset, backend):
    ours, theirs = BatchRenorm(3), BatchRenorm1d(3)
    ours.num_batches_tracked += theirs.warmup_steps
    theirs.steps += theirs.warmup_steps

    def outputs_and_gradient(layer, values):
        values = values.clone().requires_grad_()
        outputs = layer(values)
        return outputs.detach(), torch.autograd.grad(outputs.tanh().sum(), values)[0]

    step = make_backend(backend, torch.device("cpu")).compile(partial(outputs_and_gradient, ours))
    batches = torch.randn(3, 16, 3, generator=torch.Generator().manual_seed(0))
    for values in offset + spread * batches:
        # The two add their epsilon in different places.
        expected = outputs_and_gradient(theirs, values)
        torch.testing.assert_close(step(values), expected, rtol=2e-3, atol=5e-3)
