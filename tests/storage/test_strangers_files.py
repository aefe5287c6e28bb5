"""Without trust, no file in the working directory or beside the run is imported, by any route."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import pytest

import rltool
from rltool.cli.strangers import strangers_files_kept_out
from rltool.errors import UsageError
from rltool.storage import locate
from rltool.storage.checkpoints import Checkpoint, write_checkpoint
from rltool.storage.search_path import folders_closed
from rltool.trainers import evaluate_checkpoint, train
from tests.extras import needs_no_popgym

MARKER = "open(__file__ + '.ran', 'w').close()\n"
# Stands for an allowed package, with optional imports as it loads and in each step.
LIBRARY = """
from contextlib import suppress
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

with suppress(ImportError):
    import wanted_at_import

class Env(CartPoleEnv):
    def step(self, action):
        with suppress(ImportError):
            import wanted_in_a_step
        return super().step(action)

gymnasium.register("Lazy-v0", "popgym:Env")
"""
MINE = """
import popgym
from my_rules import PAY

class Env(popgym.Env):
    def __init__(self, factor=1):
        super().__init__()
        self.factor = factor

    def step(self, action):
        import my_late_rules
        observation, _, *rest = super().step(action)
        return observation, self.factor * (PAY + my_late_rules.PAY), *rest
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("run")
    env = {"id": "CartPole-v1", "num_envs": 1, "max_episode_steps": 5}
    trainer = {"timesteps": 16, "eval_episodes": 1}
    train({"backend": "eager", "run_dir": run_dir, "env": env, "trainer": trainer})
    return Checkpoint.open(run_dir)


@pytest.fixture
def theirs(trained, tmp_path, monkeypatch):
    """Writes someone else's run into the folder `download`, and works in `here`."""
    for folder in ("here", "download"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "here")

    def write(**env):
        path = tmp_path / "download/run/checkpoints/last.safetensors"
        description = trained.description | {"env": trained.description["env"] | env}
        with monkeypatch.context() as patch:
            patch.setenv("RLTOOL_STATE_DIR", str(tmp_path / "their state"))
            write_checkpoint(path, description, trained.state)
        return path.parents[1]

    return write


@pytest.fixture
def ran(tmp_path):
    return lambda: sorted(file.name for file in tmp_path.rglob("*.ran"))


@pytest.fixture
def library(theirs, monkeypatch):
    """It is installed in a venv inside the working directory."""
    packages = Path(".venv/lib/site-packages").absolute()
    packages.mkdir(parents=True)
    (packages / "popgym.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(packages)
    plant("wanted_at_import", "wanted_in_a_step")
    yield
    gymnasium.registry.pop("Lazy-v0", None)


def plant(*names, folder="."):
    for name in names:
        Path(folder, f"{name}.py").write_text(MARKER)


@pytest.mark.parametrize("entry", [None, "", "../download", "../download/run"])
@pytest.mark.parametrize(
    "env",
    [
        {"id": "popgym:CartPole-v1"},
        {"id": "popgym-RepeatPrevious-v0"},
        {"wrappers": ["popgym.wrappers.Flatten"]},
        {"id": "Unknown-v0"},  # which the old Gym is asked for
        {"id": "gym/CartPole-v1"},
        {"id": "envpool/CartPole-v1"},
    ],
    ids=str,
)
@needs_no_popgym
def test_no_file_stands_in_for_a_missing_package(theirs, ran, monkeypatch, env, entry):
    run = theirs(**env)
    plant("popgym", "gym", "envpool", folder=entry or ".")
    if entry is not None:
        monkeypatch.syspath_prepend(entry and Path(entry).resolve())
    with pytest.raises(UsageError):
        evaluate_checkpoint(run, episodes=1)
    assert ran() == []


@needs_no_popgym
def test_an_allowed_package_finds_no_optional_import_here(theirs, library, ran, monkeypatch):
    run = theirs(id="popgym:Lazy-v0")
    monkeypatch.syspath_prepend("")
    before = sys.path.copy(), dict(os.environ)
    assert evaluate_checkpoint(run, episodes=1).returns == [5]
    assert ran() == []
    assert (sys.path, dict(os.environ)) == before
    evaluate_checkpoint(run, episodes=1, trust=True)
    assert ran() == ["wanted_in_a_step.py.ran"]


@pytest.mark.parametrize("name", ["mine.py:Env", "mine:Env"])
@pytest.mark.parametrize("is_theirs_too", [False, True])
@needs_no_popgym
def test_an_env_that_the_user_names_gets_its_own_imports_and_no_more(
    theirs, library, ran, name, is_theirs_too, caplog
):
    run = theirs(kwargs={"factor": 9}, **({"id": name} if is_theirs_too else {}))
    Path("mine.py").write_text(MINE)
    Path("my_rules.py").write_text("PAY = 2")
    Path("my_late_rules.py").write_text("PAY = 1")
    env = {"id": name, "max_episode_steps": 5}
    assert evaluate_checkpoint(run, episodes=1, env=env).returns == [15]
    assert "does not get the env.kwargs of training: factor" in caplog.text
    # The step is the user's own code, so what it calls may import from the user's folder.
    assert ran() == ["wanted_in_a_step.py.ran"]


@needs_no_popgym
def test_naming_an_env_lets_no_wrapper_of_theirs_in(theirs, ran):
    run = theirs(wrappers=["popgym.wrappers.Flatten"])
    plant("popgym")
    Path("mine.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv as Env")
    with pytest.raises(UsageError, match="Without trust=true"):
        evaluate_checkpoint(run, env={"id": "mine.py:Env"})
    assert ran() == []


def test_loading_a_policy_or_its_weights_leaves_this_folder_off_the_path(theirs):
    run = theirs()
    rltool.load_policy(run)
    trainer = {"timesteps": 16, "eval_episodes": 1}
    train({"backend": "eager", "init_from": str(run), "run_dir": "new", "trainer": trainer})
    assert str(Path.cwd()) not in sys.path


def test_a_child_process_finds_nothing_here_either(theirs, ran, monkeypatch):
    plant("pickle", "sitecustomize")
    monkeypatch.setenv("PYTHONPATH", ".")
    with folders_closed():
        subprocess.run([sys.executable, "-c", "import pickle"], check=True)
    assert ran() == []


def test_python_dash_m_does_not_search_this_folder(theirs, ran):
    run = theirs(id="Unknown-v0")
    plant("gym", "yaml", "torch", "dill")
    command = [sys.executable, "-m", "rltool", "eval", f"checkpoint={run}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "There is no env Unknown-v0" in result.stderr
    assert ran() == []


@pytest.mark.parametrize("word", ["+checkpoint=theirs", "replay=theirs"])
def test_every_word_that_opens_a_run_closes_this_folder(word, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    with strangers_files_kept_out(["record", word]):
        assert "" not in sys.path


def test_a_command_keeps_this_folder_closed_until_it_names_the_users_code(theirs, monkeypatch):
    Path("mine.py").write_text("import my_rules; PAY = my_rules.PAY")
    Path("my_rules.py").write_text("PAY = 2")
    monkeypatch.syspath_prepend("")
    with strangers_files_kept_out(["train", "init_from=theirs"]):
        locate("rltool.agents.PPO")
        assert find_spec("my_rules") is None
        assert locate("mine.py:PAY") == 2
        assert (sys.path[0], os.environ.get("PYTHONSAFEPATH")) == ("", None)
