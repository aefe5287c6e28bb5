import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool.envs import EnvSettings, canonical_env_id, make_env
from rltool.errors import UsageError
from tests.envs.forms import column, play

FAKES = "tests.envs.fakes"
OWN_FILE = """
import gymnasium
from tests.envs.fakes import Counter

class Walk(Counter):
    pass

gymnasium.register("OwnWalk-v3", entry_point=Walk, max_episode_steps=2)
"""


def make(name, **settings):
    return make_env(EnvSettings.of({"id": name, **settings}))


@pytest.mark.parametrize("typed", ["CartPole-v1", "cartpole-V1", "CartPole"])
def test_letter_case_and_a_missing_version_are_forgiven(typed):
    assert canonical_env_id(typed) == "CartPole-v1"


@pytest.mark.parametrize("vectorization", ["auto", "async"])
def test_a_file_offers_its_classes_and_its_registered_ids(tmp_path, vectorization):
    file = tmp_path / "own_walk.py"
    file.write_text(OWN_FILE.replace("OwnWalk", f"OwnWalk{vectorization}"))
    options = {"num_envs": 2, "vectorization": vectorization}
    with make(f"{file}:Walk", kwargs={"length": 4}, **options) as env:
        assert [(episode.score, episode.length) for episode in play(env, 4)[1]] == [(10, 4)] * 2
    with make(f"{file}:OwnWalk{vectorization}-v3", **options) as env:
        assert column(play(env, 2)[0][0], "truncated", 2) == [False, True]


def test_wrappers_apply_innermost_first_and_over_the_time_limit():
    clip = {"_target_": "gymnasium.wrappers.ClipReward", "max_reward": 1.5}
    wrappers = [clip, "RecordEpisodeStatistics"]
    env = make(f"{FAKES}:Counter", wrappers=wrappers, max_episode_steps=2)
    (episode,) = play(env, 2)[1]
    assert (episode.score, episode.numbers["episode/r"], env.time_limit) == (2.5, 2.5, 2)


def test_a_vector_class_is_given_the_number_of_envs():
    env = make(f"{FAKES}:TorchCounter", num_envs=5)
    assert torch.equal(env.reset()[0], torch.zeros(5, 1))


@pytest.mark.parametrize(
    ("settings", "rewards", "ends"),
    [
        ({}, [10, 0, 10], [False, False, False]),
        ({"clip_rewards": True}, [1, 0, 1], [False, False, False]),
        ({"terminal_on_life_loss": True}, [10, 0, 10], [False, True, False]),
    ],
)
def test_clipping_and_life_loss_are_off_unless_asked_for(settings, rewards, ends):
    (row,), (episode,) = play(make(f"{FAKES}:ThreeLives", **settings), 6)
    assert (column(row, "reward", 3), column(row, "terminated", 3)) == (rewards, ends)
    assert episode.score == 30


def test_life_loss_needs_lives():
    env = make(f"{FAKES}:Counter", terminal_on_life_loss=True)
    with pytest.raises(UsageError, match=r"terminal_on_life_loss needs a number in info"):
        play(env, 1)
    env.watch_lives(required=False)
    assert column(play(env, 3)[0][0], "terminated", 3) == [False, False, True]


@pytest.mark.parametrize("vectorization", ["sync", "async"])
def test_action_bounds_fill_in_only_what_is_missing(vectorization):
    space = spaces.Box(np.float32([-np.inf, 0, 10]), np.float32([np.inf, np.inf, 20]))
    options = {"kwargs": {"action_space": space}, "vectorization": vectorization}
    with make(f"{FAKES}:Echo", action_bounds=[-2, 4], **options) as env:
        assert env.action_space == spaces.Box(np.float32([-2, 0, 10]), np.float32([4, 4, 20]))
        assert env.actions.unbounded == []
        play(env, 1)
        assert env.attribute("last_action").tolist() == [1, 2, 15]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CartPol-v1", {}, "There is no env CartPol-v1. Did you mean CartPole-v1"),
        ("absent.py:Env", {}, "There is no file"),
        ("absent_package:Env-v0", {}, "There is no module absent_package"),
        (f"{FAKES}:Countr", {}, "Did you mean Counter"),
        ("collections:OrderedDict", {}, "makes a OrderedDict, not an env"),
        ("CartPole-v1", {"num_envs": 0}, "env.num_envs must be 1 or more"),
        ("CartPole-v1", {"num_envs": "${x}"}, "nothing is interpolated here"),
        ("CartPole-v1", {"kwargs": {"size": 5}}, "There is no setting env.kwargs.size"),
        ("CartPole-v1", {"kwargs": {"max_episode_steps": 5}}, "Set env.max_episode_steps"),
        ("CartPole-v1", {"frame_stack": 4}, "memory=frames"),
        ("CartPole-v1", {"action_bounds": [-1, 1]}, "is discrete"),
        ("Pendulum-v1", {"action_bounds": [-1, 1]}, "has all its bounds"),
        ("Pendulum-v1", {"action_bounds": [1, -1]}, r"must be \[low,high\]"),
        ("Pendulum-v1", {"action_bounds": [1]}, r"must be \[low,high\]"),
        ("Pendulum-v1", {"action_bounds": [0, np.inf]}, r"must be \[low,high\]"),
        ("Pendulum-v1", {"vectorization": "native"}, "has no vector form of its own"),
        (
            "CartPole-v1",
            {"vectorization": "native", "wrappers": ["FlattenObservation"]},
            "or env.vectorization=sync",
        ),
        (f"{FAKES}:TorchCounter", {"vectorization": "async"}, "is a vector env already"),
        (f"{FAKES}:TorchCounter", {"max_episode_steps": 2}, "max_episode_steps cannot apply"),
        (f"{FAKES}:Echo", {"kwargs": {"action_space": spaces.Text(3)}}, "action space has a Text"),
    ],
)
def test_a_mistake_names_its_cause(name, settings, message):
    with pytest.raises(UsageError, match=message):
        make(name, **settings)


def test_mujoco_warns_once_and_leaves_no_log(tmp_path):
    pytest.importorskip("mujoco")
    script = """if True:
        import mujoco
        from rltool.envs import EnvSettings, make_env
        env = make_env(EnvSettings(id="InvertedPendulum-v5", num_envs=2, processes=1))
        for copy in env.envs:
            copy.unwrapped.data.qpos[0] = float("nan")
            mujoco.mj_step(copy.unwrapped.model, copy.unwrapped.data)
    """
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (result.stdout + result.stderr).count("Nan, Inf or huge value") == 1
    assert not [*tmp_path.iterdir()]
