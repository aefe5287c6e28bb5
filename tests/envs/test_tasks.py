"""Setting an env's attributes: at once, or at each reset."""

import numpy as np
import pytest

from rltool.envs import EnvSettings, make_env
from rltool.errors import UsageError
from tests.envs.adjustable import HERE

SPREADS = [{}, {"processes": 2}, {"vectorization": "async"}]
RISING = {"start": 1, "end": 5, "timesteps": 100}


def made(name="Ramp", **settings):
    return make_env(EnvSettings(**{"id": f"{HERE}:{name}", "num_envs": 3} | settings))


def beginnings(env, seed=0, episodes=40):
    """The first observations, as [episodes, copies, 3]."""
    seen = [env.reset(seed)[0].copy()]
    while len(seen) < episodes:
        if env.step(np.zeros((env.num_envs, 1), np.int64)).episodes:
            seen.append(env.observation[0].copy())
    return np.array(seen)


@pytest.mark.parametrize(
    "settings",
    [
        *({"wrappers": ["RecordEpisodeStatistics"]} | each for each in SPREADS),
        {"name": "own_vector"},
        {"name": "own_vector", "kwargs": {"kind": "AsyncVectorEnv"}},
    ],
)
def test_attributes_are_set_in_every_copy_and_unknown_ones_in_none(settings):
    with made(**settings) as env:
        env.set_attributes(gap=2.0, size=4)
        with pytest.raises(UsageError, match=r"Ramp has no attribute mas .* Did you mean mass\?"):
            env.set_attributes(gap=9.0, mas=2.0)
        assert env.reset(0)[0].tolist() == [[2, 1, 4]] * 3


def test_attributes_are_set_in_a_team_and_in_a_native_vector_env():
    with made("RampTeam") as env:
        env.set_attributes(gap=2.0)
        assert env.reset(0)[0][0][:, 0].tolist() == [2] * 6
    with make_env(EnvSettings(id="CartPole-v1", vectorization="native", num_envs=2)) as env:
        env.set_attributes(x_threshold=-1.0)
        env.reset(0)
        assert env.step(np.zeros((2, 1), np.int64)).terminated.all()


def test_draws_follow_the_seed_alone_and_differ_by_copy_and_episode():
    plays = []
    for spread in SPREADS:
        with made(randomize={"mass": [0.5, 1.5], "size": [1, 3]}, **spread) as env:
            plays.append(beginnings(env))
            other_seed = beginnings(env, seed=1)
    np.testing.assert_array_equal(plays[1:], plays[:-1])
    masses = plays[0][..., 1]
    assert len(set(masses.flat) | set(other_seed[..., 1].flat)) == 2 * masses.size
    assert 0.5 <= masses.min() < 0.6 and 1.4 < masses.max() <= 1.5
    assert set(plays[0][..., 2].flat) == {1, 2, 3}


def test_values_take_the_type_of_the_attribute():
    given = {"gap": [1, 2], "size": [2.0, 2.0], "wind": {"choices": [[1, 2]]}}
    given |= {"floor": {"choices": ["ice"]}, "is_wet": {"choices": [True]}}
    with made(randomize=given) as env:
        env.reset(0)
        gap, size, wind, floor, is_wet = map(env.attribute, given)
    assert type(gap) is float and 1 < gap < 2
    assert (type(size), size, floor, is_wet) == (int, 2, "ice", True)
    assert (wind.dtype, wind.tolist()) == (np.float32, [1, 2])


def test_an_env_is_made_on_the_final_task_and_evaluates_on_its_own_values():
    with made(curriculum={"gap": RISING}, randomize={"mass": [2, 3]}, kwargs={"mass": 9.0}) as env:
        assert env.attribute("gap") == 5
        env.task.move_to({"gap": 2.0})
        assert all(gap == 2 and 2 <= mass <= 3 for gap, mass, _ in env.reset(0)[0])
        env.task.evaluate()
        assert env.reset(0)[0].tolist() == [[5, 9, 3]] * 3
        with pytest.raises(UsageError, match=r"env\.randomize sets mass at every reset"):
            env.set_attributes(mass=1.0)


def test_a_running_episode_keeps_its_values():
    with made(curriculum={"gap": RISING}) as env:
        env.reset(0)
        env.task.move_to({"gap": 2.0})
        steps = [env.step(np.zeros((3, 1), np.int64)) for _ in range(6)]
    assert [each.score for step in steps for each in step.episodes] == [5, 5, 5, 2, 2, 2]


def test_teams_are_randomized_whether_they_act_at_once_or_in_turns():
    with made("RampTeam", randomize={"gap": [1, 2]}) as env:
        left, right = env.reset(0)[0][0][:, 0].reshape(2, 3).tolist()
    assert left == right and len(set(left)) == 3 and max(left) <= 2
    with made("NotingTurns", randomize={"gap": [1, 2]}) as env:
        env.reset(0)
        assert 1 <= env.attribute("gap_at_reset") <= 2


@pytest.mark.parametrize("spread", SPREADS)
def test_an_attribute_that_reset_overwrites_is_refused(spread):
    with (
        made("Forgetful", randomize={"gap": [1, 2]}, **spread) as env,
        pytest.raises(UsageError, match="reset of Forgetful overwrites its gap"),
    ):
        env.reset(0)


def levels(**changes):
    return {"levels": [1, 2], "threshold": 1} | changes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"randomize": {"mas": [1, 2]}}, r"no attribute mas .* Did you mean mass\?"),
        ({"randomize": {"mas": [1, 2]}, "name": "RampTeam"}, "RampTeam has no attribute mas"),
        ({"randomize": {"wind.x": [1, 2]}}, "a property"),
        ({"randomize": {"weight": [1, 2]}}, r"Ramp\.weight cannot be set"),
        ({"randomize": {"length": [1, 2]}}, "is a method"),
        ({"randomize": {"size": [0.5, 2]}}, "the integer 3, so it cannot be 0.5"),
        ({"randomize": {"floor": [1, 2]}}, "only a number"),
        ({"randomize": {"gap": {"choices": ["wide"]}}}, "'wide' is not of that kind"),
        ({"randomize": {"wind": {"choices": [[1, 2, 3]]}}}, "not of that kind"),
        ({"randomize": {"gap": [1, 2, 3]}}, r"give \{choices:\[1,2,3\]\}"),
        ({"randomize": {"gap": [2, 1]}}, "finite and rising"),
        ({"randomize": {"gap": {"choices": []}}}, "is empty"),
        ({"curriculum": {"gap": 3}}, "It takes a schedule"),
        ({"curriculum": {"gap": {"start": 1, "end": 2}}}, r"gap\.timesteps has no default"),
        ({"curriculum": {"gap": levels(treshold=1)}}, "Did you mean threshold"),
        ({"curriculum": {"gap": levels(levels=[1])}}, "two or more"),
        ({"curriculum": {"gap": levels(goal="up")}}, "one of max, min"),
        ({"curriculum": {"gap": RISING}, "randomize": {"gap": [1, 2]}}, "Both"),
        ({"curriculum": {"mass": RISING}, "kwargs": {"mass": 2}}, "would have no effect"),
        ({"curriculum": {"gap": RISING}, "name": "own_vector"}, "resets its copies itself"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(UsageError, match=message):
        made(**settings)
