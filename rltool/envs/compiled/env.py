"""One copy of a compiled env, which is an ordinary Gymnasium env."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np

from rltool.envs.compiled import records
from rltool.envs.compiled.fields import Fields, action_record, leaves_by_field, new_state, set_field
from rltool.envs.signals import MASK_KEY
from rltool.errors import UnknownSetting, UsageError
from rltool.spaces import Layout

_REPEATS = 1000  # of a call that has raised, each with further random numbers


class CompiledEnv(gymnasium.Env[Any, Any]):
    """An env of two plain functions: `class Shop(CompiledEnv, reset=reset, step=step)`.

    `reset(state, random)` and `step(state, action, random)` change the state's fields in place, and
    `step` returns `(reward, terminated, truncated)`. The state has the fields of `initial_state`,
    and `observation`, or one for each key of a Dict observation. `info` has the fields that
    `info_keys` names, and `action_mask` if there is one. The constructor's keywords replace initial
    values, and each field is an attribute of the env too.
    """

    initial_state: Mapping[str, Any] = {}
    info_keys: Sequence[str] = ()
    compiled = True  # False runs the functions as Python, for a debugger.
    _functions: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __init_subclass__(cls, reset: Any = None, step: Any = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        given = {"reset": reset, "step": step}
        cls._functions = cls._functions | {name: given[name] for name in given if given[name]}

    def __init__(self, render_mode: str | None = None, **values: Any) -> None:
        name = type(self).__name__
        if len(self._functions) < 2:
            raise UsageError(f"Name its functions: class {name}(CompiledEnv, reset=..., step=...).")
        for space in ("observation_space", "action_space"):
            if getattr(self, space, None) is None:
                raise UsageError(f"{name} must have its {space} before CompiledEnv's __init__.")
        self.render_mode = render_mode
        values = {
            key: vars(self).pop(key) for key in self.initial_state if key in vars(self)
        } | values
        observed = Layout.of(self.observation_space, "observation")
        self._state = new_state(
            leaves_by_field(observed, "observation", name), self.initial_state, name
        )
        for key in values:
            if key not in self.initial_state:
                raise UnknownSetting(f"env.kwargs.{key}", self.initial_state)
            set_field(self._state, key, values[key])
        for key in self.info_keys:
            if key not in self._fields or self._state[key].size != 1:
                raise UsageError(f"{name}.info_keys names {key}, which is no number of its state.")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        if options:
            raise UsageError(f"{type(self).__name__} is compiled, and its reset takes no options.")
        if self.compiled:
            self._call(records.RESET)
        else:
            self._call_as_python(resets=True)
        return self._observe(), self.latest_info()

    def step(self, action: Any) -> Any:
        machine = self.machine()
        for name, leaf in machine.actions.items():
            machine.action[name] = leaf.pick(action)
        if self.compiled:
            self._call(records.STEP)
            terminated, truncated, reward = machine.copy.item()[-3:]
        else:
            reward, terminated, truncated = self._call_as_python(resets=False)
        return self._observe(), float(reward), bool(terminated), bool(truncated), self.latest_info()

    def _observe(self) -> Any:
        observed = self.machine().observed
        parts = {name: self._state[name].astype(leaf.dtype)[0] for name, leaf in observed.items()}
        return (
            parts
            if isinstance(self.observation_space, gymnasium.spaces.Dict)
            else parts["observation"]
        )

    def latest_info(self) -> dict[str, Any]:
        info = {key: self._state[key].item() for key in self.info_keys}
        if MASK_KEY in self.initial_state:
            info[MASK_KEY] = self._state[MASK_KEY][0] != 0
        return info

    def _call(self, work: int) -> None:
        machine = self.machine()
        if machine.driver()(machine.address, work):
            self.raise_again(resets=work == records.RESET)

    def _call_as_python(self, resets: bool) -> Any:
        state, action = Fields(self._state), Fields(self.machine().action)
        if resets:
            return self._functions["reset"](state, self.np_random)
        given = action if self.machine().takes_dict else action.action
        return self._functions["step"](state, given, self.np_random)

    def raise_again(self, resets: bool) -> None:
        """Compiled code keeps no traceback, so the failed call is repeated as Python."""
        for _ in range(_REPEATS):
            self._state[...] = self.machine().state_before
            self._call_as_python(resets)
        raise RuntimeError(
            f"The compiled {'reset' if resets else 'step'} of {type(self).__name__} raised an "
            "error that did not come again. The same run with env.compiled=false shows its line."
        )

    def machine(self) -> "_Machine":
        """What the driver works with, pointed at the state and the generator of this moment."""
        if (machine := vars(self).get("_machine")) is None:
            machine = self._machine = _Machine(self)
        if machine.state is not self._state or machine.random is not self.np_random:
            machine.point_at(self._state, self.np_random)
        return machine

    # The state's fields as attributes, which a curriculum can set

    @property
    def _fields(self) -> tuple[str, ...]:
        return vars(self)["_state"].dtype.names if "_state" in vars(self) else ()

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no attribute {name}")
        value = self._state[name][0]
        return value if value.shape else value.item()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fields and not hasattr(type(self), name):
            set_field(self._state, name, value)
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key != "_machine"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if self._fields and state["_state"].dtype != self._state.dtype:
            raise UsageError(
                f"The fields of {type(self).__name__}'s state have changed since it was saved.\n"
                "env.snapshots=false goes on without that state."
            )
        own = ("spec", "render_mode", "compiled") if self._fields else ()  # An env is restored.
        vars(self).update({key: value for key, value in state.items() if key not in own})


class _Machine:
    """The arrays of one copy whose addresses the driver has."""

    state: Any = None
    random: Any = None

    def __init__(self, env: CompiledEnv) -> None:
        name, self._functions = type(env).__name__, env._functions
        observed = Layout.of(env.observation_space, "observation")
        self.observed = leaves_by_field(observed, "observation", name)
        self.actions = leaves_by_field(Layout.of(env.action_space, "action"), "action", name)
        self.takes_dict = isinstance(env.action_space, gymnasium.spaces.Dict)
        self.action, self.state_before = np.zeros(1, action_record(self.actions)), env._state.copy()
        self.copy = np.zeros(1, records.COPY)
        self.copy["action"] = self.action.ctypes.data
        self.copy["state_before"] = self.state_before.ctypes.data
        self.address = self.copy.ctypes.data
        self._driver: Any = None

    def point_at(self, state: np.ndarray, random: np.random.Generator) -> None:
        self.state, self.random, bits = state, random, random.bit_generator.ctypes
        self.copy["state"], self.copy["random"] = state.ctypes.data, bits.state_address
        for name in ("next_uint64", "next_uint32", "next_double"):
            self.copy[name] = ctypes.cast(getattr(bits, name), ctypes.c_void_p).value

    def driver(self) -> Any:
        if self._driver is None:
            from rltool.envs.compiled.compiling import driver_of  # Numba is slow to import.

            functions = self._functions["reset"], self._functions["step"]
            dtypes = self.state_before.dtype, self.action.dtype
            compiled = driver_of(*functions, *dtypes, self.takes_dict)
            self._driver, self.copy["driver"] = compiled.ctypes, compiled.address
        return self._driver
