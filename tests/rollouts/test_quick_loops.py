"""The native chains do what `run_steps` does."""

import time
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TimeLimit

from rltool.backends.threads import using_kernel_threads
from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.rollouts import native
from rltool.rollouts.collector import Collector
from rltool.rollouts.loop import CutShort, Deadline
from tests.agents.kit import small_agent, weights
from tests.compiled import envs as compiled
from tests.envs.fakes import Counter
from tests.envs.forms import batch


def made(name, limit=7):
    return partial(gymnasium.make, name, max_episode_steps=limit)


def counter(**values):
    return lambda: TimeLimit(compiled.Counter(**values), 4)


REPLAY = {"learning_starts": 9, "memory": {"memory_size": 11}}
OU = {"noise": {"_target_": "rltool.noises.OrnsteinUhlenbeckNoise"}}
CASES = {
    "ppo": ("PPO", {}, [made("CartPole-v1", 12)] * 3),
    "lstm": ("PPO", {"recurrent": True, "sequence_length": 2}, [made("Pendulum-v1")] * 2),
    "dqn": ("DQN", REPLAY, [made("FrozenLake-v1")]),
    "ddpg": ("DDPG", REPLAY | OU, [made("Pendulum-v1")]),
    "compiled ppo": ("PPO", {}, [made("compiled/CartPole-v1", 12)] * 3),
    "compiled dqn": ("DQN", REPLAY, [made("compiled/CartPole-v1")] * 2),
    "compiled td3": ("TD3", REPLAY, [made("compiled/Pendulum-v1")]),
    "compiled ddpg": ("DDPG", REPLAY | OU, [made("compiled/Pendulum-v1")]),
    "compiled mixed": ("PPO", {}, [counter(size=size) for size in (3, 4, 5)]),
}


def collected(name, options, makers, after_step):
    """A hook after each step leaves only `run_steps`."""
    env = wrap_env([make() for make in makers])
    if "count" in getattr(env.attribute("observation_space"), "spaces", ()):
        env.reduce_metrics({"spent": "sum", "count": "max", "absent": "sum"})
    agent = small_agent(name, env, backend="native", **options)
    collector, episodes = Collector(env, agent), []
    for steps in (5, 1, 13, 4, 9, 6):
        episodes += collector.collect(steps, after_step=after_step)
        if steps == 13:
            agent.learn()
    state = {
        "memory": agent.memory.state_dict()["tensors"],
        "weights": weights(agent),
        "env": [*env.observation, env.first, env.done, env.scores],
        "counts": [agent.timesteps, agent.memory.steps],
    }
    return state, (episodes, env.numbers_so_far(0)), collector._quick_loop


@pytest.mark.parametrize("case", CASES)
def test_the_same_steps_are_stored(case, monkeypatch):
    monkeypatch.setattr(native, "_SECONDS_FOR_A_THREAD", 1e-12)
    expected, episodes, _ = collected(*CASES[case], after_step=lambda step: None)
    with using_kernel_threads(2):
        found, own_episodes, loop = collected(*CASES[case], after_step=None)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert own_episodes == episodes
    assert len(episodes[0]) > 2
    assert type(loop).__name__ == ("NativeLoop" if "compiled" in case else "InPlaceLoop")
    assert case != "compiled mixed" or loop.threads == 2


class Spoiled(Counter):
    def __init__(self, spoil=None):
        super().__init__(length=9)
        self._spoil = spoil

    def step(self, action):
        result = super().step(action)
        return self._spoil(*result) if self._spoil and self.count == 3 else result


@pytest.mark.parametrize("form", ["serial", "spread"])
@pytest.mark.parametrize("steps", [3, 5])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda seen, *rest: (seen * np.nan, *rest), "obs of env 1 at step 3"),
        (lambda seen, _, *rest: (seen, np.inf, *rest), "reward of env 1 at step 3"),
        (lambda *_: 1 / 0, "env 1 at step 3"),
    ],
)
def test_a_fault_is_named_and_only_the_steps_before_it_are_kept(form, steps, spoil, message):
    with batch(form, [Spoiled, partial(Spoiled, spoil)]) as env:
        agent = small_agent("PPO", env, backend="native")
        with pytest.raises((UsageError, ZeroDivisionError), match=message):
            Collector(env, agent).collect(steps)
    assert (agent.timesteps, agent.memory["reward"].tolist()) == (4, [[1, 1], [2, 2]])


@pytest.mark.parametrize(
    ("fault", "error", "message", "kept"),
    [
        (compiled.OUT_OF_RANGE, IndexError, "(?s)index 102.*env 1 at step 2", 1),
        (compiled.NOT_A_NUMBER, UsageError, r'obs\["level"\] of env 1 at step 2', 1),
        (compiled.NO_ACTION, UsageError, "mask of env 1 at step 2 allows no action", 1),
        (compiled.OUTSIDE, UsageError, "env 1 at step 2", 1),
        (compiled.HUGE, UsageError, "env 1 at step 2.*too large", 1),
        (compiled.IN_RESET, ValueError, "(?s)no second episode.*env 1 at step 3", 2),
    ],
)
def test_a_compiled_fault_is_named_too(fault, error, message, kept):
    env = wrap_env([compiled.Counter(), compiled.Counter(fault=fault)])
    agent = small_agent("PPO", env, backend="native")
    with pytest.raises(error, match=message):
        Collector(env, agent).collect(9)
    assert (agent.memory.steps, agent.timesteps) == (kept, 2 * kept)


@pytest.mark.parametrize(("name", "taken"), [("CartPole-v1", 1), ("compiled/CartPole-v1", 1024)])
def test_a_deadline_cuts_it_short(name, taken):
    env, deadline = wrap_env(gymnasium.make(name)), Deadline()
    agent, deadline.at = small_agent("PPO", env, backend="native"), time.monotonic()
    with pytest.raises(CutShort) as cut:
        Collector(env, agent).collect(2000, deadline=deadline)
    assert cut.value.steps == agent.memory.steps == agent.timesteps == taken


def test_an_act_of_ones_own_is_heeded():
    env = wrap_env(gymnasium.make("CartPole-v1"))
    collector = Collector(env, agent := small_agent("PPO", env, backend="native"))
    collector.collect(2)
    agent.act = lambda *_: (np.ones((1, 1), np.int64), np.full(1, 7, np.float32))
    collector.collect(2)
    assert agent.memory["log_prob"][2:].tolist() == [[7], [7]]
