import pytest

from rltool.cli import main
from rltool.trainers import train as train_config

ENVS = "tests.evaluation.judged"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train():
    """A tiny run on one of the envs in judged.py."""

    def run(name="Luck", env=(), trainer=(), **config):
        budget = {"timesteps": 16, "eval_episodes": 3, **dict(trainer)}
        section = {"id": f"{ENVS}:{name}", "num_envs": 1, **dict(env)}
        return train_config({"env": section, "trainer": budget, "backend": "eager", **config})

    return run


@pytest.fixture
def rltool_eval(capfd):
    def run(*words):
        capfd.readouterr()
        return main(["eval", *words]), "".join(capfd.readouterr())

    return run
