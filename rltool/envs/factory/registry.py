"""From what the user typed after `env=` to a registered env or the user's own class."""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, parse_env_id

from rltool.envs.adapters.gym import is_registered_in_gym
from rltool.envs.factory.families import (
    FAMILIES,
    FAMILY_OF_INTERFACE,
    canonical_family_id,
    family_creator,
)
from rltool.envs.factory.packages import register_package_of
from rltool.envs.file_targets import find_file_target
from rltool.errors import UsageError, suggest
from rltool.storage import import_file, import_module, locate, split_file_target
from rltool.storage.extras import require_extra
from rltool.storage.objects import is_reference
from rltool.storage.trust import check_permitted, is_well_known_package

# The extra that an env needs and the module that the extra brings, by the env's entry point.
_EXTRAS = {
    "gymnasium.envs.box2d": ("box2d", "Box2D"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}


def canonical_env_id(name: str) -> str:
    """The id as registered, whatever its letter case, or the user's file by its absolute path."""
    name = str(name)
    if name.endswith(".py"):
        raise UsageError(f"Name the env in the file too: env={name}:MyEnv")
    if in_file := find_file_target(name, "env"):
        return in_file
    if ":" in name:
        return name
    try:
        return canonical_family_id(name) or _registered(name).id
    except UsageError:
        if is_registered_in_gym(name):  # `find_env` asks for env.wrapper=gym
            return name
        raise


def find_env(name: str, wrapper: str = "auto") -> EnvSpec | Callable[..., Any]:
    """A registered env, or the class or function that makes one."""
    if ":" not in name:
        return _by_id(name, wrapper)
    if is_reference(name):
        return locate(name)
    source, _, attribute = name.rpartition(":")
    in_file = split_file_target(name)
    module = import_file(in_file[0]) if in_file else import_module(source)
    # What has no version and is not registered is meant as a class, and is reported as one.
    is_id = not attribute.isidentifier() or _matches(attribute) or wrapper == "gym"
    if hasattr(module, attribute) or not is_id:
        return locate(name)
    found = _by_id(attribute, wrapper)
    if not is_well_known_package(source):
        _import_entry_point(found)
    return found


def _import_entry_point(spec: EnvSpec | Callable[..., Any]) -> None:
    """An id that the user's code registers may name more of it, which is imported in one way."""
    entry = getattr(spec, "entry_point", None) or getattr(spec, "vector_entry_point", None)
    if isinstance(entry, str) and not entry.startswith(tuple(_EXTRAS)):
        import_module(entry.partition(":")[0])


def _by_id(name: str, wrapper: str) -> EnvSpec | Callable[..., Any]:
    in_family = None if name in gymnasium.registry else canonical_family_id(name)
    if not in_family and wrapper in FAMILY_OF_INTERFACE:
        in_family = f"{FAMILY_OF_INTERFACE[wrapper]}/{name}"
    if in_family:
        return family_creator(in_family)
    if not _matches(name) and not is_atari_name(name) and is_registered_in_gym(name):
        raise UsageError(f"{name} is registered with the old Gym only. Add env.wrapper=gym.")
    return _registered(name)


def is_atari_name(name: str) -> bool:
    return name.lower().startswith("ale/") or "noframeskip" in name.lower()


def is_atari(spec: EnvSpec | Callable[..., Any]) -> bool:
    return isinstance(spec, EnvSpec) and spec.entry_point == "ale_py.env:AtariEnv"


def _registered(name: str) -> EnvSpec:
    if is_atari_name(name):
        require_extra("atari", "ale_py", name)
        importlib.import_module("ale_py")  # registers the games
    if not _matches(name):
        register_package_of(name)
    matches = _matches(name)
    if len(matches) != 1:
        hint = suggest(name, gymnasium.registry) or (
            "Give a Gymnasium id, file.py:Class, or FAMILY/NAME, where the family is one of "
            f"{', '.join(FAMILIES)}."
        )
        raise UsageError(
            f"There is no env {name}. {hint}\nIf a package registers it when imported, name "
            f"that too: env=PACKAGE:{name}"
        )
    spec = matches[0]
    if spec.name.startswith("GymV2"):  # these bridges import whatever their arguments name
        check_permitted(spec.id)
    for prefix, (extra, module) in _EXTRAS.items():
        if str(spec.entry_point).startswith(prefix):
            require_extra(extra, module, spec.id)
    return spec


def _matches(name: str) -> list[EnvSpec]:
    """The exact id; else those that differ in case; else, given no version, the newest."""
    registry = gymnasium.registry
    if name in registry:
        return [registry[name]]
    if same_letters := [spec for key, spec in registry.items() if key.lower() == name.lower()]:
        return same_letters
    try:
        wanted = parse_env_id(name.lower())
    except gymnasium.error.Error:
        return []
    versions = [
        spec for key, spec in registry.items() if (*parse_env_id(key.lower())[:2], None) == wanted
    ]
    return sorted(versions, key=lambda spec: spec.version or 0)[-1:]
