import shlex

import pytest

from tests.extras import TAXI

ENVS = """
import itertools, threading, time
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

TICKETS = itertools.count()

class Walk(gymnasium.Env):
    def __init__(self, fault=None):
        self.fault, self.buffer = fault, np.zeros(2, np.float32)
        bound = np.inf if fault in ("large", "global") else 1
        self.observation_space = Box(-bound, bound, (2,))
        self.action_space = Box(-np.inf, np.inf) if fault == "unbounded" else Box(-1, 1)
        if fault in ("bytes", "choice"):
            self.observation_space = Discrete(5) if fault == "choice" else Box(0, 9, (2,), np.uint8)
        if fault == "vast":
            self.observation_space = Discrete(10**9)
        if fault == "mixed":
            self.action_space = gymnasium.spaces.Dict(push=Box(-1, 1), gear=Discrete(3))
        if fault == "slow_gears":
            self.action_space = Discrete(3)
        if fault == "lock":
            self.lock = threading.Lock()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        fault, is_late = self.fault, self.steps == 20
        reward = {"rich": 1e4, "poor": 1e-5, "barren": 0.0}.get(fault, 1.0)
        if fault in ("slow", "slow_gears"):
            time.sleep(0.003)
        if fault == "raises":
            reward /= 0
        falls = fault != "endless" and self.np_random.random() < 0.03
        terminated = falls or (is_late and fault in ("limit", "both"))
        truncated = is_late and fault not in ("limit", "endless")
        terminated = int(terminated) if fault == "int" else terminated
        return self.observe(), reward, terminated, truncated, {}

    def observe(self):
        fault, seen = self.fault, self.np_random.random(2, np.float32)
        if fault == "reused":
            self.buffer[:] = seen
            return self.buffer
        if fault == "nan" and self.steps == 3:
            seen[1] = np.nan
        if fault == "outside":
            seen[1] = 2.5
        if fault == "global":
            seen[0] = next(TICKETS) % 7
        if fault == "unseeded":
            seen[0] = np.random.random()
        if fault == "choice":
            return self.steps
        seen *= {"large": 1e3, "small": 1e-4}.get(fault, 1)
        return seen.astype(float) if fault == "doubles" else seen
"""


@pytest.fixture
def check(rltool, write):
    write("walk.py", ENVS)
    return lambda *words: rltool("check", "env=walk.py:Walk", "steps=400", *words)


NO_RESUME_TRIAL = "env.snapshots=false"  # which takes two processes


def findings(result):
    lines = result.out.splitlines()
    return [line for line in lines if line.startswith(("error: ", "warning: ", "note: "))]


def row(result, name):
    (line,) = (line for line in result.out.splitlines() if line.startswith(f"  {name}  "))
    return line.removeprefix(f"  {name}").strip()


@pytest.mark.parametrize("source", ["info", "observation", "method"])
def test_action_masks_are_no_finding(rltool, source):
    picky = "env=tests.envs.fakes:Picky", f"env.kwargs.source={source}"
    result = rltool("check", *picky, "steps=99", NO_RESUME_TRIAL)
    assert (result.status, findings(result)) == (0, [])


def test_a_sound_env_gets_its_speed_its_agents_and_a_command_that_works(check, rltool):
    result = check("env.max_episode_steps=15")
    assert (result.status, findings(result)) == (0, [])
    assert "steps/s" in row(result, "speed")
    assert row(result, "exact resume") == "yes"
    assert row(result, "networks see") == "obs: 2 numbers, scaled"
    fitting = "a2c, cem, crossq, ddpg, ppo, rpo, sac, td3, tqc, trpo, xqc"
    assert row(result, "agents that fit") == fitting
    _, *words = shlex.split(result.out.splitlines()[-1])
    assert words == ["train", "agent=ppo", "env=walk.py:Walk", "env.max_episode_steps=15"]
    assert rltool(*words, "--cfg", "job").status == 0


@pytest.mark.parametrize(
    ("fault", "finding", "remedy"),
    [
        ("outside", "warning: obs[1] reached 2.5, outside its space's bounds of -1 to 1", "Widen"),
        ("choice", "error: obs of env 0 at step 5 is 5, outside its space Discrete(5)", "Widen"),
        ("doubles", "note: obs has dtype float64, and its space says float32", "agree"),
        ("bytes", "error: obs has dtype float32, and its space says uint8, which loses", "agree"),
        ("vast", "error: obs is Discrete(1000000000), and a network has", "MultiDiscrete"),
        ("nan", "error: There is NaN in obs of env 0 at step 3", "division by zero"),
        ("reused", "note: The env reuses the array of obs", "Return a copy"),
        ("unseeded", "warning: The same seed and actions gave another result", "self.np_random"),
        ("endless", "warning: No episode ended in 400 steps", "env.max_episode_steps=1000"),
        ("limit", "terminated=True after exactly 20 steps", "Return truncated=True"),
        ("both", "terminated=True after exactly 20 steps", "terminated=False"),
        ("unbounded", "warning: The space of the action has no finite bounds", "action_bounds"),
        ("large", "note: obs reaches a size of 99", "scales observations by default"),
        ("small", "note: obs stays within a size of 0.0001", "scales observations by default"),
        ("rich", "note: The reward reaches a size of 1e+04", "preprocessor.rewards=standard"),
        ("poor", "note: The reward stays within a size of 1e-05", "preprocessor.rewards=standard"),
        ("barren", "note: Every reward was 0", "Reward progress"),
        ("int", "warning: Gymnasium's checker: Expects `terminated` signal to be a bool", "API"),
    ],
)
def test_each_fault_is_the_one_finding(check, fault, finding, remedy):
    result = check(f"env.kwargs.fault='{fault}'", NO_RESUME_TRIAL)
    (found,) = findings(result)
    assert finding in found
    assert remedy in result.out
    assert result.status == found.startswith("error")
    assert ("Start with" in result.out) == (result.status == 0)


@pytest.mark.parametrize(("fault", "agent"), [("slow", "xqc"), ("slow_gears", "rainbow")])
def test_a_replay_agent_is_suggested_where_steps_are_dear(check, fault, agent):
    result = check(f"env.kwargs.fault={fault}", "steps=50", NO_RESUME_TRIAL)
    assert result.out.splitlines()[-1].split()[1:3] == ["train", f"agent={agent}"]


def test_mixed_actions_are_played(check):
    result = check("env.kwargs.fault=mixed", NO_RESUME_TRIAL)
    assert (findings(result), row(result, "agents that fit")) == ([], "a2c, cem, ppo, trpo")


def test_agents_that_need_bounds_fit_once_they_have_them(check):
    unbounded = "env.kwargs.fault=unbounded", NO_RESUME_TRIAL
    assert "sac" not in row(check(*unbounded), "agents that fit")
    assert "sac" in row(check(*unbounded, "env.action_bounds=[-2,2]"), "agents that fit")


@pytest.mark.parametrize(
    ("fault", "reason"), [("lock", "cannot be pickled"), ("global", "plays on differently")]
)
def test_resume_is_tried(check, fault, reason):
    assert reason in row(check(f"env.kwargs.fault={fault}"), "exact resume")


def test_the_users_error_shows_with_its_traceback(check):
    result = check("env.kwargs.fault=raises")
    assert result.status == 1
    assert "walk.py" in result.err.splitlines()[1]
    assert result.err.endswith("Raised by env 0 at step 1.\n")


@pytest.mark.parametrize(
    ("words", "agent"),
    [
        (["env=CartPole-v1", "env.vectorization=native", "env.num_envs=4"], "dqn"),
        (["env=Pendulum-v1", "env.vectorization=async"], "sac"),
        ([f"env={TAXI}"], "q_learning"),
        (["env=Blackjack-v1"], "sarsa"),
        (["env=tests.envs.fakes:Picky"], "ppo"),
    ],
)
def test_well_made_envs_pass(rltool, words, agent):
    result = rltool("check", *words, "steps=220")
    assert (result.status, findings(result), row(result, "exact resume")) == (0, [], "yes")
    assert agent in row(result, "agents that fit").split(", ")


def test_an_env_of_several_agents_is_checked_too(rltool):
    result = rltool("check", "env=mpe2/simple_spread_v4", "steps=60")
    assert (result.status, findings(result)) == (0, [])
    assert row(result, "agents that fit") == "ippo, mappo"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Say which env"),
        (["env=CartPol-v1"], "Did you mean CartPole-v1"),
        (["env=CartPole-v1", "agent=ppo"], "no setting 'agent'"),
        (["env=CartPole-v1", "steps=0"], "steps must be 1 or more"),
        (["env=CartPole-v1", "env.num_env=2"], "Did you mean num_envs"),
    ],
)
def test_a_mistake_is_refused(rltool, words, message):
    rltool("check", *words).assert_refused(message)


def test_a_reset_may_call_its_keywords_anything(rltool, write):
    short = "class Short(Walk):\n    def reset(self, **k):\n        return super().reset(**k)\n"
    write("short.py", ENVS + short)
    result = rltool("check", "env=short.py:Short", "steps=400", NO_RESUME_TRIAL)
    assert (result.status, findings(result)) == (0, [])


def test_the_resume_trial_gives_a_file_none_of_its_own_arguments(check, write, monkeypatch):
    monkeypatch.setattr("sys.argv", ["rltool", "check"])
    write("walk.py", f"{ENVS}\nimport argparse\nargparse.ArgumentParser().parse_args()\n")
    assert row(check(), "exact resume") == "yes"
