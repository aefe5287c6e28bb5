"""The objects that an env is made of, and the state of each.

Pickling the env itself would not do: many rebuild themselves from their constructor's arguments,
and whoever holds the env or one of its wrappers would be left with the old one.
"""

from collections.abc import Iterator
from typing import Any

from gymnasium.utils import EzPickle
from gymnasium.vector import SyncVectorEnv

from rltool.envs.snapshots.physics import physics_of

# How an env was made and how it is drawn are the new env's own business.
_NOT_STATE = {
    *("env_fns", "spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"),
    *("render_mode", "mujoco_renderer"),
}


class NoSnapshot(Exception):
    """Its text says why the env's state cannot be saved."""


class HarmfulRestore(Exception):
    """Its text says why a saved state would do harm in this env."""


def stateful_layers(env: Any) -> Iterator[Any]:
    """The env, and each wrapper and copy that it is made of."""
    if isinstance(env, list | SyncVectorEnv):
        yield from () if isinstance(env, list) else (env,)
        for copy in env if isinstance(env, list) else env.envs:
            yield from stateful_layers(copy)
        return
    yield env
    inner = vars(env).get("env")
    if hasattr(inner, "step") and hasattr(inner, "__dict__"):
        yield from stateful_layers(inner)


def outline(layers: list[Any]) -> str:
    return " > ".join(type(layer).__name__ for layer in layers)


def is_rebuilt_by_pickle(thing: Any) -> bool:
    """EzPickle keeps a constructor's arguments and nothing else. The old Gym has one too."""
    return isinstance(thing, EzPickle) or "_ezpickle_args" in getattr(thing, "__dict__", ())


def _is_board_game(layer: Any) -> bool:
    """PettingZoo's own keep their whole state in attributes, beside a `screen` and its `clock`."""
    return type(layer).__module__.startswith("pettingzoo.classic.")


def check_keeps_state(layer: Any) -> None:
    name, cls = type(layer).__name__, type(layer)
    if place := getattr(cls, "state_is_kept_in", None):
        raise NoSnapshot(f"the env's state is kept in {place}, out of reach")
    if is_rebuilt_by_pickle(layer) and not (_is_board_game(layer) or any(physics_of([layer]))):
        raise NoSnapshot(f"pickling {name} keeps only its constructor's arguments")
    if cls.__reduce__ is not object.__reduce__ or cls.__reduce_ex__ is not object.__reduce_ex__:
        raise NoSnapshot(f"{name} has a __reduce__ of its own, which may leave out its state")


def _has_own_setter(layer: Any) -> bool:
    return hasattr(type(layer), "__setstate__") and not is_rebuilt_by_pickle(layer)


def state_of(layer: Any) -> Any:
    if _has_own_setter(layer):
        return layer.__getstate__()
    state = vars(layer) if is_rebuilt_by_pickle(layer) else layer.__getstate__()
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    left_out = _NOT_STATE | {"screen", "clock"} if _is_board_game(layer) else _NOT_STATE
    return {k: v for k, v in (attributes or {}).items() if k not in left_out}, slots


def set_state(layer: Any, state: Any) -> None:
    if _has_own_setter(layer):
        layer.__setstate__(state)
        return
    vars(layer).update(state[0])
    for name, value in state[1].items():
        setattr(layer, name, value)


def attributes_in(state: Any) -> dict[str, Any]:
    """A layer's state by name, whichever form its `__getstate__` has given it."""
    parts = state if isinstance(state, tuple) else (state,)
    if all(isinstance(part, dict) for part in parts):
        return {str(name): value for part in parts for name, value in part.items()}
    return {"__getstate__()": state}
