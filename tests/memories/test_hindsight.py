"""Hindsight's samples against lists of episodes, and the forms that an env's methods can take."""

import copy
from collections import Counter, defaultdict
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rltool.errors import UsageError
from rltool.memories import HindsightMemory, RandomMemory
from tests.memories.goal_envs import goal_space

GOAL, ACHIEVED = 'observation["desired_goal"]', 'next_observation["achieved_goal"]'
NEXT_GOAL = f"next_{GOAL}"
GAMMA = 0.5


class Rules(gymnasium.Env):
    """A goal is a place and a serial number. Only the place counts; the number tells its origin."""

    observation_space = goal_space(spaces.Box(-np.inf, np.inf, (2,), np.float64))

    def compute_reward(self, achieved, desired, info):
        return -abs(achieved[..., 0] - desired[..., 0])

    def compute_terminated(self, achieved, desired, info):
        return achieved[..., 0] == desired[..., 0]


def env_with(**methods):
    env = Rules()
    vars(env).update(methods)
    return env


def add(memory, achieved, goal, reward, terminated=None, next_goal=None, **more):
    rows = len(reward)
    values = {
        ACHIEVED: np.float32(achieved),
        GOAL: np.float32(goal),
        NEXT_GOAL: np.float32(goal if next_goal is None else next_goal),
        "reward": np.float32(reward),
        "terminated": np.zeros(rows, bool) if terminated is None else np.array(terminated),
        "truncated": np.zeros(rows, bool),
    } | {name: np.array(value) for name, value in more.items()}
    for name, value in values.items():
        memory.create_tensor(name, value.shape[1:], value.dtype)
    memory.add(values)


def sample(memory, size=200, seed=0):
    batch = memory.sample(2, size // 2, np.random.default_rng(seed), GAMMA)
    return {
        name: np.array(each.tolist()).reshape(size, *each.shape[2:]) for name, each in batch.items()
    }


class Step(NamedTuple):
    serial: int
    time: int
    place: int
    crashed: bool


class Player:
    """Plays at random into a memory, and keeps every episode as a list."""

    def __init__(self, memory, seed):
        self.memory, self.random, self.time = memory, np.random.default_rng(seed), 0
        self.running = [None] * memory.num_envs  # an episode's goal and steps
        self.episode_of = {}

    def play(self, steps):
        for _ in range(steps):
            rows = [self._step(row) for row in range(len(self.running))]
            add(self.memory, **{name: [row[name] for row in rows] for name in rows[0]})
            self.time += 1

    def interrupt(self):
        self.memory.mark_truncated()
        self.running = [None] * len(self.running)

    def _step(self, row):
        random, serial = self.random, len(self.episode_of) + 1
        is_idle = self.running[row] is None and self.time > 0 and random.random() < 0.3
        goal, steps = episode = self.running[row] or (int(random.integers(9)), [])
        place = int(random.integers(9))
        # A crash at the very goal could not be told from the end that the goal brings.
        step = Step(serial, self.time, place, random.random() < 0.05 and place != goal)
        terminated, truncated = step.crashed or step.place == goal, random.random() < 0.05
        if not is_idle:
            steps.append(step)
            self.episode_of[serial] = episode
            self.running[row] = None if terminated or truncated else episode
        return {
            "achieved": [step.place, -1 if is_idle else serial],
            "goal": [goal, 0],
            "reward": -abs(step.place - goal) - 100 * step.crashed,
            "terminated": terminated and not is_idle,
            "truncated": truncated and not is_idle,
            "valid": not is_idle,
            "serial": -1 if is_idle else serial,
        }

    def allowed_goals(self, serial):
        held = [
            x for x in self.episode_of[serial][1] if x.time >= self.time - self.memory.memory_size
        ]
        later = [step for step in held if step.serial >= serial]
        return {"future": later, "final": held[-1:], "episode": held}[self.memory.strategy]

    def expected(self, serial, goal):
        """The reward, the discount, and the step that the transition ends with."""
        reward, discount = 0.0, 1.0
        for step in [x for x in self.episode_of[serial][1] if x.serial >= serial][
            : self.memory.n_step
        ]:
            reward += discount * (-abs(step.place - goal) - 100 * step.crashed)
            discount *= GAMMA
            if step.crashed or step.place == goal:
                return reward, 0.0, step.serial
        return reward, discount, step.serial


def playing(seed, size, num_envs, **settings):
    memory = HindsightMemory(size, num_envs, extra_reward="keep", **settings)
    memory.use_env(Rules())
    return Player(memory, seed)


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
@pytest.mark.parametrize("seed", range(6))
def test_samples_agree_with_lists_of_episodes(seed, strategy, device):
    size, num_envs = [(2, 1), (5, 3), (16, 2), (7, 1), (40, 4), (3, 2)][seed]
    settings = {"n_step": 1 + 2 * (seed % 2), "priorities": seed % 3 == 0, "device": device}
    player = playing(seed, size, num_envs, strategy=strategy, **settings)
    for round_ in range(25):
        player.play(int(player.random.choice([1, 1, 2, 5, size, size + 1])))
        if not len(player.memory):
            continue
        batch = sample(player.memory, 40, round_)
        np.testing.assert_array_equal(batch[GOAL], batch[NEXT_GOAL])
        for index, serial in enumerate(batch["serial"]):
            place, origin = batch[GOAL][index]
            if origin:
                assert (origin, place) in [
                    (x.serial, x.place) for x in player.allowed_goals(serial)
                ]
            else:
                assert place == player.episode_of[serial][0]
            found = batch["reward"][index], batch["discount"][index], batch[ACHIEVED][index][1]
            assert found == player.expected(serial, place)
        if player.random.random() < 0.2:
            player.interrupt()


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_the_share_is_kept_and_every_allowed_goal_is_as_likely(strategy):
    player = playing(0, 12, 2, strategy=strategy, share=0.6)
    player.play(31)
    batch, origins = sample(player.memory, 100_000), defaultdict(Counter)
    for serial, (_, origin) in zip(batch["serial"].tolist(), batch[GOAL].tolist(), strict=True):
        origins[serial][origin] += 1
    assert len(origins) == len(player.memory)
    for serial, counts in origins.items():
        allowed = player.allowed_goals(serial)
        shares = {origin: count / counts.total() for origin, count in counts.items()}
        expected = {0: 0.4} | {step.serial: 0.6 / len(allowed) for step in allowed}
        assert shares == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("how", ["file", "copy", "plain memory", "grown"])
def test_a_memory_that_took_over_anothers_steps_samples_alike(how, tmp_path):
    player = playing(1, 20, 3, strategy="episode")
    for _ in range(9 if how != "grown" else 3):
        player.play(5)
        sample(player.memory)
    expected, other = sample(player.memory), playing(2, 20, 3, strategy="episode")
    other.play(50)
    sample(other.memory)
    player.memory.save(tmp_path / "memory")
    if how == "plain memory":
        plain = RandomMemory(20, 3)
        plain.load(tmp_path / "memory")
        plain.save(tmp_path / "memory")
    other.memory.load(tmp_path / "memory")
    if how == "copy":
        other.memory = copy.deepcopy(player.memory)
        with pytest.raises(UsageError, match=r"memory.use_env\(env\)"):
            sample(other.memory)
        other.memory.use_env(Rules())
    if how == "grown":
        sample(other.memory)
        other.memory.grow(50)
    np.testing.assert_equal(sample(other.memory), expected)


def walked(env, rewards=(-8, -7, -6), terminated=False, **settings):
    """One episode through the places 1, 2 and 3, for the goal 9."""
    memory = HindsightMemory(10, strategy="final", **{"share": 1} | settings)
    memory.use_env(env)
    for place, reward in enumerate(rewards, 1):
        add(memory, [[place, 0]], [[9, 0]], [reward], [terminated and place == 3])
    return memory


def outcomes(memory):
    batch = sample(memory)
    return sorted({*zip(batch[ACHIEVED][:, 0], batch["reward"], batch["discount"], strict=True)})


def in_place(achieved, desired, info):
    achieved -= desired
    info["distance"] = abs(achieved[..., 0])
    return -info["distance"]


@pytest.mark.parametrize(
    "compute_reward",
    [
        lambda a, d, info: -float(abs(a[0] - d[0])),  # which fails on a batch
        lambda a, d, info: -np.linalg.norm(a - d),  # one number for a whole batch
        lambda a, d, info: -abs(a[0] - d[0]),  # a number for each element of a batch's first goal
        lambda a, d, info: np.full(a.shape[:-1], -abs(a - d).max()),  # the right shape, and wrong
        lambda a, d, info: -abs(a[:, 0] - d[:, 0]),  # which fails on one pair
        lambda a, d, info: -abs(a - d)[..., :1],
        in_place,
    ],
)
def test_compute_reward_may_take_one_pair_or_a_batch(compute_reward):
    one_pair = lambda a, d, info: bool(np.linalg.norm(a - d) < 0.5)  # noqa: E731
    memory = walked(env_with(compute_reward=compute_reward, compute_terminated=one_pair))
    assert outcomes(memory) == [(1, -2, GAMMA), (2, -1, GAMMA), (3, 0, 0)]


def test_a_method_that_takes_batches_gets_them():
    sizes = []
    memory = walked(
        env_with(compute_reward=lambda a, d, _: sizes.append(a.size) or -abs(a - d).sum(-1))
    )
    sample(memory)
    sizes.clear()
    sample(memory, 200)
    assert sizes == [400]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"compute_reward": lambda a, d, info: info["cost"]},
            r"compute_reward reads info\['cost'\]",
        ),
        ({"compute_reward": lambda a, d, info: info.get("cost", 0)}, r"reads info\['cost'\]"),
        ({"compute_terminated": lambda a, d, info: "fell" in info}, r"ted reads info\['fell'\]"),
        ({"compute_reward": lambda a, d: 0}, "number from the env's compute_reward: TypeError"),
        ({"compute_reward": lambda a, d, info: None}, "number from the env's compute_reward"),
        ({"compute_reward": lambda a, d, info: a - d}, "number from the env's compute_reward"),
        ({"compute_reward": lambda a, d, _: a[0] - d[0] or np.nan}, "compute_reward gave nan"),
        ({"compute_reward": None}, "this env has none"),
        ({"compute_terminated": lambda a, d, info: True}, "compute_terminated is true"),
    ],
)
def test_methods_that_cannot_serve_are_refused_by_name(methods, message):
    with pytest.raises(UsageError, match=message):
        sample(walked(env_with(**methods)))


def test_a_reward_beyond_compute_reward_is_refused_or_kept_or_dropped():
    def rewards(**settings):
        return [each[1] for each in outcomes(walked(Rules(), (-8, -12, -6), **settings))]

    with pytest.raises(UsageError, match="reward was -12, and compute_reward gives -7"):
        rewards()
    assert rewards(extra_reward="keep") == [-2, -6, 0]
    assert rewards(extra_reward="drop") == [-2, -1, 0]
    assert rewards(extra_reward="drop", share=1e-9) == [-8, -12, -6]


def test_drop_also_trains_where_a_tolerance_has_changed_the_ends():
    env = env_with(compute_terminated=lambda a, d, info: abs(a - d)[..., 0] < 7)
    assert outcomes(walked(env, extra_reward="drop")) == [(1, -2, 0), (2, -1, 0), (3, 0, 0)]
    with pytest.raises(UsageError, match="extra_reward=drop"):
        sample(walked(env))


def test_every_step_is_checked_and_not_only_the_first():
    memory = walked(Rules())
    sample(memory)
    add(memory, [[4, 0]], [[9, 0]], [-5.01])
    with pytest.raises(UsageError, match=r"reward was -5\.01"):
        sample(memory)


@pytest.mark.parametrize(
    ("compute_reward", "start"),
    [
        (lambda a, d, info: float(abs(a[0] - d[0]) <= 0.3), 0.0),  # Steps land on the threshold.
        (lambda a, d, info: -abs(a[0] - d[0]), 1e4),
    ],
)
@pytest.mark.parametrize("scale", [1, 0.5])
def test_rounding_to_float32_is_no_mismatch_and_hides_none(compute_reward, start, scale):
    memory = HindsightMemory(200)
    memory.use_env(env_with(compute_reward=compute_reward, compute_terminated=None))
    for tenths in range(200):
        achieved, goal = [start + tenths * 0.1, 0], [start + tenths * 0.1 + 0.3, 0]
        add(memory, [achieved], [goal], [scale * compute_reward(achieved, goal, {})])
    rounded = [
        compute_reward(*pair, {})
        for pair in zip(memory[ACHIEVED][:, 0].double(), memory[GOAL][:, 0].double(), strict=True)
    ]
    assert not np.allclose(rounded, memory["reward"][:, 0], rtol=1e-4)
    if scale == 1:
        memory.check_steps()
    else:
        with pytest.raises(UsageError, match="would mix two rewards"):
            memory.check_steps()


@pytest.mark.parametrize("reward", [-8, -4])
def test_a_goal_that_moves_in_a_step_may_pay_as_the_old_one_or_the_new(reward):
    for extra_reward in ("refuse", "keep"):
        memory = HindsightMemory(10, share=0.5, extra_reward=extra_reward)
        memory.use_env(Rules())
        add(memory, [[1, 0]], [[9, 0]], [reward], next_goal=[[5, 0]])
        batch = sample(memory)
        found = zip(batch[GOAL][:, 0], batch[NEXT_GOAL][:, 0], batch["reward"], strict=True)
        assert {*found} == {(9, 5, reward), (1, 1, 0)}


def unwritten(achieved, desired, info):
    raise NotImplementedError


@pytest.mark.parametrize("method", [None, unwritten])
def test_without_compute_terminated_ends_are_kept_with_a_warning(method, caplog):
    memory = walked(env_with(compute_terminated=method), terminated=True)
    assert outcomes(memory) == [(1, -2, GAMMA), (2, -1, GAMMA), (3, 0, 0)]
    assert caplog.text.count("has no compute_terminated") == 1


def test_terminal_reward_stands_in_for_compute_terminated():
    env = env_with(compute_terminated=None)
    assert outcomes(walked(env, terminal_reward=-1)) == [(1, -2, GAMMA), (2, -1, 0), (3, 0, 0)]
    with pytest.raises(UsageError, match="went on after a reward of -6"):
        sample(walked(env, terminal_reward=-6.5))
    with pytest.raises(UsageError, match=r"Leave memory\.terminal_reward out"):
        sample(walked(Rules(), terminal_reward=-1))
