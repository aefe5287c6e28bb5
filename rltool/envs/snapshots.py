"""An env's state as bytes, and back into the same objects of another env that was made alike.

Pickling the env itself would not do: many rebuild themselves from their constructor's arguments,
and whoever holds the env or one of its wrappers would be left with the old one.
"""

import io
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import SyncVectorEnv

from rltool.errors import UsageError

# How an env was made and how it is drawn are the new env's own business.
_NOT_STATE = {
    *("env_fns", "spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"),
    *("render_mode", "mujoco_renderer"),
}


class NoSnapshot(Exception):
    """Its text says why the env's state cannot be saved."""


class Snapshots:
    """Saves and restores what `stateful` returns: the objects that hold the envs' state."""

    def __init__(self, stateful: Callable[[], Any]) -> None:
        self._stateful, self.is_on = stateful, True

    def configure(self, is_on: bool, make_twin: Callable[[], Any] | None) -> None:
        self.is_on = is_on

    @contextmanager
    def around_reset(self, seed: int | None) -> Iterator[None]:
        yield

    def save(self) -> Any:
        if not self.is_on:
            raise NoSnapshot("env.snapshots is false")
        return self._save()

    def load(self, state: Any) -> bool:
        self._load(state)
        return True

    def _save(self) -> Any:
        return save_state(self._stateful())

    def _load(self, state: Any) -> None:
        load_state(self._stateful(), state)


def save_state(env: Any) -> bytes:
    layers = list(_layers(env))
    for layer in layers:
        _check_keeps_state(layer)
    physics = list(_physics(layers))
    file = io.BytesIO()
    pickle.dump(_outline(layers), file)
    try:
        states = list(map(_state_of, layers)), list(map(_physical_state, physics))
        _Pickler(file, layers + physics).dump(states)
    except NoSnapshot:
        raise
    except Exception as error:  # what cannot be pickled may raise anything
        raise NoSnapshot(f"{type(layers[-1]).__name__} cannot be pickled ({error})") from None
    return file.getvalue()


def load_state(env: Any, data: bytes) -> None:
    layers, file = list(_layers(env)), io.BytesIO(data)
    physics = list(_physics(layers))
    if (saved := pickle.load(file)) != _outline(layers):
        raise UsageError(f"The saved state is that of {saved}, and the env is {_outline(layers)}.")
    try:
        states, physical_states = _Unpickler(file, layers + physics).load()
    except (ImportError, AttributeError) as error:
        raise UsageError(f"The env's code has changed since its state was saved: {error}") from None
    for layer, state in zip(layers, states, strict=True):
        _set_state(layer, state)
    for part, state in zip(physics, physical_states, strict=True):
        _set_physical_state(part, state)


def _layers(env: Any) -> Iterator[Any]:
    """The env, and each wrapper and copy that it is made of."""
    if isinstance(env, list | SyncVectorEnv):
        yield from () if isinstance(env, list) else (env,)
        for copy in env if isinstance(env, list) else env.envs:
            yield from _layers(copy)
        return
    yield env
    inner = vars(env).get("env")
    if hasattr(inner, "step") and hasattr(inner, "__dict__"):
        yield from _layers(inner)


def _outline(layers: list[Any]) -> str:
    return " > ".join(type(layer).__name__ for layer in layers)


def _is_rebuilt_by_pickle(thing: Any) -> bool:
    """EzPickle keeps a constructor's arguments and nothing else. The old Gym has one too."""
    return isinstance(thing, EzPickle) or "_ezpickle_args" in getattr(thing, "__dict__", ())


def _check_keeps_state(layer: Any) -> None:
    name, cls = type(layer).__name__, type(layer)
    if place := getattr(cls, "state_is_kept_in", None):
        raise NoSnapshot(f"the env's state is kept in {place}, out of reach")
    if _is_rebuilt_by_pickle(layer) and not any(_physics([layer])):
        raise NoSnapshot(f"pickling {name} keeps only its constructor's arguments")
    if cls.__reduce__ is not object.__reduce__ or cls.__reduce_ex__ is not object.__reduce_ex__:
        raise NoSnapshot(f"{name} has a __reduce__ of its own, which may leave out its state")


def _has_own_setter(layer: Any) -> bool:
    return hasattr(type(layer), "__setstate__") and not _is_rebuilt_by_pickle(layer)


def _state_of(layer: Any) -> Any:
    if _has_own_setter(layer):
        return layer.__getstate__()
    state = vars(layer) if _is_rebuilt_by_pickle(layer) else layer.__getstate__()
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    return {k: v for k, v in (attributes or {}).items() if k not in _NOT_STATE}, slots


def _set_state(layer: Any, state: Any) -> None:
    if _has_own_setter(layer):
        layer.__setstate__(state)
        return
    vars(layer).update(state[0])
    for name, value in state[1].items():
        setattr(layer, name, value)


# MuJoCo's structs are loaded in place, because renderers and views of their arrays point to them.


def _physics(layers: list[Any]) -> Iterator[Any]:
    """Each MjModel and MjData that the layers hold, and each Physics of dm_control."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        return
    engine = sys.modules.get("dm_control.mujoco.engine")
    for value in (value for layer in layers for value in vars(layer).values()):
        if isinstance(value, mujoco.MjModel | mujoco.MjData):
            yield value
        elif engine and isinstance(value, engine.Physics):
            yield from (value, value.model.ptr, value.data.ptr)


def _physical_state(part: Any) -> Any:
    mujoco = sys.modules["mujoco"]
    if isinstance(part, mujoco.MjData):
        return zlib.compress(pickle.dumps(part), 1)  # its pickle drags the textures along
    if not isinstance(part, mujoco.MjModel):
        return None
    # Envs move targets and vary masses in the model. Its meshes and textures are large, and stay.
    return [
        {name: value for name, value in _numbers_of(struct) if not name.startswith(_ASSETS)}
        for struct in (part, part.opt)
    ]


_ASSETS = ("_", "tex_", "mesh_", "skin_")


def _numbers_of(struct: Any) -> Iterator[tuple[str, Any]]:
    for name in dir(struct):
        value = getattr(struct, name)
        if isinstance(value, float) or (isinstance(value, np.ndarray) and value.flags.writeable):
            yield name, value


def _set_physical_state(part: Any, state: Any) -> None:
    if isinstance(state, bytes):
        sys.modules["mujoco"].mj_copyData(part, part.model, pickle.loads(zlib.decompress(state)))
    elif state is not None:
        for struct, numbers in zip((part, part.opt), state, strict=True):
            for name, value in numbers.items():
                if not np.array_equal(getattr(struct, name), value):
                    setattr(struct, name, value)


class _Pickler(cloudpickle.Pickler):
    """Refers to the `live` objects by their places. Unlike pickle's own, it takes lambdas."""

    def __init__(self, file: io.BytesIO, live: list[Any]) -> None:
        super().__init__(file)
        self._places = {id(thing): place for place, thing in enumerate(live)}

    def persistent_id(self, thing: Any) -> int | None:
        return self._places.get(id(thing))

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, gymnasium.Env | EzPickle) and _is_rebuilt_by_pickle(thing):
            raise NoSnapshot(
                f"the env holds a {type(thing).__name__}, and pickling that keeps only its "
                "constructor's arguments"
            )
        return super().reducer_override(thing)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, live: list[Any]) -> None:
        super().__init__(file)
        self._live = live

    def persistent_load(self, place: int) -> Any:
        return self._live[place]
