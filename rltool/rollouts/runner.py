"""Epsilon-greedy play of one env into a `FrameMemory`, in the form of tensorpack's DQN example."""

import functools
import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from rltool.arrays import Array, Observation, to_numpy
from rltool.envs import BatchedEnv, Episode, Step, wrap_env
from rltool.envs.adapters.gym import GymEnv
from rltool.envs.results import unpack_reset, unpack_step
from rltool.errors import UsageError
from rltool.memories import FrameMemory
from rltool.rollouts.loop import run_steps
from rltool.seeding import derive_generator
from rltool.settings import Count, Fraction, Natural, checked, convert
from rltool.spaces import Layout
from rltool.spaces.refusals import BadValue, in_row, shown
from rltool.spaces.values import read_one

_storing = threading.Lock()  # runners in threads must not interleave their games


class EnvRunner:
    """Plays `player`, a Gymnasium or Gym env with Discrete actions, one `step` at a time.

    `predictor(history)[0][0]` are the Q values of a `[1, *state_shape, history_len]` array. A game
    reaches `memory` whole when it is over, and its score `total_scores`. A lost life is stored as
    `terminated`, while the game and its history go on.
    """

    @checked
    def __init__(
        self,
        player: Any,
        predictor: Callable[[np.ndarray], Any],
        memory: FrameMemory,
        history_len: Count,
        *,
        seed: Natural | None = None,
    ) -> None:
        if isinstance(player, BatchedEnv):
            raise UsageError("EnvRunner plays one env. Give it that env, and not its batched form.")
        env: Any = player if isinstance(player, gymnasium.Env) else GymEnv(player)
        _check_fit(env, memory, history_len)
        self.player, self.predictor, self.memory = player, predictor, memory
        self.history_len, self.num_actions = history_len, int(env.action_space.n)
        self.total_scores: list[float] = []
        _declare_tensors(memory, env.observation_space)

        self._frames = _Frames(env, memory)
        self._env = wrap_env(self._frames)
        self._env.detects_masks = False
        self._env.watch_lives(required=False)
        self._env.reset(seed)
        self._generator = np.random.default_rng() if seed is None else derive_generator(seed, "act")
        self._frame = self._frames.latest
        self._start_game()

    def step(self, exploration: float) -> None:
        """Takes one step: with probability `exploration` at random, without the predictor."""
        act = functools.partial(self._act, convert(exploration, Fraction, "exploration"))
        lives_before = _lives(self._env.info)
        for episode in run_steps(self._env, act, self._record, 1):
            self._score += episode.score
            if not self._game_goes_on(episode, lives_before):
                self._finish_game()

    def recent_state(self) -> list[np.ndarray]:
        """The `history_len - 1` frames before the current one: oldest first, zeros at the start."""
        return [frame.copy() for frame in self._earlier]

    def _act(self, exploration: float, observation: Observation, first: Array) -> tuple[Array]:
        if self._generator.random() < exploration:
            return (self._generator.integers(self.num_actions, size=(1, 1)),)
        history = np.stack([*self._earlier, self._frame], axis=-1)[None]
        values = to_numpy(self.predictor(history)[0][0])
        if values.size != self.num_actions:
            raise UsageError(
                f"predictor(history)[0][0] must be {self.num_actions} Q values, one for each "
                f"action, and has shape {values.shape}.\nReturn a list whose first item is the "
                "batch of Q values."
            )
        return (np.array([[values.argmax()]]),)

    def _record(self, observation: Observation, acted: tuple[Array, ...], step: Step) -> None:
        self._game.append(
            {
                "observation": self._frame[None],
                "next_observation": self._frames.reached[None],
                "action": acted[0],
                "reward": step.reward,
                "terminated": step.terminated,
                "truncated": step.truncated,
                "first": np.array([not self._game]),
            }
        )
        self._earlier.append(self._frame)
        self._frame = self._frames.latest

    def _game_goes_on(self, episode: Episode, lives_before: float) -> bool:
        """Some players end an episode at each lost life, and go on with the game when reset.

        A game can also be over with lives left: then none was lost, or the reset gave them back.
        """
        lives, lives_after_reset = _lives(episode.numbers), _lives(self._env.info)
        is_cut_off = self._game[-1]["truncated"][0]
        return lives > 0 and not (is_cut_off or lives >= lives_before or lives_after_reset > lives)

    def _start_game(self) -> None:
        self._game: list[dict[str, np.ndarray]] = []
        self._score = 0.0
        count = self.history_len - 1
        self._earlier = deque([np.zeros_like(self._frame)] * count, maxlen=count)

    def _finish_game(self) -> None:
        with _storing:
            for transition in self._game:
                self.memory.add(transition)
        self.total_scores.append(self._score)
        self._start_game()


class _Frames(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Copies observations in the memory's dtype, since the adapter rounds most to float32."""

    def __init__(self, env: gymnasium.Env[Any, Any], memory: FrameMemory) -> None:
        super().__init__(env)
        self._dtype, self._shape = np.dtype(memory.dtype), memory.state_shape
        (self._leaf,) = Layout.of(env.observation_space, "observation").leaves

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        with in_row(0):
            self.latest = self._copy(unpack_reset(result)[0])
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        with in_row(0):
            self.latest = self.reached = self._copy(unpack_step(result)[0])
        return result

    def _copy(self, observation: Any) -> np.ndarray:
        """The adapter adds the step to a refusal."""
        try:
            return read_one(self._leaf, observation, self._dtype).reshape(self._shape)
        except BadValue:
            read_one(self._leaf, observation)  # what does not even fit its space is told so
            problem = f" is {shown(observation)}, which the memory's {self._dtype} cannot hold."
            raise BadValue("obs", f"{problem}\nGive the FrameMemory a wider dtype.") from None


def _lives(info: Mapping[str, Any] | None) -> float:
    """NaN where the env does not say, so that every comparison is false."""
    info = info or {}
    return float(info.get("lives", info.get("ale.lives", math.nan)))


def _check_fit(env: gymnasium.Env[Any, Any], memory: FrameMemory, history_len: int) -> None:
    if not isinstance(env.action_space, Discrete):
        raise UsageError(
            f"EnvRunner plays one env with Discrete actions, and this has {env.action_space}. "
            "For others, use an agent with collect_rollouts."
        )
    if env.observation_space.shape is None:
        raise UsageError(
            f"EnvRunner takes an observation that is one array, not {env.observation_space}. "
            "Pick one part, or flatten it, with a wrapper."
        )
    if not isinstance(memory, FrameMemory) or memory.num_envs != 1:
        raise UsageError("EnvRunner needs a FrameMemory with num_envs=1, which runners can share.")
    if memory.history_len != history_len:
        raise UsageError(
            f"The runner's history_len is {history_len} and the memory's {memory.history_len}, so "
            "acting and learning would see different inputs. Give both the same."
        )


def _declare_tensors(memory: FrameMemory, observation_space: Any) -> None:
    memory.create_tensor("observation", observation_space.shape, observation_space.dtype)
    memory.create_tensor("action", (1,), np.int64)
    memory.create_tensor("reward")
    memory.create_tensor("terminated", dtype=bool)
    memory.create_tensor("truncated", dtype=bool)
    memory.check_fits()
