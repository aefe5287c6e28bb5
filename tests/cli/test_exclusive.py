"""An env of which there can be one copy only."""

import json
from pathlib import Path

import pytest

from tests.resume.kit import curves_of

RIG = """
from pathlib import Path

from gymnasium.vector import SyncVectorEnv
from mine import Counter
from tests.envs.team_fakes import Team


class Licensed:
    def __init__(self):
        Path("licence").touch(exist_ok=False)
        with open("made", "a") as file:
            file.write("x")
        super().__init__()

    def close(self):
        Path("licence").unlink()


class Rig(Licensed, Counter):
    pass


class TeamRig(Licensed, Team):
    pass


class NeverLetsGo(Rig):
    def close(self):
        pass


def three_rows():
    return SyncVectorEnv([Rig, Counter, Counter])
"""
SMALL = "backend=eager", "agent.learn_step=8", "trainer.timesteps=24", "trainer.eval_episodes=1"
EXCLUSIVE = "env=rig.py:Rig", "env.exclusive=true", *SMALL


@pytest.fixture(autouse=True)
def rig(write):
    write("rig.py", RIG)


def made():
    """How many copies were made since the last call."""
    count = len(Path("made").read_text()) if Path("made").exists() else 0
    Path("made").unlink(missing_ok=True)
    return count


@pytest.mark.parametrize(
    "words", [["model.hidden=[8]"], ["env=rig.py:three_rows"], ["env=rig.py:TeamRig", "agent=ippo"]]
)
def test_each_command_makes_one_copy(rltool, summary, words):
    assert (rltool("train", *EXCLUSIVE, *words, "--cfg", "job").status, made()) == (0, 0)
    assert (rltool("train", *EXCLUSIVE, *words, "run_dir=run").status, made()) == (0, 1)
    assert summary("run")["episodes"] == 1
    assert (rltool("train", "resume=run", "trainer.timesteps=48").status, made()) == (0, 1)
    assert summary("run")["timesteps"] >= 48
    assert (rltool("eval", "checkpoint=run", "episodes=2").status, made()) == (0, 1)


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["env.num_envs=1"],
        ["env.num_envs=2", "env.vectorization=async"],
        ["env.num_envs=2", "env.processes=2"],
        ["env=rig.py:TeamRig", "agent=ippo"],
    ],
)
def test_a_second_copy_that_fails_names_settings_that_work(rltool, words):
    command = "train", "env=rig.py:Rig", *SMALL, *words
    result = rltool(*command)
    result.assert_refused("second copy", "FileExistsError", "rig.py, line 11", "env.exclusive=true")
    assert rltool(*command, *result.err.rpartition(" add ")[2].split()).status == 0


def test_the_one_copy_is_evaluated_on_the_way_where_that_is_asked_for(rltool):
    assert rltool("train", *EXCLUSIVE, "trainer.eval_interval=8", "run_dir=run").status == 0
    evaluated = [line["timesteps"] for line in curves_of("run") if "eval/return" in line]
    assert (evaluated, made()) == ([8, 16, 24], 1)


def test_a_first_copy_that_fails_keeps_its_own_error(rltool):
    Path("licence").touch()
    result = rltool("train", "env=rig.py:Rig")
    assert result.status == 1 and "FileExistsError" in result.err
    assert "exclusive" not in result.err


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["env.num_envs=2"], "env.num_envs=1"),
        (["env.vectorization=async"], "env.vectorization=auto"),
        (["env.processes=2"], "env.processes=null"),
    ],
)
def test_settings_for_more_copies_are_refused(rltool, words, remedy):
    rltool("train", *EXCLUSIVE, *words).assert_refused("env.exclusive=true", remedy)
    assert rltool("train", *EXCLUSIVE, *words, remedy).status == 0


@pytest.mark.parametrize("mistake", ["env.ignore_keys=[none]", "agent=sac", "env.wrapper=dm"])
def test_the_copy_is_closed_after_a_refusal(rltool, mistake):
    assert rltool("train", *EXCLUSIVE, mistake).status == 2
    assert made() == 1 and not Path("licence").exists()


def test_whatever_would_train_side_by_side_is_refused(rltool, monkeypatch):
    sweep = "train", "-m", *EXCLUSIVE, "seed=0,1", "hydra/launcher=submitit_local"
    rltool(*sweep).assert_refused("env.exclusive=true", "Leave hydra/launcher out")
    several = "env=rig.py:Rig", "env.exclusive=true", "+agents.a2c={}", "+agents.ppo={}"
    rltool("train", *several).assert_refused("env.exclusive=true", "2 agents")
    rltool("tune", *EXCLUSIVE, "workers=2").assert_refused("env.exclusive=true", "workers=2")
    for name, value in {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    rltool("train", *EXCLUSIVE).assert_refused("env.exclusive=true", "torchrun")
    assert made() == 0


def test_a_sweep_makes_one_copy_for_each_job(rltool):
    sweep = "train", "-m", *EXCLUSIVE, "seed=0,1"
    assert (rltool(*sweep).status, made()) == (0, 2)
    result = rltool(*sweep, "env=rig.py:NeverLetsGo")
    assert result.status == 2 and "Let its close() release" in result.out


def test_a_search_makes_one_copy_for_each_run(rltool):
    counts = "trials=1", "seeds=1", "finalists=1", "final_seeds=1"
    space = "search=none", "search.agent.gamma=[0.5,0.6]"
    assert rltool("tune", *EXCLUSIVE, *counts, *space, "study=study").status == 0
    assert made() == len([*Path("study").rglob("summary.json")]) == 3
    assert json.loads(Path("study/result.json").read_text())["score"] == 3


def test_it_outvotes_the_copies_of_a_preset_or_an_earlier_run_but_not_typed_ones(rltool):
    preset = "train", "agent=a2c", "env=Acrobot-v1", "env.max_episode_steps=5", *SMALL
    assert "16 x Acrobot-v1" in rltool(*preset, "run_dir=first").out
    assert " 1 x Acrobot-v1" in rltool(*preset, "env.exclusive=true").out
    assert " 1 x Acrobot-v1" in rltool("train", "init_from=first", "env.exclusive=true").out
    assert "Set env.num_envs=1" in rltool(*preset, "env.exclusive=true", "env.num_envs=2").err
