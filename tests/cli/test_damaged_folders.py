"""A damaged summary, or the remains of a run, leave a way on that works."""

import json
import shlex
from pathlib import Path

import pytest


def without(key):
    return lambda text: json.dumps({k: v for k, v in json.loads(text).items() if k != key})


DAMAGES = {
    "empty": lambda text: "",
    "cut off": lambda text: text[:40],
    "a list": lambda text: "[]",
    "only a status": lambda text: '{"status": "completed"}',
    "no status": without("status"),
    "no spread": without("std_return"),
    "text for a number": lambda text: json.dumps(json.loads(text) | {"timesteps": "16"}),
}


def damage(run, how):
    file = Path(run, "summary.json")
    file.write_text(DAMAGES[how](file.read_text()))


@pytest.mark.parametrize("how", DAMAGES)
def test_resuming_writes_a_damaged_summary_anew(how, train, rltool, summary):
    train("run_dir=run")
    before = summary("run")
    damage("run", how)
    assert rltool("eval", "checkpoint=run", "episodes=1").status == 0
    result = rltool("train", "resume=run")
    assert (result.status, result.err.count("summary.json is damaged")) == (0, 1)
    timings = dict.fromkeys(("train_s", "steps_per_s"))
    assert summary("run") | timings == before | timings


@pytest.mark.parametrize("how", ["cut off", "only a status", "no status"])
@pytest.mark.slow
def test_compare_names_the_damage_and_the_sweep_mends_it(how, train, rltool):
    sweep = "-m", "seed=0,1", "hydra.sweep.dir=runs"
    train(*sweep)
    damage("runs/seed-1", how)
    result = rltool("compare", "runs")
    assert (result.status, "Resuming the run writes it anew" in result.out) == (0, True)
    assert train(*sweep).status == 0
    assert "unreadable" not in rltool("compare", "runs").out


def test_the_advice_for_a_taken_folder_goes_on_with_its_run(train, rltool):
    train("run_dir=my run")
    advice = train("run_dir=my run", "seed=1").err.rpartition(": rltool ")[2]
    assert "finished already" in rltool(*shlex.split(advice)).out


def test_the_advice_for_a_run_without_its_config_starts_from_its_weights(train):
    train("run_dir=run")
    Path("run/config.yaml").unlink()
    refusal = train("run_dir=run", "resume=auto")
    refusal.assert_refused("Choose another run_dir")
    assert "resume=" not in refusal.err
    result = train("run_dir=new", *shlex.split(refusal.err.rpartition(" add ")[2]))
    assert (result.status, result.part("weights").endswith("last.safetensors")) == (0, True)


@pytest.mark.parametrize(
    ("name", "more"), [("metrics.jsonl", ["resume=auto"]), ("config.yaml", [])]
)
def test_files_that_are_no_run_are_named_and_not_offered_for_resuming(name, more, train, write):
    write(f"run/{name}", "mine: 1")
    refusal = train("run_dir=run", *more)
    refusal.assert_refused(name, "Choose another run_dir")
    assert "resume=" not in refusal.err
