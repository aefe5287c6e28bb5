import sys
from pathlib import Path

import pytest


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("typed", "facts"),
    [
        ("agent=ppoo", ["'ppoo'", "Did you mean ppo"]),
        ("env=CartPol-v1", ["CartPol-v1", "Did you mean CartPole-v1"]),
        ("agent.learning_rat=1", ["agent.learning_rat.", "Did you mean learning_rate"]),
        ("env.kwargs.lenght=1", ["lenght", "Did you mean length"]),
        ("trainer.timesteps=-5", ["trainer.timesteps", "1 or more"]),
        ("env.num_envs=0", ["env.num_envs", "1 or more"]),
        ("env=missing.py:Env", ["no file", "missing.py"]),
        ("env=mine.py:Countr", ["Did you mean Counter"]),
        ("env=absent.package:Thing-v0", ["no module absent.package"]),
        ("env=mine.py:Chat", ["Text", "wrapper"]),
        ("agent=sac", ["SAC", "ppo"]),
        ("noise=gaussian", ["PPO takes no noise"]),
        ("run_dir=mine.py", ["is a file"]),
        ("--config-dir=missing", ["no folder missing"]),
        ("--seed=1", ["--seed=1", "key=value"]),
    ],
)
def test_a_mistake_in_train_is_refused_and_writes_nothing(train, users_folder, typed, facts):
    before = snapshot(users_folder)
    train(typed).assert_refused(*facts)
    assert snapshot(users_folder) == before


@pytest.mark.parametrize(
    ("typed", "fact"),
    [
        ("trian", "Did you mean train"),
        ("compar train", "Did you mean compare"),
        ("env=CartPole-v1", "rltool train env=CartPole-v1"),
        ("list agents", "Did you mean agent"),
        ("eval", "checkpoint=RUN_DIR"),
        ("eval mine.py", "checkpoint=mine.py"),
        ("eval checkpoint=missing", "missing does not exist"),
        ("eval checkpoint=.", "holds no checkpoint"),
        ("eval checkpoint=mine.py", "not an rltool checkpoint"),
        ("eval checkpoint=mine.py episode=1", "Did you mean episodes"),
        ("eval checkpoint=mine.py episodes=0", "1 or more"),
        ("eval checkpoint=mine.py output=mine.py/result.json", "Cannot write"),
    ],
)
def test_other_mistakes_are_refused(rltool, typed, fact):
    rltool(*typed.split()).assert_refused(fact)


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [
        ("BipedalWalkerHardcore-v3", "Box2D", "box2d"),
        ("Swimmer-v5", "mujoco", "mujoco"),
        ("ALE/Pong-v5", "ale_py", "atari"),
    ],
)
def test_a_missing_package_is_named_with_its_extra(train, monkeypatch, env, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    train(f"env={env}").assert_refused(f"pip install '.[{extra}]'")


def test_another_run_is_not_overwritten(train):
    train("run_dir=run")
    before = snapshot(Path("run"))
    train("run_dir=run", "seed=1").assert_refused("holds another run", "Choose another run_dir")
    assert snapshot(Path("run")) == before


def test_an_exception_shows_the_users_own_frames_first(train):
    result = train("env.kwargs.fault='[red]my mistake[/]'")
    lines = result.err.splitlines()
    assert result.status == 1
    assert lines[0] == "Traceback (most recent call last):"
    assert "mine.py" in lines[1]
    assert lines[-2:] == ["ValueError: [red]my mistake[/]", "Raised by env 0 at step 1."]


@pytest.mark.parametrize(
    ("code", "error"), [("import absent", "ModuleNotFoundError"), ("def (", "SyntaxError")]
)
def test_a_file_that_fails_to_load_shows_only_its_own_line(train, write, code, error):
    write("broken.py", code)
    result = train("env=broken.py:Env")
    [place] = [line for line in result.err.splitlines() if line.startswith("  File ")]
    assert result.status == 1
    assert 'broken.py", line 1' in place
    assert error in result.err
