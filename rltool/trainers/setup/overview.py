"""What a run was built of, in a line for each part."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from rltool.agents import IPPO, Agent
from rltool.agents.base.learner import Learner
from rltool.backends.threads import kernel_threads
from rltool.envs import EnvSettings
from rltool.envs.compiled.batch import CompiledEnvs
from rltool.envs.games.opponents import SELF
from rltool.envs.groups import SOLE_AGENT, Group, describe_spaces
from rltool.envs.workers.spread import SpreadEnvs
from rltool.policy.encoder import StateEncoder
from rltool.runs.listing import short_name
from rltool.spaces.treatment import describe_parts
from rltool.storage.eval_env import evaluated_env
from rltool.storage.objects import is_reference
from rltool.trainers.evaluation.env import describe_changes
from rltool.trainers.setup.datasets import describe_use


def describe_run(
    agents: Mapping[str, Any], env: Any, config: Mapping[str, Any], run_dir: Path
) -> dict[str, str]:
    """`env` is None in a run on a dataset alone."""
    agent, threads = next(iter(agents.values())), kernel_threads()
    dataset = getattr(agent, "dataset", None)
    lines = {} if env is None else {"env": _env(env, EnvSettings.of(config["env"]), agent)}
    if env is not None and config["env"].get("opponent"):
        lines["opponent"] = _opponent(config)
    if dataset is not None:
        lines["dataset"] = describe_use(dataset, config)
    if env is None and dataset is not None:
        lines["spaces"] = describe_spaces(
            [Group([SOLE_AGENT], dataset.observations, dataset.actions)]
        )
    else:
        lines["spaces"] = describe_spaces(env.groups)
    if len(agents) > 1:
        for name, each in agents.items():
            critic = each.components.critic_model
            networks = f"{each.components.model}{f', critic {critic}' if critic else ''}"
            lines[f"agent {name}"] = f"{_settings(each)}, {networks}, {_scope(each)}"
    elif isinstance(agent, IPPO):
        sets = f"{len(agent.ppos)} for {len(agent.agents)} agents"
        lines |= {"agent": _settings(agent), "parameter sets": sets, **_parts(agent.ppos[0])}
    else:
        lines |= {"agent": _settings(agent), **_parts(agent)}
    cores = f"up to {threads} threads" if threads > 1 else "1 thread"
    lines["backend"] = f"{agent.backend.name} ({agent.backend.reason}) on {agent.device}, {cores}"
    if config["device"] == "auto" and agent.device.type == "cpu" and torch.cuda.is_available():
        lines["device"] = "cpu, which beats a GPU on networks this small; device=cuda overrules"
    lines["run"] = str(run_dir)
    if config["eval_env"]:
        lines["evaluation"] = describe_changes(config["eval_env"], "eval_env")
    return lines


def _env(env: Any, settings: EnvSettings, agent: Learner) -> str:
    wrappers = "".join(f", {recipe.target.__name__}" for recipe in settings.wrapper_recipes())
    name = settings.id.rpartition(":")[2] if is_reference(settings.id) else settings.id
    if agent.is_offline:
        return f"{name}{wrappers}, for evaluation"
    vectorization = "" if settings.vectorization == "auto" else f" ({settings.vectorization})"
    if isinstance(env, SpreadEnvs) and env.processes > 1:
        vectorization = f" in {env.processes} processes"
    if isinstance(env, CompiledEnvs):
        obstacle = env.why_not_native()
        vectorization = (
            f", compiled, but stepped from Python for {obstacle}" if obstacle else ", compiled"
        )
    ranks = f" on each of {agent.ranks.count} ranks" if agent.ranks.count > 1 else ""
    return f"{env.num_envs} x {name}{vectorization}{wrappers}{ranks}"


def _opponent(config: Mapping[str, Any]) -> str:
    name, seat = config["env"]["opponent"], config["env"]["seat"]
    who = "self: the latest policy and a pool of earlier ones" if name == SELF else short_name(name)
    where = "each seat in turn" if seat is None else seat
    judge = short_name(evaluated_env(config)["opponent"])
    return f"{who}; the agent plays {where}, and is evaluated against {judge}"


def _scope(agent: Learner) -> str:
    return f"on {agent.num_envs} env{'s' * (agent.num_envs > 1)}"


def _settings(agent: Learner) -> str:
    usual, given = asdict(agent.Settings()), asdict(agent.settings)
    changed = [f"{key}={value}" for key, value in given.items() if value != usual[key]]
    return ", ".join([type(agent).__name__, *changed])


def _parts(agent: Agent) -> dict[str, str]:
    parts = agent.components
    scaled = [role for role, recipe in parts.scalers.items() if recipe]
    is_scaled = "observations" in scaled
    if is_scaled and not agent.policy.encoder.scalers:
        scaled.remove("observations")  # there are no amounts among them
    has_network = not isinstance(agent.policy.encoder, StateEncoder)
    states = agent.critic_input and agent.critic_input.states and f"sees {agent.critic_states}"
    lines = {
        "observations": has_network
        and "; ".join(describe_parts(agent.observations.leaves, is_scaled)),
        "model": f"{parts.model}, {type(agent.policy.head).__name__}",
        "critic": ", ".join(map(str, filter(None, [parts.critic_model, states]))),
        "memory": parts.memory and str(agent.memory),
        "noise": parts.noise and str(parts.noise),
        "preprocessor": f"scales {', '.join(scaled)}" if scaled else "none",
        "scheduler": str(parts.scheduler),
    }
    return {name: line for name, line in lines.items() if line}
