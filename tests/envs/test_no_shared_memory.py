"""Workers need no room in /dev/shm, and leave a hang-up to their parent."""

import errno
import multiprocessing
import os
import signal
import sys
from functools import partial
from multiprocessing.context import BaseContext
from multiprocessing.heap import Arena

import gymnasium
import pytest

from rltool.envs import EnvSettings, make_env
from rltool.envs.workers.spread import SpreadEnvs
from tests.envs.test_snapshots import story

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="/dev/shm is Linux's")

CARTPOLES = EnvSettings(id="CartPole-v1", num_envs=8)


@pytest.fixture
def no_room(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(BaseContext, "Semaphore", refuse)
    monkeypatch.setattr(Arena, "_choose_dir", refuse)


def played(env):
    with env:
        env.reset(seed=0)
        return story(env, 30)


def test_unasked_the_copies_stay_in_one_process(no_room):
    with make_env(CARTPOLES, cores=2) as env:
        assert env.processes == 1


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_that_were_asked_for_play_the_same_game(no_room, start_method):
    make = partial(gymnasium.make, "CartPole-v1")
    assert played(SpreadEnvs(make(), [make] * 8, 2, start_method)) == played(make_env(CARTPOLES))


def test_a_worker_outlives_a_hang_up():
    others = set(multiprocessing.active_children())
    env = make_env(EnvSettings(id="CartPole-v1", num_envs=8, processes=2))
    (worker,) = set(multiprocessing.active_children()) - others
    os.kill(worker.pid, signal.SIGHUP)
    assert played(env) == played(make_env(CARTPOLES))
