"""An env that raises, hangs or dies is named with its index and step, and leaves no process."""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.errors import UsageError
from tests.envs.fakes import Echo, Faulty
from tests.envs.forms import FOREIGN, FORMS, IN_PROCESS, SIMULATORS, batch, play, zeros


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


def second_does(spoil):
    return [partial(Faulty, flat=True), partial(Faulty, 2, spoil, flat=True)]


def crash(*_):
    raise ZeroDivisionError("in the user's code")


@pytest.mark.parametrize("form", [*FORMS, *FOREIGN])
def test_an_error_keeps_its_traceback_and_names_the_env(form):
    with pytest.raises(ZeroDivisionError) as caught, batch(form, second_does(crash)) as env:
        play(env, 2)
    text = "".join(traceback.format_exception(caught.value))
    steps_its_rows_itself = form.startswith("hand_made") or form in SIMULATORS
    who = "the env" if steps_its_rows_itself else "env 1"
    assert text.endswith(f"in the user's code\nRaised by {who} at step 2.\n")
    assert "in crash\n    raise ZeroDivisionError" in text


def test_a_lone_env_is_named_too():
    with pytest.raises(ZeroDivisionError) as caught:
        play(wrap_env(Faulty(2, crash, flat=True)), 2)
    assert caught.value.__notes__ == ["Raised by env 0 at step 2."]


@pytest.mark.parametrize(
    ("die", "message"),
    [
        (lambda *_: os._exit(3), "exited with status 3 at step 2"),
        (lambda *_: sys.exit(), "exited with status 0 at step 2"),
        (lambda *_: signal.raise_signal(signal.SIGKILL), "was killed by SIGKILL at step 2"),
    ],
)
@pytest.mark.parametrize("form", ["async-Disabled", "spread", "workers"])
def test_a_dead_worker_is_named(form, die, message):
    message = f"The worker of env 1 {message}"
    with pytest.raises(UsageError, match=message), batch(form, second_does(die)) as env:
        play(env, 2)


def workers_of(**settings):
    before = set(multiprocessing.active_children())
    env = make_env(EnvSettings(id="CartPole-v1", vectorization="async", **settings), 2)
    env.reset(seed=0)
    return env, sorted(set(multiprocessing.active_children()) - before, key=lambda p: p.name)


def test_a_worker_killed_between_steps_is_named():
    env, workers = workers_of()
    workers[0].kill()
    workers[0].join()
    with env, pytest.raises(UsageError, match="env 0 was killed by SIGKILL at step 1"):
        env.step(zeros(env))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_workers_leave_stopping_to_their_parent(number):
    env, workers = workers_of()
    with env:
        for worker in workers:
            os.kill(worker.pid, number)
        assert [env.step(zeros(env)).timesteps for _ in range(2)] == [2, 2]


@pytest.mark.parametrize("form", ["async-Disabled", "spread", "workers"])
def test_ctrl_c_in_the_middle_of_a_step_leaves_no_worker(form):
    parent = os.getpid()  # a worker's own parent may be a fork server

    def interrupt_parent(*_):
        os.kill(parent, signal.SIGINT)
        time.sleep(600)

    makers = second_does(interrupt_parent)
    with pytest.raises(KeyboardInterrupt), batch(form, makers) as env:
        play(env, 2)


def hang(*_):
    while True:
        try:  # noqa: SIM105
            time.sleep(600)
        except Exception:
            pass


@pytest.mark.parametrize("form", ["serial", "sync-NextStep", "async-Disabled", "spread", "workers"])
def test_a_hung_env_is_named(form):
    with batch(form, second_does(hang)) as env:
        play(env, 1)
        env.step_timeout_s = 0.5
        with pytest.raises(UsageError, match=r"from env 1 at step 2 within 0\.5 s") as caught:
            env.step(zeros(env))
    assert (__file__ in str(caught.value)) == (form in IN_PROCESS)
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_a_hang_is_placed_in_a_file_that_is_named_like_one_of_rltools():
    wait = eval(compile("lambda *_: time.sleep(600)", "radio/channel.py", "eval"))
    with batch("serial", second_does(wait)) as env:
        play(env, 1)
        env.step_timeout_s = 0.5
        with pytest.raises(UsageError, match=r"It was in radio/channel\.py, line 1"):
            env.step(zeros(env))


def test_the_time_limit_is_a_setting_that_only_the_main_thread_can_keep():
    kwargs = {"when": 2, "spoil": hang, "flat": True}
    env = make_env(EnvSettings(id="tests.envs.fakes:Faulty", kwargs=kwargs, step_timeout_s=0.5))
    with pytest.raises(UsageError, match="from env 0 at step 2"):
        play(env, 2)
    with ThreadPoolExecutor() as threads, pytest.raises(UsageError, match="only the main thread"):
        threads.submit(env.reset).result()


class Stray(Echo):
    def __init__(self, space, value):
        super().__init__(space)
        self.value = value

    def step(self, action):
        return self.value, *super().step(action)[1:]


@pytest.mark.parametrize("form", ["plain", *IN_PROCESS[:4], "async-Disabled"])
@pytest.mark.parametrize(
    ("space", "inside", "outside"),
    [
        (spaces.Discrete(3), 2, 3),
        (spaces.Discrete(3, start=-1), -1, -2),
        (spaces.MultiDiscrete([9, 2]), np.array([8, 1]), np.array([1, 2])),
    ],
)
def test_a_choice_outside_its_space_is_named(form, space, inside, outside):
    with batch(form, [partial(Stray, space, inside)] * 2) as env:
        play(env, 2)
    row = int(form != "plain")
    makers = [partial(Stray, space, inside)] * row + [partial(Stray, space, outside)]
    message = f"obs of env {row} at step 1 is .*, outside its space"
    with batch(form, makers) as env, pytest.raises(UsageError, match=message):
        play(env, 1)
