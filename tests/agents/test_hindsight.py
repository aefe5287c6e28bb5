"""Agents with memory=hindsight, from Python and from the command line."""

import shlex
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import TransformReward

import rltool
from rltool.agents.base.learner import shipped
from rltool.agents.base.off_policy import OffPolicyAgent
from rltool.cli import main
from rltool.errors import UsageError
from rltool.memories import HindsightMemory
from rltool.trainers import SequentialTrainer
from rltool.trainers.setup.job import train as train_config
from tests.agents.kit import copies, small_agent, train, weights
from tests.memories.goal_envs import BitFlip, Reach
from tests.resume.kit import assert_same_run, cut_short

ENVS, HERE = "tests.memories.goal_envs", "tests.agents.test_hindsight"
MEMORY = {"_target_": "rltool.memories.HindsightMemory", "memory_size": 500}
QUICK = {"backend": "eager", "learning_starts": 32, "batch_size": 16}


class Costly(Reach):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - float(action @ action), *rest


class Unpaid(Reach):
    compute_reward = None


class OnePairOnly(Reach):
    def compute_reward(self, achieved_goal, desired_goal, info):
        (x, y), (goal_x, goal_y) = achieved_goal, desired_goal
        return float(np.hypot(x - goal_x, y - goal_y) < self.radius)


def success_rate(policy, env, episodes=100):
    successes = 0
    for seed in range(episodes):
        (observation, _), is_over = env.reset(seed=seed), False
        while not is_over:
            observation, _, terminated, truncated, info = env.step(policy.sample(observation))
            is_over = terminated or truncated
        successes += info["is_success"]
    return successes / episodes


@pytest.mark.parametrize(("memory", "least", "most"), [(HindsightMemory, 0.9, 1), (None, 0, 0.1)])
def test_bit_flipping_is_learned_with_hindsight_and_not_without(memory, least, most, tmp_path):
    env = copies(partial(BitFlip, 12), 8)
    settings = {"gamma": 0.9, "learning_rate": 2e-3, "batch_size": 128, "learning_starts": 500}
    settings |= {"updates_per_timestep": 0.25, "target_interval": 50}
    agent = small_agent("DQN", env, memory=memory, model={"hidden": [128]}, **settings)
    train(agent, env, 12_000).save(tmp_path / "agent.safetensors")
    policy = rltool.load_policy(tmp_path / "agent.safetensors")
    assert least <= success_rate(policy, BitFlip(12)) <= most


@pytest.mark.parametrize(
    "kind", sorted({each for each in shipped(OffPolicyAgent) if not each.is_offline}, key=str)
)
def test_every_replay_agent_learns_from_the_new_goals(kind):
    def learned(**memory):
        env = copies(BitFlip if kind.action_kind == "discrete" else Reach, 2)
        agent = small_agent(kind.__name__, env, memory=MEMORY | memory, **QUICK)
        return weights(train(agent, env, 48))

    assert not torch.equal(learned(strategy="future"), learned(strategy="final"))


def test_the_native_backend_learns_what_the_eager_one_does():
    def learned(backend):
        env = copies(Reach, 2)
        agent = small_agent("TD3", env, memory=MEMORY | {"n_step": 2}, backend=backend)
        return weights(train(agent, env, 44))

    torch.testing.assert_close(learned("native"), learned("eager"), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_gymnasiums_vector_envs_give_their_rules(vector):
    env = vector([OnePairOnly] * 2)
    try:
        agent = train(small_agent("SAC", env, memory=MEMORY, **QUICK), env, 48)
        assert agent.memory.sample(1, 500, np.random.default_rng(0), 0.9)["reward"].mean() > 0.1
    finally:
        env.close()


def test_scopes_share_one_memory():
    env, memory = copies(Reach, 2), HindsightMemory(100, num_envs=2)
    agents = [small_agent(name, Reach(), memory=memory, **QUICK) for name in ("SAC", "TD3")]
    SequentialTrainer(env, agents, {"timesteps": 80}).train()
    assert all(agent.updates for agent in agents)


def test_scalers_have_met_the_goals_and_rewards_of_hindsight():
    """No real goal is off the first axis, and at this radius none is reached."""
    env = Reach()
    env.radius = 1e-3
    options = QUICK | {"learning_starts": 600, "preprocessor": "standard"}
    agent = train(small_agent("SAC", env, memory=MEMORY, **options), env, 601)
    assert not agent.memory["reward"].any()
    batch = agent.memory.sample(1, 1000, np.random.default_rng(0), 0.9)
    seen = [torch.as_tensor(batch[name][0]) for name in agent.observation_names]
    spread = agent.policy.encoder(seen)[0].std(0)
    assert ((spread > 0.5) & (spread < 2)).all()
    assert 0.1 < agent.reward_scaler.scale < 0.5


@pytest.mark.parametrize("pay", [1e-3, 1e4])
def test_rewards_that_only_hindsight_earns_fit_a_categorical_critics_range(pay):
    env = Reach()
    env.radius = 1e-3
    env.compute_reward = lambda *goals: pay * Reach.compute_reward(env, *goals)
    agent = small_agent("XQC", env, memory=MEMORY, **QUICK | {"learning_starts": 100})
    train(agent, env, 101)
    rewards = agent.memory.sample(1, 200, np.random.default_rng(0), 0.9)["reward"]
    assert 1 < agent.reward_scaler(torch.as_tensor(rewards)).max() <= agent.settings.value_range[1]


@pytest.mark.parametrize(
    "env", [{"num_envs": 1}, {"num_envs": 3}, {"num_envs": 2, "vectorization": "async"}]
)
def test_a_run_resumes_to_the_bit(env, tmp_path):
    config = {
        "backend": "eager",
        "env": {"id": f"{ENVS}:Reach"} | env,
        "agent": {"_target_": "rltool.agents.SAC", "learning_starts": 30, "batch_size": 8},
        "model": {"hidden": [8]},
        "memory": MEMORY | {"memory_size": 14, "strategy": "episode", "priorities": True},
        "preprocessor": "standard",
        "trainer": {"timesteps": 84, "checkpoint_interval": 48, "eval_episodes": 1},
    }
    config["trainer"] |= {"eval_interval": 0, "log_interval": 12}
    train_config(config | {"run_dir": str(tmp_path / "whole")})
    resumed = cut_short(tmp_path / "whole", tmp_path / "resumed")
    train_config(config | {"run_dir": str(resumed), "resume": "auto"})
    assert_same_run(resumed, tmp_path / "whole")


def quick_words(tmp_path):
    words = "backend=eager model.hidden=[8] trainer.timesteps=40 trainer.eval_episodes=1"
    return [*words.split(), "trainer.eval_interval=0", f"run_dir={tmp_path / 'run'}"]


@pytest.mark.parametrize(("name", "agent"), [("BitFlip", "dqn"), ("Reach", "xqc")])
def test_check_suggests_a_command_that_trains_and_exports(name, agent, tmp_path, capsys):
    assert main(["check", f"env={ENVS}:{name}", "steps=200"]) == 0
    words = shlex.split(capsys.readouterr().out.partition("Start with:")[2])
    assert {f"agent={agent}", "memory=hindsight"} <= {*words}
    assert main([*words[1:], *quick_words(tmp_path), "agent.learning_starts=30"]) == 0
    output = tmp_path / "policy.onnx"
    assert main(["export", f"checkpoint={tmp_path / 'run'}", f"output={output}"]) == 0
    assert output.exists()


def test_check_tells_of_a_mismatch_and_the_advice_trains(tmp_path, capsys):
    assert main(["check", f"env={HERE}:Costly", "steps=200"]) == 0
    findings, _, command = capsys.readouterr().out.partition("Start with:")
    assert "memory.extra_reward=keep" in findings
    assert "memory=" not in command
    words = ["train", "agent=sac", f"env={HERE}:Costly", "memory=hindsight", *quick_words(tmp_path)]
    assert main([*words, "agent.learning_starts=30", "memory.extra_reward=keep"]) == 0


def test_a_reward_wrapper_is_refused_before_any_update():
    env = TransformReward(BitFlip(), lambda reward: reward / 10)
    agent = small_agent("DQN", env, memory=MEMORY, **QUICK)
    with pytest.raises(UsageError, match=r"reward was -0\.1, and compute_reward gives -1"):
        train(agent, env, 48)
    assert not agent.updates


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("agent=sac env=Pendulum-v1", "needs observations that are a Dict"),
        (f"agent=ppo env={ENVS}:Reach", "Use an off-policy agent"),
        (f"agent=cem env={ENVS}:Reach", "Use an off-policy agent"),
        (f"agent=sac env={ENVS}:Reach 'env.ignore_keys=[achieved_goal]'", "one array under each"),
        (f"agent=sac env={ENVS}:Reach agent.asymmetric_critic=true", "the critic's own state"),
        (f"agent=sac env={ENVS}:Reach memory.strategy=random", "future"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(words, reason, tmp_path, capsys):
    assert main(["train", *shlex.split(words), "memory=hindsight", *quick_words(tmp_path)]) == 2
    assert reason in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "run").exists()


def test_an_env_without_compute_reward_leaves_no_run_behind(tmp_path):
    with pytest.raises(UsageError, match="this env has none"):
        rltool.train("agent=sac", "memory=hindsight", *quick_words(tmp_path), env=Unpaid)
    assert not (tmp_path / "run").exists()


class Unannounced(Reach):
    compute_terminated = None


@pytest.mark.parametrize(
    ("env", "is_advised"), [(f"{HERE}:Unannounced", True), (f"{ENVS}:Reach", False)]
)
def test_check_finds_that_goals_end_episodes(env, is_advised, capsys):
    assert main(["check", f"env={env}", "steps=600", "env.snapshots=false"]) == 0
    command = capsys.readouterr().out.partition("Start with:")[2]
    assert ("memory.terminal_reward=1.0" in command) == is_advised
