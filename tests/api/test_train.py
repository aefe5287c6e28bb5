"""`rltool.train` is the command, and `open_run` reads what it wrote."""

import functools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import pytest
from hydra import version
from omegaconf import OmegaConf

import rltool
from rltool.agents import SAC
from rltool.api.run import Run
from rltool.cli import main
from rltool.config.jobs import compose_job
from rltool.memories import RandomMemory
from rltool.models import MLP
from tests.api.kit import TINY, Payer, train
from tests.resume.kit import assert_same_run


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_gives_the_commands_run_to_the_bit():
    assert main(["train", *TINY, "seed=3", "model.hidden=[8]", "run_dir=typed"]) == 0
    run = train(seed=np.int64(3), model={"hidden": (8,)}, run_dir=Path("called"))
    assert run.config == rltool.open_run("typed").config
    assert_same_run(run.path, Path("typed").absolute())


@pytest.mark.parametrize(
    ("words", "keywords"),
    [
        ("agent=sac env=Pendulum-v1", {"agent": "sac", "env": "pendulum-v1"}),
        ("agent=sac env=Pendulum-v1", {"agent": SAC, "env": {"id": "Pendulum-v1"}}),
        ("preset=none model=lstm", {"preset": None, "model": "lstm"}),
        ("trainer.timesteps=5e4", {"trainer.timesteps": 5e4}),
        ("experiment=sac-td3-ddpg", {"experiment": "sac-td3-ddpg"}),
        ("memory._target_=rltool.memories.RandomMemory", {"memory": RandomMemory}),
        ("model=mlp model.hidden=[4]", {"model": functools.partial(MLP, hidden=[4])}),
        ("env=tests.api.kit:Payer env.kwargs.extra=2", {"env": functools.partial(Payer, extra=2)}),
    ],
)
def test_keywords_compose_as_words_do(words, keywords):
    typed, called = compose_job(words.split()), compose_job([], [], keywords)
    assert (called.config, called.preset) == (typed.config, typed.preset)


def test_keywords_win_over_words_and_their_text_and_tuples_stay_as_they_are():
    extra = {"name": "a,b=[1e3", 1: (2, [3])}
    config = compose_job(
        ["seed=1"], [], {"seed": 2, "env": Payer, "env.kwargs.extra": extra}
    ).config
    assert (config["seed"], config["env"]["kwargs"]) == (2, {"extra": extra})


def test_a_folder_of_configs_is_searched():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/far.yaml").write_text("agent.gamma: 0.5\n")
    assert train(experiment="far", config_dirs=[Path("mine")]).config["agent"]["gamma"] == 0.5


@pytest.mark.parametrize(
    ("words", "keywords", "message"),
    [
        ([], {"agent": {"gama": 1}}, "Did you mean gamma"),
        ([], {"timesteps": 5}, "trainer.timesteps"),
        (["seed=1,2"], {}, "once for each"),
        (["-m"], {}, "call it in a loop"),
        ([Payer], {}, "as a keyword"),
        ([], {"model": MLP(1, 2)}, "takes a class"),
        ([], {"env": 5}, "int is none of those"),
        ([], {"env": [Payer()]}, "env.num_envs"),
        ([], {"env": {"id": Payer(), "kwargs": {"extra": 1}}}, "made already"),
        ([], {"agent": {"gamma": object()}}, "agent.gamma takes text, numbers"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(words, keywords, message):
    with pytest.raises(rltool.UsageError, match=message):
        train(*words, **keywords)
    assert not list(Path().iterdir())


def test_the_run_is_the_same_when_opened_later(monkeypatch):
    run = train(env=Payer, run_dir="run")
    later = rltool.open_run("run")
    monkeypatch.chdir("/")
    assert later.path == run.path and later.summary == json.loads(json.dumps(run.summary))
    table = pd.DataFrame(later.metrics)
    assert table["timesteps"].tolist() == [20, 40, 60]
    assert table["eval/return"].isna().tolist() == [True, False, False]
    assert table["eval/return"].mean() == 5
    assert later.policy.sample(np.float32([1])) == run.policy.sample(np.float32([1]))
    assert train(resume=later, trainer={"timesteps": 80}).summary["timesteps"] == 80


def test_a_killed_run_opens_and_a_folder_of_runs_is_refused():
    run = train(run_dir="all/one")
    (run.path / "summary.json").unlink()
    with (run.path / "metrics.jsonl").open("a") as file:
        file.write('{"timesteps": 8')
    killed = rltool.open_run("all/one")
    assert (killed.summary, killed.metrics["timesteps"]) == ({}, [20, 40, 60])
    with pytest.raises(rltool.UsageError, match="holds runs, such as all/one"):
        rltool.open_run("all")


def test_several_agents_each_have_a_run():
    words = [word for word in TINY if not word.startswith("agent.")]
    run = rltool.train(*words, agents={"ppo": {}, "a2c": {"model": MLP}}, quiet=True)
    assert set(run.metrics["agent"]) == {"ppo", "a2c"}
    assert run.agents["a2c"].policy.sample(np.zeros(4, np.float32)) in (0, 1)
    with pytest.raises(rltool.UsageError, match=r'run.agents\["ppo"\].policy'):
        _ = run.policy


def test_it_shows_progress_unless_quiet(capsys):
    train(quiet=False)
    shown = capsys.readouterr().out
    assert "60 / 60 steps" in shown and "Trained for 60 steps" in shown
    train()
    assert tuple(capsys.readouterr()) == ("", "")


class Signalling(rltool.Callback):
    def __init__(self, number):
        self.number = number

    def after_learning(self, run):
        if run.timesteps == 20:
            os.kill(os.getpid(), self.number)


def test_after_ctrl_c_the_run_is_returned_and_goes_on():
    run = train(callbacks=[Signalling(signal.SIGINT)])
    assert (run.summary["status"], run.summary["timesteps"]) == ("interrupted", 20)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert rltool.train(resume=run, quiet=True).summary["status"] == "completed"


def test_a_request_to_terminate_ends_the_program_once_the_run_is_saved():
    with pytest.raises(SystemExit, match="143"):
        train(callbacks=[Signalling(signal.SIGTERM)], run_dir="run")
    assert rltool.open_run("run").summary["reason"] == "SIGTERM"


def test_a_users_own_hydra_app_is_left_as_it_was():
    Path("conf").mkdir()
    Path("conf/app.yaml").write_text("gamma: 0.5\nagent:\n  gamma: ${gamma}\nat: ${now:%Y}\n")
    with hydra.initialize_config_dir(str(Path("conf").absolute()), version_base="1.2"):
        OmegaConf.register_new_resolver("now", lambda form: "theirs", replace=True)
        run = train(agent=hydra.compose("app").agent, run_dir="at-${now:%Y}")
        assert (str(version.getbase()), hydra.compose("app").at) == ("1.2", "theirs")
    assert run.config["agent"]["gamma"] == 0.5 and run.path.name[3:].isdigit()


def test_importing_rltool_and_reading_a_run_import_no_torch():
    code = "import rltool, sys; rltool.open_run('run').metrics; assert 'torch' not in sys.modules"
    train(run_dir="run")
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_offline_run_shows_its_length_in_updates():
    summary = {"status": "completed", "timesteps": 1000}
    assert repr(Run("run", summary, False)) == "<Run run: completed, 1,000 steps>"
    assert "1,000 updates" in repr(Run("run", summary | {"unit": "updates"}, False))
