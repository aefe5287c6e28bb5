"""Calls an env's constructor with the arguments that the settings hold."""

import inspect
import logging
import re
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from rltool.envs.factory.failures import constructing
from rltool.envs.factory.families import simulator_of
from rltool.envs.factory.registry import find_env
from rltool.envs.factory.settings import EnvSettings
from rltool.errors import UsageError
from rltool.settings import complete_arguments
from rltool.storage import build_nested


class Creator:
    """Makes one env, or one batch, of the registered id or the code that the settings name.

    `is_second` says that a copy was made before, perhaps in another process.
    """

    def __init__(self, settings: EnvSettings, is_second: bool = False) -> None:
        self._settings, self._is_second = settings, is_second
        self.source = find_env(settings.id, settings.wrapper)
        if not (isinstance(self.source, EnvSpec) or callable(self.source)):
            raise UsageError(
                f"{settings.id} is a {type(self.source).__name__}. Name the class or the function "
                "that makes the env, as in package.module:Name."
            )

    @property
    def makes_only_batches(self) -> bool:
        if isinstance(self.source, EnvSpec):
            return self.source.entry_point is None
        is_vector_class = inspect.isclass(self.source) and issubclass(self.source, VectorEnv)
        is_env_class = inspect.isclass(self.source) and issubclass(self.source, gymnasium.Env)
        is_users_argument = is_env_class and "num_envs" in self._settings.kwargs
        return is_vector_class or (_takes(self.source, "num_envs") and not is_users_argument)

    def make_one(self, render_mode: str | None = None) -> Any:
        source, limit = self.source, self._settings.max_episode_steps
        if not isinstance(source, EnvSpec):
            is_loader = self._is_loader_with("max_episode_steps")
            given: dict[str, Any] = {"max_episode_steps": limit} if limit and is_loader else {}
            return self._call(source, source, given, render_mode)
        self._refuse_in_kwargs("max_episode_steps")
        # The adapters check what matters, at every step.
        given = {"id": source.id, "max_episode_steps": limit, "disable_env_checker": True}
        return self._call(gymnasium.make, source.entry_point, given, render_mode)

    def make_batch(self, count: int, render_mode: str | None = None) -> Any:
        self._refuse_in_kwargs("num_envs")
        source, limit = self.source, self._settings.max_episode_steps
        given: dict[str, Any] = {"num_envs": count}
        if self._keeps_own_count(count):
            given["num_envs"] = None
        if limit:
            given["max_episode_steps"] = limit
        if not isinstance(source, EnvSpec):
            given = {key: value for key, value in given.items() if _takes(source, key)}
            return self._call(source, source, given, render_mode)
        if source.vector_entry_point is None:
            raise UsageError(
                f"{source.id} has no vector form of its own. Use env.vectorization=sync."
            )
        given |= {"id": source.id, "vectorization_mode": "vector_entry_point"}
        return self._call(gymnasium.make_vec, source.vector_entry_point, given, render_mode)

    def _keeps_own_count(self, count: int) -> bool:
        """A simulator's task has one, which holds unless someone has asked for another."""
        is_asked = self._settings.num_envs is not None or count > 1
        is_task = self._is_loader_with("num_envs")
        return (
            is_task
            and not is_asked
            and bool(simulator_of(self._settings.id, self._settings.wrapper))
        )

    def _is_loader_with(self, name: str) -> bool:
        """Whether one of rltool's own loaders makes the env, and takes that setting."""
        loader = getattr(self.source, "func", None)
        return loader is not None and _takes(loader, name)

    def _refuse_in_kwargs(self, name: str) -> None:
        if name in self._settings.kwargs:
            raise UsageError(f"Set env.{name}, not env.kwargs.{name}.")

    def _call(
        self, make: Callable[..., Any], entry: Any, given: dict[str, Any], render_mode: str | None
    ) -> Any:
        """`make` passes the user's arguments on to the constructor `entry`."""
        with constructing(self._settings, self._is_second):
            return self._construct(make, entry, given, render_mode)

    def _construct(
        self, make: Callable[..., Any], entry: Any, given: dict[str, Any], render_mode: str | None
    ) -> Any:
        name, kwargs = self._settings.id, self._settings.kwargs
        try:
            entry = load_env_creator(entry) if isinstance(entry, str) else entry
            _route_mujoco_warnings()
            known = (self.source.kwargs if isinstance(self.source, EnvSpec) else {}) | given
            taken = {key: value for key, value in known.items() if _takes(entry, key)}
            # Only the names are checked: an env's hints are often narrower than what it accepts.
            complete_arguments(entry, taken | kwargs, "env.kwargs", typed=False)
            may_render = render_mode and (_takes(entry, "render_mode") or _takes_any_name(entry))
            metadata = getattr(entry, "metadata", None)  # of a Wrapper class, it is a property
            offered = metadata.get("render_modes", ()) if isinstance(metadata, dict) else ()
            if render_mode == "human" and "human" not in offered and "rgb_array" in offered:
                render_mode = "rgb_array"  # its frames get a window afterwards
            mode = {"render_mode": render_mode} if may_render else {}
            return make(**build_nested(kwargs) | given | mode)
        except gymnasium.error.DependencyNotInstalled as error:
            raise UsageError(f"{name} needs a package that is missing: {error}") from None
        except TypeError as error:  # a constructor that takes any name has passed a wrong one on
            wrong = _refused_keyword(error)
            if wrong in kwargs:
                raise UsageError(f"There is no setting env.kwargs.{wrong} for {name}.") from None
            if render_mode and wrong == "render_mode":
                return self._construct(make, entry, given, None)
            raise


def _refused_keyword(error: TypeError) -> str:
    """The name that a call refused, or "". Only Python's message has it.

    No signature tells where `**kwargs` are passed on to, and the callee never gets a frame.
    """
    match = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    return match[1] if match else ""


def _takes(creator: Callable[..., Any], name: str) -> bool:
    return any(parameter.name == name for parameter in _parameters(creator))


def _takes_any_name(creator: Callable[..., Any]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(creator))


def _parameters(creator: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(creator).parameters.values())
    except ValueError:  # compiled code may have no signature
        return []


def _route_mujoco_warnings() -> None:
    """Left alone, MuJoCo prints a warning for each copy, and writes a log in the working folder."""
    if (mujoco := sys.modules.get("mujoco")) and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_warn_once)


@lru_cache(maxsize=100)
def _warn_once(message: str) -> None:
    logging.getLogger("rltool").warning("MuJoCo: %s", message)
