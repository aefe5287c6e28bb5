"""What Numba refuses, and the cache."""

import runpy
import sys

import pytest

from rltool.envs.compiled import compiling
from rltool.envs.compiled.sources import Sources
from rltool.errors import UsageError

SOURCE = """
import random as pythons
import numpy as np
from gymnasium import spaces
from rltool.envs import CompiledEnv
import prices

def reset(state, random):
    state.day = 0

def helper(state):
    {helper}

def step(state, action, random):
    {line}
    return prices.of(action) + helper(state), False, False

class Env(CompiledEnv, reset=reset, step=step):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)
    initial_state = {{"day": 0}}
"""
PRICES = (
    "import numpy\nTABLE = numpy.array([{}, 2.0])\ndef of(item):\n    return TABLE[item] * {}\n"
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("RLTOOL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def load(line="pass", helper="return 0", price=1.0, factor=1):
        (tmp_path / "prices.py").write_text(PRICES.format(price, factor))
        (tmp_path / "shop.py").write_text(SOURCE.format(line=line, helper=helper))
        sys.modules.pop("prices", None)
        return runpy.run_path(str(tmp_path / "shop.py"), run_name="shop")

    return load


@pytest.mark.parametrize(
    ("change", "number", "cause"),
    [
        ({"line": "open('log.txt')"}, 15, "open"),
        ({"helper": "return state.dya"}, 12, "dya"),
        ({"line": "state.day = state.day / 2"}, 15, "would lose the fraction"),
        ({"line": "state.day = np.random.poisson(3)"}, 15, "global random stream"),
        ({"helper": "return pythons.random()"}, 12, "global random stream"),
    ],
)
def test_a_refusal_has_the_users_own_line(load, change, number, cause):
    with pytest.raises(UsageError, match=f"(?s)shop.py, line {number}.*{cause}"):
        load(**change)["Env"]().reset()


def test_any_edit_changes_the_digest_and_a_comment_does_not(load):
    def digest(**change):
        (sources := Sources()).twin_of(load(**change)["step"])
        return sources.digest.hexdigest()

    edits = [{}, {"price": 3.0}, {"factor": 2}, {"helper": "return 1"}, {"line": "state.day = 1"}]
    assert len({digest(**each) for each in edits}) == len(edits)
    assert digest() == digest(line="pass  # a comment")


def test_the_cache_serves_the_same_code_and_not_an_edit(load, monkeypatch):
    def first_reward(**change):
        monkeypatch.setattr(compiling, "_compiled", {})
        (env := load(**change)["Env"]()).reset()
        (compiled,) = compiling._compiled.values()
        return env.step(0)[1], compiled.cache_hits

    assert [first_reward(), first_reward(), first_reward(price=3.0)] == [(1, 0), (1, 1), (3, 0)]
