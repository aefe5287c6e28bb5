"""Reads each copy's results inside a user's SyncVectorEnv, before Gymnasium casts them blindly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

from rltool.envs.results import read_info, read_step, unpack_reset
from rltool.errors import UsageError
from rltool.spaces import Layout
from rltool.spaces.refusals import BadValue
from rltool.spaces.values import pick, read_one


class CheckedCopies:
    """They stand in only during a call, so that neither snapshots nor the user meet them."""

    def __init__(self, vector: SyncVectorEnv) -> None:
        self._vector = vector
        try:
            layout = Layout.of(vector.single_observation_space, "observation")
        except UsageError:  # a vector wrapper makes numbers of it, and those are read as usual
            layout = None
        self._checked = [_Checked(env, row, layout) for row, env in enumerate(vector.envs)]

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        own, self._vector.envs = self._vector.envs, self._checked  # type: ignore[assignment]
        try:
            yield
        finally:
            self._vector.envs = own


class _Checked:
    def __init__(self, env: Any, row: int, layout: Layout | None) -> None:
        self._env, self._row, self._layout = env, row, layout

    def __getattr__(self, name: str) -> Any:
        if name == "_env":  # a copy that is being made has none yet
            raise AttributeError(name)
        return getattr(self._env, name)

    def step(self, action: Any) -> Any:
        return self._read(read_step, self._env.step(action))

    def reset(self, **arguments: Any) -> Any:
        return self._read(_read_reset, self._env.reset(**arguments))

    def _read(self, read: Callable[[Any], Any], result: Any) -> Any:
        try:
            raw, *rest = read(result)
            return self._observation(raw), *rest
        except BadValue as error:
            error.row = self._row
            raise

    def _observation(self, raw: Any) -> Any:
        """In the space's own dtypes, which the vector env and its wrappers go on with."""
        if (layout := self._layout) is None:
            return raw
        first = layout.leaves[0]
        is_array = type(raw) is np.ndarray and not first.path
        if is_array and raw.dtype is first.dtype and raw.shape == first.shape:
            return raw
        return layout.nest([read_one(leaf, pick(leaf, raw), leaf.dtype) for leaf in layout.leaves])


def _read_reset(result: Any) -> Any:
    raw, info = unpack_reset(result)
    return raw, read_info(info)
