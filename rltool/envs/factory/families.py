"""Envs that Gymnasium does not register, named `family/Name`: `dm_control/cartpole-swingup-v0`."""

import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rltool.envs.adapters.isaac_loaders import import_isaacgym
from rltool.errors import UsageError, suggest
from rltool.storage.extras import require_extra
from rltool.storage.trust import check_permitted

# By family: the module of this package and its loader, whose first argument is the task's name.
_LOADERS = {
    "bidexhands": "bidexhands:load_bidexhands_env",
    "dm_control": "dm:load_dm_control_env",
    "envpool": "envpool:load_envpool_env",
    "gym": "gym:load_gym_env",
    "isaacgym": "isaac_loaders:load_isaacgym_env_preview4",
    "isaacgym-preview2": "isaac_loaders:load_isaacgym_env_preview2",
    "isaaclab": "isaac_loaders:load_isaaclab_env",
    "omniverse": "isaac_loaders:load_omniverse_isaacgym_env",
}
_ZOOS = ("mpe2", "pettingzoo")
_SIMULATORS = ("bidexhands", "isaacgym", "isaacgym-preview2", "isaaclab", "omniverse")
FAMILIES = sorted([*_LOADERS, *_ZOOS])

# What `env.wrapper` makes of an id that has no family.
FAMILY_OF_INTERFACE = {
    "bidexhands": "bidexhands",
    "envpool": "envpool",
    "gym": "gym",
    "isaac-orbit": "isaaclab",
    "isaacgym-preview2": "isaacgym-preview2",
    "isaacgym-preview3": "isaacgym",
    "isaacgym-preview4": "isaacgym",
    "isaaclab": "isaaclab",
    "omniverse-isaacgym": "omniverse",
}


def simulator_of(name: str, wrapper: str) -> str | None:
    """The family, if it is one whose tasks are batches of their own size, one in a process."""
    family = FAMILY_OF_INTERFACE.get(wrapper) or name.partition("/")[0]
    return family if family in _SIMULATORS else None


def canonical_family_id(name: str) -> str | None:
    """The id with its family's letter case mended, or None if it is of no family."""
    family, slash, task = name.partition("/")
    family = family.lower()
    if not slash or family not in FAMILIES or ":" in name:
        return None
    if not task:
        raise UsageError(f"Name the task too: env={family}/NAME")
    if family in _ZOOS:
        require_extra("pettingzoo", family, name)
        return _zoo_module(family, task.lower()).replace(".", "/")
    if family == "dm_control":
        require_extra("dm-control", family, name)
        task = task.lower().removesuffix("-v0") + "-v0"
    if family.startswith(("isaacgym", "bidexhands")):
        with suppress(UsageError):  # the loader says what is missing
            import_isaacgym()  # now, since checking the rest of a config imports torch
    return f"{family}/{task}"


def family_creator(name: str) -> Callable[..., Any]:
    """What makes the env of a canonical id, given `env.kwargs`."""
    family, _, task = name.partition("/")
    if family in _ZOOS:
        return _zoo_creator(name)
    if family in _SIMULATORS:
        check_permitted(name)  # a simulator's arguments can name code to run
    module, loader = _LOADERS[family].split(":")
    return functools.partial(
        getattr(importlib.import_module(f"rltool.envs.adapters.{module}"), loader), task
    )


def _zoo_module(package: str, task: str) -> str:
    """Found among the package's files, so that no other module can be imported by naming it."""
    spec = importlib.util.find_spec(package)
    folders = list(spec.submodule_search_locations or []) if spec else []
    paths = {"": folders}
    if package == "pettingzoo":
        groups = (found.name for found in pkgutil.iter_modules(folders) if found.ispkg)
        paths = {f"{group}/": [f"{folders[0]}/{group}"] for group in groups}
    known = [
        prefix + found.name
        for prefix, path in paths.items()
        for found in pkgutil.iter_modules(path)
        if found.name.rpartition("_v")[2].isdecimal()
    ]
    if task not in known:
        hint = suggest(f"{package}/{task}", [f"{package}/{name}" for name in known])
        raise UsageError(f"There is no env {package}/{task}. {hint}".strip())
    return f"{package}.{task.replace('/', '.')}"


def _zoo_creator(name: str) -> Callable[..., Any]:
    try:
        module = importlib.import_module(name.replace("/", "."))
    except ImportError as error:
        group = name.split("/")[1]
        advice = f"\nRun: pip install 'pettingzoo[{group}]'" if name.count("/") > 1 else ""
        raise UsageError(f"{name} cannot be imported: {error}{advice}") from None
    return getattr(module, "parallel_env", None) or module.env
