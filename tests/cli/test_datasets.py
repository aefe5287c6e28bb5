"""`rltool record`, and the other commands on runs that learn from a dataset."""

import csv
import shutil
from pathlib import Path

import pytest

from rltool import load_dataset
from tests.datasets.kit import HERE

DIAL = f"env={HERE}:Dial"
SMALL = ("dataset=data", "backend=eager", "model.hidden=[4]", "trainer.updates=6")


@pytest.fixture(autouse=True)
def data(rltool):
    return rltool("record", f"policy={HERE}:turn_up", DIAL, "episodes=5", "output=data")


def test_a_run_without_an_env_reports_its_held_out_loss_and_exports(data, rltool, summary):
    assert "Recorded 15 steps" in data.out
    result = rltool("train", "agent=bc", *SMALL, "run_dir=run")
    assert result.part("dataset") == "data, 15 steps in 5 episodes, mean return 60; 10% held out"
    assert "Trained for 6 updates" in result.out and "held_out/loss" in result.out
    assert summary("run")["mean_return"] is None
    assert rltool("export", "checkpoint=run", "output=policy.pt2").status == 0
    rltool("eval", "checkpoint=run").assert_refused("Add env=ID")
    rltool("train", "agent=ppo", "init_from=run").assert_refused("Add env=ID")
    assert rltool("eval", "checkpoint=run", DIAL, "episodes=1").status == 0


def test_resuming_takes_moved_data_and_refuses_changed_data(rltool, summary):
    rltool("train", "agent=iql", *SMALL, DIAL, "run_dir=run")
    Path("data").rename("moved")
    rltool("train", "resume=run", "trainer.updates=8").assert_refused("no file or folder")
    assert rltool("train", "resume=run", "trainer.updates=8", "dataset=moved").status == 0
    assert summary("run")["updates"] == 8
    shutil.rmtree("moved")
    rltool("record", "policy=random", DIAL, "episodes=5", "output=moved")
    rltool("train", "resume=run", "trainer.updates=9").assert_refused("dataset has changed")


@pytest.mark.parametrize("env", [[], [DIAL]], ids=["alone", "with an env"])
@pytest.mark.slow
def test_sweeps_compare_and_tune(rltool, env):
    swept = "agent=bc,td3_bc" if env else "agent=bc agent.learning_rate=1e-3,1e-2"
    assert rltool("train", "-m", *swept.split(), *SMALL, *env, "hydra.sweep.dir=sweep").status == 0
    assert rltool("compare", "sweep", "output=report").status == 0
    with Path("report/groups.csv").open() as file:
        assert len([*csv.DictReader(file)]) == 2
    search = ("trials=2", "seeds=1", "finalists=1", "final_seeds=1", "workers=1")
    assert rltool("tune", "agent=bc", *SMALL, *env, *search, "study=study").status == 0


def test_a_runs_replay_becomes_a_dataset(train, rltool):
    train("agent=dqn", "run_dir=run")
    assert rltool("record", "replay=run", "output=replay").status == 0
    assert load_dataset("replay").returns.tolist() == [3, 3, 2, 3, 3, 2]
    train("run_dir=on_policy")
    rltool("record", "replay=on_policy", "output=none").assert_refused("no replay memory")


@pytest.mark.parametrize(
    ("words", "fact"),
    [
        (f"agent=bc {DIAL}", "Add dataset="),
        (f"agent=ppo dataset=data {DIAL}", "Clone the data with agent=bc"),
        ("agent=sac dataset=data", "Add env=ID"),
        ("agent=bc dataset=data trainer.timesteps=5", "trainer.updates=5"),
        (f"agent=sac {DIAL} trainer.updates=5", "Set trainer.timesteps"),
        ("agent=bc dataset=data dataset.share=0.3", "dataset.share cannot apply"),
        ("agent=bc dataset=data agent.gamma=0.9", "gamma"),
        ("agent=iql dataset=data memory=prioritized", "cannot apply"),
        ("agent=bc dataset=data trainer.eval_episodes=3", "Add env=ID"),
        (f"agent=bc dataset=data {DIAL} env.num_envs=4", "only evaluated in the env"),
        ("agent=bc dataset=data env=CartPole-v1", "has observations of"),
        ("agent=bc dataset=data dataset.decimal=comma", "is for a table"),
        ("agent=bc dataset=mine.py", "takes a .csv or .parquet"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(rltool, words, fact):
    rltool("train", *words.split(), "run_dir=run").assert_refused(fact)
    assert not Path("run").exists()
