"""An env of the old Gym package as a Gymnasium one. The adapters go by attributes alone."""

import importlib.util
import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from rltool.envs.adapters.attributes import accepts
from rltool.envs.adapters.facade import VectorFacade
from rltool.envs.infos import by_key
from rltool.errors import UsageError, suggest


def is_registered_in_gym(name: str) -> bool:
    return importlib.util.find_spec("gym") is not None and name in _registered_ids()


def load_gym_env(
    name: str, max_episode_steps: int | None = None, render_mode: str | None = None, **kwargs: Any
) -> Any:
    if importlib.util.find_spec("gym") is None:
        raise UsageError(f"The old Gym's {name} needs that package. Run: pip install gym")
    import gym

    if name not in (known := _registered_ids()):
        raise UsageError(f"The old Gym has no env {name}. {suggest(name, known)}".strip())
    takes = inspect.signature(gym.make).parameters
    if "disable_env_checker" in takes:
        kwargs["disable_env_checker"] = True  # the checker fails under NumPy 2
        kwargs |= {"render_mode": render_mode} if render_mode else {}
    env = gym.make(name, **kwargs)
    if max_episode_steps:
        layer = env
        while not isinstance(layer, gym.wrappers.TimeLimit) and isinstance(layer, gym.Wrapper):
            layer = layer.env
        if not isinstance(layer, gym.wrappers.TimeLimit):
            return gym.wrappers.TimeLimit(env, max_episode_steps)
        layer._max_episode_steps = max_episode_steps
    return env


def _registered_ids() -> list[str]:
    from gym.envs import registry

    return list(registry if isinstance(registry, dict) else registry.env_specs)


def from_gym(env: Any) -> "GymEnv | GymVector":
    return GymVector(env) if hasattr(env, "single_action_space") else GymEnv(env)


class GymEnv(gymnasium.Env[Any, Any]):
    """Takes both of Gym's forms: that of 0.26, and the older one with `done` and a bare reset."""

    def __init__(self, env: Any) -> None:
        needed = ("observation_space", "action_space", "reset", "step")
        if missing := [name for name in needed if getattr(env, name, None) is None]:
            raise UsageError(
                f"A {type(env).__name__} is not a Gymnasium or Gym env: it has no {missing[0]}."
            )
        self.env = env
        self.observation_space = as_gymnasium_space(env.observation_space)
        self.action_space = as_gymnasium_space(env.action_space)
        self.render_mode = getattr(env, "render_mode", None)
        # Gym's wrappers pass on only the public attributes.
        while "_max_episode_steps" not in vars(env) and hasattr(vars(env).get("env"), "step"):
            env = env.env
        self._max_episode_steps = getattr(env, "_max_episode_steps", None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        found = getattr(self.env, name)
        return as_gymnasium_space(found) if name.endswith("_space") else found

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        arguments = {"options": options} if options else {}
        return _reset(self.env, self.observation_space, seed, **arguments)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if not isinstance(result, tuple | list) or len(result) != 4:
            return result
        observation, reward, done, info = result  # the adapter judges each
        is_cut_off = isinstance(info, Mapping) and info.get("TimeLimit.truncated")
        ends = (False, done) if is_cut_off else (done, False)
        return observation, reward, *ends, {} if info is None else info

    def render(self) -> Any:
        if self.render_mode and "mode" in inspect.signature(self.env.render).parameters:
            return self.env.render(mode=self.render_mode)
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


class GymVector(VectorFacade):
    """Gym's vector envs reset in the same step, and each version has its own name for the end."""

    def __init__(self, env: Any) -> None:
        singles = env.single_observation_space, env.single_action_space
        observation_space, action_space = map(as_gymnasium_space, singles)
        super().__init__(env, observation_space, action_space, env.num_envs)
        self.autoreset_mode = AutoresetMode.SAME_STEP

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        return _reset(self.env, self.observation_space, seed)

    def step(self, actions: Any) -> Any:
        observation, reward, *ends, info = self.env.step(actions)
        info = dict(by_key(info))
        if len(ends) == 1:
            limits = np.array(info.get("TimeLimit.truncated", False), bool)
            ends = [ends[0] & ~limits, ends[0] & limits]
        for key in ("final_observation", "terminal_observation"):
            if key in info:
                info["final_obs"] = info.pop(key)
        return observation, reward, *ends, info


def _reset(env: Any, space: gymnasium.Space[Any], seed: Any, **arguments: Any) -> Any:
    """The observation and the info, whichever way this version of Gym seeds and answers."""
    if seed is not None and _resets_with_seed(env):
        arguments["seed"] = seed
    elif seed is not None and callable(getattr(env, "seed", None)):
        env.seed(seed)
    elif seed is not None and isinstance(env, gymnasium.Env):
        gymnasium.Env.reset(env, seed=seed)  # which seeds its np_random
    result = env.reset(**arguments)
    return result if _has_info(result, space) else (result, {})


def _has_info(result: Any, space: gymnasium.Space[Any]) -> bool:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        return False
    # A bare observation can be a pair that ends in a dict, too.
    return not (isinstance(space, spaces.Tuple) and space.contains(result))


def _resets_with_seed(env: Any) -> bool:
    """Old wrappers pass any keyword on, so the innermost env has to take it as well."""
    return all(accepts(layer.reset, "seed") for layer in (env, getattr(env, "unwrapped", env)))


def as_gymnasium_space(space: Any) -> gymnasium.Space[Any]:
    if isinstance(space, gymnasium.Space):
        return space
    if isinstance(parts := getattr(space, "spaces", None), Mapping):
        return spaces.Dict({key: as_gymnasium_space(part) for key, part in parts.items()})
    if parts is not None:
        return spaces.Tuple(map(as_gymnasium_space, parts))
    if hasattr(space, "low"):
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "n") and getattr(space, "shape", None):
        return spaces.MultiBinary(space.n)
    if hasattr(space, "n"):
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    raise UsageError(
        f"The env has a {type(space).__name__} space, which rltool cannot handle.\nIt takes "
        "Box, Discrete, MultiDiscrete and MultiBinary, and Dicts and Tuples of those."
    )
