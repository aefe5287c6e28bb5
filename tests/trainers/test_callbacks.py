import collections
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import rltool
from rltool.agents import A2C, PPO
from rltool.cli import main
from rltool.trainers import ParallelTrainer, SequentialTrainer, StepTrainer
from tests.api.kit import TINY, Payer, train


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trainer_with(*callbacks, kind=SequentialTrainer):
    env = Payer()
    agent = PPO(env.observation_space, env.action_space, learn_step=10, epochs=1, backend="eager")
    cfg = {"timesteps": 20, "eval_interval": 0, "eval_episodes": 1}
    return kind(env, agent, cfg, evaluation_env=Payer([2]), callbacks=callbacks)


class Diary(rltool.Callback):
    def __init__(self):
        self.calls = []

    def on_start(self, run):
        self.calls.append(f"start {run.timesteps}/{run.total_timesteps}")

    def on_episode_end(self, run, episode):
        self.calls.append(f"episode {episode.score:g}")

    def after_learning(self, run):
        self.calls.append(f"learned {run.timesteps}")

    def on_evaluation(self, run, evaluation):
        self.calls.append(f"evaluated {evaluation.mean_return:g}")

    def on_end(self, run, summary):
        self.calls.append(summary["status"])


@pytest.mark.parametrize("kind", [SequentialTrainer, ParallelTrainer, StepTrainer])
def test_every_trainer_makes_the_calls_in_order(kind):
    trainer = trainer_with(diary := Diary(), kind=kind)
    for _ in range(20 if kind is StepTrainer else 1):
        trainer.train()
    assert diary.calls == [
        *("start 0/20", "episode 5", "episode 5", "learned 10", "episode 5", "episode 5"),
        *("learned 20", "evaluated 10", "completed"),
    ]


def test_equal_callbacks_are_each_called():
    diaries = Diary(), Diary()
    train(env=Payer, callbacks=diaries)
    assert diaries[0].calls == diaries[1].calls and diaries[0].calls.count("completed") == 1


def test_a_call_says_which_of_several_agents_it_is_about():
    class Whose(rltool.Callback):
        def on_episode_end(self, run, episode):
            seen.add((episode.row, type(run.agent)))

    seen, spaces = set(), (Payer.observation_space, Payer.action_space)
    agents = [PPO(*spaces, num_envs=2), A2C(*spaces)]
    envs = [Payer() for _ in range(3)]
    SequentialTrainer(envs, agents, {"timesteps": 15}, callbacks=[Whose()]).train()
    assert seen == {(0, PPO), (1, PPO), (2, A2C)}


class Raiser(rltool.Callback):
    """Raises the env's bonus after each learning, and stops at a limit."""

    def __init__(self, by: float = 1.0, limit: float = 100.0):
        self.by, self.limit, self.bonus = by, limit, 0.0

    def after_learning(self, run):
        self.bonus += self.by
        run.set_env_attributes(bonus=self.bonus)
        run.log("mine/bonus", np.float32(self.bonus))
        if self.bonus == self.limit:
            run.stop("the bonus is high enough")

    def state_dict(self):
        return {"bonus": self.bonus}

    def load_state_dict(self, state):
        self.bonus = state["bonus"]


@pytest.mark.parametrize("processes", [None, 2])
def test_a_callback_logs_and_sets_attributes_in_every_training_copy(processes):
    run = train(env={"id": Payer, "processes": processes}, callbacks=[Raiser()])
    assert run.metrics["mine/bonus"] == [1, 2, 3]
    assert run.metrics["episode/return"] == [5, 10, 15]
    assert run.summary["mean_return"] == 5


def test_the_command_takes_one_that_stops_the_run_and_keeps_its_state(capsys):
    named = f"callbacks=[{{_target_:{__name__}:Raiser,by:2,limit:4}}]"
    assert main(["train", *TINY, "env=tests.api.kit:Payer", named, "run_dir=run"]) == 0
    assert "Stopped early: the bonus is high enough." in capsys.readouterr().out
    assert rltool.open_run("run").summary["timesteps"] == 40
    assert main(["train", "resume=run", "trainer.timesteps=80"]) == 0
    assert rltool.open_run("run").metrics["mine/bonus"] == [2, 4, 6, 8]


class Opener(rltool.Callback):
    def on_start(self, run):
        if not run.timesteps:
            run.set_env_attributes(bonus=2.0)


@pytest.mark.parametrize("processes", [None, 2])
def test_an_attribute_that_was_set_at_the_start_outlasts_a_resume(processes, caplog):
    run = train(env={"id": Payer, "processes": processes}, callbacks=[Opener()])
    run = rltool.train(resume=run, trainer={"timesteps": 80}, quiet=True)
    assert run.metrics["episode/return"] == [15] * 4
    assert "restart" not in caplog.text


def test_the_advice_for_a_stopped_run_goes_on_without_its_callbacks(capsys):
    train(env=Payer, callbacks=[Raiser(limit=1)], run_dir="run", quiet=False)
    assert "rltool train resume=run callbacks=null" in capsys.readouterr().out
    assert main(["train", "resume=run", "callbacks=null"]) == 0
    assert rltool.open_run("run").summary["status"] == "completed"


def test_running_a_finished_cell_again_skips_the_run():
    settings = {"env": Payer, "callbacks": [Raiser()], "run_dir": "run", "resume": "auto"}
    assert [train(**settings).summary.get("skipped") for _ in range(2)] == [None, True]


class Keeper(rltool.Callback):
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def test_state_comes_back_in_its_own_types():
    run = train(callbacks=[Keeper({1: (np.arange(2), [torch.ones(1)]), "text": None})])
    train(resume=run, trainer={"timesteps": 80}, callbacks=[later := Keeper({})])
    assert repr(later.state) == "{1: (array([0, 1]), [tensor([1.])]), 'text': None}"


def test_a_stop_that_a_signal_overtook_is_kept(monkeypatch):
    class Overtaken(rltool.Callback):
        def on_episode_end(self, run, episode):
            if run.timesteps == 5:
                run.stop("it was asked to")
                os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr("rltool.trainers.sequential.Training.steps_until_learning", lambda _: 5)
    run = train(env={"id": Payer, "num_envs": 1}, callbacks=[Overtaken()])
    assert run.summary["status"] == "interrupted"
    assert rltool.train(resume=run, quiet=True).summary["reason"] == "it was asked to"


def callback(**methods):
    return type("Mine", (rltool.Callback,), methods)()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (callback(on_episode_ended=lambda *_: 0), "Did you mean on_episode_end"),
        (callback(on_step=lambda *_: 0), "Nothing would call Mine.on_step"),
        (callback(on_end=lambda *_: 0, statedict=lambda *_: 0), "Did you mean state_dict"),
        (callback(_on_step=lambda *_: 0), "would do nothing"),
        (callback(on_evaluation=lambda self, run: 0), r"must take \(self, run, evaluation\)"),
        (callback(state_dict=lambda self: {}), "both state_dict and load_state_dict"),
        (Payer(), "must derive from rltool.Callback"),
    ],
)
def test_a_callback_that_would_not_work_is_refused_before_the_run_is_made(given, message):
    with pytest.raises(rltool.UsageError, match=message):
        train(callbacks=[given], run_dir="run")
    assert not Path("run").exists()
    with pytest.raises(rltool.UsageError, match=message):
        trainer_with(given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (Keeper({"recent": collections.deque()}), r"Keeper's state\['recent'\] is a deque"),
        (callback(on_start=lambda _, run: run.log("eval/return", 1)), "cannot log under"),
        (callback(on_start=lambda _, run: run.log("a", [1, 2])), "one number as a"),
        (callback(on_start=lambda _, run: run.set_env_attributes(bonu=1)), "bonus"),
        (callback(on_end=lambda _, run, summary: run.log("a", 1)), "written before on_end"),
    ],
)
def test_what_would_be_lost_is_refused(given, message):
    with pytest.raises(rltool.UsageError, match=message):
        trainer_with(given).train()


def test_the_loop_calls_only_what_is_overridden():
    hooks = trainer_with(callback(on_evaluation=lambda *_: 0))._hooks
    assert not (hooks.after_step or hooks.after_learning or hooks.may_stop_after_any_learning)
