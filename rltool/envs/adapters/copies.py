"""Plain Gymnasium envs that are stepped one after another, into their rows of a batch."""

import copy
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rltool.arrays import Observation
from rltool.envs.adapters.attributes import attribute_of
from rltool.envs.adapters.critic_state import with_state_in_observation
from rltool.envs.adapters.mask_method import with_mask_in_info
from rltool.envs.exits import close_despite_exit, exits_refused
from rltool.envs.infos import numbers_in
from rltool.envs.results import (
    BOOLS,
    LARGEST_REWARD,
    PLAIN_NUMBERS,
    name_reset,
    read_info,
    read_reward,
    read_step,
    unpack_reset,
)
from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.refusals import BadValue, in_row
from rltool.spaces.values import Reader

Infos = dict[int, dict[str, Any]]  # by row, what an `info` has under the keys that are wanted


class End(NamedTuple):
    """How an episode ended, and how the next one begins."""

    terminated: bool
    truncated: bool
    numbers: dict[str, float]
    observation: list[np.ndarray]
    info: dict[str, Any]


class Copies:
    """`when` names the step, for errors. `info` is the latest of any copy."""

    def __init__(
        self, envs: Sequence[gymnasium.Env[Any, Any]], first_row: int, when: Callable[[], str]
    ) -> None:
        for name in ("observation_space", "action_space"):
            if getattr(envs[0], name, None) is None:
                kind = type(envs[0].unwrapped).__name__
                raise UsageError(f"{kind} sets no {name} in its __init__.")
        self.envs: list[gymnasium.Env[Any, Any]] = []
        self.info: Any = None
        self.stepped: dict[int, Any] = {}  # By row, the `info` of the latest step.
        self._first_row, self._when = first_row, when
        self.extend(envs)
        self._reader = Reader(Layout.of(self.envs[0].observation_space, "observation"))

    def extend(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        self.envs += map(with_state_in_observation, envs)
        self.rows = range(self._first_row, self._first_row + len(self.envs))

    def reset(
        self, seeds: list[int] | None, actions: ActionCodec, keys: list[str], into: Observation
    ) -> Infos:
        """From now on, `actions` decodes and `keys` are those wanted of each info."""
        self._actions, self._keys = actions, keys
        self._steps: list[Callable[[Any], Any]] = [env.step for env in self.envs]
        infos, self.stepped = {}, {}
        for row in self.rows:
            observation, infos[row] = self._restart(row, seeds[row] if seeds else None)
            for part, value in zip(into, observation, strict=True):
                part[row] = value
        return infos

    def step(
        self, action: np.ndarray, reached: Observation, rewards: np.ndarray
    ) -> tuple[Infos, dict[int, End]]:
        own = (
            action if len(action) == len(self._steps) else action[self._first_row : self.rows.stop]
        )
        actions = self._actions.decode_rows(own)
        return self.take(map(operator.call, self._steps, actions), reached, rewards)

    def take(
        self, results: Iterable[Any], reached: Observation, rewards: np.ndarray
    ) -> tuple[Infos, dict[int, End]]:
        """Writes down what the steps returned, and restarts the episodes that ended."""
        infos: Infos = {}
        last_steps, plain, stepped = {}, self._reader.plain, self.stepped
        for row, result in enumerate(results, self._first_row):
            try:
                if type(result) is not tuple or len(result) != 5:
                    result = read_step(result)
                raw, reward, terminated, truncated, info = result
                if not (
                    (terminated is False or type(terminated) in BOOLS)
                    and (truncated is False or type(truncated) in BOOLS)
                    and type(info) is dict
                ):
                    raw, reward, terminated, truncated, info = read_step(result)
                # Copied at once: the env may write its next observation into the same array.
                if plain and plain.casts(raw):
                    reached[0][row] = raw
                else:
                    for part, value in zip(reached, self._reader.one(raw), strict=True):
                        part[row] = value
                if not (type(reward) in PLAIN_NUMBERS and abs(reward) <= LARGEST_REWARD):
                    reward = read_reward(reward)
                rewards[row] = reward
            except BadValue as error:
                raise error.at(self._when(), f"env {row}") from None
            stepped[row] = info
            if info and self._keys and (wanted := self._wanted(info)):
                infos[row] = wanted
            if terminated or truncated:
                last_steps[row] = bool(terminated), bool(truncated), numbers_in(info)
                stepped[row] = dict(info)  # The reset may clear it.
        self.info = result[4]
        ends: dict[int, End] = {}
        if not last_steps:
            return infos, ends
        for row, last in last_steps.items():
            if row in infos:
                infos[row] = copy.deepcopy(infos[row])  # before the reset can change it
            ends[row] = End(*last, *self._restart(row, None))
        return infos, ends

    def cut_off_episodes(self, rows: Sequence[int]) -> None:
        """The next step of each of those that is here counts as truncated."""
        for index in (row - self._first_row for row in rows if row in self.rows):
            self._steps[index] = partial(self._take_last_step, index, self._steps[index])

    def _take_last_step(self, index: int, step: Callable[[Any], Any], action: Any) -> Any:
        self._steps[index] = step
        result = step(action)
        with in_row(self.rows[index]):
            raw, reward, terminated, _, info = read_step(result)
        return raw, reward, terminated, True, info

    def step_infos(self) -> list[Mapping[Any, Any]]:
        return [self.stepped.get(row, {}) for row in self.rows]

    def latest_numbers(self, row: int) -> dict[str, float]:
        return numbers_in(self.stepped.get(row, {}))

    def use_mask_method(self) -> None:
        self.envs[:] = map(with_mask_in_info, self.envs)

    def attribute(self, name: str) -> Any:
        return attribute_of(self.envs[0], name)

    def render(self) -> Any:
        with exits_refused(f"the render of env {self._first_row}", self._when):
            return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            close_despite_exit(env)

    def _restart(self, row: int, seed: int | None) -> tuple[list[np.ndarray], dict[str, Any]]:
        result = self.envs[row - self._first_row].reset(seed=seed)
        try:
            raw, self.info = unpack_reset(result)
            return self._reader.one(raw), self._wanted(read_info(self.info))
        except BadValue as error:
            raise error.at(name_reset(self._when()), f"env {row}") from None

    def _wanted(self, info: Any) -> dict[str, Any]:
        return {key: info[key] for key in self._keys if key in info}
