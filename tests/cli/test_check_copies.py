"""What `check`, and training, find out from a second copy of the env."""

import random
import shlex
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

from rltool.envs import EnvSettings, make_env
from rltool.envs.trials.resume_trial import why_no_exact_resume
from rltool.trainers.checkup import before_training
from tests.cli.test_check import NO_RESUME_TRIAL, findings, row


@pytest.fixture(autouse=True)
def users_envs(users_folder):
    shutil.copy(Path(__file__).with_name("checked_envs.py"), "odd.py")


@pytest.fixture
def check(rltool):
    return lambda env, *words: rltool("check", f"env=odd.py:{env}", "steps=160", *words)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def suggested(result):
    """The env's settings in the last line's command."""
    return shlex.split(result.out.splitlines()[-1])[4:]


@pytest.mark.parametrize(
    ("env", "given", "finding", "remedy"),
    [
        ("InGlobal", "", "disturb", "env.vectorization=async"),
        ("InGlobal", "env.vectorization=sync", "disturb", "env.vectorization=async"),
        (
            "InGlobal",
            "env.processes=1",
            "disturb",
            "env.vectorization=async env.processes=null",
        ),
        ("TakesOver", "", "disturb", "env.vectorization=async"),
        ("InFile", "", "disturb", "env.exclusive=true"),
        (
            "InFile",
            "env.vectorization=async",
            "disturb",
            "env.exclusive=true env.vectorization=auto",
        ),
        ("Maze", "env.num_envs=2", "differ", "env.exclusive=true env.num_envs=1"),
        ("Maze", "env.vectorization=async", "differ", "env.exclusive=true env.vectorization=auto"),
    ],
)
def test_the_suggested_command_ends_the_trouble(check, env, given, finding, remedy):
    result = check(env, NO_RESUME_TRIAL, *given.split())
    (found,) = findings(result)
    assert found.startswith(f"warning: Two copies {finding}")
    assert suggested(result) == [NO_RESUME_TRIAL, *remedy.split()]
    assert findings(check(env, *suggested(result))) == []


@pytest.mark.parametrize("env", ["Sound", "SeedsNumpy", "Counts"])
def test_copies_may_share_what_does_not_change_their_task(check, env):
    assert findings(check(env, NO_RESUME_TRIAL)) == []


@pytest.mark.parametrize("words", [["Noisy"], ["Curriculum", "env.kwargs.period=30"]])
def test_an_env_that_does_not_repeat_itself_is_blamed_for_that_alone(check, words):
    (found,) = findings(check(*words, NO_RESUME_TRIAL))
    assert "The same seed and actions gave another result" in found


def test_a_second_copy_that_cannot_be_made_leads_to_one_copy(check, port):
    result = check("OnPort", f"env.kwargs.port={port}")
    (found,) = findings(result)
    assert "second copy" in found and "Address already in use" in found
    assert suggested(result)[-1] == "env.exclusive=true"

    Path("made.txt").unlink()
    assert findings(check("OnPort", *suggested(result))) == []
    assert Path("made.txt").read_text() == "x"


def test_resume_is_not_tried_on_an_exclusive_env(check):
    assert not row(check("Sound", "env.exclusive=true"), "exact resume").startswith("yes")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["WarmsUp"], "plays on differently"),
        (["Connects"], "fails: KeyError: 'connection'. With env.snapshots=false"),
        (["Scratch"], "is gone"),
        (["Unwilling", "env.kwargs.how=warns"], "restoring it warns: The cache is gone."),
        (["Unwilling", "env.kwargs.how=dies"], "ended with status 7"),
    ],
)
def test_resume_is_exact_only_if_a_fresh_process_gets_it(check, words, reason):
    answer = row(check(*words), "exact resume")
    assert answer.startswith("no: ") and reason in answer


def test_the_global_streams_count_as_restored():
    assert why_no_exact_resume(EnvSettings(id="odd.py:TorchNoise"), 0, 4, seconds=120) is None


def test_a_resume_trial_that_hangs_is_ended():
    reason = why_no_exact_resume(EnvSettings(id="odd.py:Stuck"), seed=0, steps=1, seconds=1)
    assert reason == "saving it in a fresh process took over 1 s"


@pytest.fixture
def compare_copies(caplog, monkeypatch):
    """The warnings before training on an env, as a run would make it."""
    if sys.platform != "linux":
        pytest.skip("it forks")
    monkeypatch.setattr(
        before_training, "_shares_memory", lambda: False
    )  # as earlier tests' workers do

    def run(name, num_envs=2, **kwargs):
        made = [
            make_env(EnvSettings(id=f"odd.py:{name}", kwargs=kwargs), count)
            for count in (num_envs, 1)
        ]
        streams = str((random.getstate(), np.random.get_state()[1:3]))
        before_training.warn_of_mismatched_copies(*made)
        assert str((random.getstate(), np.random.get_state()[1:3])) == streams
        assert not any(hasattr(copy, "time") for env in made for copy in env.envs)
        return caplog.messages

    return run


@pytest.mark.parametrize("num_envs", [1, 2])
@pytest.mark.parametrize(("env", "word"), [("InGlobal", "disturb"), ("Maze", "differ")])
def test_training_warns_in_one_line(compare_copies, env, word, num_envs):
    (line,) = compare_copies(env, num_envs)
    assert word in line and "\n" not in line


def test_the_command_shows_the_warning(compare_copies, train):
    assert "note: The env's copies disturb each other" in train("env=odd.py:InGlobal").err


@pytest.mark.parametrize("env", ["Sound", "SeedsNumpy", "Counts", "Noisy", "Stuck"])
def test_training_raises_no_false_alarm(compare_copies, env):
    assert compare_copies(env) == []


@pytest.mark.parametrize("period", [20, 40, 60, 80, 100, 120])
def test_an_envs_own_age_is_no_alarm(compare_copies, period):
    assert compare_copies("Curriculum", period=period) == []


@pytest.mark.parametrize("keeps_open", [True, False])
def test_the_comparison_writes_nothing(compare_copies, keeps_open):
    Path("steps.log").touch()
    compare_copies("Logs", keeps_open=keeps_open)
    assert Path("steps.log").read_text() == ""
