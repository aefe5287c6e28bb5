"""The `dataset` of a run: what it allows of the other settings, and how it reaches the agent."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from rltool.agents import OffPolicyAgent
from rltool.arrays import to_numpy
from rltool.datasets.dataset import Dataset
from rltool.datasets.loading import digest_of, locate, read_dataset, spaces_in
from rltool.datasets.settings import DatasetSettings
from rltool.envs import BatchedEnv, EnvSettings
from rltool.envs.groups import SOLE_AGENT, Group
from rltool.errors import UsageError

_HELD_OUT_WITHOUT_AN_ENV = 0.1
_USUAL_SHARE = 0.5


def complete_dataset(given: Any, agent: Any, has_env: bool) -> DatasetSettings | None:
    """`agent` is the run's class of agent, or None where it has several."""
    if not given:
        if agent is not None and agent.is_offline:
            raise UsageError(
                f"{agent.__name__} learns from logged steps. Add dataset=DIR or dataset=steps.csv; "
                "rltool record makes one."
            )
        return None
    settings = DatasetSettings.of(given if isinstance(given, Mapping) else {"path": given})
    if agent is None:
        raise UsageError("dataset= is for a run of one agent. Train them one after another.")
    if not issubclass(agent, OffPolicyAgent):
        raise UsageError(
            f"{agent.__name__} learns only from its own latest steps. Clone the data with "
            "agent=bc, and carry on from that run with init_from=. Or use a replay agent, such as "
            "xqc or dqn."
        )
    if agent.is_offline:
        _refuse(settings, "share", f"{agent.__name__} learns from the data alone")
        if settings.held_out is None:
            settings.held_out = 0.0 if has_env else _HELD_OUT_WITHOUT_AN_ENV
    else:
        _refuse(settings, "held_out", f"{agent.__name__} is judged in the env")
        settings.share = settings.share or _USUAL_SHARE
        if not has_env:
            raise UsageError(
                f"{agent.__name__} mixes the data with steps of its own. Add env=ID, or learn from "
                "the data alone with agent=bc, iql or td3_bc."
            )
    if "${" in settings.path:
        return settings
    path = locate(settings.path)
    return replace(settings, path=str(path), digest=digest_of(path))


def _refuse(settings: DatasetSettings, name: str, reason: str) -> None:
    if getattr(settings, name) is not None:
        raise UsageError(f"{reason}, so dataset.{name} cannot apply. Set it to null.")


def groups_of(settings: DatasetSettings, trust: bool) -> list[Group]:
    """As an env with the dataset's own spaces would have them."""
    return [Group([SOLE_AGENT], *spaces_in(settings, trust))]


def check_only_evaluates(env: EnvSettings, least_envs: int) -> None:
    """For an offline agent's env."""
    given = [name for name in ("processes", "curriculum", "randomize") if getattr(env, name)]
    given += [name for name in ("clip_rewards", "terminal_on_life_loss") if getattr(env, name)]
    if given or (env.num_envs or 1) > least_envs:
        raise UsageError(
            f"An agent that learns from a dataset is only evaluated in the env, so "
            f"env.{given[0] if given else 'num_envs'} cannot apply. Set it to null."
        )


def dataset_of(config: Mapping[str, Any], env: BatchedEnv | None) -> Dataset | None:
    if not config["dataset"]:
        return None
    spaces = None if env is None else (env.groups[0].observations, env.groups[0].actions)
    settings = DatasetSettings.of(config["dataset"])
    dataset = read_dataset(settings, spaces, config["trust"])
    if env is not None and not env.detects_masks:
        dataset.mask = None
    if settings.share and getattr(env, "clips_rewards", False):
        np.sign(dataset.reward, out=dataset.reward)  # as the agent gets the env's own
    return dataset


def warn_of_other_observations(dataset: Dataset, env: BatchedEnv) -> None:
    """A table names no spaces, so its columns may be in another order or unit than the env's."""
    parts = zip(dataset.observations.leaves, dataset.observation, env.reset(0), strict=False)
    for leaf, logged, seen in parts:
        if leaf.kind != "Box" or leaf.is_image:
            continue
        low, high, first = logged.min(0).ravel(), logged.max(0).ravel(), to_numpy(seen[0]).ravel()
        slack = (high.astype(float) - low) / 4
        for at in np.flatnonzero((first < low - slack) | (first > high + slack))[:1]:
            logging.getLogger("rltool").warning(
                "The env begins with %s at %.4g, and %s has only %.4g to %.4g there. Check that "
                "dataset.columns.observation has the env's order, and the table its units.",
                *(leaf.column_names("obs")[at], first[at], dataset.name, low[at], high[at]),
            )


def hand_over(dataset: Dataset, agent: Any, config: Mapping[str, Any]) -> None:
    name = "held_out" if agent.is_offline else "share"
    agent.use_dataset(dataset, **{name: config["dataset"][name]})


def describe_use(dataset: Dataset, config: Mapping[str, Any]) -> str:
    settings = asdict(DatasetSettings.of(config["dataset"]))
    uses = {"held_out": "{:.0%} held out", "share": "{:.0%} of each minibatch"}
    return "; ".join([str(dataset), *(uses[x].format(settings[x]) for x in uses if settings[x])])
