"""Finds the vocabulary by asking the code that takes the settings, so that it cannot go stale."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from typing import Any, Literal, get_args, get_origin, get_type_hints

import gymnasium

from rltool.config.catalog import Catalog
from rltool.config.vocabulary import Keys, Vocabulary
from rltool.datasets.settings import DatasetSettings
from rltool.envs import EnvSettings
from rltool.errors import UsageError
from rltool.storage import locate
from rltool.storage.documents import read_yaml
from rltool.storage.flat import flatten, spell
from rltool.trainers import complete_config
from rltool.trainers.setup.config import RunSettings

# Components are settled for an env: of discrete actions, continuous ones, or discrete states.
_SAMPLE_ENVS = ("CartPole-v1", "Pendulum-v1", "FrozenLake-v1")
_COMPONENTS = ("model", "memory", "noise", "scheduler")
_TOP_LEVEL = ("seed", "device", "backend", "precision", "threads", "trust")
_BOOLEAN = ["true", "false"]


def discover_vocabulary() -> Vocabulary:
    with suppress(ImportError):
        import_module("ale_py")  # registers the games
    by_class = {
        name: _of_dataclass(locate(name).Settings, f"{section}.")
        for section in ("agent", "trainer")
        for name in (option["_target_"] for option in _options(section))
    }
    env = _of_dataclass(EnvSettings, "env.")
    env |= _of_dataclass(DatasetSettings, "dataset.")
    env["env.kwargs."] = env.pop("env.kwargs")  # any name may follow
    by_agent = {"": _of_run({}) | env}  # for an agent that fits no sample env, or is the user's
    runs = [
        {"agent": agent, "env": {"id": name}}
        for agent in _options("agent")
        for name in _SAMPLE_ENVS
    ]
    for run in runs:
        if (name := run["agent"]["_target_"]) not in by_agent and (keys := _of_run(run)):
            by_agent[name] = keys | env
    for section in _COMPONENTS:
        for option in _options(section):
            keys = _first_that_fits(run | {section: option} for run in runs)
            keys = keys or _of_constructor(option["_target_"], f"{section}.")
            own = {key: values for key, values in keys.items() if key.startswith(f"{section}.")}
            by_class.setdefault(spell(option["_target_"]), {}).update(own)
    run_keys = _of_dataclass(RunSettings, "") | {"device": ["auto", "cpu", "cuda", "mps"]}
    top_level = {key: run_keys[key] for key in _TOP_LEVEL}
    return Vocabulary([*gymnasium.registry], top_level, by_class, by_agent)


def _options(group: str) -> list[dict[str, Any]]:
    """The packaged files that name a class."""
    files = map(read_yaml, Catalog().options(group).values())
    return [option for option in files if "_target_" in option]


def _first_that_fits(runs: Iterable[Mapping[str, Any]]) -> Keys:
    return next(filter(None, map(_of_run, runs)), {})


def _of_run(run: Mapping[str, Any]) -> Keys:
    """The keys of the complete config, or none if its parts do not go together."""
    try:
        config = complete_config(run)
    except UsageError:
        return {}
    settings = flatten(config)
    keys = {key: _BOOLEAN if isinstance(value, bool) else [] for key, value in settings.items()}
    keys |= {f"preprocessor.{role}": ["standard", "none"] for role in config["preprocessor"]}
    return {key: values for key, values in keys.items() if not key.endswith("._target_")}


def _of_dataclass(settings: Any, prefix: str) -> Keys:
    hints = get_type_hints(settings)
    return {prefix + field.name: _values(hints[field.name]) for field in fields(settings)}


def _of_constructor(target: str, prefix: str) -> Keys:
    """For a component that fits no sample env, as hindsight's memory does."""
    hints = get_type_hints(locate(target).__init__)
    names = hints.keys() - {"num_envs", "device", "return"}
    return {prefix + name: _values(hints[name]) for name in sorted(names)}


def _values(hint: Any) -> list[str]:
    if hint is bool:
        return _BOOLEAN
    if get_origin(hint) is Literal:
        return [spell(option) for option in get_args(hint)]
    if type(None) in get_args(hint):
        return _values(get_args(hint)[0])
    return []
