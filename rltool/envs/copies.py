"""Plain Gymnasium envs that are stepped one after another, into their rows of a batch."""

import copy
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rltool.arrays import Observation, to_numpy
from rltool.envs.attributes import attribute_of
from rltool.envs.critic_state import with_state_in_observation
from rltool.envs.infos import numbers_in
from rltool.envs.mask_method import with_mask_in_info
from rltool.envs.validation import Validator
from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout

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
        self._first_row, self._when = first_row, when
        self.extend(envs)
        layout = Layout.of(self.envs[0].observation_space, "observation")
        self._leaves, self._validator = layout.leaves, Validator(layout, when)
        self._plain_shape = None if layout.leaves[0].path else layout.leaves[0].shape

    def extend(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        self.envs += map(with_state_in_observation, envs)
        self.rows = range(self._first_row, self._first_row + len(self.envs))

    def reset(
        self, seeds: list[int] | None, actions: ActionCodec, keys: list[str], into: Observation
    ) -> Infos:
        """From now on, `actions` decodes and `keys` are those wanted of each info."""
        self._actions, self._keys = actions, keys
        self._steps = [env.step for env in self.envs]
        infos = {}
        for row in self.rows:
            observation, infos[row] = self._restart(row, seeds[row] if seeds else None)
            for part, value in zip(into, observation, strict=True):
                part[row] = value
        return infos

    def step(
        self, action: np.ndarray, reached: Observation, rewards: np.ndarray
    ) -> tuple[Infos, dict[int, End]]:
        actions = self._actions.decode_rows(action[self._first_row : self.rows.stop])
        return self.take(map(operator.call, self._steps, actions), reached, rewards)

    def take(
        self, results: Iterable[Any], reached: Observation, rewards: np.ndarray
    ) -> tuple[Infos, dict[int, End]]:
        """Writes down what the steps returned, and restarts the episodes that ended."""
        infos: Infos = {}
        last_steps, plain_shape = {}, self._plain_shape
        for row, result in enumerate(results, self._first_row):
            if len(result) != 5:
                raise UsageError(
                    f"The env's step returned {len(result)} values. Gymnasium's form is "
                    "(observation, reward, terminated, truncated, info)."
                )
            raw, reward, terminated, truncated, info = result
            # Copied at once: the env may write its next observation into the same array.
            is_numbers = type(raw) is np.ndarray and raw.dtype.kind in "fiu"
            if raw.shape == plain_shape if is_numbers else type(raw) is int and plain_shape == ():
                reached[0][row] = raw
            else:
                for part, value in zip(reached, self._as_arrays(raw, row), strict=True):
                    part[row] = value
            rewards[row] = reward if isinstance(reward, float) else self._as_number(reward, row)
            if info and self._keys and (wanted := self._wanted(info)):
                infos[row] = wanted
            if terminated or truncated:
                last_steps[row] = bool(terminated), bool(truncated), numbers_in(info or {})
        self.info = info
        ends = {}
        for row, last in last_steps.items():
            if row in infos:
                infos[row] = copy.deepcopy(infos[row])  # before the reset can change it
            ends[row] = End(*last, *self._restart(row, None))
        return infos, ends

    def use_mask_method(self) -> None:
        self.envs[:] = map(with_mask_in_info, self.envs)

    def attribute(self, name: str) -> Any:
        return attribute_of(self.envs[0], name)

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _restart(self, row: int, seed: int | None) -> tuple[list[np.ndarray], dict[str, Any]]:
        result = self.envs[row - self._first_row].reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError("The env's reset must return two values: (observation, info).")
        raw, self.info = result
        return self._as_arrays(raw, row), self._wanted(self.info or {})

    def _wanted(self, info: Any) -> dict[str, Any]:
        return {key: info[key] for key in self._keys if key in info}

    def _as_arrays(self, raw: Any, row: int) -> list[np.ndarray]:
        """A copy of each leaf."""
        parts = []
        for leaf in self._leaves:
            value = to_numpy(leaf.pick(raw))
            if value.shape != leaf.shape and not value.size == leaf.size == 1:
                raise self._validator.wrong_shape(leaf, value.shape, leaf.shape, row)
            try:
                parts.append(value.astype(leaf.stored_dtype).reshape(leaf.shape))
            except (TypeError, ValueError):
                raise UsageError(
                    f"{leaf.label('obs')} of env {row} {self._when()} must be numbers that fit "
                    f"{leaf}, not {value.tolist()!r}."
                ) from None
        return parts

    def _as_number(self, reward: Any, row: int) -> float:
        try:
            return float(reward if type(reward) is int else to_numpy(reward).item())
        except (TypeError, ValueError):
            raise UsageError(
                f"The reward of env {row} {self._when()} must be one number, not {reward!r}."
            ) from None
