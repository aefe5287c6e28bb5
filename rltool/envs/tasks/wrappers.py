"""The outermost wrapper of each copy, which sets its attributes before every reset.

Snapshots hold these wrappers' state and the names of their classes.
"""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from rltool.envs.tasks.attributes import assign, holder_of
from rltool.envs.tasks.rules import Between, Choices
from rltool.errors import UsageError
from rltool.seeding import derive_generator


class Setter:
    """Sets what `plan` has for each attribute: a value, or a distribution to draw one from.

    An attribute that the plan leaves out gets the value with which the env was built.
    """

    def __init__(self, env: Any, names: list[str]) -> None:
        self.built = {name: copy.deepcopy(getattr(holder_of(env, name), name)) for name in names}
        self.plan: Mapping[str, Any] = {}
        self.latest: dict[str, Any] = {}
        self._generator: np.random.Generator | None = None

    def reset(self, env: Any, seed: int | None, options: Any) -> Any:
        if seed is not None:
            self._generator = derive_generator(seed, "randomize")
        holders = {name: holder_of(env, name) for name in self.built}
        self.latest = {name: self._next_value(name) for name in self.built}
        for name, value in self.latest.items():
            assign(holders[name], name, value)
        # They are read back, since a property may convert what it is given.
        before = {name: copy.deepcopy(getattr(holders[name], name)) for name in self.plan}
        result = env.reset(seed=seed, options=options)
        for name, value in before.items():
            found = getattr(holders[name], name)
            if found is not value and _is_changed(value, found):
                raise UsageError(
                    f"The reset of {type(holders[name]).__name__} overwrites its {name}: it was "
                    f"set to {value!r}, and is {found!r} afterwards.\nenv.curriculum and "
                    f"env.randomize need an attribute that reset only reads. Set {name} in "
                    "__init__, or name the attribute that reset computes it from."
                )
        return result

    def _next_value(self, name: str) -> Any:
        value = self.plan.get(name, self.built[name])
        if not isinstance(value, Between | Choices):
            return value
        self._generator = self._generator or np.random.default_rng()
        return value.draw(self._generator)


def _is_changed(before: Any, after: Any) -> bool:
    try:
        np.testing.assert_equal(after, before)  # It also compares nested values, arrays and NaN.
    except AssertionError:
        return True
    return False


class TaskWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], names: list[str]) -> None:
        super().__init__(env)
        self.setter = Setter(env, names)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.setter.reset(self.env, seed, options)


class TeamTaskWrapper:
    """For a PettingZoo env, parallel or turn-based."""

    def __init__(self, env: Any, names: list[str]) -> None:
        self.env, self.setter = env, Setter(env, names)

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        return self.setter.reset(self.env, seed, options)

    def __getattr__(self, name: str) -> Any:
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)
