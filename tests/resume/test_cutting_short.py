"""A signal does not wait for a long rollout or evaluation, and the resumed run is the same."""

import os
import signal
import time

import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from rltool.agents import PPO
from rltool.runs import RunDirectory
from rltool.trainers import SequentialTrainer, train
from tests.envs.team_fakes import Team
from tests.resume.kit import assert_same_run, curves_of, steps_in, tiny


class Stalling(CartPoleEnv):
    """At the process's step number `signal_at`, SIGTERM comes and that step takes long."""

    steps_of_all, signal_at = 0, None

    def step(self, action):
        Stalling.steps_of_all += 1
        if Stalling.steps_of_all == Stalling.signal_at:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.02)
        return super().step(action)


def team():
    return Team(left=Stalling(), right=CartPoleEnv())


@pytest.fixture
def signal_at(monkeypatch):
    monkeypatch.setattr("rltool.trainers.stopping._SECONDS_TO_FINISH", 0.01)

    def arrange(step):
        monkeypatch.setattr(Stalling, "steps_of_all", 0)
        monkeypatch.setattr(Stalling, "signal_at", step)

    return arrange


def config(run_dir, **changes):
    """With one copy. An evaluation is 3 episodes of 5 steps, at timesteps 20, 40 and 60."""
    trainer = {"timesteps": 60, "eval_interval": 20, "eval_episodes": 3, "checkpoint_interval": 0}
    trainer |= {"eval_max_episode_steps": 5} | changes.pop("trainer", {})
    env = {"id": f"{__name__}:Stalling", "num_envs": 1} | changes.pop("env", {})
    return tiny(run_dir, env=env, trainer=trainer) | changes


def named(agent, **settings):
    return {"_target_": f"rltool.agents.{agent}", "learn_step": 10, **settings}


CEM = {"agent": named("CEM", episodes=2)}
DQN = {"agent": named("DQN", learning_starts=5, batch_size=4)}
TEAM = {"agent": named("MAPPO", epochs=1), "env": {"id": f"{__name__}:team"}}


@pytest.mark.parametrize(
    ("step", "timesteps", "changes"),
    [
        pytest.param(14, 14, {}, id="rollout"),
        pytest.param(14, 14, CEM, id="rollout of cem"),
        pytest.param(14, 14, DQN, id="rollout of dqn"),
        pytest.param(4, 4, TEAM, id="rollout of a team"),
        pytest.param(20, 20, {}, id="last step before an evaluation"),
        pytest.param(27, 20, {}, id="evaluation"),
        pytest.param(97, 60, {}, id="final evaluation"),
        pytest.param(13, 10, {"trainer": {"time_limit_s": 1e-9}}, id="evaluation of a stop"),
        pytest.param(27, 20, {"trainer": {"target_return": 5}}, id="evaluation that stops"),
    ],
)
def test_no_further_step_is_taken(step, timesteps, changes, signal_at, tmp_path):
    whole = train(config(tmp_path / "whole", **changes))
    signal_at(step)
    summary = train(config(run := tmp_path / "run", **changes))
    assert (summary["status"], Stalling.steps_of_all) == ("interrupted", step)
    assert steps_in(run)[-1].name == f"step-{timesteps:010}"
    resumed = train({"resume": run})
    assert (resumed["status"], resumed["mean_return"]) == (whole["status"], whole["mean_return"])
    assert_same_run(run, tmp_path / "whole")


def test_an_evaluation_stays_owed_when_it_is_cut_again(signal_at, tmp_path):
    train(config(tmp_path / "whole"))
    for step in (27, 3):
        signal_at(step)
        assert train(config(tmp_path / "run", resume="auto"))["timesteps"] == 20
    train({"resume": tmp_path / "run"})
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def test_no_agent_is_credited_until_all_are_evaluated(signal_at, tmp_path):
    def pair(name):
        agents = {each: {"agent": named("PPO", epochs=1)} for each in "ab"}
        alone = config(tmp_path / name, env={"num_envs": 2}, trainer={"patience_evals": 1})
        return {key: alone[key] for key in alone if key not in ("agent", "model")} | {
            "agents": agents
        }

    assert train(pair("whole"))["timesteps"] == 40
    signal_at(20 + 15 + 2)
    assert train(pair("run"))["mean_return"] is None
    assert train({"resume": tmp_path / "run"})["timesteps"] == 40
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def on_one_env(folder, **settings):
    env = Stalling()
    agent = PPO(env.observation_space, env.action_space, learn_step=10, backend="eager", seed=0)
    settings |= {"timesteps": 60, "eval_episodes": 3, "eval_max_episode_steps": 5}
    with RunDirectory(folder, resume=True) as run:
        return SequentialTrainer(env, agent, settings, evaluation_env=env, run=run).train()


@pytest.mark.parametrize(
    ("settings", "evaluated"),
    [({}, [60]), ({"eval_interval": 20}, [20, 40, 60]), ({"target_return": 5}, [10])],
)
def test_the_one_env_is_evaluated_on_the_way_if_asked(settings, evaluated, tmp_path):
    on_one_env(tmp_path, **settings)
    assert [line["timesteps"] for line in curves_of(tmp_path) if "eval/return" in line] == evaluated


@pytest.mark.parametrize("step", [27, 35, 38])
def test_a_run_on_one_env_resumes_exactly(step, signal_at, tmp_path):
    on_one_env(tmp_path / "whole", eval_interval=20)
    signal_at(step)
    assert on_one_env(tmp_path / "run", eval_interval=20)["status"] == "interrupted"
    on_one_env(tmp_path / "run", eval_interval=20)
    assert_same_run(tmp_path / "run", tmp_path / "whole")
