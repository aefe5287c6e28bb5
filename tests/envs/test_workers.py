"""Copies that are spread over processes."""

import gc
import multiprocessing
import os
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool import load_policy
from rltool.envs import EnvSettings, make_env
from rltool.envs.workers.spread import SpreadEnvs
from rltool.errors import UsageError
from rltool.seeding import global_streams_seeded
from rltool.trainers import train
from tests.envs.fakes import Counter, Echo, Faulty
from tests.envs.forms import batch, play, zeros
from tests.extras import TAXI

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="only there is it the default")


def at_random(seed):
    generator = np.random.default_rng(seed)

    def choose(env):
        if env.masked:
            return (generator.random(env.observation[-1].shape) + env.observation[-1]).argmax(-1)[
                :, None
            ]
        shape = env.num_envs, env.actions.size
        if env.actions.continuous:
            return generator.uniform(-1, 1, shape).astype(np.float32)
        return generator.integers(env.actions.counts, size=shape)

    return choose


@pytest.mark.parametrize("name", ["CartPole-v1", TAXI, "Blackjack-v1", "Hopper-v5"])
def test_any_number_of_processes_plays_the_same_game(name):
    games = []
    for settings in ({"vectorization": "sync"}, {"processes": 3}, {"vectorization": "async"}):
        with make_env(EnvSettings(id=name, num_envs=5, max_episode_steps=20, **settings)) as env:
            games.append(play(env, 50, at_random(0)))
    assert len(games[0][1]) >= 10
    assert games[0] == games[1] == games[2]


@only_linux
@pytest.mark.parametrize(
    ("settings", "cores", "expected"),
    [
        ({"id": "CartPole-v1", "num_envs": 8}, 16, 2),
        ({"id": "CartPole-v1", "num_envs": 7}, 16, 1),
        ({"id": "Hopper-v5", "num_envs": 3}, 2, 2),
        ({"id": "Hopper-v5", "num_envs": 3}, 1, 1),
        ({"id": "CartPole-v1", "num_envs": 8, "vectorization": "sync"}, 2, 1),
        ({"id": "CartPole-v1", "num_envs": 8, "wrappers": ["FlattenObservation"]}, 2, 2),
        ({"id": "CartPole-v1", "num_envs": 8, "wrappers": ["gymnasium.Wrapper"]}, 2, 1),
        ({"id": "tests.envs.fakes:Counter", "num_envs": 8}, 2, 1),
    ],
)
def test_only_gymnasiums_own_code_spreads_unasked(settings, cores, expected):
    before = len(multiprocessing.active_children())
    with make_env(EnvSettings(**settings), cores=cores):
        assert 1 + len(multiprocessing.active_children()) - before == expected


@only_linux
def test_a_run_is_the_same_on_any_number_of_cores_and_resumes_on_another(tmp_path):
    def run(name, threads, timesteps, **more):
        config = {"threads": threads, "run_dir": str(tmp_path / name), "agent": {"epochs": 1}}
        trainer = {"timesteps": timesteps, "eval_interval": 0, "eval_episodes": 1}
        train(config | {"env": {"id": "CartPole-v1"}, "trainer": trainer} | more)
        return load_policy(tmp_path / name)._policy.state_dict()

    expected = run("one", 1, 2048)
    torch.testing.assert_close(run("two", 2, 2048), expected, rtol=0, atol=0)
    run("resumed", 2, 1024)
    torch.testing.assert_close(run("resumed", 1, 2048, resume="auto"), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vectorization": "sync"}, "env.processes cannot apply"),
        ({"num_envs": 1}, "needs as many copies"),
        ({"id": "ALE/Pong-v5"}, "env.processes=2 cannot apply"),
        ({"id": "tests.envs.fakes:TorchCounter"}, "env.processes=2 cannot apply"),
    ],
)
def test_processes_that_cannot_apply_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        make_env(EnvSettings(**{"id": "CartPole-v1", "processes": 2} | settings))


class Global(Echo):
    def __init__(self):
        super().__init__()
        self.offset = random.random() + np.random.rand()

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, random.random() + np.random.rand() + torch.rand(()).item(), *rest


def test_each_worker_has_global_streams_of_its_own_that_follow_the_seed():
    with batch("workers", [Global] * 2) as env:
        (first, second), _ = play(env, 3)
        assert play(env, 3)[0] == [first, second]
        snapshot, reward = env.snapshot(), env.step(zeros(env)).reward
        env.restore(snapshot)
        assert env.step(zeros(env)).reward.tolist() == reward.tolist()
    assert first[0]["reward"] != second[0]["reward"]


def test_what_a_worker_draws_while_making_its_copies_follows_the_seed():
    def offsets(seed):
        with global_streams_seeded(seed), batch("workers", [Global] * 2) as env:
            return [worker.call("attribute", "offset") for worker in env._workers]

    assert offsets(0) == offsets(0)
    assert len({*offsets(0), *offsets(1)}) == 4


def test_spawned_workers_take_lambdas_and_give_answers_that_no_pipe_holds():
    makers = [lambda: Echo(spaces.Box(0, 1, (300, 300)), length=2)] * 2
    with SpreadEnvs(makers[0](), makers, 2, "spawn") as env, batch("serial", makers) as twin:
        assert play(env, 3) == play(twin, 3)


class TwoArguments(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def raise_two_arguments(*_):
    raise TwoArguments("this", "that")


def test_an_error_that_cannot_be_pickled_keeps_its_words():
    makers = [partial(Faulty, flat=True), partial(Faulty, 1, raise_two_arguments, flat=True)]
    with batch("spread", makers) as env, pytest.raises(RuntimeError, match="this and that"):
        play(env, 1)


def test_a_reset_after_an_error_in_this_process_meets_no_stale_answer():
    makers = [partial(Faulty, 2, raise_two_arguments, flat=True), partial(Faulty, flat=True)]
    with batch("spread", makers) as env:
        expected = play(env, 1)
        with pytest.raises(TwoArguments):
            env.step(zeros(env))
        assert play(env, 1) == expected


def test_a_copy_that_cannot_be_made_in_a_worker_leaves_none():
    before = set(multiprocessing.active_children())
    with pytest.raises(ZeroDivisionError):
        batch("spread", [Counter, lambda: 1 / 0])
    assert set(multiprocessing.active_children()) <= before


@only_linux
@pytest.mark.parametrize("ending", ["", "os._exit(0)", "hang(); os._exit(0)"])
def test_workers_do_not_outlive_a_parent_that_never_closes_them(ending):
    script = (
        "import multiprocessing, os\nfrom rltool.envs import *\n"
        "env = make_env(EnvSettings(id='CartPole-v1', num_envs=3, processes=3))\n"
        "hang = lambda: [each.ask_to_step(0) for each in env._workers]  # a request never comes\n"
        f"print(*[each.pid for each in multiprocessing.active_children()], flush=True)\n{ending}"
    )
    # The workers hold the pipe, so it closes only when they have ended.
    printed = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, timeout=60)
    assert len(printed.stdout.split()) == 2


class Fragile:
    """Garbage that only its own process can finalize."""

    def __init__(self):
        self.cycle, self.home = self, os.getpid()

    def __del__(self):
        if os.getpid() != self.home:
            os._exit(3)


def test_a_worker_leaves_its_parents_garbage_alone():
    def make():
        gc.collect()
        return Counter()

    gc.disable()
    try:
        Fragile()
        with SpreadEnvs(Counter(), [make], None, "fork") as env:
            assert env.reset(0)[0].tolist() == [[0]]
    finally:
        gc.enable()


class Tidy(Counter):
    def __init__(self, file):
        super().__init__()
        self.file = file

    def close(self):
        self.file.write_text("closed")


def test_each_copy_is_closed_and_no_descriptor_stays_open(tmp_path):
    def use():
        with batch("spread", [partial(Tidy, tmp_path / str(row)) for row in range(4)]) as env:
            play(env, 1)
        return env

    kept = [use()]
    before = len(list(Path("/dev/fd").iterdir()))
    kept += [use() for _ in range(3)]
    assert len(list(Path("/dev/fd").iterdir())) <= before + 2  # shared memory's own
    assert [file.read_text() for file in tmp_path.iterdir()] == ["closed"] * 4
