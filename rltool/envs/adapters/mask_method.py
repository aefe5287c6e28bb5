"""An env's `action_masks()` method, turned into the `info` entry that the adapters read."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium

from rltool.envs.adapters.attributes import method_of
from rltool.envs.results import read_info, read_step, unpack_reset
from rltool.envs.signals import MASK_KEY
from rltool.spaces.refusals import BadValue

MASK_METHOD = "action_masks"


def with_mask_in_info(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    is_due = method_of(env, MASK_METHOD) and not env.has_wrapper_attr("puts_mask_in_info")
    return _MaskInInfo(env) if is_due else env


class _MaskInInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Asks right after each step, so it also sees an episode's last state, before any reset."""

    puts_mask_in_info = True

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._ask = env.get_wrapper_attr(MASK_METHOD)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        try:
            observation, info = unpack_reset(result)
            info = read_info(info)
        except BadValue:
            return result  # for the adapter to refuse, which knows the copy and the step
        return observation, self._with_mask(info)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = read_step(result)
        except BadValue:
            return result
        try:
            info = self._with_mask(info)
        except Exception:
            # Other libraries never ask about a last state, so the method need not cope with one.
            if not (terminated or truncated):
                raise
        return observation, reward, terminated, truncated, info

    def _with_mask(self, info: Mapping[str, Any]) -> Mapping[str, Any]:
        if MASK_KEY in info or (mask := self._ask()) is None:
            return info
        return {**info, MASK_KEY: copy.deepcopy(mask)}
