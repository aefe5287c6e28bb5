"""Sweeps, searches and comparisons of real runs: by a metric, and after an edit of the code."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from rltool import train
from rltool.experiments.comparing.comparison import compare
from tests.cli.test_tune import SEARCH, result
from tests.experiments import dial

RUN = SEARCH[: SEARCH.index("search=none")]
LOW_COST = ("env=dial.py:CostlyDial", "trainer.metric=cost", "trainer.metric_goal=min")


@pytest.fixture(autouse=True)
def dial_file(users_folder):
    shutil.copy(dial.__file__, "dial.py")


@pytest.fixture
def tune(rltool):
    return lambda *arguments: rltool("tune", *SEARCH, *arguments)


@pytest.fixture
def sweep(rltool):
    return lambda *arguments: rltool("train", "-m", *RUN, "hydra.sweep.dir=sweep", *arguments)


def edit_dial(old="1 - abs(", new="2 - abs("):
    """As between two commands, each of which has a process of its own."""
    file = Path("dial.py")
    file.write_text(file.read_text().replace(old, new))
    for name, module in list(sys.modules.items()):
        if vars(module).get("__file__") == str(file.absolute()):
            del sys.modules[name]


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.slow
def test_a_search_for_the_lowest_cost_samples_prunes_and_chooses_by_it(tune):
    done = tune(*LOW_COST, "trials=10", "env.kwargs.turn=0.9")
    found = result()
    turn = float(found["finalists"][found["winner"]]["values"]["env.kwargs.turn"])
    assert turn == pytest.approx(0.2, abs=0.15)
    assert (found["metric"], found["score"]) == ("cost", pytest.approx(abs(turn - 0.2)))
    assert "wins with a mean cost" in done.out and not found["notes"]
    storage = JournalStorage(JournalFileBackend("study/study.journal"))
    study = optuna.load_study(study_name="rltool", storage=storage)
    assert f"trial-{study.best_trial.number}" == found["winner"]
    pruned = [trial for trial in study.trials if trial.user_attrs["status"] == "pruned"]
    assert pruned and min(trial.intermediate_values[1] for trial in pruned) > study.best_value
    tune(*LOW_COST[:2], "env.kwargs.turn=0.9").assert_refused("trainer.metric_goal=min")


def test_the_final_episodes_choose_nothing(tune):
    tune("search.env.kwargs.turn=[0.7]", "trials=1", "seeds=1")
    before = result()
    assert before["winner"] == "trial-0"
    for file in Path("study/finals/trial-0").glob("*/summary.json"):
        summary = json.loads(file.read_text())
        file.write_text(json.dumps(summary | {"mean_return": -5.0, "metrics": {"return": -5.0}}))
    tune("search.env.kwargs.turn=[0.7]", "trials=1", "seeds=1")
    assert (result()["winner"], result()["score"]) == ("trial-0", -5)


def test_a_trials_score_is_not_from_the_final_episodes(tune, summary):
    tune("env=dial.py:Lottery", "search.env.kwargs.turn=[1.0]", "trials=1", "seeds=1")
    run, trial = summary("study/trials/trial-0/seed-0"), result()["finalists"]["trial-0"]
    assert trial["search_score"] == run["selection"]["return"] != run["mean_return"]
    assert trial["score"] == run["mean_return"] != trial["selection_score"]


def test_a_study_of_the_first_release_goes_on_with_a_note(tune):
    tune("trials=1", "seeds=1")
    for file in Path("study").glob("*/*/*/summary.json"):
        later = ("final_seed", "selection", "metrics", "metric", "metric_goal")
        summary = json.loads(file.read_text())
        file.write_text(json.dumps({key: summary[key] for key in summary if key not in later}))
    assert "An earlier release made" in tune("trials=2", "seeds=1").out
    assert result()["finalists"]["start"]["selection_score"] == pytest.approx(0.3)


@pytest.mark.slow
def test_a_search_in_which_all_score_the_same_says_so_early_and_at_its_end(tune):
    done = tune("env=dial.py:CostlyDial", "trainer.metric=is_success", "trials=6", "seeds=1")
    assert "All 5 trials that finished have the same is_success, 0" in done.err
    for fact in ("All 6 trials", "No episode succeeded", "differ in return, cost"):
        assert fact in done.out and fact in result()["notes"][0]


@pytest.mark.parametrize("key", ["trainer.metric", "eval_env.kwargs.turn", "env.metrics.cost"])
def test_what_scores_are_measured_by_cannot_be_searched(tune, key):
    tune(f"search.{key}=[a,b]").assert_refused(key, "the same for a whole study")


def test_an_easier_final_task_does_not_win_unnoticed(rltool, sweep):
    course = "env.curriculum={turn:{start:0.0,end:0.5,timesteps:2}}"
    search = "tune", *RUN, course, "search=none", "trials=1", "seeds=1", "final_seeds=1"
    rltool(*search, "search.env.curriculum.turn.end=uniform(0.1,1)").assert_refused("easier task")
    assert rltool(*search, "search.env.curriculum.turn.start=uniform(0,0.4)").status == 0
    assert "different tasks" in sweep(course, "env.curriculum.turn.end=0.5,0.7").out


def test_a_study_does_not_go_on_with_edited_code_unasked(tune):
    few = "seeds=1", "trials=1"
    tune(*few)
    assert tune(*few, "tags=[again]", "note=once more").status == 0
    before = contents("study")
    edit_dial()
    tune(*few, "trials=2").assert_refused("dial.py has changed", "study=DIR", "pool=code")
    assert contents("study") == before
    assert "did not all have the same dial.py" in tune(*few, "trials=2", "pool=code").out


def test_a_sweep_ranks_by_its_metric_where_the_env_is_the_same(sweep):
    def rows(done):
        return [line.split() for line in done.out.splitlines() if "the lowest cost" in line]

    varied = *LOW_COST, "env.kwargs.turn=0.7,0.3"
    apart = sweep(*varied)
    assert "mean cost" in apart.out and "rank" not in apart.out
    assert [row[3] for row in rows(apart)] == ["0.500", "0.100"]
    Path("turned.py").write_text(
        "import gymnasium\n"
        "class Turned(gymnasium.Wrapper):\n"
        "    def __init__(self, env, turn):\n"
        "        super().__init__(env)\n"
        "        env.unwrapped.turn = turn\n"
    )
    wrappers = ",".join(f"[{{_target_:turned.py:Turned,turn:{turn}}}]" for turn in (0.7, 0.3))
    together = sweep(*LOW_COST, f"env.wrappers={wrappers}", "hydra.sweep.dir=other")
    assert [row[-3:] for row in rows(together)] == [["2", "of", "2"], ["1", "of", "2"]]


def test_all_seeds_and_groups_of_a_sweep_get_the_same_final_episodes(sweep, summary):
    sweep("env=dial.py:Lottery", "seed=0,1", "agent=a2c,ppo", "trainer.eval_episodes=3")
    runs = [summary(run) for run in Path("sweep").iterdir()]
    assert len(runs) == 4
    assert len({run["mean_return"] for run in runs}) == 1
    assert runs[0]["mean_return"] not in {run["selection"]["return"] for run in runs}


def test_a_sweep_does_not_take_the_job_of_edited_code(sweep, rltool):
    sweep("seed=0,1")
    assert "already finished" in sweep("seed=0,1", "tags=[again]").out
    before = contents("sweep")
    edit_dial()
    sweep("seed=1,2").assert_refused("dial.py has changed", "hydra.sweep.dir=DIR", "pool=code")
    assert contents("sweep") == before

    assert sweep("seed=0,1", "hydra.sweep.dir=new", "note=pays more").status == 0
    rows = [line.split()[:6] for line in rltool("compare", "sweep", "new").out.splitlines()[2:4]]
    assert rows == [
        ["1", "A2C", "code=2", "2", "2", "1.3"],
        ["2", "A2C", "code=1", "2", "2", "0.3"],
    ]

    pooled = sweep("seed=1,2", "pool=code")
    assert "Running 1 job" in pooled.out and "did not all have the same dial.py" in pooled.out
    sweep("seed=1,2", "pool=seed").assert_refused("pool=code")


def test_a_job_that_crashed_at_once_starts_again_with_the_mended_code(sweep):
    assert sweep("seed=0,1", "env.kwargs.fault=raise").status == 1
    edit_dial('== "raise"', '== "never"')
    mended = sweep("seed=0,1", "env.kwargs.fault=raise")
    assert mended.status == 0
    assert "did not all have" not in mended.out


def test_tags_split_no_group_and_a_saved_baseline_joins_it(rltool):
    envs = "env.kwargs.turn=0.1", "eval_env.kwargs.turn=0.7"
    rltool("train", *RUN, *envs, "run_dir=runs/a", "tags=[first]")
    rltool("train", *RUN, *envs, "run_dir=runs/b", "seed=1", "note=second")
    baseline = "policy=random", "env=dial.py:Dial", "env.kwargs.turn=0.7", "episodes=1"
    assert rltool("eval", *baseline, "run_dir=runs/random").status == 0
    title, _, first, second, *_ = (out := rltool("compare", "runs").out).splitlines()
    assert title == "dial.py:Dial turn=0.7"
    assert first.split()[1:5] == ["A2C", "2", "2", "1"]
    assert second.split()[1:5] == ["random", "-", "baseline", "1"]
    assert "different" not in out


def test_runs_from_python_join_those_of_the_command_line(rltool, monkeypatch):
    monkeypatch.syspath_prepend(".")
    imported = importlib.import_module("dial").Dial
    rltool("train", *RUN, "run_dir=runs/typed")
    train(*RUN[1:], env=imported, seed=1, run_dir="runs/class", quiet=True)
    train(*RUN[1:], env=imported(0.7), run_dir="runs/object", quiet=True)
    of_object, of_class = compare([Path("runs")]).rankings
    assert (of_class.env, [group.seeds for group in of_class.groups]) == ("dial.py:Dial", [2])
    assert (of_object.env.partition("#")[0], of_object.groups[0].iqm) == ("Dial", 1)


def test_an_exclusive_evaluation_env_allows_one_run_at_a_time(tune, sweep):
    tune("eval_env.exclusive=true", "workers=2").assert_refused("eval_env.exclusive=true")
    parallel = "seed=0,1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    sweep("eval_env.exclusive=true", *parallel).assert_refused("eval_env.exclusive=true")
