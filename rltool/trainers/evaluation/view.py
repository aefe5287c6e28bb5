"""Observations as the env gave them, for rules and traces. A network's are rounded to float32."""

from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from rltool.arrays import Observation, to_numpy
from rltool.envs import BatchedEnv
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.results import unpack_reset, unpack_step
from rltool.errors import UsageError
from rltool.spaces import Layout
from rltool.spaces.values import read_one

Parts = list[np.ndarray]  # one row's array for each leaf, in the dtype of its space


class EnvView:
    """It taps a plain env whose numbers float32 cannot hold, and else has what the batch holds."""

    def __init__(self, env: BatchedEnv) -> None:
        self._env, self._tap = env, None
        if isinstance(env, SerialEnvs) and env.num_envs == 1 and _is_rounded(env.observations):
            self._tap = env.envs[0] = _Tap(env.envs[0], env.observations)

    def to_act_on(self, observation: Observation, group: int, row: int) -> Parts:
        """Before a step. The arrays are the caller's to change."""
        if self._tap:
            return [part.copy() for part in self._tap.latest]
        return self._row_of(observation, group, row)

    def acted_on(self, observation: Observation, group: int, row: int) -> Parts:
        """After a step, as is `reached`."""
        return self._tap.acted_on if self._tap else self._row_of(observation, group, row)

    def reached(self, observation: Observation, group: int, row: int) -> Parts:
        return self._tap.reached if self._tap else self._row_of(observation, group, row)

    def _row_of(self, observation: Observation, group: int, row: int) -> Parts:
        pairs = zip(observation, self._env.groups[group].observations.leaves, strict=False)
        return [np.array(to_numpy(part[row]), leaf.dtype) for part, leaf in pairs]


class _Tap(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A result that it cannot read passes on, for the batched env to refuse with its step."""

    def __init__(self, env: gymnasium.Env[Any, Any], layout: Layout) -> None:
        super().__init__(env)
        self._leaves = layout.leaves

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        with suppress(UsageError):
            self.latest = self._copy(unpack_reset(result)[0])
        return result

    def step(self, action: Any) -> Any:
        result, self.acted_on = self.env.step(action), self.latest
        with suppress(UsageError):
            self.latest = self.reached = self._copy(unpack_step(result)[0])
        return result

    def _copy(self, observation: Any) -> Parts:
        return [read_one(leaf, leaf.pick(observation), leaf.dtype) for leaf in self._leaves]


def _is_rounded(layout: Layout) -> bool:
    return not all(np.can_cast(leaf.dtype, leaf.stored_dtype) for leaf in layout.leaves)
