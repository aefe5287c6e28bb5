"""On a busy machine, and where a timed wait polls."""

import multiprocessing
import os
import sys
from functools import partial
from itertools import cycle

import gymnasium
import joblib
import pytest
import torch

from rltool.backends.threads import usable_cores
from rltool.envs import EnvSettings, make_env
from rltool.envs.workers import channel, giving_way
from rltool.envs.workers.spread import SpreadEnvs
from tests.envs.forms import batch, play
from tests.extras import needs_box2d


@pytest.fixture
def restless(monkeypatch):
    """The copies move after every third step."""
    changes = cycle([False, False, True])

    def changes_after(self, *_):
        self.rests ^= (changed := next(changes))
        return changed

    monkeypatch.setattr(giving_way.Balance, "changes_after", changes_after)


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "Hopper-v5", pytest.param("LunarLander-v3", marks=needs_box2d)]
)
def test_moving_the_copies_changes_nothing(name, restless):
    settings = EnvSettings(id=name, num_envs=8, max_episode_steps=4)
    with make_env(settings, cores=2) as spread, make_env(settings, cores=1) as serial:
        assert play(spread, 10) == play(serial, 10)
        assert spread._workers[0]._rests == (name != "LunarLander-v3")  # which cannot be pickled
        assert list(map(str, spread.step_infos())) == list(map(str, serial.step_infos()))
        if (saved := spread.snapshot()) is not None:
            assert serial.restore(saved)
            assert (serial.observation[0] == spread.observation[0]).all()


def test_workers_rest_for_longer_each_time_that_they_fail_to_pay(monkeypatch):
    monkeypatch.setattr(giving_way.time, "perf_counter", lambda: 0)
    balance, changes = giving_way.Balance(shares=2), []
    for step in range(4000):  # of a millisecond; the workers are late from the 1,000th on
        own = 0.0006 if step < 1000 else 0.0001
        if balance.changes_after(step / 1000, step / 1000 + own, (step + 1) / 1000):
            changes.append(round(step / 1000, 1))
    assert changes == [1.0, 1.5, 1.6, 2.6, 2.6]


def test_macos_waits_on_pipes(monkeypatch):
    context = multiprocessing.get_context("fork")
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(type(context), "Semaphore", lambda *_: pytest.fail("It would poll."))
    makers = [partial(gymnasium.make, "CartPole-v1")] * 2
    with SpreadEnvs(makers[0](), makers, 2, "fork") as spread:
        assert play(spread, 30) == play(batch("serial", makers), 30)
    assert channel.Bell(context, spins=False).wait(lambda: False) is False


@pytest.mark.parametrize(
    ("variables", "threads", "allowed", "expected"),
    [
        ({}, 16, 3, 3),
        ({"OMP_NUM_THREADS": "1"}, 1, 16, 1),
        ({"OMP_NUM_THREADS": "1", "TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": "4"}, 1, 16, 4),
        ({"OMP_NUM_THREADS": "2", "TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": "4"}, 2, 16, 2),
    ],
)
def test_the_cores_follow_the_quota_and_the_ranks(
    variables, threads, allowed, expected, monkeypatch
):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: allowed)
    assert usable_cores() == expected
