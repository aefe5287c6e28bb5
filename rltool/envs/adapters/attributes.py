"""An env's attributes, under its wrappers and inside its workers. None stands for a missing one."""

import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper


def attribute_of(env: gymnasium.Env[Any, Any], name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def layers_of(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the env."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def method_of(env: gymnasium.Env[Any, Any], name: str) -> Any:
    """A method that needs no arguments. A property is not read: before a reset, it may raise."""
    if any(isinstance(getattr(type(layer), name, None), property) for layer in layers_of(env)):
        return None
    method = attribute_of(env, name)
    return method if accepts(method) else None


def accepts(method: Any, *names: str) -> bool:
    """Whether it can be called with those keywords, and no other arguments."""
    try:
        inspect.signature(method).bind(**dict.fromkeys(names))
    except TypeError:  # which is also the answer for what cannot be called at all
        return False
    except ValueError:  # compiled code may have no signature
        pass
    return True


def own_attribute(vector: Any, name: str) -> Any:
    """Vector wrappers pass no attributes on."""
    while not hasattr(vector, name) and isinstance(vector, VectorWrapper):
        vector = vector.env
    return getattr(vector, name, None)


def copies_have(vector: Any, name: str) -> bool:
    """Whether this is one of Gymnasium's vectors of plain envs, and each of those has it."""
    inner = vector.unwrapped
    is_of_copies = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
    return is_of_copies and all(inner.call("has_wrapper_attr", name))


def value_in_vector(vector: Any, name: str) -> Any:
    """For an attribute that is no method: the first copy's, or else the vector env's own."""
    if copies_have(vector, name):
        return vector.unwrapped.call(name)[0]
    return own_attribute(vector, name)


def attribute_in_vector(vector: Any, name: str) -> Any:
    inner = vector.unwrapped
    if isinstance(inner, SyncVectorEnv) and inner.envs[0].has_wrapper_attr(name):
        return attribute_of(inner.envs[0], name)
    if isinstance(inner, AsyncVectorEnv) and copies_have(inner, name):
        # A worker calls whatever it can, so only a local copy can tell a method from a value.
        with inner.env_fns[0]() as twin:
            if callable(attribute_of(twin, name)):
                return lambda *args, **kwargs: inner.call(name, *args, **kwargs)[0]
    return value_in_vector(vector, name)
