from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool.envs.adapters.gym import GymEnv
from rltool.errors import UsageError
from rltool.memories import FrameMemory
from rltool.rollouts.runner import EnvRunner


class Counter(gymnasium.Env):
    """Counts up from `start` in one reused array, pays 1 a step, and ends after `length` steps."""

    def __init__(self, length=3, start=1, truncates=False, dtype=np.uint8, first_action=0):
        self.observation_space = spaces.Box(0, 255, (1,), dtype)
        self.action_space = spaces.Discrete(3, start=first_action)
        self.length, self.start, self.truncates = length, start, truncates
        self.frame, self.actions = np.zeros(1, dtype), []

    def reset(self, *, seed=None, options=None):
        self.frame[:], self.age = self.start, 0
        return self.frame, {}

    def step(self, action):
        self.actions.append(int(action))
        self.frame += 1
        self.age += 1
        ends = self.age == self.length
        return self.frame, 1.0, ends and not self.truncates, ends and self.truncates, {}


class Game(Counter):
    """Pays 5 a step, and loses one of three lives at every second step."""

    def __init__(self, key="lives", ends_at_lost_life=False, length=6, truncates=False):
        super().__init__(length, truncates=truncates)
        self.key, self.ends_at_lost_life, self.age = key, ends_at_lost_life, length

    def reset(self, *, seed=None, options=None):
        if self.age == self.length:
            super().reset()
        return self.frame, {self.key: 3 - self.age // 2}

    def step(self, action):
        frame, _, terminated, truncated, _ = super().step(action)
        terminated |= self.ends_at_lost_life and self.age % 2 == 0
        return frame, 5, terminated, truncated, {self.key: 3 - self.age // 2}


class Gym026:
    """Neither it nor its spaces derive from Gymnasium's classes."""

    def __init__(self, env):
        self.inner, self.seeds = env, []
        low, high = np.zeros(1, np.uint8), np.full(1, 255, np.uint8)
        self.observation_space = SimpleNamespace(low=low, high=high, shape=(1,), dtype=low.dtype)
        self.action_space = SimpleNamespace(n=3, shape=())

    def reset(self, seed=None):
        self.seeds += [] if seed is None else [seed]
        return self.inner.reset()

    def step(self, action):
        return self.inner.step(action)


class OlderGym(Gym026):
    def seed(self, seed):
        self.seeds.append(seed)

    def reset(self):
        return self.inner.reset()[0]

    def step(self, action):
        frame, reward, terminated, truncated, info = self.inner.step(action)
        return frame, reward, terminated or truncated, info | {"TimeLimit.truncated": truncated}


class Predictor:
    def __init__(self, values=(0, 0, 1)):
        self.values, self.histories = values, []

    def __call__(self, history):
        self.histories.append(history)
        return [[self.values]]

    @property
    def seen(self):
        return [history.ravel().tolist() for history in self.histories]


def make(player, history_len=3, memory=None, predictor=None, seed=0):
    if memory is None:
        memory = FrameMemory(1000, player.observation_space.shape, history_len)
    return EnvRunner(player, predictor or Predictor(), memory, history_len, seed=seed)


def run(runner, steps, exploration=0):
    for _ in range(steps):
        runner.step(exploration)
    return runner


def stored(runner, name):
    return runner.memory[name].ravel().tolist()


def test_the_predictor_gets_a_padded_batch_of_one_history_newest_last():
    predictor = run(make(Counter(length=4)), 5).predictor
    assert predictor.seen == [[0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4], [0, 0, 1]]
    assert (predictor.histories[0].shape, predictor.histories[0].dtype) == ((1, 1, 3), np.uint8)


@pytest.mark.parametrize("values", [[1, 7, 2], torch.tensor([1.0, 7, 2], requires_grad=True)])
def test_the_greedy_action_is_the_argmax(values):
    assert run(make(Counter(), predictor=Predictor(values)), 2).player.actions == [1, 1]


def test_exploring_is_uniform_and_does_not_call_the_predictor():
    runner = run(make(Counter()), 900, exploration=1)
    assert runner.predictor.histories == []
    assert np.bincount(runner.player.actions) == pytest.approx([300, 300, 300], abs=45)


def test_exploration_is_a_probability():
    runner = run(make(Counter()), 1000, exploration=0.25)
    assert len(runner.predictor.histories) == pytest.approx(750, abs=45)


def test_the_env_gets_actions_from_its_start_and_the_memory_from_zero():
    runner = run(run(make(Counter(first_action=-1)), 3), 57, exploration=1)
    assert runner.player.actions[:3] == [1, 1, 1]
    assert set(runner.player.actions) == {-1, 0, 1}
    assert stored(runner, "action") == [action + 1 for action in runner.player.actions]


def test_recent_state_has_the_frames_before_the_current_one():
    runner = make(Counter(length=4))
    states = [np.ravel(run(runner, steps).recent_state()).tolist() for steps in (0, 1, 1, 1, 1)]
    assert states == [[0, 0], [0, 1], [1, 2], [2, 3], [0, 0]]
    assert run(make(Counter(), history_len=1), 2).recent_state() == []


@pytest.mark.parametrize("form", [lambda env: env, Gym026, OlderGym])
@pytest.mark.parametrize("truncates", [False, True])
def test_an_episode_reaches_the_memory_whole_when_it_ends(form, truncates):
    runner = run(make(form(Counter(truncates=truncates))), 2)
    assert (len(runner.memory), runner.total_scores) == (0, [])
    run(runner, 5)
    assert (len(runner.memory), runner.total_scores) == (6, [3, 3])
    assert stored(runner, "observation") == [1, 2, 3] * 2
    assert stored(runner, "next_observation") == [2, 3, 4] * 2
    assert stored(runner, "truncated") == [False, False, truncates] * 2
    assert stored(runner, "terminated") == [False, False, not truncates] * 2


def test_runners_share_a_memory():
    slow = make(Counter(length=3))
    quick = make(Counter(length=2, start=11), memory=slow.memory)
    for _ in range(4):
        run(slow, 1)
        run(quick, 1)
    assert stored(slow, "observation") == [11, 12, 1, 2, 3, 11, 12]
    assert (slow.total_scores, quick.total_scores) == ([3], [2, 2])


def test_runners_in_threads_keep_their_episodes_whole():
    memory = FrameMemory(2000, (1,), 3)
    runners = [make(Counter(100, start), memory=memory) for start in (1, 101)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, runners, [1000, 1000]))
    assert (np.diff(memory["observation"].reshape(20, 100)) == 1).all()


@pytest.mark.parametrize("form", [lambda env: env, OlderGym])
@pytest.mark.parametrize("key", ["lives", "ale.lives"])
@pytest.mark.parametrize("ends_at_lost_life", [False, True])
def test_a_lost_life_ends_the_episode_for_learning_only(form, key, ends_at_lost_life):
    runner = run(make(form(Game(key, ends_at_lost_life))), 5)
    assert (len(runner.memory), runner.total_scores) == (0, [])
    run(runner, 7)
    assert runner.total_scores == [30, 30]
    assert stored(runner, "terminated") == [False, True] * 6
    assert runner.predictor.seen[2:7] == [[1, 2, 3], [2, 3, 4], [3, 4, 5], [4, 5, 6], [0, 0, 1]]


@pytest.mark.parametrize("form", [lambda env: env, OlderGym])
@pytest.mark.parametrize(("length", "truncates"), [(3, False), (3, True), (4, True)])
def test_a_game_can_be_over_with_lives_left(form, length, truncates):
    runner = run(make(form(Game(length=length, truncates=truncates))), length)
    assert (len(runner.memory), runner.total_scores) == (length, [5 * length])


def test_a_game_is_over_when_the_reset_gives_the_lives_back():
    assert run(make(Game(length=4)), 4).total_scores == [20]


@pytest.mark.parametrize("player", [Counter(5), Game(), Game(ends_at_lost_life=True)])
def test_replay_shows_the_histories_that_acting_saw(player):
    runner = run(make(player), 30)
    batch = runner.memory.sample(1, 500, np.random.default_rng(0), 0.9)
    replayed = {tuple(history) for history in batch["observation"].reshape(-1, 3).tolist()}
    assert replayed == set(map(tuple, runner.predictor.seen))


@pytest.mark.parametrize(("told", "expected"), [(None, 0.1), (np.float16, 0.0999755859375)])
def test_frames_keep_their_dtype_unless_the_memory_was_told(told, expected):
    memory = FrameMemory(9, (1,), 1, told)
    runner = run(make(Counter(start=0.1, dtype=np.float64), 1, memory), 3)
    assert memory.dtype == runner.predictor.histories[0].dtype == (told or np.float64)
    assert stored(runner, "observation")[0] == runner.predictor.seen[0][0] == expected


@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1"])
def test_a_seed_repeats_the_play(env_id):
    first, again, other = (
        stored(run(make(gymnasium.make(env_id), seed=seed), 100, 1), "observation")
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("form", [Gym026, OlderGym])
def test_a_gym_env_is_seeded_once_in_its_own_way(form):
    assert len(run(make(form(Counter())), 7).player.seeds) == 1
    assert run(make(form(Counter()), seed=None), 7).player.seeds == []


def test_gym_spaces_become_gymnasium_spaces():
    parts = {
        "many": SimpleNamespace(nvec=np.array([2, 3])),
        "bits": SimpleNamespace(n=4, shape=(4,)),
    }
    env = OlderGym(Counter())
    env.observation_space = SimpleNamespace(
        spaces=(SimpleNamespace(n=2, start=5), SimpleNamespace(spaces=parts))
    )
    observation = (5, {"many": np.array([1, 2]), "bits": np.ones(4, np.int8)})
    env.reset = lambda: observation
    nested = spaces.Dict(many=spaces.MultiDiscrete([2, 3]), bits=spaces.MultiBinary(4))
    assert GymEnv(env).observation_space == spaces.Tuple([spaces.Discrete(2, start=5), nested])
    assert GymEnv(env).reset()[0] is observation


def test_a_real_atari_game_is_one_score_and_five_lives():
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    runner = make(gymnasium.make("ALE/Breakout-v5", obs_type="ram"))
    while not runner.total_scores:
        runner.step(1)
    assert sum(stored(runner, "terminated")) == 5
    assert runner.total_scores == [sum(stored(runner, "reward"))]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: make(gymnasium.make("Pendulum-v1")), "with Discrete actions"),
        (lambda: make(gymnasium.make_vec("CartPole-v1", 2)), "plays one env"),
        (lambda: make(gymnasium.make("Blackjack-v1"), 3, FrameMemory(9, (), 3)), "one array"),
        (lambda: make("Pong", 3, FrameMemory(9, (), 3)), "str is not a Gymnasium or Gym env"),
        (lambda: make(Counter(), 3, FrameMemory(9, (2,), 3)), r"state_shape is \(2,\)"),
        (lambda: make(Counter(), 3, FrameMemory(9, (1,), 4)), "3 and the memory's 4"),
        (lambda: make(Counter(), 3, FrameMemory(9, (1,), 3, num_envs=2)), "num_envs=1"),
        (lambda: make(Counter(), 3, FrameMemory(1e14, (1,), 3)), "memory.max_size"),
        (lambda: make(Counter()).step(1.5), "exploration must be from 0 to 1"),
        (lambda: make(Counter(), predictor=Predictor(0.5)).step(0), "must be 3 Q values"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake()
