"""Sets attributes of a user's env, under its wrappers, and refuses those that it does not have."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rltool.errors import UsageError, suggest


def set_attributes(env: Any, values: Mapping[str, Any]) -> None:
    """`env` is one copy of any interface, or a vector env. An unknown name leaves it as it was."""
    inner = layers_outward(env)[0]
    if isinstance(inner, AsyncVectorEnv):
        _set_in_processes(inner, values)
    elif isinstance(inner, SyncVectorEnv):
        for each in inner.envs:
            set_attributes(each, values)
    else:
        holders = {name: holder_of(env, name) for name in values}
        for name, value in values.items():
            assign(holders[name], name, value)


def holder_of(env: Any, name: str) -> Any:
    """The innermost layer that has the attribute, since some wrappers pass on only its reading."""
    layers = layers_outward(env)
    for layer in layers:
        if hasattr(layer, name):
            if inspect.isroutine(getattr(layer, name)):
                raise UsageError(f"{type(layer).__name__}.{name} is a method, not a value to set.")
            return layer
    advice = suggest(name, _settable_names(layers[0]))
    if "." in name:
        advice = "For a part of an attribute, give the env or a wrapper a property that sets it."
    raise UsageError(
        f"{type(layers[0]).__name__} has no attribute {name} once it is built. {advice}".strip()
    )


def assign(holder: Any, name: str, value: Any) -> None:
    """Each env gets a value of its own, which it may change in place."""
    try:
        setattr(holder, name, copy.deepcopy(value))
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(
            f"{type(holder).__name__}.{name} cannot be set to {value!r}: {error}"
        ) from None


def layers_outward(env: Any) -> list[Any]:
    """The env, and then its wrappers from the inside out."""
    layers = [env]
    while True:
        own = getattr(layers[0], "__dict__", {})
        inner = own.get("env", own.get("aec_env"))
        if not hasattr(inner, "step") or any(inner is layer for layer in layers):
            return layers
        layers.insert(0, inner)


def _settable_names(env: Any) -> list[str]:
    """Without what every Gymnasium env has, and without reading any property."""
    usual = ("action_space", "metadata", "np_random", "observation_space", "render_mode", "spec")
    names = []
    for name in dir(env):
        found = inspect.getattr_static(env, name, None)
        is_value = found.fset if isinstance(found, property) else not inspect.isroutine(found)
        if is_value and not name.startswith("_") and name not in usual:
            names.append(name)
    return names


def _set_in_processes(vector: AsyncVectorEnv, values: Mapping[str, Any]) -> None:
    """An error in one of Gymnasium's workers would end it, so a local copy is tried first."""
    with vector.env_fns[0]() as twin:
        set_attributes(twin, values)
    for name, value in values.items():
        vector.set_attr(name, [value] * vector.num_envs)
