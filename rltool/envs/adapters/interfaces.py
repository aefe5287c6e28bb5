"""The env interfaces that rltool takes: their names, how each is recognized, and its adapter."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from rltool.envs.adapters.attributes import accepts
from rltool.errors import UsageError, suggest


@dataclass(frozen=True)
class Interface:
    names: tuple[str, ...]
    needs: tuple[str, ...]  # attributes without which the adapter cannot work
    is_likely: Callable[[Any], bool]  # what else tells it from the interfaces below it
    adapter: str | None  # in this package; it gives a Gymnasium env, plain or vector, or a TeamEnv
    takes_copies: bool = False  # the adapter's argument is a list of envs

    def lacks(self, env: Any) -> str | None:
        return next((name for name in self.needs if not _has(env, name)), None)

    def adapt(self, env: Any) -> Any:
        if self.adapter is None:
            return env
        module, name = self.adapter.split(":")
        return getattr(importlib.import_module(f"rltool.envs.adapters.{module}"), name)(env)


def _has(env: Any, name: str) -> bool:
    return hasattr(env, name) or hasattr(getattr(env, "unwrapped", None), name)


def _descends_from(env: Any, *packages: str) -> bool:
    classes = type(getattr(env, "unwrapped", env)).__mro__
    prefixes = tuple(f"{package}." for package in packages)
    return any(f"{cls.__module__}.".startswith(prefixes) for cls in classes)


def _is_isaac_lab(env: Any) -> bool:
    if _descends_from(env, "isaaclab", "omni.isaac.lab", "omni.isaac.orbit", "mjlab"):
        return True
    if isinstance(env, VectorEnv) or not _has(env, "single_observation_space"):
        return False
    if isinstance(env, gymnasium.Env):
        # Plain envs have attributes of these names too, but no batch of observation groups.
        inner: Any = env.unwrapped
        single = getattr(inner, "single_observation_space", None)
        has_groups = isinstance(getattr(single, "spaces", None), Mapping)
        if not has_groups or single == getattr(inner, "observation_space", None):
            return False
    return _has(env, "device")


def _is_envpool(env: Any) -> bool:
    return _descends_from(env, "envpool") or not _is_gymnasium(env)


def _is_gymnasium(env: Any) -> bool:
    return isinstance(env, gymnasium.Env | VectorEnv)


def _follows_gymnasium(env: Any) -> bool:
    """An env that was moved over from the old Gym may have changed only its base class."""
    if not isinstance(env, gymnasium.Env) or isinstance(env, gymnasium.Wrapper):
        return _is_gymnasium(env)
    return accepts(env.reset, "seed") or accepts(env.reset, "seed", "options")


def _having(*names: str) -> Callable[[Any], bool]:
    return lambda env: not _is_gymnasium(env) and any(_has(env, name) for name in names)


_STEPS = ("step", "reset")
_SPACES = (*_STEPS, "observation_space", "action_space")
_BATCH = (*_SPACES, "num_envs")

# In the order of detection: an env often has the marks of those further down as well.
INTERFACES = (
    Interface(
        ("bidexhands",), (*_BATCH, "share_observation_space"), _having("step"), "bidexhands:wrap"
    ),
    Interface(("isaaclab", "isaac-orbit"), _BATCH, _is_isaac_lab, "isaac:from_isaac_lab"),
    Interface(
        ("pettingzoo",), (*_STEPS, "possible_agents"), _having("step"), "pettingzoo:wrap", True
    ),
    Interface(("envpool",), (*_STEPS, "send", "recv", "config"), _is_envpool, "envpool:EnvPool"),
    Interface(("omniverse-isaacgym",), _BATCH, _having("_task"), "isaac:IsaacGym"),
    Interface(("isaacgym-preview2",), _BATCH, _having("task"), "isaac:IsaacGym"),
    Interface(
        ("isaacgym-preview4", "isaacgym-preview3"),
        _BATCH,
        _having("rl_device", "device"),
        "isaac:IsaacGym",
    ),
    Interface(("gymnasium",), _STEPS, _follows_gymnasium, None),
    Interface(("dm",), (*_STEPS, "observation_spec", "action_spec"), _having("step"), "dm:DmEnv"),
    Interface(("gym",), _SPACES, lambda _: True, "gym:from_gym"),
)
_BY_NAME = {name: interface for interface in INTERFACES for name in interface.names}


def check_interface_name(name: str, setting: str) -> str:
    known = ["auto", *_BY_NAME]
    if (found := str(name).lower()) not in known:
        raise UsageError(f"{setting}={name} is no env interface. {suggest(str(name), known)}")
    return found


def find_interface(env: Any, name: str = "auto") -> Interface | None:
    """The interface of that name, which the env must fit; or for `auto` the one that it has."""
    fitting = (row for row in INTERFACES if row.is_likely(env) and not row.lacks(env))
    if name == "auto":
        return next(fitting, None)
    named = _BY_NAME[name]
    if missing := named.lacks(env):
        problem = f"it has no {missing}"
    elif named.adapter is None and not _is_gymnasium(env):
        problem = "it derives from neither gymnasium.Env nor gymnasium.vector.VectorEnv"
    else:
        return named
    likely = next(fitting, None)
    advice = f"Its interface seems to be {likely.names[0]}." if likely else known_interfaces()
    raise UsageError(f"A {type(env).__name__} does not fit wrapper={name}: {problem}. {advice}")


def known_interfaces() -> str:
    return f"The interfaces that rltool takes are {', '.join(sorted(_BY_NAME))}."
