"""`eval_env` is written as `env` is."""

from pathlib import Path

import pytest

from rltool.config.jobs import compose_job
from tests.api.kit import train

PAYER = "tests.api.kit:Payer"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def eval_env(words, folders=()):
    return compose_job(words.split(), folders).config["eval_env"]


def test_a_name_alone_is_its_id_on_the_command_line_and_in_an_experiment():
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/old.yaml").write_text("eval_env: CartPole-v0\n")
    assert eval_env("eval_env=CartPole-v0") == {"id": "CartPole-v0"}
    assert eval_env("experiment=old", ["conf"]) == {"id": "CartPole-v0"}
    assert eval_env("experiment=old eval_env=null", ["conf"]) is None


def test_a_saved_one_does_not_follow_to_another_env():
    train(f"env={PAYER}", "eval_env.kwargs.extra=1", run_dir="run")
    assert eval_env("init_from=run") == {"kwargs": {"extra": 1}}
    assert eval_env("init_from=run env=CartPole-v1") is None
    assert eval_env("init_from=run eval_env=CartPole-v1") == {"id": "CartPole-v1"}
