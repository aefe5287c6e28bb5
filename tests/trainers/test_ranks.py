"""Data-parallel training. One pair of processes serves all tests, since each must import torch."""

import json
import signal
from types import SimpleNamespace

import pytest

from rltool.errors import UsageError
from rltool.trainers import ParallelTrainer, complete_config, train
from tests.agents.kit import small_agent
from tests.envs.fakes import Counter
from tests.resume.kit import assert_same_run
from tests.trainers.launcher import run_ranks


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    pytest.importorskip("pettingzoo")
    folder = tmp_path_factory.mktemp("ranks")
    ends = run_ranks(2, "-m", "tests.trainers.on_each_rank", folder)
    files = [folder / f"{rank}.json" for rank in range(2)]
    assert all(file.exists() for file in files), ends
    return SimpleNamespace(
        folder=folder, ends=ends, facts=[json.loads(f.read_text()) for f in files]
    )


def test_ranks_play_their_own_episodes_and_learn_one_policy(job):
    first, second = job.facts
    assert first["observed"] != second["observed"]
    assert first["probes"] == second["probes"]
    assert first["probes"]["actions"] == [1, 0, 1]
    assert first["probes"]["timesteps"] == first["probes"]["scaled"] == 6144


def test_ranks_with_unequal_numbers_of_steps_make_the_same_updates(job):
    first, second = job.facts
    assert first["team"] == second["team"]
    assert [ppo["updates"] for ppo in first["team"]] == [6, 6]


def test_a_bounding_scaler_follows_the_largest_return_of_any_rank(job):
    assert [facts["bounded"] for facts in job.facts] == [pytest.approx([3, -2 / 3, 8])] * 2


def test_only_the_first_rank_writes_and_prints(job):
    summary = json.loads((job.folder / "whole" / "summary.json").read_text())
    assert (summary["status"], summary["timesteps"], summary["ranks"]) == ("completed", 64, 2)
    assert [facts["status"] for facts in job.facts] == [0, 0]
    assert len(list((job.folder / "whole").glob("events.*"))) == 1
    assert "Trained for 64 steps" in job.ends[0].stdout
    assert job.ends[1].stdout == ""


def test_ranks_stop_together_and_each_resumes_from_its_own_state(job, monkeypatch):
    assert [facts["resumed"] for facts in job.facts] == [[0, 128 + signal.SIGUSR1, 0, 0]] * 2
    assert_same_run(job.folder / "resumed", job.folder / "unbroken")
    monkeypatch.setenv("RANK", "0")  # which the env's module reads
    with pytest.raises(UsageError, match="had 2 ranks"):
        train({"resume": job.folder / "resumed", "trainer": {"timesteps": 128}})


def test_when_one_rank_dies_the_other_ends_with_an_error(job):
    assert [end.returncode for end in job.ends] == [2, 9]
    assert "lost contact with another rank" in job.ends[0].stderr
    assert json.loads((job.folder / "cut" / "summary.json").read_text())["status"] == "failed"


def test_what_cannot_be_data_parallel_is_refused_before_any_contact(monkeypatch):
    ppo = small_agent("PPO", Counter())
    for name, value in {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=r"DQN cannot train data-parallel.* ippo, mappo, ppo, rpo"):
        small_agent("DQN", Counter())
    with pytest.raises(UsageError, match="A2C cannot train data-parallel"):
        complete_config({"agent": {"_target_": "rltool.agents.A2C"}})
    ppo.ranks.count = 2
    with pytest.raises(UsageError, match="use SequentialTrainer"):
        ParallelTrainer(Counter(), ppo)
