"""Checks a run's config, and fills in every default."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from rltool.agents.base.components import KINDS
from rltool.agents.base.learner import shipped_by_command_name
from rltool.envs import EnvSettings
from rltool.envs.groups import Group
from rltool.errors import UsageError
from rltool.policy.placement import Precision, parse_device
from rltool.rollouts.scopes import check_scopes
from rltool.runs import RunDirectory
from rltool.runs.labels import checked_labels
from rltool.settings import Count, Natural
from rltool.storage import Spec
from rltool.storage.imports import name_of
from rltool.trainers.evaluation.env import complete_eval_env
from rltool.trainers.evaluation.video import prepare_to_render
from rltool.trainers.sequential import SequentialTrainer
from rltool.trainers.setup.callbacks import complete_callbacks
from rltool.trainers.setup.carrying_on import sections_for_clone
from rltool.trainers.setup.choice import AgentChoice, AgentSections, is_unresolved, section_of
from rltool.trainers.setup.datasets import complete_dataset, groups_of
from rltool.trainers.setup.env_config import complete_env
from rltool.trainers.setup.former_defaults import state_former_batch_size
from rltool.trainers.setup.plain_env import check_plain_env
from rltool.trainers.setup.resuming import with_saved_settings
from rltool.trainers.step import StepTrainer

_USUAL_AGENT = "rltool.agents.PPO"
_OF_SEVERAL = ("agents", "scope")


@dataclass(kw_only=True)
class RunSettings(AgentSections):
    seed: Natural = 0
    """Every random stream of the run derives from it."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps. auto takes the env's GPU, or one for a heavy network."""
    backend: Literal["auto", "eager", "native", "cuda_graph"] = "auto"
    """What runs the networks. auto takes native on the CPU where it can, and else eager."""
    precision: Precision = "float32"
    """bfloat16 rounds the convolutions and large products of learning, on CPUs that have it."""
    threads: Count | None = None
    """The most cores to use, for networks and for envs. By default all."""
    run_dir: str | None = None
    """By default a fresh folder under outputs/."""
    resume: str | None = None
    """A run directory to go on with, or auto for `run_dir` if that holds a run."""
    init_from: str | None = None
    """A run directory or a checkpoint, whose weights and scalers a new run starts from."""
    trust: bool = False
    """Whether `resume` and `init_from` may run the code that someone else's run names."""
    tags: Any = None
    """Words to find the run by in `rltool runs`, as in [ablation,wide]."""
    note: Any = None
    """A remark. Like the tags, it makes no two runs differ, and may change on resume."""
    callbacks: list[Spec] | None = None
    """Classes derived from `rltool.Callback`: names, or `_target_` with arguments."""
    agents: dict[str, Any] = field(default_factory=dict)
    """In place of `agent` and its components: those of several, and their `scope`, by name."""
    env: dict[str, Any] = field(default_factory=dict)
    eval_env: dict[str, Any] | None = None
    """The settings of `env` that are to differ in evaluation, such as its `kwargs` or its `id`."""
    dataset: Any = None
    """Logged steps to learn from: their path, or the settings of `dataset`."""
    trainer: dict[str, Any] = field(default_factory=dict)


def complete_config(config: Mapping[str, Any], made: Any = None) -> dict[str, Any]:
    """Plain data in and out. A string with `${` in it is left for the caller to resolve.

    An env that is made only once is not made here: what follows from its spaces is left open,
    until it is passed as `made`.
    """
    run = RunSettings.of(with_saved_settings(config))
    check_plain_env(run.env)
    if run.trust and not (run.resume or run.init_from or run.dataset):
        raise UsageError("trust=true is for resume=, init_from= and dataset=. Leave it out.")
    if run.device != "auto" and not is_unresolved(run.device):
        parse_device(run.device)
    choices = _choices(run)
    agent_class = None if run.agents else choices[""].agent_class
    has_env = "id" in run.env or not run.dataset
    dataset = complete_dataset(run.dataset, agent_class, has_env)
    if not has_env and (run.env or run.eval_env):
        raise UsageError("Without env=, a run on a dataset has no env to take settings. Name one.")
    env = EnvSettings.of({"id": "CartPole-v1", **run.env})
    complete: dict[str, Any] = asdict(run) | {
        "run_dir": None if run.run_dir is None else str(run.run_dir),
        "init_from": run.init_from and _absolute(str(run.init_from)),
        **checked_labels(run.tags, run.note),
        "callbacks": complete_callbacks(run.callbacks or []),
        "env": asdict(env) if has_env else {},
        "dataset": dataset and asdict(dataset),
        "trainer": _complete_trainer(run.trainer, [*choices.values()], has_env),
    }
    if complete["trainer"]["eval_video"]:
        prepare_to_render("rgb_array")  # dm_control fixes its GL back end when it is imported
    groups = None
    if not has_env and dataset is not None:
        groups = None if is_unresolved(complete["dataset"]) else groups_of(dataset, run.trust)
    elif not is_unresolved(complete["env"]):
        groups, env = complete_env(env, list(choices.values()), made)
        complete["env"] = asdict(env)
        complete["eval_env"] = complete_eval_env(env, run.eval_env)
    if groups is not None:
        can_judge = not is_unresolved(complete)  # else combinations must wait
        if run.agents and can_judge:
            _settle_scopes(list(choices.values()), env.num_envs or 1, groups)
        for name, choice in choices.items():
            with _errors_located(name):
                choice.complete_components(groups, can_judge)
    described = {name: choice.describe() for name, choice in choices.items()}
    if groups is not None and env.num_envs and not is_unresolved([described, complete["env"]]):
        players = max(len(group.members) for group in groups)
        for name, choice in choices.items():
            rows = (choice.entry.scope or env.num_envs) * players
            state_former_batch_size(choice.agent_class, described[name]["agent"], rows)
    if run.agents:
        return complete | {"agent": {}, "agents": described}
    return {
        key: value for key, value in (complete | described[""]).items() if key not in _OF_SEVERAL
    }


def _choices(run: RunSettings) -> dict[str, AgentChoice]:
    """By name, which is empty for a run's only agent."""
    own = {key: getattr(run, key) for key in ("agent", *KINDS)}
    if not run.agents:
        if run.init_from and not is_unresolved([run.init_from, run.agent]):
            own = sections_for_clone(str(run.init_from), run.trust, own, _USUAL_AGENT)
        return {"": AgentChoice(own, _USUAL_AGENT)}
    for key, value in own.items():
        if value and value != {"_target_": _USUAL_AGENT}:
            raise UsageError(
                f"This run lists its agents, so {key} applies to none of them. Set it for one, as "
                f"in agents.{next(iter(run.agents))}.{key}.NAME=VALUE"
            )
    if len(run.agents) < 2:
        raise UsageError("agents takes two or more. For one, set agent= and its components.")
    classes = {name: name_of(each) for name, each in shipped_by_command_name().items()}
    choices = {}
    for name, given in run.agents.items():
        RunDirectory.check_agent_name(name)
        with _errors_located(name):
            choices[name] = AgentChoice(given or {}, classes.get(name))
    return choices


@contextmanager
def _errors_located(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"In agents.{name}: {error}") if name else error from None


def _complete_trainer(spec: Spec, choices: list[AgentChoice], has_env: bool) -> dict[str, Any]:
    target, name, settings = section_of(
        spec, "trainer", SequentialTrainer, name_of(SequentialTrainer)
    )
    if issubclass(target, StepTrainer):
        raise UsageError(
            "StepTrainer is for a loop of your own, in Python. Use trainer=sequential."
        )
    if len(choices) > 1 and any(choice.agent_class.is_offline for choice in choices):
        raise UsageError("An agent that learns from a dataset trains alone. Name it with agent=.")
    if not is_unresolved(settings.timesteps):
        settings = settings.for_agent(choices[0].agent_class, has_env)
    settings = settings.with_staggering_for([choice.agent_class for choice in choices])
    unused = "timesteps" if settings.updates else None
    return {"_target_": name} | {key: x for key, x in asdict(settings).items() if key != unused}


def _absolute(path: str) -> str:
    return path if is_unresolved(path) else str(Path(path).expanduser().absolute())


def _settle_scopes(choices: list[AgentChoice], num_envs: int, groups: list[Group]) -> None:
    if groups[0].is_of_team:
        raise UsageError("Scopes are for envs of one agent. For this env, set agent=ippo or mappo.")
    given = [choice.entry.scope for choice in choices]
    if any(given) and not all(given):
        raise UsageError("Give every one of the agents a scope, or none for an equal split.")
    scopes = check_scopes(given if any(given) else None, len(choices), num_envs)
    for choice, scope in zip(choices, scopes, strict=True):
        choice.entry.scope = scope
