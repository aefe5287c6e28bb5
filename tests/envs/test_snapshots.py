"""A fresh env that is restored goes on bit for bit, or there is no snapshot and a reason."""

import subprocess
import sys
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.errors import UsageError
from tests.envs.fakes import Counter, Picky, ThreeLives
from tests.envs.forms import IN_PROCESS, batch
from tests.extras import TAXI, needs_box2d, needs_dm_control

FAKES = "tests.envs.fakes"


def story(env, steps):
    """All that the env reports, as bytes. The actions follow from the step and the masks."""
    told = []
    for count in range(steps):
        generator, size = np.random.default_rng(count), (env.num_envs, env.actions.size)
        if env.masked:
            action = env.observation[-1].argmax(1)[:, None]
        elif env.actions.continuous:
            action = generator.uniform(-1, 1, size).astype(np.float32)
        else:
            action = generator.integers(env.actions.counts, size=size)
        arrays = [*env.observation, env.first, env.done, env.scores.copy()]
        step = env.step(action)
        arrays += [*step.next_observation, *step[1:5]]
        told.append(([array.tobytes() for array in arrays], step.episodes))
    return told


def assert_goes_on(make, before=13, after=30):
    with make() as env, make() as fresh:
        env.reset(seed=1)
        story(env, before)
        data = env.snapshot()
        assert env.why_no_snapshot is None
        expected = story(env, after)
        assert any(episodes for _, episodes in expected)
        for restored in (fresh, env):
            restored.restore(data)
            assert story(restored, after) == expected


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("CartPole-v1", {"num_envs": 1}),
        ("CartPole-v1", {"vectorization": "native", "max_episode_steps": 13}),
        ("CartPole-v1", {"vectorization": "async"}),
        ("Pendulum-v1", {"wrappers": ["TimeAwareObservation"]}),
        ("Acrobot-v1", {"wrappers": [{"_target_": "FrameStackObservation", "stack_size": 3}]}),
        ("FrozenLake-v1", {}),
        (TAXI, {"num_envs": 1}),
        ("Blackjack-v1", {}),
        ("Hopper-v5", {"vectorization": "async"}),
        ("Ant-v5", {}),
        ("Reacher-v5", {}),
        pytest.param("dm_control/reacher-easy-v0", {}, marks=needs_dm_control),
        pytest.param("dm_control/hopper-hop-v0", {"num_envs": 1}, marks=needs_dm_control),
        (f"{FAKES}:Picky", {"kwargs": {"source": "method"}, "vectorization": "async"}),
    ],
)
def test_real_envs_go_on(name, settings):
    settings = EnvSettings.of({"id": name, "num_envs": 2, "max_episode_steps": 20} | settings)
    assert_goes_on(partial(make_env, settings))


@pytest.mark.parametrize("form", IN_PROCESS)
@pytest.mark.parametrize("before", [5, 7])
def test_every_form_keeps_its_masks_and_idle_rows(form, before):
    assert_goes_on(partial(batch, form, [partial(Picky, "method")] * 2), before)


def test_lives_are_kept():
    def make():
        env = wrap_env(ThreeLives())
        env.watch_lives()
        return env

    assert_goes_on(make, before=4, after=6)


def test_the_users_own_objects_are_restored_in_place():
    own = Counter()
    env = wrap_env(TransformReward(own, lambda reward: -reward))
    env.reset()
    story(env, 1)
    data = env.snapshot()
    story(env, 1)
    env.restore(data)
    assert own.count == 1


OWN_FILE = """
import enum, gymnasium, numpy as np

class Side(enum.Enum):
    LEFT, RIGHT = -1, 1

class Drift(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-99, 99, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.side = np.zeros(1), Side.LEFT
        return self.place, {}

    def step(self, action):
        self.side = Side.RIGHT if self.side is Side.LEFT else Side.LEFT
        self.place += self.side.value * self.np_random.random()
        return self.place, 0.0, False, False, {}
"""
GO_ON = """
import pathlib, numpy as np
from rltool.envs import EnvSettings, make_env
env = make_env(EnvSettings(id="own-drift.py:Drift"))
env.restore(pathlib.Path("state").read_bytes())
print(env.step(np.zeros((1, 1))).next_observation[0].item())
"""


def test_an_env_from_a_file_goes_on_in_another_process(tmp_path):
    (tmp_path / "own-drift.py").write_text(OWN_FILE)
    env = make_env(EnvSettings(id=f"{tmp_path}/own-drift.py:Drift"))
    env.reset(seed=0)
    story(env, 4)
    (tmp_path / "state").write_bytes(env.snapshot())
    printed = subprocess.check_output([sys.executable, "-c", GO_ON], cwd=tmp_path)
    assert float(printed) == env.step(np.zeros((1, 1))).next_observation[0].item()


class Locked(Counter):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Holder(Counter):
    def __init__(self):
        super().__init__()
        self.held = gymnasium.make("Hopper-v5")


class Reduced(Counter):
    def __reduce__(self):
        return Reduced, ()


@pytest.mark.parametrize(
    ("name", "vectorization", "reason"),
    [
        pytest.param(
            "LunarLander-v3",
            "sync",
            "pickling LunarLander keeps only its constructor's arguments",
            marks=needs_box2d,
        ),
        ("ALE/Pong-v5", "auto", "kept in ALE's emulators"),
        (f"{__file__}:Locked", "sync", "Locked cannot be pickled (cannot pickle '_thread.lock'"),
        (f"{__file__}:Locked", "async", "Locked cannot be pickled"),
        (f"{__file__}:Holder", "sync", "holds a HopperEnv"),
        (f"{__file__}:Reduced", "sync", "a __reduce__ of its own"),
    ],
)
def test_no_snapshot_is_better_than_a_wrong_one(name, vectorization, reason):
    with make_env(EnvSettings(id=name, vectorization=vectorization)) as env:
        env.reset(seed=0)
        assert env.snapshot() is None
        assert reason in env.why_no_snapshot


def test_a_users_own_workers_give_no_snapshot():
    with batch("async-Disabled", [Counter]) as env:
        assert "your own AsyncVectorEnv" in env.why_no_snapshot


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"num_envs": 2}, r"snapshot is of 1 x Box\(4\)"),
        ({"vectorization": "async"}, "this env is .* in workers"),
        ({"wrappers": ["FlattenObservation"]}, "and the env is FlattenObservation > TimeLimit"),
    ],
)
def test_a_snapshot_of_another_env_is_refused(changed, message):
    env = make_env(EnvSettings(id="CartPole-v1"))
    env.reset()
    with make_env(EnvSettings(id="CartPole-v1", **changed)) as other:  # noqa: SIM117
        with pytest.raises(UsageError, match=message):
            other.restore(env.snapshot())
