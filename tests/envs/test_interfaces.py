"""Each interface is detected or named, renders, and shows a critic its state."""

import gc
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from rltool.envs import EnvSettings, canonical_env_id, make_env, wrap_env
from rltool.envs.adapters.gym import GymVector
from rltool.errors import UsageError
from tests.apart import installed_apart
from tests.envs.fakes import Counter, Picky
from tests.envs.forms import FORMS, HandMadeVector, batch, column, play, zeros
from tests.envs.stand_ins import FourTuples, TimeSteps
from tests.extras import needs_dm_control

SWINGUP = "dm_control/cartpole-swingup-v0"
ENVPOOL_ASSETS = [
    f"envpool-assets{part}~=0.3.0" for part in ("", "-mujoco-large", "-mujoco-playground-humanoid")
]


def make(name, render_mode=None, **settings):
    return make_env(EnvSettings.of({"id": name, **settings}), render_mode=render_mode)


@pytest.mark.parametrize(
    ("env", "wrapper", "message"),
    [
        ("CartPole-v1", "auto", "A str is not an env.* bidexhands, dm, envpool, gym, gymnasium"),
        (Counter(), "isaclab", "Did you mean isaaclab"),
        (Counter(), "dm", "it has no observation_spec. Its interface seems to be gymnasium"),
        (FourTuples(Counter()), "gymnasium", "Its interface seems to be gym"),
        (TimeSteps(Counter()), "gym", "Its interface seems to be dm"),
    ],
)
def test_what_fits_no_interface_is_refused(env, wrapper, message):
    with pytest.raises(UsageError, match=message):
        wrap_env(env, wrapper)


def old_counter():
    return FourTuples(Counter())


@pytest.mark.parametrize("vectorization", ["sync", "async"])
@pytest.mark.parametrize("wrapper", ["auto", "gym"])
def test_every_setting_applies_to_an_env_of_another_interface(wrapper, vectorization):
    settings = {"num_envs": 2, "max_episode_steps": 2, "vectorization": vectorization}
    with make(f"{__file__}:old_counter", wrapper=wrapper, **settings) as env:
        assert column(play(env, 2)[0][1], "truncated", 2) == [False, True]


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        pytest.param("DM_Control/Cartpole-Swingup", SWINGUP, marks=needs_dm_control),
        ("MPE2/Simple_Spread_v4", "mpe2/simple_spread_v4"),
        ("pettingzoo/classic/rps_v2", "pettingzoo/classic/rps_v2"),
    ],
)
def test_ids_of_other_families(typed, canonical):
    assert canonical_env_id(typed) == canonical


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        pytest.param(
            "dm_control/cartpole-swing",
            {},
            "Did you mean cartpole-swingup-v0",
            marks=needs_dm_control,
        ),
        ("mpe2/simple_sprad_v4", {}, "Did you mean mpe2/simple_spread_v4"),
        ("mpe2/simple_spread_v4", {"kwargs": {"M": 2}}, "no setting env.kwargs.M"),
        ("mpe2/simple_spread_v4", {"vectorization": "async"}, "vectorization cannot apply"),
        ("mpe2/simple_spread_v4", {"clip_rewards": True}, "clip_rewards cannot apply"),
        ("envpool/CartPole-v1", {}, "pip install envpool"),
        ("CartPole-v1", {"wrapper": "gym"}, "pip install gym"),
        ("CartPole-v1", {"wrapper": "dm"}, "does not fit wrapper=dm"),
        ("CartPole-v1", {"wrapper": "gim"}, "env.wrapper=gim is no env interface"),
        ("CartPole-v1", {"wrappers": ["TimeLimit"]}, "and set env.max_episode_steps="),
        (
            "CartPole-v1",
            {"wrappers": ["FrameStackObservation"]},
            r"'env.wrappers=\[\{_target_: FrameStackObservation, stack_size: \.\.\.\}\]'",
        ),
    ],
)
def test_a_mistake_names_its_cause(name, settings, message):
    with pytest.raises(UsageError, match=message):
        make(name, **settings)


@needs_dm_control
def test_dm_control_steps_as_it_does_alone():
    env = make(SWINGUP, max_episode_steps=4)
    from dm_control import suite

    (row,), (episode,) = play(env, 4)
    twin = suite.load("cartpole", "swingup", {"random": 0})
    twin.reset()
    assert (column(row, "truncated", 4)[-1], column(row, "terminated", 4)[-1]) == (True, False)
    assert (episode.length, env.time_limit, make(SWINGUP).time_limit) == (4, 4, 1000)

    first, second, again = (env.reset(seed)[0].tolist() for seed in (0, 1, 0))
    assert first == again != second
    twin.physics.set_state(env.attribute("env").physics.get_state())
    twin.physics.forward()
    expected, step = twin.step([0.5]), env.step(np.float32([[0.5]]))
    assert step.reward[0] == pytest.approx(expected.reward)
    assert step.next_observation[1][0] == pytest.approx(expected.observation["velocity"])


@pytest.mark.parametrize(
    ("package", "requirements"),
    [
        ("gym", ["gym==0.26.2", "gym-notices"]),
        pytest.param(
            "envpool", ["envpool==1.2.5", "optree", *ENVPOOL_ASSETS], marks=pytest.mark.slow
        ),
    ],
)
def test_the_real_package(package, requirements):
    folder, checks = installed_apart(package, *requirements), f"on_real_{package}.py"
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name(checks)]
    variables = os.environ | {"PYTHONPATH": str(folder)}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


class Informed(Counter):
    state_space = spaces.Box(0, 30, (1,))

    def state(self):
        return np.float32([10 * self.count])


@pytest.mark.parametrize("form", ["plain", *(f for f in FORMS if "hand_made" not in f), "made"])
def test_a_state_joins_the_observation_for_the_critic(form):
    made = partial(make, f"{__file__}:Informed", vectorization="async")
    with made() if form == "made" else batch(form, [Informed] * 2) as env:
        assert env.critic_only
        assert env.observation_space["critic"] == Informed.state_space
        row = play(env, 5)[0][0]
    assert column(row, "observation", 4) == [[[0], [0]], [[10], [1]], [[20], [2]], [[0], [0]]]
    assert row[2]["next"] == [[20 if "SameStep" in form else 30], [3]]


def test_a_vector_env_may_give_the_states_of_all_rows():
    vector = HandMadeVector([Informed] * 2, AutoresetMode.NEXT_STEP)
    vector.state_space = Informed.state_space
    vector.state = lambda: [env.state() for env in vector.copies]
    assert play(wrap_env(vector), 3)[0][1][2]["next"] == [[30], [3]]


def test_a_mask_in_the_observation_is_found_beside_a_state():
    own = gymnasium.Wrapper(Picky("observation"))
    own.state_space, own.state = Informed.state_space, lambda: [0.0]
    env = wrap_env(own)
    env.reset(seed=0)
    assert env.critic_only and env.masked


@pytest.mark.parametrize("vectorization", ["sync", "async", "native"])
def test_the_first_copy_is_rendered(monkeypatch, vectorization):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with make("CartPole-v1", "rgb_array", num_envs=2, vectorization=vectorization) as env:
        env.reset(seed=0)
        assert (env.render().shape, env.device) == ((400, 600, 3), "cpu")


def test_atari_renders_the_game_that_is_played():
    options = {"num_envs": 2, "max_episode_steps": 30}
    env = make("ALE/Breakout-v5", "rgb_array", **options)
    picture = {"grayscale": False, "img_height": 210, "img_width": 160}
    in_colour = make("ALE/Breakout-v5", frame_stack=1, kwargs=picture, **options)
    env.reset(seed=3), in_colour.reset(seed=3)
    for count in range(70):
        env.step(zeros(env) + count % 4), in_colour.step(zeros(env) + count % 4)
        assert np.array_equal(env.render(), in_colour.observation[0][0])
    assert env.observation[0].shape == (2, 4, 84, 84)


def test_an_env_that_only_gives_frames_gets_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    gc.collect()  # an earlier test's env would otherwise close pygame when it is collected
    with make("ALE/Pong-v5", "human") as env:
        play(env, 1)
        assert pygame.display.get_surface().get_size() == (160, 210)


@pytest.mark.parametrize("name", ["Counter", "TorchCounter"])
def test_an_env_that_cannot_render_says_so(name):
    with pytest.raises(UsageError, match="cannot render as rgb_array: it needs a render method"):
        make(f"tests.envs.fakes:{name}", "rgb_array")


class OnlyFrames(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode, self.frames = render_mode, 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def render(self):
        self.frames += 1
        return np.zeros((8, 8, 3), np.uint8)


def test_so_does_one_whose_constructor_takes_a_render_mode(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with make(f"{__file__}:OnlyFrames", render_mode="human") as env:
        env.reset(0)
        assert env.attribute("frames") == 1


class WrappedCounter(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(Counter())


def test_a_wrapper_class_may_be_the_env():
    with make(f"{__file__}:WrappedCounter") as env:
        assert env.reset(0)[0].tolist() == [[0]]


def test_a_module_in_place_of_an_env_is_refused():
    with pytest.raises(UsageError, match="is a module"):
        make("os:path")


class OldVector:
    """Of Gym before 0.22, with an observation that looks like (observation, info)."""

    num_envs, single_action_space = 2, spaces.Discrete(2)
    single_observation_space = spaces.Tuple([spaces.Discrete(3), spaces.Dict(a=spaces.Discrete(3))])

    def __init__(self):
        self.seeds = []

    def seed(self, seed):
        self.seeds.append(seed)

    def reset(self):
        return np.array([0, 1]), {"a": np.array([2, 2])}


def test_an_old_vector_env_keeps_its_seed_and_its_whole_observation():
    old = OldVector()
    env = GymVector(old)
    env.reset(seed=7)
    (first, second), info = env.reset()
    assert (old.seeds, first.tolist(), second["a"].tolist(), info) == ([7], [0, 1], [2, 2], {})
