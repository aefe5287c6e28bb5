"""Picks the adapter for an env object."""

from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from rltool.envs.adapters.interfaces import check_interface_name, find_interface, known_interfaces
from rltool.envs.adapters.resets import with_usual_reset
from rltool.envs.adapters.vector import VectorEnvs
from rltool.envs.batched import BatchedEnv
from rltool.envs.compiled.batch import serial_envs
from rltool.errors import UsageError


def wrap_env(env: Any, wrapper: str = "auto") -> Any:
    """An env, or a list of copies of one, as a `BatchedEnv`.

    `wrapper` names the env's interface, where it is not to be detected.
    """
    wrapper = check_interface_name(wrapper, "wrapper")
    if isinstance(env, BatchedEnv):
        return env
    copies = list(env) if isinstance(env, list | tuple) and env else [env]
    if (interface := find_interface(copies[0], wrapper)) is None:
        raise UsageError(
            f"A {type(copies[0]).__name__} is not an env that rltool knows. {known_interfaces()}"
        )
    if interface.takes_copies:
        return interface.adapt(copies)
    adapted = [interface.adapt(copy) for copy in copies]
    if isinstance(adapted[0], gymnasium.Env):
        return serial_envs(list(map(with_usual_reset, adapted)))
    if len(copies) > 1:
        raise UsageError(f"A {type(copies[0]).__name__} holds its own copies. Pass one, no list.")
    return VectorEnvs(adapted[0]) if isinstance(adapted[0], VectorEnv) else adapted[0]
