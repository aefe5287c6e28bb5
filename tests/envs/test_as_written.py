"""Envs as people write them: any attribute names, older signatures, and their own wrappers."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import SyncVectorEnv

from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.envs.factory.normalizers import warn_of_unsaved_statistics
from rltool.errors import UsageError
from tests.envs.fakes import Counter
from tests.envs.forms import assert_counts_to_three, column, play

HERE = "tests.envs.test_as_written"


def make(name, **settings):
    return make_env(EnvSettings.of({"id": f"{HERE}:{name}", **settings}))


def unready(self):
    raise RuntimeError("Call reset first.")


def of_a_player(self, player):
    return player


ATTRIBUTES = {
    "a socket's": {"send": print, "recv": input, "config": {}},
    "a batch's": {"device": "cpu", "num_envs": 1},
    "single spaces": {"device": "cpu", "num_envs": 1, "single_observation_space": spaces.Box(0, 1)},
    "a team's": {"num_envs": 1, "share_observation_space": [], "possible_agents": ["me"]},
    "a task's": {"num_envs": 1, "task": "walk", "_task": "walk", "rl_device": "cpu"},
    "dm_env's": {"observation_spec": print, "action_spec": print},
    "env": {"env": "staging"},
    "a state": {"state": [0], "state_space": spaces.Discrete(4)},
    "a state's size": {"state": lambda self: 0, "state_space": 4},
    "a state of a player": {"state": of_a_player, "state_space": spaces.Discrete(4)},
    "properties": {"state": property(unready), "config": property(unready), "send": 0, "recv": 0},
    "critic_only": {"critic_only": True},
    "masks of a player": {"action_masks": of_a_player},
    "masks as a property": {"action_masks": property(unready)},
    "masks as data": {"action_masks": [[1, 0]]},
}


@pytest.mark.parametrize("attributes", ATTRIBUTES.values(), ids=ATTRIBUTES)
def test_a_gymnasium_env_is_one_whatever_its_attributes_are_called(attributes):
    env = wrap_env(type("Own", (Counter,), attributes)())
    assert_counts_to_three(play(env, 6)[0][0])
    assert not (env.critic_only or env.masked)


class Rooms(Counter):
    def __init__(self, num_envs=3):
        super().__init__(length=num_envs)


@pytest.mark.parametrize(("kwargs", "length"), [({}, 3), ({"num_envs": 4}, 4)])
def test_a_plain_envs_argument_num_envs_is_its_own(kwargs, length):
    episodes = play(make("Rooms", num_envs=2, kwargs=kwargs), 4)[1]
    assert [episode.length for episode in episodes] == [length] * 2


class StatesALimit(Counter):
    _max_episode_steps = 2


def test_a_time_limit_holds_though_the_env_has_an_attribute_for_it():
    assert play(make("StatesALimit", max_episode_steps=2), 3)[1][0].length == 2


class NoOptions(Counter):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class NeedsOptions(Counter):
    def reset(self, seed, options):
        return super().reset(seed=seed)


class NoSeed(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self):
        return self.np_random.random(1, np.float32)

    def step(self, action):
        return self.reset(), 1.0, True, {}


class WrapperWithoutSeed(gymnasium.Wrapper):
    def reset(self):
        return self.env.reset()


gymnasium.register("NoOptions-v0", NoOptions)


@pytest.mark.parametrize("name", ["NoOptions", "NeedsOptions", "NoOptions-v0"])
@pytest.mark.parametrize("limit", [None, 5])
def test_a_reset_without_the_usual_options_works_and_is_restored(name, limit):
    env, other = (make(name, max_episode_steps=limit) for _ in range(2))
    assert_counts_to_three(play(env, 7)[0][0])
    other.restore(env.snapshot())
    assert other.observation[0].tolist() == [[1]]
    assert_counts_to_three(play(other, 6)[0][0])


def test_a_reset_without_a_seed_works_and_is_seeded_all_the_same():
    first, again = (play(make("NoSeed", num_envs=2, max_episode_steps=5), 3)[0] for _ in range(2))
    assert first == again and first[0] != first[1]
    assert column(first[0], "terminated", 3) == [True] * 3


def test_a_wrapper_that_takes_no_seed_is_given_the_signature():
    with pytest.raises(UsageError, match=r"WithoutSeed\.reset\(\) (?s:.*)seed=None, options=None"):
        make("Rooms", wrappers=[f"{HERE}:WrapperWithoutSeed"])


class Quits(Counter):
    def __init__(self, env=None):
        sys.exit()


@pytest.mark.parametrize(
    ("name", "settings"), [("Quits", {}), ("Rooms", {"wrappers": [f"{HERE}:Quits"]})]
)
def test_an_exit_in_a_constructor_is_named(name, settings):
    with pytest.raises(
        UsageError, match=r"Quits called sys\.exit\(\) .* test_as_written\.py, line"
    ):
        make(name, **settings)


class Whitened(wrappers.NormalizeObservation):
    pass


def normalized():
    return wrappers.NormalizeReward(Whitened(Counter()))


def normalized_copies(num_envs):
    return SyncVectorEnv([normalized] * num_envs)


def normalized_batch(num_envs):
    batch = wrappers.vector.NormalizeObservation(SyncVectorEnv([Counter] * num_envs))
    return wrappers.vector.NormalizeReward(batch)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("normalized", {"num_envs": 2}),
        ("normalized", {"vectorization": "async"}),
        ("normalized_copies", {}),
        ("normalized_batch", {}),
        ("Rooms", {"wrappers": ["NormalizeReward", f"{HERE}:Whitened"]}),
    ],
)
def test_normalizing_wrappers_get_a_note_wherever_they_are_applied(name, settings, caplog):
    warn_of_unsaved_statistics.cache_clear()
    make(name, **settings).close()
    assert [text.partition(" keeps statistics")[0] for text in caplog.messages] == [
        "NormalizeObservation",
        "NormalizeReward",
    ]
