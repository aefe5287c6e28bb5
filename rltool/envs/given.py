"""An env as Python code gives it, as the plain `env` section of a config."""

import copy
import functools
import inspect
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rltool.envs.adapters.attributes import layers_of
from rltool.envs.adapters.interfaces import find_interface, known_interfaces
from rltool.envs.batched import BatchedEnv
from rltool.envs.snapshots.layers import is_rebuilt_by_pickle
from rltool.errors import UsageError
from rltool.storage.objects import reference_to
from rltool.storage.plain_values import as_plain, name_with_colon, target_name


def env_section(given: Any) -> dict[str, Any]:
    """`given` is an id, a class, a function or an env, or a mapping with one of those as `id`."""
    section = dict(given) if isinstance(given, Mapping) else {"id": given}
    source = section.get("id")
    if isinstance(source, functools.partial) and not source.args:
        section["kwargs"] = source.keywords | dict(section.get("kwargs", {}))
        source = source.func
    if not isinstance(source, str | None):
        section["id"] = _name(source, section)
    if isinstance(kwargs := section.get("kwargs"), Mapping):
        section["kwargs"] = {key: as_plain(value) for key, value in kwargs.items()}
    if isinstance(wrappers := section.get("wrappers"), list | tuple):
        section["wrappers"] = [plain_spec(each) for each in wrappers]
    if isinstance(opponent := section.get("opponent"), os.PathLike):
        section["opponent"] = os.fspath(opponent)
    elif callable(opponent):
        section["opponent"] = name_with_colon(opponent)
    return section


def plain_spec(spec: Any) -> Any:
    """A class, a partial of one, or a mapping of `_target_` and arguments, as plain data."""
    if isinstance(spec, functools.partial) and not spec.args:
        spec = {"_target_": spec.func, **spec.keywords}
    if isinstance(spec, Mapping):
        return {key: as_plain({key: value})[key] for key, value in spec.items()}
    return {"_target_": target_name(spec)} if callable(spec) else spec


def _name(source: Any, section: Mapping[str, Any]) -> str:
    if isinstance(source, EnvSpec):
        raise UsageError(f'Give the env by its id, env="{source.id}", or make it and give that.')
    if inspect.isclass(source) or (callable(source) and not hasattr(source, "step")):
        return name_with_colon(source)
    if isinstance(source, BatchedEnv | list | tuple):
        raise UsageError(
            "A run makes and batches its own copies. Give one env or its class, and the number "
            "of copies as env.num_envs."
        )
    if find_interface(source, section.get("wrapper", "auto")) is None:
        raise UsageError(
            f"env takes an id, a class, a function or an env, and this "
            f"{type(source).__name__} is none of those. {known_interfaces()}"
        )
    if section.get("kwargs"):
        raise UsageError("This env is made already, so env.kwargs cannot apply. Give its class.")
    if not (is_used_itself := section.get("exclusive") is True):
        _warn_of_lost_edits(source)
    return reference_to_env(source, is_used_itself)


def reference_to_env(env: Any, is_used_itself: bool = False) -> str:
    inner = getattr(env, "unwrapped", env)
    name = getattr(getattr(inner, "spec", None), "id", None)
    if hasattr(env, "possible_agents"):
        name = getattr(env, "metadata", {}).get("name")
    return reference_to(EnvObject(env, is_used_itself), str(name or type(inner).__name__))


class EnvObject:
    """Makes copies of an env, and leaves the env itself as it is."""

    def __init__(self, env: Any, is_used_itself: bool) -> None:
        self.env, self._is_used_itself = env, is_used_itself

    def __call__(self) -> Any:
        if self._is_used_itself:
            return self.env
        try:
            return copy.deepcopy(self).env
        except Exception as error:  # What cannot be copied may raise anything.
            raise UsageError(
                f"A run needs copies of the env, and this {type(self.env).__name__} cannot be "
                f"copied ({error}).\nGive its class or a function that makes it. To use this very "
                'object as the only copy, give env={"id": THE_ENV, "exclusive": True}.'
            ) from None

    def __getstate__(self) -> tuple[Any, ...]:
        """A MuJoCo or Box2D env is copied by its constructor, which would undo the user's edits."""
        attributes = [_copyable_attributes(layer) for layer in _rebuilt_layers(self.env)]
        return self.env, self._is_used_itself, attributes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.env, self._is_used_itself, attributes = state
        for layer, own in zip(_rebuilt_layers(self.env), attributes, strict=True):
            vars(layer).update(own)


def _rebuilt_layers(env: Any) -> list[Any]:
    return [layer for layer in layers_of(env) if is_rebuilt_by_pickle(layer)]


def _copyable_attributes(env: Any) -> dict[str, Any]:
    attributes = {}
    for name, value in vars(env).items():
        with suppress(Exception):
            copy.deepcopy(value, {id(env): env})
            attributes[name] = value
    return attributes


def _warn_of_lost_edits(env: Any) -> None:
    for layer in _rebuilt_layers(env):
        if lost := sorted(vars(layer).keys() - _copyable_attributes(layer).keys()):
            logging.getLogger("rltool").warning(
                "Copies of this %s have their %s from its constructor. If you changed that, give "
                "a function that makes the env.",
                *(type(layer).__name__, ", ".join(lost)),
            )
