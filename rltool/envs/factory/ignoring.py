"""`env.ignore_keys`: parts of an observation that are left out, after the env's wrappers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from rltool.envs.adapters.critic_state import POLICY
from rltool.envs.infos import by_key
from rltool.envs.signals import MASK_KEY
from rltool.errors import UsageError, suggest

KeyPath = tuple[Any, ...]  # the keys that lead to a part of an observation

_FOR_NETWORKS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def ignoring_keys(env: Any, keys: Sequence[str]) -> Any:
    """A Gymnasium env, plain or vector, without those keys."""
    if isinstance(env, VectorEnv):
        return _VectorWithoutKeys(env, _paths_of(keys, [env.single_observation_space]))
    return _WithoutKeys(env, _paths_of(keys, [getattr(env, "observation_space", None)]))


def team_ignoring_keys(copies: Sequence[Any], keys: Sequence[str]) -> list[Any]:
    """PettingZoo envs. A key need not be in every agent's space."""
    paths = _paths_of(keys, list(map(copies[0].observation_space, copies[0].possible_agents)))
    return [_TeamWithoutKeys(copy, paths) for copy in copies]


def _paths_of(keys: Iterable[str], observation_spaces: Sequence[Any]) -> set[KeyPath]:
    parts = (path for space in observation_spaces for path, _ in _parts(space))
    known = {_dotted(path): path for path in parts}
    paths = set()
    for key in map(str, keys):
        # Beside a state for the critic, messages show the observation under a key of its own.
        if not (path := known.get(key) or known.get(key.removeprefix(f"{POLICY}."))):
            hint = suggest(key, known) if known else "It has no keys, so set env.ignore_keys=[]"
            raise UsageError(f"env.ignore_keys names {key}, which the observation lacks. {hint}")
        paths.add(path)
    for space in observation_spaces:
        _check_rest(_space_without(space, paths), paths)
    return paths


def _check_rest(space: Any, ignored: set[KeyPath]) -> None:
    if not _is_nested(space):
        return
    leaves = {path: part for path, part in _parts(space) if not _is_nested(part)}
    unfit = [path for path, part in leaves.items() if not isinstance(part, _FOR_NETWORKS)]
    if len(unfit) == len(leaves):
        raise UsageError("env.ignore_keys leaves nothing that a network can take. Keep a key.")
    if unfit:
        named = ", ".join(f"{_dotted(path)} (a {type(leaves[path]).__name__})" for path in unfit)
        keys = ",".join(sorted(map(_dotted, [*ignored, *unfit])))
        raise UsageError(f"No network can take {named} either. Set 'env.ignore_keys=[{keys}]'")


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def _is_nested(space: Any) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def _parts(space: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every part at every depth."""
    if _is_nested(space):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield (*path, key), part
            yield from _parts(part, (*path, key))


def _space_without(space: Any, paths: set[KeyPath], path: KeyPath = ()) -> Any:
    """An item of a Tuple leaves an empty Dict behind, so that the others keep their places."""
    if path in paths:
        return spaces.Dict()
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(_space_without(x, paths, (*path, i)) for i, x in enumerate(space))
    if isinstance(space, spaces.Dict):
        kept = (key for key in space if (*path, key) not in paths)
        return spaces.Dict([(key, _space_without(space[key], paths, (*path, key))) for key in kept])
    return space


def _without(observation: Any, path: KeyPath) -> Any:
    """What does not match its space is passed on, for the adapter to refuse."""
    key, rest = path[0], path[1:]
    if isinstance(observation, Mapping) and key in observation:
        if rest:
            return {**observation, key: _without(observation[key], rest)}
        return {name: part for name, part in observation.items() if name != key}
    if isinstance(observation, tuple | list) and key in range(len(observation)):
        part = _without(observation[key], rest) if rest else {}
        return (*observation[:key], part, *observation[key + 1 :])
    return observation


def _hidden_mask(observation: Any, paths: set[KeyPath]) -> Any:
    if (POLICY, MASK_KEY) in paths and isinstance(observation, Mapping):
        observation = observation.get(POLICY)
    elif (MASK_KEY,) not in paths:
        return None
    return observation.get(MASK_KEY) if isinstance(observation, Mapping) else None


class _WithoutKeys(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A mask that the network is not to see still holds: it moves to the info."""

    def __init__(self, env: gymnasium.Env[Any, Any], paths: set[KeyPath]) -> None:
        super().__init__(env)
        self._paths = paths
        self.observation_space = _space_without(env.observation_space, paths)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._filtered(self.env.reset(seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return self._filtered(self.env.step(action))

    def _filtered(self, result: Any) -> Any:
        if not isinstance(result, tuple | list) or len(result) < 2:
            return result
        observation, *signals, info = result
        mask = _hidden_mask(observation, self._paths)
        if mask is not None and isinstance(info, Mapping):
            info = {**info, MASK_KEY: mask}
        for path in self._paths:
            observation = _without(observation, path)
        return observation, *signals, info


class _VectorWithoutKeys(VectorWrapper):
    """The adapter reads the parts that the space names, so observations can stay as they are."""

    def __init__(self, env: VectorEnv[Any, Any, Any], paths: set[KeyPath]) -> None:
        super().__init__(env)
        self._paths = paths
        self.single_observation_space = _space_without(env.single_observation_space, paths)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        return self._with_mask(*self.env.reset(seed=seed, options=options))

    def step(self, actions: Any) -> Any:
        return self._with_mask(*self.env.step(actions))

    def _with_mask(self, observation: Any, *rest: Any) -> Any:
        *signals, info = rest
        if (mask := _hidden_mask(observation, self._paths)) is not None:
            info = {**by_key(info), MASK_KEY: mask}
        return observation, *signals, info


class _TeamWithoutKeys:
    """As for a vector env, only the spaces change."""

    def __init__(self, env: Any, paths: set[KeyPath]) -> None:
        self.env, self._paths = env, paths

    def observation_space(self, agent: Any) -> Any:
        return _space_without(self.env.observation_space(agent), self._paths)

    def __getattr__(self, name: str) -> Any:
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)
