"""The config of a run whose objects the user built, for `rltool eval`, `compare` and `runs`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NoReturn

from gymnasium.vector import SyncVectorEnv

from rltool.agents.base.components import KINDS
from rltool.envs import BatchedEnv, EnvSettings
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.given import reference_to_env
from rltool.errors import UsageError
from rltool.runs import RunDirectory
from rltool.runs.saved_config import ASSEMBLED
from rltool.storage import Recipe
from rltool.storage.imports import name_of
from rltool.storage.objects import holding, reference_to
from rltool.trainers.settings import TrainerSettings


def describe_objects(
    run: RunDirectory,
    trainer: type,
    settings: TrainerSettings,
    agents: Mapping[str, Any],
    envs: Sequence[tuple[Any, BatchedEnv]],
) -> None:
    """Gives the run the form of a complete config. An object such as a network is only named.

    `envs` has the training env and any evaluation env, each as it was given and as it is batched.
    """
    with holding():
        names = [_name_of_env(*each) for each in envs]
        config = _of_agents(agents)
        config["env"] = (
            asdict(EnvSettings(id=names[0], num_envs=envs[0][1].num_envs)) if envs else {}
        )
        if data := getattr(next(iter(agents.values())), "dataset", None):
            config["dataset"] = {"path": data.name, "digest": data.digest}
        if names[-1:] != names[:1]:
            config["eval_env"] = {"id": names[-1]}
        run.describe(config | {"trainer": {"_target_": name_of(trainer), **asdict(settings)}})


def _of_agents(agents: Mapping[str, Any]) -> dict[str, Any]:
    sections = {name: _sections(agent) for name, agent in agents.items()}
    config: dict[str, Any] = {ASSEMBLED: True, "seed": next(iter(agents.values())).seed}
    if len(agents) == 1:
        config |= next(iter(sections.values()))
    else:
        config["agents"] = {
            name: {"scope": agent.num_envs, **sections[name]} for name, agent in agents.items()
        }
    return config


def _sections(agent: Any) -> dict[str, Any]:
    sections = {"agent": {"_target_": name_of(type(agent)), **asdict(agent.settings)}}
    if components := getattr(getattr(agent, "ppos", [agent])[0], "components", None):
        sections |= {k: _part(getattr(components, k)) for k in KINDS if k != "preprocessor"}
        sections["preprocessor"] = {role: _part(x) for role, x in components.scalers.items()}
    return dict(json.loads(json.dumps(sections, default=lambda value: type(value).__name__)))


def _part(component: Any) -> Any:
    if isinstance(component, Recipe):
        return component.describe()
    return None if component is None else {"_target_": name_of(type(component))}


def _name_of_env(given: Any, batched: BatchedEnv) -> str:
    """A reference to the first copy, or to a vector env of Gymnasium's own."""
    env = given[0] if isinstance(given, list | tuple) else given
    if isinstance(env, SerialEnvs) or type(env) is SyncVectorEnv:
        return reference_to_env(env.envs[0])
    is_single = isinstance(batched, SerialEnvs) or hasattr(env, "possible_agents")
    is_gymnasiums = type(getattr(env, "unwrapped", env)).__module__.startswith("gymnasium.")
    if (is_single or is_gymnasiums) and not isinstance(env, BatchedEnv):
        return reference_to_env(env)
    return reference_to(_OutOfReach(), type(env).__name__)


class _OutOfReach:
    """Stands for an env such as a simulator on a GPU, which is too large to be looked into."""

    def __call__(self) -> NoReturn:
        raise UsageError("The run's env was a batch that it cannot make again. Add env=ID.")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a batch of envs or a simulator")
