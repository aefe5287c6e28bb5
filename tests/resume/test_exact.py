"""A run that is cut short and resumed is the unbroken run."""

import shutil
from pathlib import Path

import gymnasium
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rltool
from rltool.agents import DQN, SAC, TD3
from rltool.agents.base.learner import shipped
from rltool.envs import wrap_env
from rltool.memories import RandomMemory
from rltool.runs import RunDirectory
from rltool.trainers import SequentialTrainer, StepTrainer, train
from tests.resume.kit import HERE, assert_same_run, curves_of, cut_short, steps_in, tiny

PENDULUM = {"id": "Pendulum-v1", "max_episode_steps": 13}
LAKE = {"id": "FrozenLake-v1"}
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))
REPLAY = {"learning_starts": 20, "batch_size": 4, "updates_per_timestep": 0.3}
ROLLOUT = {"learn_step": 10}
CONNECT_FOUR = {
    "id": "pettingzoo/classic/connect_four_v3",
    "wrappers": ["FlattenObservation", {"_target_": "FrameStackObservation", "stack_size": 2}],
    "pool_size": 2,
}


def case(algorithm, settings, env=None, **sections):
    for kind, module in {"model": "models", "noise": "noises", "scheduler": "schedulers"}.items():
        if isinstance(sections.get(kind), str):
            sections[kind] = {"_target_": f"rltool.{module}.{sections[kind]}"}
    agent = {"_target_": f"rltool.agents.{algorithm}", **settings}
    return {"agent": agent, "env": env or {}, **sections}


FRAMES = {"_target_": "rltool.memories.FrameMemory", "history_len": 3, "max_size": 30}
MOTIONS = {"discriminator_updates": 2, "discriminator_batch_size": 4, "replay_size": 30}
PAIR = {
    "sac": {"agent": REPLAY, "model": {"hidden": [8]}},
    "ppo": {"agent": {"learn_step": 7, "epochs": 1}, "model": {"hidden": [8]}},
}
DIAL = {"id": "tests.datasets.kit:Dial", "num_envs": 1}
DIALS_DATA = {"path": str(Path(__file__).parents[1] / "datasets/collected/hdf5-v0")}
OFFLINE = {
    "dataset": DIALS_DATA | {"held_out": 0.5},
    "trainer": {"updates": 120, "timesteps": 100_000},
}
CASES = {
    "ppo": case("PPO", ROLLOUT, scheduler="KLAdaptive"),
    "ppo lstm": case("PPO", ROLLOUT | {"epochs": 1, "sequence_length": 2}, model="LSTM"),
    "ppo gsde": case("PPO", ROLLOUT | {"gsde_steps": 3}, PENDULUM, scheduler="Linear"),
    "ppo async": case("PPO", ROLLOUT, {"vectorization": "async"}),
    "ppo native vector": case("PPO", ROLLOUT, {"vectorization": "native"}),
    "ppo masks": case("PPO", ROLLOUT, {"id": TAXI}),
    "ppo compiled": case(
        "PPO",
        ROLLOUT,
        {"id": "tests.compiled.envs:Counter", "metrics": {"spent": "sum"}, "max_episode_steps": 7}
        | {"kwargs": {"size": 8}},
    ),
    "ppo mujoco": case("PPO", ROLLOUT, {"id": "Hopper-v5"}),
    "ppo cnn": case(
        "PPO", ROLLOUT | {"epochs": 1}, {"id": "tests.agents.probes:Spot"}, model="CNN"
    ),
    "rpo gru": case("RPO", ROLLOUT | {"epochs": 1, "sequence_length": 2}, PENDULUM, model="GRU"),
    "a2c rnn": case("A2C", {"learn_step": 3}, model="RNN", scheduler="Cosine"),
    "ppo gru self-play": case(
        "PPO", ROLLOUT | {"epochs": 1, "sequence_length": 2}, CONNECT_FOUR, model="GRU"
    ),
    "dqn self-play": case("DQN", REPLAY, {"id": "examples/games.py:Nim", "pool_size": 2}),
    "trpo": case("TRPO", ROLLOUT),
    "cem": case("CEM", {"learn_step": 4, "episodes": 3}, {"max_episode_steps": 11}),
    "amp": case("AMP", ROLLOUT | MOTIONS, {"id": f"{HERE}:Mimic"}),
    "dqn prioritized": case("DQN", REPLAY, memory={"priorities": True, "memory_size": 15}),
    "ddqn frames": case("DDQN", REPLAY, memory=FRAMES),
    "dqn in warm-up": case("DQN", REPLAY | {"learning_starts": 70}),
    "rainbow": case("Rainbow", REPLAY),
    "qrdqn masks": case("QRDQN", REPLAY | {"atoms": 4}, {"id": TAXI}),
    "pqn": case("PQN", ROLLOUT, scheduler="Linear"),
    "pqn gru": case("PQN", ROLLOUT | {"epochs": 1, "sequence_length": 2}, model="GRU"),
    "ddpg": case("DDPG", REPLAY, PENDULUM, noise="OrnsteinUhlenbeckNoise"),
    "tqc": case("TQC", REPLAY, PENDULUM),
    "crossq": case("CrossQ", REPLAY, PENDULUM),
    "xqc": case("XQC", REPLAY, PENDULUM),
    "td3 n-step": case("TD3", REPLAY, PENDULUM, memory={"n_step": 3}),
    "sac": case("SAC", REPLAY, PENDULUM, preprocessor={"rewards": "standard"}),
    "sac with data": case("SAC", REPLAY, DIAL, dataset=DIALS_DATA),
    "bc": case("BC", {}, DIAL, **OFFLINE),
    "bc gru": case("BC", {"batch_size": 4, "sequence_length": 2}, DIAL, model="GRU", **OFFLINE),
    "iql": case("IQL", {"batch_size": 4}, DIAL, **OFFLINE),
    "td3_bc": case("TD3BC", {"batch_size": 4}, DIAL, **OFFLINE),
    "q_learning": case("QLearning", {}, LAKE, model=None),
    "sarsa": case("SARSA", {}, LAKE, model=None),
    "ippo": case("IPPO", ROLLOUT, {"id": f"{HERE}:team"}),
    "mappo": case("MAPPO", ROLLOUT, {"id": f"{HERE}:team"}),
    "scopes": {
        "agent": {"_target_": "rltool.agents.PPO"},
        "model": None,
        "agents": PAIR,
        "env": PENDULUM,
    },
}
CASES["parallel"] = CASES["scopes"] | {"trainer": {"_target_": "rltool.trainers.ParallelTrainer"}}


def test_the_cases_have_every_agent():
    named = {each["agent"]["_target_"].rpartition(".")[2] for each in CASES.values()}
    assert named == {each.__name__ for each in shipped()}


def config_of(name, run_dir, **changes):
    if "mujoco" in name:
        pytest.importorskip("mujoco")
    config, sections = tiny(run_dir, **changes), dict(CASES[name])
    config["env"] = config["env"] | sections.pop("env")
    config["trainer"] = config["trainer"] | sections.pop("trainer", {}) | {"keep_checkpoints": 9}
    return config | sections


@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, "auto") for name in CASES]
    + [
        pytest.param(name, "eager", marks=[pytest.mark.slow] * (name not in ("ppo", "sac")))
        for name in CASES
    ],
)
def test_a_resumed_copy_ends_as_the_unbroken_run(name, backend, tmp_path, caplog):
    whole = train(config_of(name, tmp_path / "whole", backend=backend))
    resumed = train({"resume": cut_short(tmp_path / "whole", tmp_path / "cut")})
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert whole["updates"] == resumed["updates"] > 0
    assert caplog.text == ""


def test_an_env_that_cannot_be_saved_restarts_its_episodes_and_the_run_says_so(tmp_path, caplog):
    whole = train(tiny(tmp_path / "whole", env={"id": f"{HERE}:Locked"}))
    resumed = train({"resume": cut_short(tmp_path / "whole", tmp_path / "cut")})
    assert "episodes restart, because Locked cannot be pickled" in caplog.text
    assert (resumed["timesteps"], resumed["updates"]) == (whole["timesteps"], whole["updates"])


def test_tensorboard_has_each_point_once(tmp_path):
    train(tiny(tmp_path / "whole"))
    train({"resume": (cut := cut_short(tmp_path / "whole", tmp_path / "cut"))})
    points = EventAccumulator(str(cut)).Reload().Scalars("train/updates")
    assert [point.step for point in points] == [line["timesteps"] for line in curves_of(cut)]


def test_a_step_trainer_resumes_in_the_middle_of_a_rollout(tmp_path):
    def run(folder, steps):
        env = gymnasium.make("CartPole-v1")
        options = {"model": {"hidden": [8]}, "backend": "eager", "seed": 0, "learn_step": 8}
        agent = DQN(env.observation_space, env.action_space, **options, **REPLAY)
        with RunDirectory(folder, resume=True) as directory:
            trainer = StepTrainer(env, agent, {"timesteps": 60}, run=directory)
            while trainer.summary is None and (steps := steps - 1) >= 0:
                trainer.train()
            trainer.save()
        return trainer.summary

    torch.manual_seed(0)
    run(tmp_path / "whole", 60)
    assert run(tmp_path / "cut", 35) is None
    assert run(tmp_path / "cut", 25)["status"] == run(tmp_path / "cut", 0)["status"] == "completed"
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_agents_that_share_a_memory_resume(tmp_path):
    def run(folder):
        env = wrap_env([gymnasium.make("Pendulum-v1") for _ in range(2)])
        options = {"memory": RandomMemory(50, num_envs=2), "backend": "eager", "seed": 0, **REPLAY}
        spaces = env.observation_space, env.action_space
        agents = [each(*spaces, model={"hidden": [8]}, **options) for each in (SAC, TD3)]
        with RunDirectory(folder, resume=True) as directory:
            settings = {"timesteps": 90, "checkpoint_interval": 60}
            SequentialTrainer(env, agents, settings, run=directory).train()

    run(tmp_path / "whole")
    run(cut_short(tmp_path / "whole", tmp_path / "cut"))
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_a_run_directory_of_format_1_opens_and_resumes(tmp_path):
    shutil.copytree(Path(__file__).with_name("format_1"), run := tmp_path / "run")
    assert {rltool.load_policy(each).sample([0, 0, 0, 0]) for each in (run, run / "best")} <= {0, 1}
    summary = train({"resume": run, "trust": True, "trainer": {"timesteps": 60}})
    assert (summary["status"], summary["updates"]) == ("completed", 3)
    assert [folder.name for folder in steps_in(run)] == ["step-0000000040", "step-0000000060"]
