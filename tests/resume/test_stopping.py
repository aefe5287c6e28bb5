"""Signals, kills and faults on real processes, and the rules that stop a run."""

import itertools
import os
import random
import resource
import signal
import threading
import time

import pytest
import torch

from rltool.agents import PPO
from rltool.envs.faults import Overdue, call_within
from rltool.errors import Diverged, UsageError
from rltool.runs import saves
from rltool.storage.checkpoints import Checkpoint
from rltool.trainers import train
from rltool.trainers.evaluation.evaluator import Evaluator
from tests.resume.kit import (
    HERE,
    assert_same_run,
    curves_of,
    run_apart,
    start,
    steps_in,
    summary_of,
    tiny,
    words,
)

EVENTFUL = f"env={HERE}:Eventful"
COUNTER = {"id": "tests.envs.fakes:Counter"}  # every episode pays 6


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    train(tiny(folder := tmp_path_factory.mktemp("whole"), env={"id": f"{HERE}:Eventful"}))
    return folder


@pytest.fixture
def eventful(tmp_path):
    def run(event, *more):
        arguments = words(tmp_path / "run", EVENTFUL, *more)
        return run_apart(arguments, tmp_path / "log", lambda: os.environ.update(EVENT=event))

    return run


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP"])
def test_a_signal_saves_and_prints_the_way_on(name, eventful, whole, tmp_path):
    run = tmp_path / "run"
    status, output = eventful(name, "trainer.checkpoint_interval=0")
    assert status == 128 + signal.Signals[name]
    assert f"rltool train resume={run}\n" in output
    summary = summary_of(run)
    assert (summary["status"], summary["reason"], summary["timesteps"]) == ("interrupted", name, 80)
    assert run_apart(["train", f"resume={run}"], tmp_path / "log")[0] == 0
    assert_same_run(run, whole)


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM"])
def test_a_signal_to_the_whole_group_leaves_no_worker(name, eventful, tmp_path):
    assert eventful(name, "env.vectorization=async")[0] == 128 + signal.Signals[name]
    assert Checkpoint.open(tmp_path / "run").description["timesteps"] >= 68


def test_a_hangup_stays_ignored_under_nohup(tmp_path):
    def as_nohup_does():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.environ["EVENT"] = "SIGHUP"

    assert run_apart(words(tmp_path / "run", EVENTFUL), tmp_path / "log", as_nohup_does)[0] == 0


@pytest.mark.parametrize("more", [[], ["env.vectorization=async"]])
def test_a_suspended_run_is_not_blamed_for_a_slow_step(more, tmp_path):
    arguments = words(tmp_path / "run", EVENTFUL, "env.step_timeout_s=1", *more)
    process = start(arguments, tmp_path / "log", lambda: os.environ.update(EVENT="SIGSTOP"))
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    time.sleep(1.2)
    while process.is_alive():  # with workers, each of the copies stops the group once
        os.killpg(process.pid, signal.SIGCONT)
        process.join(0.1)
    assert process.exitcode == 0, (tmp_path / "log").read_text()


def test_a_step_that_hangs_after_a_suspension_is_still_named():
    def hang():
        signal.raise_signal(signal.SIGCONT)
        time.sleep(600)

    with pytest.raises(Overdue):
        call_within(0.05, hang)


def test_a_second_ctrl_c_quits_at_once(eventful, whole, tmp_path):
    assert eventful("SIGINT,SIGINT")[0] == 130
    assert Checkpoint.open(tmp_path / "run").description["timesteps"] == 40
    train({"resume": tmp_path / "run"})
    assert_same_run(tmp_path / "run", whole)


def test_handlers_are_put_back_and_other_threads_set_none(tmp_path):
    before = [signal.getsignal(each) for each in signal.Signals]
    train(tiny(tmp_path / "main"))
    thread = threading.Thread(target=train, args=[tiny(tmp_path / "other")])
    thread.start()
    thread.join()
    assert summary_of(tmp_path / "other")["status"] == "completed"
    assert [signal.getsignal(each) for each in signal.Signals] == before


@pytest.mark.parametrize(
    ("event", "more", "cause"),
    [
        ("raise", [], "the motor stalled"),
        ("nan", [], "NaN"),
        ("shape", [], "shape"),
        ("hang", ["env.step_timeout_s=3"], "no answer"),
        ("die", ["env.vectorization=async"], "SIGKILL"),
    ],
)
def test_an_envs_fault_is_named_and_the_progress_kept(
    event, more, cause, eventful, tmp_path, caplog
):
    status, output = eventful(event, *more)
    assert status in (1, 2)
    assert cause in output and "env 0" in output and "step 35" in output
    assert summary_of(run := tmp_path / "run")["status"] == "failed"
    assert Checkpoint.open(run).description["timesteps"] == 68
    assert train({"resume": run})["timesteps"] == 120
    assert "episodes restart, because the env failed" in caplog.text


def test_a_failed_final_evaluation_is_made_up_for(whole, tmp_path, monkeypatch):
    config = tiny(tmp_path, env={"id": f"{HERE}:Eventful"}, trainer={"eval_interval": 0})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Evaluator, "evaluate", lambda *_, **__: 1 / 0)
        train(config)
    assert steps_in(tmp_path)[-1].name == "step-0000000120"
    assert train({"resume": tmp_path})["mean_return"] == summary_of(whole)["mean_return"]


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_kills_at_random_moments_change_nothing(kills, tmp_path):
    """A process may save five times, so that every kill finds work left, however fast it is."""
    length = [f"trainer.timesteps={100 * kills + 20}", "trainer.checkpoint_interval=20"]
    length.append("resume=auto")
    moments, log, run = random.Random(kills), tmp_path / "log", tmp_path / "run"

    def pause_after_five_saves():
        prune, count = saves.Saves.prune, itertools.count(1)
        saves.Saves.prune = lambda *given: time.sleep(600) if next(count) == 5 else prune(*given)

    for kill in range(kills):
        before = steps_in(run)[-1:]
        process = start(words(run, *length), log, pause_after_five_saves)
        is_while_starting = kill % 5 == 0
        while not is_while_starting and process.is_alive() and steps_in(run)[-1:] == before:
            time.sleep(0.001)
        time.sleep(moments.uniform(0, 0.5 if is_while_starting else 0.06))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, log.read_text()
    for folder in (run, tmp_path / "whole"):
        assert run_apart(words(folder, *length), log)[0] == 0
    assert_same_run(run, tmp_path / "whole")
    # A kill before the first save is the one thing that a resume may have to remark on.
    notes = [line for line in log.read_text().splitlines() if line.startswith("note:")]
    assert all(note.endswith("starts again from 0.") for note in notes), notes
    assert not list(run.glob("checkpoints/.*"))


@pytest.mark.parametrize("victim", ["write_archive", "_delete"])
def test_a_kill_in_the_middle_of_a_save_changes_nothing(victim, whole, tmp_path):
    def die_there():
        setattr(saves, victim, lambda *_: os.kill(os.getpid(), signal.SIGKILL))

    arguments = words(tmp_path / "run", EVENTFUL, "resume=auto")
    assert run_apart(arguments, tmp_path / "log", die_there)[0] == -signal.SIGKILL
    assert run_apart(arguments, tmp_path / "log")[0] == 0
    assert_same_run(tmp_path / "run", whole)


def test_a_full_disk_is_named_and_the_last_checkpoint_stays_whole(eventful, whole, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    eventful("SIGINT,SIGINT")
    status, output = run_apart(
        ["train", f"resume={tmp_path / 'run'}"], tmp_path / "full", limit_files
    )
    assert (status, "error: Cannot write" in output, "Traceback" in output) == (2, True, False)
    train({"resume": tmp_path / "run"})
    assert_same_run(tmp_path / "run", whole)


def test_a_second_process_is_refused_and_a_dead_ones_lock_is_not_in_the_way(tmp_path):
    arguments = words(run := tmp_path / "run", EVENTFUL, "resume=auto")
    first = start(arguments, tmp_path / "first", lambda: os.environ.update(EVENT="hang"))
    try:
        while first.is_alive() and not steps_in(run):
            time.sleep(0.01)
        status, output = run_apart(arguments, tmp_path / "second")
    finally:
        first.kill()
        first.join()
    assert (status, "is in use" in output) == (2, True)
    assert run_apart(arguments, tmp_path / "third")[0] == 0


@pytest.mark.parametrize("part", ["policy", "critic"])
def test_diverged_weights_replace_no_checkpoint(part, tmp_path, monkeypatch):
    learn = PPO.learn

    def spoil(agent):
        metrics = learn(agent)
        if agent.timesteps == 80:
            next(getattr(agent, part).parameters()).data.fill_(torch.nan)
        return metrics

    monkeypatch.setattr(PPO, "learn", spoil)
    with pytest.raises(Diverged, match="Training diverged"):
        train(tiny(tmp_path))
    assert [each.name for each in steps_in(tmp_path)] == ["step-0000000040"]
    assert Checkpoint.open(tmp_path).description["timesteps"] == 40


@pytest.mark.parametrize(
    ("rule", "value", "timesteps"),
    [("target_return", 6, 20), ("patience_evals", 2, 60), ("time_limit_s", 1e-9, 20)],
)
def test_a_met_rule_stops_the_run_until_it_is_lifted(rule, value, timesteps, tmp_path):
    config = tiny(tmp_path, env=COUNTER, trainer={rule: value, "eval_interval": 20})
    summary = train(config)
    assert (summary["status"], summary["mean_return"]) == ("stopped", 6)
    assert f"trainer.{rule}" in summary["reason"]
    assert summary["stop_rule"] == f"trainer.{rule}"
    assert Checkpoint.open(tmp_path).description["timesteps"] == timesteps
    assert train(config | {"resume": "auto"}) == summary | {"skipped": True}
    assert train({"resume": tmp_path, "trainer": {"timesteps": 140}})["status"] == "stopped"
    assert train({"resume": tmp_path, "trainer": {rule: None}})["status"] == "completed"
    assert [line["timesteps"] for line in curves_of(tmp_path)] == list(range(20, 141, 20))


def test_a_rule_that_no_evaluation_would_test_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"trainer\.target_return needs evaluations"):
        train(tiny(tmp_path, trainer={"target_return": 0, "eval_interval": 0}))
