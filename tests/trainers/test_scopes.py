import copy
import json

import gymnasium
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rltool
from rltool.cli import main
from rltool.config.jobs import compose_job
from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.runs import RunDirectory
from rltool.trainers import (
    ParallelTrainer,
    SequentialTrainer,
    StepTrainer,
    complete_config,
    evaluate_checkpoint,
    train,
)
from tests.agents.kit import copies, small_agent, weights
from tests.envs.fakes import Counter


class Paying(Counter):
    """Pays `wage` times what a counter does, and counts the frames that it draws."""

    def __init__(self, wage=1):
        super().__init__()
        self.wage, self.frames = wage, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, self.wage * reward, *rest

    def render(self):
        self.frames += 1


def agents_for(env, names, scopes, **options):
    return [
        small_agent(name, env, num_envs=scope, seed=seed, **options)
        for seed, (name, scope) in enumerate(zip(names.split(), scopes, strict=True))
    ]


def test_each_agent_has_its_own_envs_pace_curves_and_checkpoints(tmp_path):
    env = wrap_env([Paying(1), Paying(10), Paying(10)])
    ppo, dqn = agents = agents_for(env, "PPO DQN", [1, 2])
    with RunDirectory(tmp_path) as run:
        trainer = SequentialTrainer(env, agents, {"timesteps": 192}, scopes=[1, 2], run=run)
        summary = trainer.train()
    assert [(a.timesteps, a.budget, a.updates) for a in agents] == [(64, 64, 4), (128, 128, 24)]
    assert (summary["timesteps"], summary["agents"]["dqn"]["updates"]) == (192, 24)
    for name, agent, score in [("ppo", ppo, 6), ("dqn", dqn, 60)]:
        lines = map(json.loads, (tmp_path / name / "metrics.jsonl").read_text().splitlines())
        assert {line["episode/return"] for line in lines if "episode/return" in line} == {score}
        loaded = rltool.load_policy(tmp_path / name)._policy.state_dict()
        torch.testing.assert_close(loaded, agent.policy.state_dict())
    assert [result.returns[:3] for result in trainer.eval()] == [[6, 60, 60]] * 2


def test_a_shared_memory_keeps_counts_and_n_step_windows_right():
    env, memory = wrap_env([Paying(1), Paying(10), Paying(100)]), RandomMemory(50, 3, n_step=2)
    agents = agents_for(env, "DQN DDQN", [1, 2], memory=memory, preprocessor="standard")
    SequentialTrainer(env, agents, {"timesteps": 180}).train()
    assert (len(memory), [agent.timesteps for agent in agents]) == (150, [60, 120])
    assert [agent.updates for agent in agents] == [7, 22]
    batch = memory.sample(1, 500, np.random.default_rng(0), 0.5)
    found = set(zip(batch["observation"].ravel(), batch["reward"].ravel(), strict=True))
    windows = [(0, 2), (1, 3.5), (2, 3)]
    assert found == {(start, wage * sum_) for start, sum_ in windows for wage in (1, 10, 100)}


def test_a_scope_counts_no_step_that_its_envs_spend_on_a_reset():
    env = gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point")
    agents = agents_for(env, "DQN DQN", [1, 2], learning_starts=1000)
    SequentialTrainer(env, agents, {"timesteps": 300}).train()
    for agent in agents:
        assert agent.timesteps == len(agent.memory) < agent.memory.steps * agent.num_envs


def cart_poles(trainer_class, timesteps=400):
    env = copies(lambda: gymnasium.make("CartPole-v1"), 4)
    agents = agents_for(env, "PPO DQN DDQN", [2, 1, 1])
    cfg = {"timesteps": timesteps, "eval_episodes": 1, "eval_interval": 150}
    return trainer_class(env, agents, cfg, evaluation_env=gymnasium.make("CartPole-v1"))


def outcome(trainer, summary):
    kept = ("timesteps", "updates", "mean_return", "best_return")
    facts = [[each[key] for key in kept] for each in summary["agents"].values()]
    return facts, [weights(agent).tolist() for agent in trainer.agents]


def test_all_three_trainers_give_the_same_results():
    sequential, parallel, step = map(cart_poles, (SequentialTrainer, ParallelTrainer, StepTrainer))
    expected = outcome(sequential, sequential.train())
    assert outcome(parallel, parallel.train()) == expected
    rewards = [step.train()[1].tolist() for _ in range(100)]
    assert (outcome(step, step.summary), rewards) == (expected, [[1] * 4] * 100)
    with pytest.raises(UsageError, match="All 400 timesteps are done"):
        step.train()


def test_a_run_goes_on_exactly_from_the_state_between_two_steps():
    unbroken, resumed = cart_poles(StepTrainer), cart_poles(StepTrainer)
    for _ in range(45):
        unbroken.train()
    resumed.train()
    resumed.env.restore(unbroken.env.snapshot())
    resumed.load_state_dict(json.loads(json.dumps(unbroken.state_dict())))
    for ours, theirs in zip(resumed.agents, unbroken.agents, strict=True):
        ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
        ours.memory.load_state_dict(theirs.memory.state_dict())
    for _ in range(55):
        unbroken.train(), resumed.train()
    assert outcome(resumed, resumed.summary) == outcome(unbroken, unbroken.summary)


def test_step_by_step_evaluation_learns_nothing_and_breaks_no_transition():
    env = wrap_env([Paying(), Paying()])
    agents = agents_for(env, "DQN DQN", [1, 1])
    trainer = StepTrainer(env, agents)
    trainer.train()
    steps = [trainer.eval() for _ in range(4)]
    assert [(s[0][1, 0], s[2][1]) for s in steps] == [(1, False), (2, False), (3, True), (1, False)]
    trainer.train()
    memory = agents[1].memory
    assert memory["observation"].flatten().tolist() == [0, 0]
    assert (memory["truncated"].flatten().tolist(), trainer.timesteps) == ([True, False], 4)


def test_an_error_in_a_learning_thread_ends_the_run():
    trainer = cart_poles(ParallelTrainer)
    agent, learn = trainer.agents[2], trainer.agents[2].learn
    agent.learn = lambda: 1 / 0 if agent.updates > 2 else learn()
    with pytest.raises(ZeroDivisionError):
        trainer.train()


@pytest.mark.parametrize(("headless", "frames"), [(True, (0, 0)), (False, (10, 16))])
def test_only_a_trainer_that_is_not_headless_renders(headless, frames):
    env = Paying()
    cfg = {"timesteps": 10, "headless": headless, "eval_episodes": 2}
    trainer = SequentialTrainer(env, small_agent("DQN", env), cfg)
    trainer.train()
    in_training = env.frames
    assert trainer.eval().returns == [6, 6]
    assert (in_training, env.frames) == frames


def test_evaluations_can_be_watched_in_tensorboard(tmp_path):
    pytest.importorskip("pygame")
    trainer = {"timesteps": 16, "eval_episodes": 1, "eval_max_episode_steps": 3, "eval_video": True}
    train({"run_dir": tmp_path, "trainer": trainer})
    (image,) = EventAccumulator(str(tmp_path)).Reload().Images("eval/video")
    assert (image.step, image.encoded_image_string[:3]) == (16, b"GIF")


def test_mistakes_are_refused_before_any_step():
    env = copies(Counter, 3)
    pair = agents_for(env, "DQN DQN", [1, 2])
    sharing = agents_for(env, "DQN DQN", [1, 2], memory=RandomMemory(9, 3))
    narrow = agents_for(env, "DQN DQN", [1, 2], memory=RandomMemory(9, 2))
    on_policy = agents_for(env, "PPO PPO PPO", [1, 1, 1], memory=RandomMemory(32))
    for message, mistake in {
        "add up to the env's 3": lambda: SequentialTrainer(env, pair, scopes=[1, 1]),
        "with num_envs=2": lambda: SequentialTrainer(env, pair, scopes=[2, 1]),
        "cannot be split equally": lambda: SequentialTrainer(env, on_policy[:2]),
        "listed twice": lambda: SequentialTrainer(env, pair[:1] * 3),
        "Did you mean timesteps": lambda: SequentialTrainer(env, pair, {"timestep": 1}),
        "needs an evaluation_env": lambda: SequentialTrainer(env, pair, {"eval_video": True}),
        "agents must be an agent": lambda: SequentialTrainer(env, []),
        "Make it with num_envs=3": lambda: SequentialTrainer(env, narrow),
        "Only off-policy agents": lambda: SequentialTrainer(env, on_policy),
        "cannot share a memory": lambda: ParallelTrainer(env, sharing),
    }.items():
        with pytest.raises(UsageError, match=message):
            mistake()


EXPERIMENT = "experiment=sac-td3-ddpg"


def test_the_shipped_experiment_leaves_a_run_for_each_agent(tmp_path, capfd):
    words = ["trainer.timesteps=40", "trainer.eval_episodes=1", "agents.td3.scope=2"]
    words += ["trainer.eval_interval=0", "trainer=parallel", f"run_dir={tmp_path}"]
    assert main(["train", EXPERIMENT, *words]) == 0
    assert f"checkpoint={tmp_path}/ddpg" in capfd.readouterr().out
    agents = json.loads((tmp_path / "summary.json").read_text())["agents"]
    assert {name: each["timesteps"] for name, each in agents.items()} == {
        "sac": 10,
        "td3": 20,
        "ddpg": 10,
    }
    assert len({each["seed"] for each in agents.values()}) == 3
    result = evaluate_checkpoint(tmp_path / "td3", episodes=1)
    assert result.mean_return == pytest.approx(agents["td3"]["mean_return"])


def test_a_complete_config_of_several_agents_stays_as_it_is():
    config = compose_job([EXPERIMENT, "agents.td3.agent.gamma=0.5"]).config
    assert complete_config(config) == config
    assert [each["agent"]["gamma"] for each in config["agents"].values()] == [0.98, 0.5, 0.98]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("env.num_envs=4", "add up to the env's 4"),
        ("agents.sac.scope=null", "every one of the agents a scope"),
        ("agent.gamma=0.9", "agents.sac.agent.NAME"),
        ("model=lstm", "model applies to none"),
        ("agents.td3.agent.gama=1", "In agents.td3: There is no setting agent.gama"),
        ("agents.other.scope=1", "In agents.other: agent needs a _target_"),
        ("env=CartPole-v1", "In agents.sac: SAC needs continuous"),
        ("trainer._target_=rltool.trainers.StepTrainer", "in Python"),
    ],
)
def test_mistakes_in_an_experiment_are_named(word, message):
    with pytest.raises(UsageError, match=message):
        compose_job([EXPERIMENT, word])
