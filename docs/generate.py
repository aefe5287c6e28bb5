"""Writes docs/settings.md from the code. `make docs` runs it."""

import ast
import dataclasses
import inspect
import json
import re
import types
import typing
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from pydoc import locate

import yaml

from rltool.agents import OffPolicyAgent
from rltool.config.catalog import Catalog, description
from rltool.config.jobs import compose_job
from rltool.datasets.settings import DatasetSettings
from rltool.envs import EnvSettings
from rltool.errors import UsageError
from rltool.memories import Priorities
from rltool.settings import Range
from rltool.trainers.settings import TrainerSettings
from rltool.trainers.setup.config import RunSettings

PAGE = Path(__file__).with_name("settings.md")
COMPONENTS = ("model", "memory", "noise", "preprocessor", "scheduler")
# Default components follow the spaces, so each agent's are shown on the first of these that fits.
ENVS = ("CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "mpe2/simple_spread_v4")
# Composing a config reads none of its steps.
ANY_DATASET = PAGE.parents[1] / "tests/datasets/collected/hdf5-v0"

OPENING = """\
<!-- Written by `make docs` from the code. Edit the docstrings, not this file. -->
# Settings

Every setting of `rltool train`, with the default that holds where no
[preset](configuration.md#presets) changes it. `--cfg job` prints the values of one run. Names are
the same in Python: `agent.gamma=0.9` is `PPO(..., gamma=0.9)`."""


def render():
    configs = {name: default_config(name) for name in options("agent")}
    parts = [
        OPENING,
        "## Run",
        settings_table(
            RunSettings,
            "",
            leave_out={"agent", "critic_model", "scope", "env", "trainer", *COMPONENTS},
        ),
        "## Env",
        settings_table(EnvSettings, "env."),
        "## Dataset",
        settings_table(DatasetSettings, "dataset."),
        "## Trainer",
        prose(TrainerSettings),
        settings_table(TrainerSettings, "trainer."),
        "## Agents",
        "An agent takes the settings of every table that names it.",
        *agent_tables(configs),
        "## Default components",
        "They can follow the env's spaces, so each row names the env that it was made for. Only "
        "settings that differ from the component's own defaults are shown.",
        default_components(configs),
        default_sizes(configs),
        "## Models",
        component_table("model"),
        choices("model"),
        "## Memories",
        component_table("memory"),
        f"`priorities` is `true`, or a mapping of {call(Priorities)}. {prose(Priorities)}",
        "## Noises",
        component_table("noise"),
        "## Preprocessors",
        *preprocessor_tables(),
        "## Schedulers",
        component_table("scheduler"),
    ]
    return "\n\n".join(parts) + "\n"


# Reading the code


def options(group):
    """Each YAML file of a group, by name: its opening comment and its values."""
    texts = {name: file.read_text() for name, file in Catalog().options(group).items()}
    return {name: (description(text), yaml.safe_load(text)) for name, text in texts.items()}


def default_config(agent):
    words = [f"agent={agent}", "preset=none"]
    if locate(options("agent")[agent][1]["_target_"]).is_offline:
        words.append(f"dataset={ANY_DATASET}")
    for env in ENVS:
        try:
            return compose_job([*words, f"env={env}"], []).config
        except UsageError:
            continue
    raise SystemExit(f"agent={agent} fits none of {ENVS}. Add an env that it fits to ENVS.")


def meanings(cls):
    """The docstrings under the fields that this very class declares."""
    body = ast.parse(inspect.getsource(cls)).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def defaults(cls):
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(cls)
    }


def arguments(target):
    """Those that a user sets, with their defaults."""
    parameters = inspect.signature(target).parameters
    return {name: None for name in parameters if name in ("memory_size", "max_size")} | {
        name: parameter.default
        for name, parameter in parameters.items()
        if parameter.default is not parameter.empty and name not in ("images", "num_envs", "device")
    }


def prose(target):
    return " ".join((target.__doc__ or "").split())


# Writing


def spelled(value):
    """As on the command line."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(spelled, value)) + "]"
    return value if isinstance(value, str) else json.dumps(value)


def code(value):
    return "" if value is dataclasses.MISSING else f"`{spelled(value)}`"


def allowed(hint):
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        limits = [rule.description for rule in inner if isinstance(rule, Range)]
        return ", ".join([allowed(inner[0]), *limits]).removeprefix("number, ")
    if origin in (typing.Union, types.UnionType):
        kinds = [kind for kind in inner if kind is not types.NoneType]
        return allowed(kinds[0]) if len(kinds) == 1 else ""
    if origin is typing.Literal:
        return ", ".join(map(code, inner))
    names = {int: "whole", float: "number", bool: "bool", str: "text", dict: "mapping"}
    return "list" if origin in (list, Sequence) else names.get(origin or hint, "")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(re.sub(" +", " ", f"| {' | '.join(line)} |") for line in cells)


def settings_table(cls, prefix, leave_out=(), shown=None):
    """`shown` has the settings to list and the text of their defaults."""
    hints = typing.get_type_hints(cls, include_extras=True)
    texts = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        texts |= meanings(base)
    shown = shown or {name: code(value) for name, value in defaults(cls).items()}
    rows = [
        [f"`{name}`", default, allowed(hints[name]), texts.get(name, "")]
        for name, default in shown.items()
        if name not in leave_out
    ]
    return table([f"`{prefix}`" if prefix else "Setting", "Default", "Takes", "Meaning"], rows)


def agent_tables(configs):
    """A table for each set of agents that share settings, the most widely shared first."""
    classes = {name: locate(each["agent"]["_target_"]).Settings for name, each in configs.items()}
    users = defaultdict(list)
    for name, cls in classes.items():
        for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
            users[base].append(name)
    tables = defaultdict(list)
    for base, agents in sorted(users.items(), key=lambda item: (-len(item[1]), item[1])):
        parents = filter(dataclasses.is_dataclass, base.__mro__[1:])
        inherited = {name for parent in parents for name in defaults(parent)}
        for name, usual in defaults(base).items():
            # An offline agent lacks some settings of its bases.
            own = {each: defaults(classes[each]) for each in agents}
            values = {each: own[each][name] for each in agents if name in own[each]}
            if name not in inherited and values:
                heading = tuple(values)
                shown = {name: by_agent(values, usual)}
                lines = settings_table(base, "agent.", shown=shown).splitlines()
                tables[heading] += lines[2:] if tables[heading] else lines
    for agents in sorted(tables, key=len, reverse=True):
        others = [name for name in classes if name not in agents]
        nearly_all = "Every agent" + f" but {', '.join(others)}" * bool(others)
        yield f"### {nearly_all if len(others) < 3 else ', '.join(agents)}"
        yield "\n".join(tables[agents])


def by_agent(values, usual):
    departures = defaultdict(list)
    for agent, value in values.items():
        if value != usual:
            departures[code(value)].append(agent)
    texts = (f"{', '.join(agents)}: {value}" for value, agents in departures.items())
    return "<br>".join([code(usual), *texts])


def default_components(configs):
    agents = defaultdict(list)
    for name, config in configs.items():
        scalers = ", ".join(role for role, scaler in config["preprocessor"].items() if scaler)
        cells = (scalers if kind == "preprocessor" else chosen(kind, config) for kind in COMPONENTS)
        agents[config["env"]["id"], str(config["env"]["num_envs"]), *cells].append(name)
    rows = [[", ".join(names), *row] for row, names in agents.items()]
    return table(["Agent", "On", "`env.num_envs`", *map(code, COMPONENTS)], rows)


def default_sizes(configs):
    classes = {name: locate(config["agent"]["_target_"]) for name, config in configs.items()}
    rollouts = defaultdict(list)
    for name, cls in classes.items():
        if hasattr(cls, "rollout_timesteps") and cls.Settings().learn_step is None:
            rollouts[cls.rollout_timesteps, cls.shortest_rollout].append(name)
    lines = [
        f"- Without `learn_step`, a rollout of {', '.join(names)} has {total:,} timesteps over all "
        f"envs, and at least {least} steps of each."
        for (total, least), names in rollouts.items()
    ]
    lines.append(
        f"- Without a size, a replay memory holds {OffPolicyAgent._USUAL_TRANSITIONS:,} "
        f"transitions, or {OffPolicyAgent._USUAL_IMAGE_TRANSITIONS:,} with images unless "
        "`memory=frames`."
    )
    return "\n".join(lines)


def chosen(kind, config):
    given = dict(config[kind] or {})
    if not (target := given.pop("_target_", None)):
        return ""
    name = next(key for key, (_, file) in options(kind).items() if file == {"_target_": target})
    usual = arguments(locate(target))
    changed = (key for key in given if spelled(given[key]) != spelled(usual.get(key)))
    return " ".join([code(name), *(f"`{key}={spelled(given[key])}`" for key in changed)])


def call(target, given=()):
    values = arguments(target) | dict(given)
    return ", ".join(f"`{name}={spelled(value)}`" for name, value in values.items())


def choices(group):
    """A sentence for each argument of the group's classes that takes one of a few words."""
    hints = {}
    for _, values in options(group).values():
        hints |= typing.get_type_hints(locate(values["_target_"]).__init__)
    few = {name: hint for name, hint in hints.items() if typing.get_origin(hint) is typing.Literal}
    return " ".join(f"`{name}` is one of {allowed(hint)}." for name, hint in few.items())


def component_table(group):
    """A file that only sets some of a class's arguments shows those alone."""
    files = options(group)
    rows = []
    for name, (summary, values) in files.items():
        given = {key: value for key, value in values.items() if key != "_target_"}
        if not values["_target_"]:
            rows.append([code(name), "", "", f"{summary}."])
            continue
        target = locate(values["_target_"])
        plain = [
            key for key, (_, each) in files.items() if each == {"_target_": values["_target_"]}
        ]
        if given and plain:
            changes = ", ".join(f"`{key}={spelled(value)}`" for key, value in given.items())
            settings, about = f"As `{plain[0]}`, with {changes}", f"{summary}."
        else:
            settings, about = call(target, given=given), prose(target) or f"{summary}."
            if inspect.isabstract(base := target.__base__):  # which says what the arguments mean
                about = f"{base.__doc__.splitlines()[0]} {about}"
        rows.append([code(name), code(target.__name__), settings, about])
    return table([f"`{group}=`", "Class", "Settings", "What it is"], rows)


def preprocessor_tables():
    rows = [[code(name), f"{summary}."] for name, (summary, _) in options("preprocessor").items()]
    yield table(["`preprocessor=`", "What it is"], rows)
    rows = []
    for role, scaler in compose_job(["preprocessor=standard"], []).config["preprocessor"].items():
        given = dict(scaler)
        target = locate(given.pop("_target_"))
        rows.append([code(role), code(target.__name__), call(target, given=given), prose(target)])
    yield table(["`preprocessor.`", "Class", "Settings", "What it is"], rows)


if __name__ == "__main__":
    PAGE.write_text(render())
