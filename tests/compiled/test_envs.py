"""Compiled envs as Gymnasium envs."""

import copy
import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from rltool.cli import main
from rltool.envs import CompiledEnv, EnvSettings, make_env
from rltool.errors import UsageError
from tests.compiled.envs import OUT_OF_RANGE, Counter
from tests.envs.forms import IN_PROCESS, batch, column, play

EXAMPLES = Path(__file__).parents[2] / "examples"
COUNTER = "tests.compiled.envs:Counter"


def as_python(env):
    env.unwrapped.compiled = False
    return env


def steps_of(env, count):
    env.action_space.seed(0)
    results = [env.reset(seed=1)]
    for _ in range(count):
        results.append(env.step(env.action_space.sample()))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_a_shipped_env_steps_as_gymnasiums_does(name):
    ours, theirs = (gymnasium.make(x, render_mode="rgb_array") for x in (f"compiled/{name}", name))
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    results = steps_of(ours, 450)
    for found, expected in zip(results, steps_of(theirs, 450), strict=True):
        # Gymnasium's Pendulum rounds its torque's terms to float32.
        np.testing.assert_allclose(found[0], expected[0], atol=1e-4 * (name == "Pendulum-v1"))
        assert found[1] == pytest.approx(expected[1], abs=1e-3)
        assert found[2:] == expected[2:]
    theirs.unwrapped.last_u = None  # The arrow of the torque is not drawn.
    assert (ours.render() != theirs.render()).mean() < 1e-4
    for compiled, interpreted in zip(results, steps_of(as_python(ours), 450), strict=True):
        assert (compiled[0].tolist(), compiled[2:]) == (interpreted[0].tolist(), interpreted[2:])
        assert compiled[1] == pytest.approx(interpreted[1], rel=1e-15)
    check_env(gymnasium.make(f"compiled/{name}").unwrapped, skip_render_check=True)


def test_the_compiled_shop_is_the_plain_one():
    sys.path.insert(0, str(EXAMPLES))
    shops = [runpy.run_path(str(EXAMPLES / f"inventory{x}.py"))["Shop"] for x in ("", "_compiled")]
    del sys.modules["inventory"]
    plain, compiled = (steps_of(each("test"), 200) for each in shops)
    np.testing.assert_equal(
        *([x if len(x) == 5 else x[0] for x in each] for each in (compiled, plain))
    )


@pytest.mark.parametrize("form", [*IN_PROCESS, "spread"])
def test_it_conforms_in_every_form(form):
    def legal(env):
        move = env.observation[-1].argmax(1)
        return np.stack([0 * move, 0 * move, move], 1).astype(np.float32)

    with batch(form, [Counter, lambda: Counter(size=4)]) as env:
        rows, episodes = play(env, 9, legal)
    assert [step["next"][0] for step in rows[0][:6]] == [1, 2, 3] * 2
    assert column(rows[0], "first", 6) == [True, False, False] * 2
    assert column(rows[1], "terminated", 4) == [False, False, False, True]
    assert [(x.score, x.length, x.numbers["count"]) for x in episodes[:2]] == [
        (6, 3, 3),
        (10, 4, 4),
    ]


def test_fields_are_attributes_and_a_copy_has_its_own():
    env = Counter(size=5)
    env.reset(seed=0)
    twin, env.size = copy.deepcopy(env), 1
    action = {"move": 0, "push": [1.0], "boxes": [2]}
    (ours, _, has_ended, _, info), (theirs, _, goes_on, *_) = env.step(action), twin.step(action)
    assert (has_ended, goes_on, info["spent"], ours["level"]) == (True, False, 3, theirs["level"])
    with pytest.raises(UsageError, match=r"size is int64 .* cannot hold 2.5"):
        env.size = 2.5
    with pytest.raises(UsageError, match=r"env.kwargs.sise.*size"):
        Counter(sise=2)


def test_check_shows_an_index_out_of_range_with_its_line(capsys):
    assert main(["check", f"env={COUNTER}", f"env.kwargs.fault={OUT_OF_RANGE}"]) != 0
    shown = " ".join("".join(capsys.readouterr()).split())
    assert "IndexError" in shown
    assert "envs.py" in shown


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "CartPole-v1", "compiled": False}, "is no CompiledEnv"),
        ({"id": COUNTER, "step_timeout_s": 1}, "Nothing can interrupt"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        make_env(EnvSettings.of(settings))


def test_a_nested_space_is_refused():
    class Nested(Counter):
        observation_space = spaces.Tuple([spaces.Discrete(2)])

    with pytest.raises(UsageError, match="one array, or a Dict"):
        Nested()
    with pytest.raises(UsageError, match="Name its functions"):
        CompiledEnv()
