"""Reads each copy's results inside a user's SyncVectorEnv, before Gymnasium casts them blindly."""

from typing import Any

from gymnasium.vector import SyncVectorEnv

from rltool.envs.results import read_info, read_step, unpack_reset
from rltool.errors import UsageError
from rltool.spaces import Layout
from rltool.spaces.refusals import BadValue, in_row
from rltool.spaces.values import Plain, pick, read_one


class CheckedCopies:
    """They stand in only inside `with`, so that neither snapshots nor the user meet them."""

    def __init__(self, vector: SyncVectorEnv) -> None:
        self._vector = vector
        try:
            layout = Layout.of(vector.single_observation_space, "observation")
        except UsageError:  # a vector wrapper makes numbers of it, and those are read as usual
            layout = None
        self._checked = [_Checked(env, row, layout) for row, env in enumerate(vector.envs)]

    def __enter__(self) -> None:
        self._own, self._vector.envs = self._vector.envs, self._checked  # type: ignore[assignment]

    def __exit__(self, *exception: object) -> None:
        self._vector.envs = self._own


class _Checked:
    def __init__(self, env: Any, row: int, layout: Layout | None) -> None:
        self._env, self._row, self._layout = env, row, layout
        self._parts = [(leaf, Plain(leaf, leaf.dtype)) for leaf in layout.leaves] if layout else []

    def __getattr__(self, name: str) -> Any:
        if name == "_env":  # a copy that is being made has none yet
            raise AttributeError(name)
        return getattr(self._env, name)

    def step(self, action: Any) -> Any:
        result = self._env.step(action)
        try:
            raw, reward, terminated, truncated, info = read_step(result)
            return self._observation(raw), reward, terminated, truncated, info
        except BadValue as error:  # `in_row` would cost more than all the rest
            error.row = self._row
            raise

    def reset(self, **arguments: Any) -> Any:
        result = self._env.reset(**arguments)
        with in_row(self._row):
            raw, info = unpack_reset(result)
            return self._observation(raw), read_info(info)

    def _observation(self, raw: Any) -> Any:
        """In the space's own dtypes, which the vector env and its wrappers go on with."""
        for leaf, plain in self._parts:
            value = pick(leaf, raw) if leaf.path else raw
            if not plain.casts(value):
                return self._converted(raw)
        return raw

    def _converted(self, raw: Any) -> Any:
        assert self._layout is not None
        parts = [read_one(leaf, pick(leaf, raw), leaf.dtype) for leaf, _ in self._parts]
        return self._layout.nest(parts)
