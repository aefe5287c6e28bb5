"""Runs that differ only in their seed make a group, which is named for what sets it apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from rltool.experiments.comparing.records import Run
from rltool.experiments.comparing.statistics import bootstrap_interval, interquartile_mean
from rltool.experiments.settings import is_within
from rltool.metrics import Objective

CODE = "code"  # a setting that stands for the version of the user's files
_TASK_RULES = ("env.curriculum", "env.randomize")
_SAID_IN_FULL = ("eval_env", "env.metrics")  # whose last word alone would mislead


@dataclass(eq=False)
class Group:
    settings: dict[str, str]
    objective: Objective
    runs: list[Run] = field(default_factory=list)
    missing: int = 0  # runs that failed, have not finished, or lack the metric
    label: str = ""

    @property
    def is_baseline(self) -> bool:
        return self.runs[0].setup.is_baseline

    def values(self, metric: str) -> np.ndarray:
        """Of those runs that have the metric."""
        return np.array([run.metrics[metric] for run in self.runs if metric in run.metrics])

    @cached_property
    def scores(self) -> np.ndarray:
        return self.values(self.objective.metric)

    @cached_property
    def merits(self) -> np.ndarray:
        """The scores, turned so that higher is better."""
        return np.array([self.objective.merit(score) for score in self.scores])

    @cached_property
    def seeds(self) -> int:
        return len({run.setup.seed for run in self.runs})

    @cached_property
    def iqm(self) -> float:
        return float(interquartile_mean(self.scores))

    @cached_property
    def interval(self) -> np.ndarray | None:
        return bootstrap_interval(self.scores)

    @property
    def budget(self) -> str:
        if updates := self.settings.get("trainer.updates"):
            return f"{int(updates):,} updates"
        budget = self.settings.get("trainer.timesteps", "pooled")
        return f"{int(budget):,}" if budget.isdecimal() else budget

    @property
    def seconds(self) -> float:
        return float(np.median([run.seconds for run in self.runs]))

    def steps_to(self, threshold: float) -> tuple[float | None, int]:
        """The median run's steps, unless it never got there; and how many runs did."""
        steps = []
        for run in self.runs:
            curve = run.curves.of(self.objective.metric)
            points = zip(curve.steps, curve.values, strict=True)
            reached = (step for step, value in points if self.objective.reaches(value, threshold))
            steps.append(next(reached, np.inf))
        median = float(np.median(steps))
        return median if median < np.inf else None, int(np.isfinite(steps).sum())


def differing_keys(groups: Sequence[Group]) -> list[str]:
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    return [key for key in keys if len({group.settings.get(key) for group in groups}) > 1]


def name_groups(groups: Sequence[Group]) -> None:
    """A setting is named only where it differs under the same agent and the same component.

    Otherwise PPO against DQN would be a list of every setting that either has.
    """
    shown: list[list[str]] = [[] for _ in groups]
    for key in differing_keys(groups):
        if key in ("policy", CODE):  # every label has those that it has a value for
            continue
        contexts = [tuple(map(group.settings.get, _deciders(key))) for group in groups]
        values = defaultdict(set)
        for context, group in zip(contexts, groups, strict=True):
            values[context].add(group.settings.get(key))
        for context, keys in zip(contexts, shown, strict=True):
            if len(values[context]) > 1:
                keys.append(key)
    endings = Counter(key.rpartition(".")[2] for key in {key for keys in shown for key in keys})
    for group, keys in zip(groups, shown, strict=True):
        words = [group.settings.get("policy") or _short(group.settings.get("agent", "runs"))]
        for key in keys:
            if key not in group.settings and is_within(key, *_TASK_RULES):
                continue  # one kind of rule lacks all the keys of another
            ending = key.rpartition(".")[2]
            name = ending if endings[ending] == 1 and not is_within(key, *_SAID_IN_FULL) else key
            words.append(f"{name}={_short(group.settings.get(key, 'null'))}")
        for section in _TASK_RULES:
            has_rule = any(is_within(key, section) for key in group.settings)
            if not has_rule and any(is_within(key, section) for key in keys):
                words.append(f"{section.removeprefix('env.')}=null")
        if CODE in group.settings:
            words.append(f"{CODE}={group.settings[CODE]}")
        group.label = " ".join(words)


@cache
def _deciders(key: str) -> tuple[str, ...]:
    """The choices on which a setting's meaning rests."""
    parts = key.split(".")
    sections = (".".join(parts[:length]) for length in range(1, len(parts)))
    return "agent", "policy", *sections


def _short(value: str) -> str:
    return value.rpartition(".")[2] if value.startswith("rltool.") else value
