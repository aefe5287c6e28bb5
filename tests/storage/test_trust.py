"""Opening someone else's checkpoint runs none of their code."""

import sys
from pathlib import Path

import numpy as np
import pytest

import rltool
from rltool.errors import UsageError
from rltool.storage.archives import read_archive, write_archive
from rltool.storage.checkpoints import Checkpoint, write_checkpoint
from rltool.storage.trust import is_signed_by_this_user, sign
from rltool.trainers import evaluate_checkpoint, train

# Importing it leaves a trace.
THEIR_CODE = """
import pathlib
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv as Env
from rltool.models import MLP as Model

pathlib.Path(__file__).with_suffix(".ran").touch()
Wrapper = gymnasium.Wrapper
gymnasium.registry["Theirs-v0"] = gymnasium.envs.registration.EnvSpec("Theirs-v0", Env)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("run")
    trainer = {"timesteps": 16, "eval_episodes": 1}
    env = {"id": "CartPole-v1", "num_envs": 1, "max_episode_steps": 5}
    env["wrappers"] = ["RecordEpisodeStatistics"]
    train({"backend": "eager", "run_dir": run_dir, "env": env, "trainer": trainer})
    return run_dir / "checkpoints" / "last.safetensors"


@pytest.fixture
def trace(tmp_path, monkeypatch):
    """The file that appears when `theirs.py`, in the working directory, is imported."""
    (tmp_path / "theirs.py").write_text(THEIR_CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path / "theirs.ran"
    sys.modules.pop("theirs", None)


@pytest.fixture
def become_someone_else(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("RLTOOL_STATE_DIR", str(tmp_path / "other user"))


def with_changes(trained, model=(), **env):
    """A copy with this user's signature, in the working directory."""
    opened, path = Checkpoint.open(trained), trained.cwd() / "changed.safetensors"
    opened.description["env"].update(env)
    opened.description["policy"]["model"].update(model)
    write_checkpoint(path, opened.description, opened.state)
    return path


def test_well_known_code_needs_no_trust(trained, become_someone_else):
    become_someone_else()
    assert not Checkpoint.open(trained).trusted
    assert evaluate_checkpoint(trained, episodes=1).returns == [5]
    assert rltool.load_policy(trained).sample(np.zeros(4)) in (0, 1)


ENVS_WITH_CODE = [
    {"id": "theirs:Theirs-v0"},
    {"id": "theirs:Env"},
    {"id": "theirs.py:Env"},
    {"wrappers": ["theirs.Wrapper"]},
    {"wrappers": [{"_target_": "theirs.py:Wrapper"}]},
    {"kwargs": {"sutton_barto_reward": {"_target_": "theirs.Env"}}},
]


@pytest.mark.parametrize("env", ENVS_WITH_CODE, ids=str)
def test_an_envs_code_runs_only_with_trust(trained, trace, become_someone_else, env):
    path = with_changes(trained, **env)
    become_someone_else()
    with pytest.raises(UsageError, match=r"(?s)would run .*theirs.*trust=true"):
        evaluate_checkpoint(path, episodes=1)
    assert rltool.load_policy(path).sample(np.zeros(4)) in (0, 1)  # which needs no env
    assert not trace.exists()
    assert evaluate_checkpoint(path, episodes=1, trust=True).lengths == [5]
    assert trace.exists()


@pytest.mark.parametrize("target", ["theirs.Model", "theirs:Model", "theirs.py:Model"])
def test_a_models_code_runs_only_with_trust(trained, trace, become_someone_else, target):
    path = with_changes(trained, model={"_target_": target})
    become_someone_else()
    for open_it in (rltool.load_policy, evaluate_checkpoint):
        with pytest.raises(UsageError, match=rf"(?s)would run {target}.*trust=true"):
            open_it(path)
    assert not trace.exists()
    assert rltool.load_policy(path, trust=True).sample(np.zeros(4)) in (0, 1)
    assert trace.exists()


def test_ones_own_run_never_asks(trained, trace):
    path = with_changes(trained, model={"_target_": "theirs.Model"}, id="theirs.py:Env")
    assert evaluate_checkpoint(path, episodes=1).lengths == [5]
    assert trace.exists()


def test_a_signature_covers_the_whole_description(trained, trace):
    contents, path = read_archive(trained, "checkpoint"), trace.with_name("edited")
    contents["description"]["env"]["id"] = "theirs:Env"
    write_archive(path, "checkpoint", contents)
    with pytest.raises(UsageError, match="trust=true"):
        evaluate_checkpoint(path)
    assert not trace.exists()


@pytest.mark.parametrize(
    "env",
    [
        {"id": "gymnasium:make", "kwargs": {"id": "theirs:Theirs-v0"}},
        {"id": "GymV26Environment-v0", "kwargs": {"env_id": "theirs:Theirs-v0"}},
        {"wrappers": [{"_target_": "gymnasium.wrappers.RecordVideo", "video_folder": "videos"}]},
        {"wrappers": [{"_target_": "rltool.storage.locate"}]},
    ],
    ids=str,
)
def test_well_known_packages_open_no_side_door(trained, trace, become_someone_else, env):
    path = with_changes(trained, **env)
    become_someone_else()
    with pytest.raises(UsageError, match="trust=true"):
        evaluate_checkpoint(path)
    assert not trace.exists()


@pytest.mark.parametrize("key", ["id", "max_episode_steps"])
def test_nothing_is_interpolated(trained, trace, become_someone_else, monkeypatch, key):
    monkeypatch.setenv("PRIVATE", "CartPole-v1")
    path = with_changes(trained, **{key: "${oc.env:PRIVATE}"})
    become_someone_else()
    with pytest.raises(UsageError, match=r"\$\{oc\.env") as caught:
        evaluate_checkpoint(path)
    assert "CartPole" not in str(caught.value)


def test_the_key_is_private_and_a_damaged_one_vouches_for_nothing(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("RLTOOL_STATE_DIR", str(tmp_path / "state"))
    key, path = tmp_path / "state" / "signing-key", tmp_path / "checkpoint"
    write_checkpoint(path, {}, {})
    assert (key.stat().st_mode & 0o777, Checkpoint.open(path).trusted) == (0o600, True)
    key.write_bytes(b"")
    write_checkpoint(path, {}, {})
    assert not Checkpoint.open(path).trusted
    assert "damaged; delete it" in caplog.text


def test_a_user_with_no_home_signs_where_told_and_is_otherwise_warned_once(monkeypatch, caplog):
    def no_home():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr(Path, "home", no_home)
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    signature = sign({})
    assert is_signed_by_this_user({}, signature)
    monkeypatch.delenv("RLTOOL_STATE_DIR")
    assert not is_signed_by_this_user({}, signature)
    assert (sign({}), sign({})) == (None, None)
    assert caplog.text.count("RLTOOL_STATE_DIR moves the key") == 1
