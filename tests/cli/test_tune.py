import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rltool.config.jobs import compose_job
from tests.experiments import dial

SEARCH = (
    "env=dial.py:Dial",
    "agent=a2c",
    "preprocessor=none",
    "model.hidden=[2]",
    "backend=eager",
    "env.num_envs=1",
    "trainer.timesteps=2",
    "trainer.eval_episodes=1",
    "search=none",
    "search.env.kwargs.turn=uniform(0,1)",
    "trials=3",
    "seeds=2",
    "finalists=1",
    "final_seeds=1",
    "study=study",
)


@pytest.fixture
def tune(rltool):
    shutil.copy(dial.__file__, "dial.py")
    return lambda *arguments: rltool("tune", *SEARCH, *arguments)


def result(study="study"):
    return json.loads(Path(study, "result.json").read_text())


def runs(pattern):
    return sorted(
        str(file.parent.relative_to("study"))
        for file in Path("study").glob(f"{pattern}/*/config.yaml")
    )


def test_the_winner_is_judged_on_fresh_seeds_and_its_command_runs(tune, rltool, summary):
    done = tune("trials=10", "finalists=2", "final_seeds=2", "seed=5")
    found = result()
    winner = found["finalists"][found["winner"]]
    turn = float(winner["values"]["env.kwargs.turn"])
    assert done.status == 0
    assert turn == pytest.approx(0.7, abs=0.15)
    assert len(found["finalists"]) == 3
    assert found["finalists"]["start"]["score"] == pytest.approx(0.3)
    assert {summary(f"study/{run}")["seed"] for run in runs("trials/*")} == {5, 6}
    assert {summary(f"study/{run}")["seed"] for run in runs("finals/*")} == {7, 8}
    assert 0 < found["trials"]["pruned"] == 20 - len(runs("trials/*"))

    command = next(shlex.split(line) for line in done.out.splitlines() if "rltool train" in line)
    assert rltool(*command[1:], "seed=7", "run_dir=again").status == 0
    assert summary("again")["mean_return"] == found["score"]
    first = Path("study/finals", found["winner"], "seed-7/config.yaml")
    assert Path("again/config.yaml").read_text() == first.read_text()


def test_the_experiment_file_holds_against_presets(rltool):
    small = ["trainer.timesteps=8", "trainer.eval_episodes=1", "backend=eager", "preset=none"]
    counts = ["trials=1", "seeds=1", "final_seeds=1", "study=study"]
    # Longer episodes score more, so the trial wins.
    space = ["search=none", "search.scheduler=[cosine]", "search.env.max_episode_steps=[6]"]
    rltool("tune", "agent=dqn", "env.max_episode_steps=3", *small, *counts, *space)
    name = result()["winner"]
    trained = yaml.safe_load(Path("study/finals", name, "seed-1/config.yaml").read_text())
    assert name == "trial-0"
    assert compose_job([f"experiment={name}", "seed=1"], ["study/conf"]).config == trained


@pytest.mark.slow
def test_good_starting_settings_are_kept(tune):
    done = tune("env.kwargs.turn=0.7")
    assert "No trial beat the starting settings" in done.out
    assert result()["winner"] == "start"
    assert runs("finals/*") == ["finals/start/seed-2"]


@pytest.mark.slow
def test_the_first_trial_takes_the_starting_components(tune):
    spaces = ["scheduler=[constant,cosine,linear]", "preprocessor=[standard,observations,none]"]
    done = tune("scheduler=cosine", "trials=1", *(f"search.{each}" for each in spaces))
    rows = [line.split() for line in done.out.splitlines()]
    assert {("scheduler", "cosine"), ("preprocessor", "none")} <= {tuple(row[:2]) for row in rows}
    first = next(row for row in rows if row[:1] == ["trial-0:"])
    assert first[-2:] == ["scheduler=cosine", "preprocessor=none"]


def test_a_tie_goes_to_the_starting_settings(tune):
    tune("search.env.kwargs.turn=[0.0]", "trials=1")  # the env's default, spelled out
    found = result()
    assert found["finalists"]["trial-0"]["score"] == found["finalists"]["start"]["score"]
    assert found["winner"] == "start"


@pytest.mark.slow
def test_diverged_and_failed_trials_are_recorded_and_the_search_goes_on(tune):
    done = tune("trials=8", "seeds=1", "search.env.kwargs.fault=[null,explode,raise]")
    assert done.status == 0
    assert result()["trials"].keys() == {"completed", "diverged", "failed"}
    assert sum(result()["trials"].values()) == 8
    assert "diverged (Training diverged" in done.out
    assert "failed (RuntimeError: the dial broke)" in done.out


def test_an_env_that_never_works_ends_the_search_with_its_traceback(tune):
    done = tune("trials=9", "env.kwargs.fault=raise")
    assert done.status == 1
    assert "dial.py" in done.err and "the dial broke" in done.err
    assert len(runs("trials/*")) == 3


def test_a_search_in_which_everything_diverges_has_no_winner(tune):
    tune("trials=1", "env.kwargs.fault=explode").assert_refused("No settings finished", "diverged")
    assert not Path("study/conf").exists()


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
@pytest.mark.slow
def test_a_study_that_was_cut_short_ends_as_if_it_had_not_been(tune, write, name):
    tune("study=whole")
    write("trap", f"{name} study/trials/trial-1/seed-1")
    if name == "SIGINT":
        done = tune()
        assert done.status == 130
        assert done.out.rstrip().endswith("study=study")
    else:
        killed = subprocess.run([sys.executable, "-m", "rltool", "tune", *SEARCH])
        assert killed.returncode == -signal.SIGKILL
        with Path("study/study.journal").open("a") as journal:
            journal.write('{"op_code":')
    assert "1 of them done" in tune().out
    assert result()["finalists"] == result("whole")["finalists"]
    assert result()["trials"] == {"completed": 3}
    assert [Path(run).name for run in runs("trials/trial-1")] == ["seed-0", "seed-1"]


def test_a_study_can_grow_but_not_change(tune):
    tune("trials=1")
    assert "trial-" not in tune("trials=1").out.partition("1 trial: ")[0]
    tune("trials=2")
    assert result()["trials"] == {"completed": 2}
    tune("trainer.timesteps=4").assert_refused("trainer.timesteps=2, and this has 4")
    tune("search.env.kwargs.turn=uniform(0,2)").assert_refused("uniform(0,1)")
    tune("seeds=3").assert_refused("seeds=2")


@pytest.mark.slow
def test_workers_share_the_trials(tune, write):
    # The first process waits in its first trial until another has begun the last.
    write(
        "gate.py",
        "import multiprocessing, pathlib, time, dial\n"
        "class Gate(dial.Dial):\n"
        "    def step(self, action):\n"
        "        for _ in range(0 if multiprocessing.parent_process() else 2000):\n"
        "            if pathlib.Path('study/trials/trial-2').exists():\n"
        "                break\n"
        "            time.sleep(0.05)\n"
        "        return super().step(action)\n",
    )
    done = tune("env=gate.py:Gate", "workers=2", "seeds=1")
    assert done.status == 0
    assert done.out.index("trial-1:") < done.out.index("trial-0:")
    assert runs("trials/*") == [f"trials/trial-{number}/seed-0" for number in range(3)]
    assert len(runs("finals/*")) == 2


@pytest.mark.parametrize(
    ("typed", "fact"),
    [
        ("trails=5", "Did you mean trials?"),
        ("trials=0", "trials must be 1 or more"),
        ("workers=", "needs a value"),
        ("run_dir=x", "study=DIR"),
        ("agent.gamma=0.9,0.99", "search.KEY=[A,B]"),
        ("study=.", "holds other files"),
        ("study=mine.py", "Cannot write to mine.py"),
        ("search=pop", "Did you mean"),
        ("search.env.kwargs.turn=null", "not searched"),
        ("search.agent.gama=[0.9]", "Did you mean"),
        ("search.agent.gamma=uniform(0.5,1.5)", "from 0 to 1, not 1.5"),
        ("search.agent.learn_step=uniform(1,9)", "a whole number"),
        ("search.model=[mlp,lstn]", "no model named 'lstn'"),
    ],
)
def test_mistakes_are_refused_before_the_first_trial(tune, typed, fact):
    tune(typed).assert_refused(fact)
    assert not Path("study").exists()


def test_a_missing_extra_is_named(tune, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    tune().assert_refused("optuna", "'.[tune]'")
