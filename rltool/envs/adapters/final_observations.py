"""Gymnasium's same-step mode resets an env without copying what its last step returned.

An env that reuses its arrays then reports the start of its new episode as `final_obs`.
"""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rltool.arrays import copy_as, is_tensor
from rltool.envs.results import read_step
from rltool.errors import UsageError
from rltool.spaces.refusals import BadValue


def protect_last_steps(vector: Any, info_keys: Collection[str]) -> None:
    """Sees to it that an episode's last observation, and those keys of its info, outlive it."""
    if isinstance(vector, SyncVectorEnv):
        vector.envs[:] = [
            env if env.has_wrapper_attr("copies_last_step") else _CopyLast(env)
            for env in vector.envs
        ]
    elif isinstance(vector, AsyncVectorEnv) and (lost := _overwritten(vector, info_keys)):
        # The loss happens inside the worker processes, out of reach.
        raise UsageError(
            f"The env reuses its {lost} array, so an AsyncVectorEnv in same-step mode loses "
            "the last one of each episode.\nReturn a copy from the env, or use another "
            "autoreset_mode."
        )


def deep_copy(raw: Any) -> Any:
    """A deep copy, also of tensors with a gradient, which `deepcopy` refuses."""
    if isinstance(raw, Mapping):
        return {key: deep_copy(part) for key, part in raw.items()}
    if isinstance(raw, list | tuple):
        return (list if isinstance(raw, list) else tuple)(map(deep_copy, raw))
    return copy_as(raw, None) if is_tensor(raw) else copy.deepcopy(raw)


class _CopyLast(gymnasium.Wrapper[Any, Any, Any, Any]):
    copies_last_step = True

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = read_step(result)
        except BadValue:
            return result  # for the adapter to refuse, which knows the copy and the step
        if terminated or truncated:
            observation = deep_copy(observation)
            # The vector env copies an info's arrays itself, but not what is in a list or a tuple.
            info = {
                key: copy.deepcopy(value) if isinstance(value, list | tuple) else value
                for key, value in info.items()
            }
        return observation, reward, terminated, truncated, info


def _overwritten(vector: Any, info_keys: Collection[str]) -> str | None:
    """The name of something from a step that a reset changes, in a local copy of the env."""
    with vector.env_fns[0]() as env:
        try:
            env.reset(seed=0)
            env.action_space.seed(0)
            observation, *_, info = env.step(env.action_space.sample())
        except Exception:  # such as for an illegal action; a real fault shows again in training
            return None
        keys = {f'info["{key}"]': key for key in info_keys if key in info}
        before = {"observation": observation} | {name: info[key] for name, key in keys.items()}
        before = copy.deepcopy(before)
        env.reset(seed=1)
    kept = {"observation": observation} | {name: info.get(key) for name, key in keys.items()}
    changed = (name for name in kept if not data_equivalence(before[name], kept[name], exact=True))
    return next(changed, None)
