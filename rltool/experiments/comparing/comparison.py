"""For each env: its groups in order, a threshold, and which group beats which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import gymnasium

from rltool.errors import UsageError, suggest
from rltool.experiments.comparing import measures
from rltool.experiments.comparing.fields import Field, divide, groups_of
from rltool.experiments.comparing.groups import Group
from rltool.experiments.comparing.records import LeftOut, Run, read_runs
from rltool.experiments.comparing.statistics import contests
from rltool.metrics import Goal, Objective, evaluation_tag, training_tag

ENOUGH_SEEDS = 5
_TAGS = {"evaluation": evaluation_tag, "training": training_tag}
_SIGNIFICANCE = 0.05
_MOST_LEADERS = 20  # all pairs of a thousand groups would be half a million
_SHARE_OF_GAIN = 0.9


@dataclass(frozen=True)
class Pair:
    first: Group
    second: Group
    probability: float  # that a run of the first beats a run of the second
    p_value: float

    @property
    def verdict(self) -> str:
        trained = (group for group in (self.first, self.second) if not group.is_baseline)
        if any(group.seeds < ENOUGH_SEEDS for group in trained):
            return "too few seeds to tell"
        if self.p_value >= _SIGNIFICANCE:
            return "no clear difference"
        return "A is better" if self.probability > 0.5 else "B is better"


@dataclass(frozen=True)
class Ranking:
    field: Field
    objective: Objective
    groups: list[Group]  # the best first
    pairs: list[Pair]
    threshold: float
    threshold_source: str
    metrics: list[str]  # all that any run has
    shown: list[str]  # those beside the objective's that the table and the plots have
    disputed: dict[str, str]  # the reductions of metrics that some runs reduced otherwise

    @property
    def env(self) -> str:
        return self.field.title

    @property
    def trained(self) -> list[Group]:
        return [group for group in self.groups if not group.is_baseline]


@dataclass(frozen=True)
class Comparison:
    rankings: list[Ranking]
    left_out: list[LeftOut]
    curve: str
    metric: str | None = None  # as it was asked for, like the two below
    metric_goal: Goal | None = None
    show: Sequence[str] | None = None


def compare(
    folders: Sequence[Path],
    *,
    metric: str | None = None,
    metric_goal: Goal | None = None,
    show: Sequence[str] | None = None,
    thresholds: Mapping[str | None, float] | None = None,
    pool: Sequence[str] = (),
    curve: str = "evaluation",
) -> Comparison:
    """`thresholds` go by env id; the one under None serves every other env."""
    if curve not in _TAGS:
        raise UsageError(f"There is no curve {curve!r}. {suggest(curve, _TAGS)}")
    if metric_goal not in (None, "max", "min"):
        raise UsageError(f"metric_goal must be max or min, not {metric_goal!r}.")
    runs, left_out = read_runs(folders, _TAGS[curve])
    if not runs and not left_out:
        raise UsageError(
            f"There is no run in or below {', '.join(map(str, folders))}.\n"
            "Name a folder that rltool train wrote to, such as outputs."
        )
    if not runs:
        return Comparison([], left_out, curve)
    _check_names(runs, metric, show or ())
    fields, thresholds = divide(runs, left_out, pool), thresholds or {}
    ids = {rivals.problem.get("env.id", "") for rivals in fields}
    for env in thresholds:
        if env is not None and env not in ids:
            raise UsageError(f"threshold: no table is about {env}. {suggest(env, ids)}")
    rankings = []
    for rivals in fields:
        objective = measures.objective_for(rivals.runs, metric, metric_goal)
        disputed = _keep_scored(rivals, objective.metric, left_out)
        if groups := groups_of(rivals, objective, pool):
            names = measures.metric_names(rivals.runs)
            shown = measures.shown_metrics(names, objective.metric, show)
            threshold = _threshold(rivals, groups, thresholds)
            pairs = _pairs(groups)
            rankings.append(
                Ranking(rivals, objective, groups, pairs, *threshold, names, shown, disputed)
            )
    return Comparison(rankings, left_out, curve, metric, metric_goal, show)


def _check_names(runs: Sequence[Run], metric: str | None, show: Iterable[str]) -> None:
    names = measures.metric_names(runs)
    if metric is not None and metric not in names:
        raise UsageError(f"metric: no run has a metric {metric!r}. {suggest(metric, names)}")
    for pattern in show:
        if not measures.matching(pattern, names):
            raise UsageError(f"show: no run has a metric {pattern!r}. {suggest(pattern, names)}")


def _keep_scored(rivals: Field, metric: str, left_out: list[LeftOut]) -> dict[str, str]:
    """Moves the runs that lack the metric to `left_out`, and returns the disputed reductions."""
    alike, disputed = measures.with_like_metrics(rivals.runs)
    for before, run in zip(rivals.runs, alike, strict=True):
        if metric in run.metrics:
            continue
        cause = f"it has no metric {metric}"
        if metric in before.metrics:
            own, usual = measures.reduction_of(run, metric), disputed[metric]
            cause = f"its {metric} is an episode's {own}, and needs env.metrics.{metric}={usual}"
        left_out.append(LeftOut(run.path, "unscored", cause, run.setup))
        rivals.missing.append(left_out[-1])
    rivals.runs = [run for run in alike if metric in run.metrics]
    return disputed


def _pairs(groups: list[Group]) -> list[Pair]:
    pairs = [
        (first, second)
        for rank, first in enumerate(groups[:_MOST_LEADERS], 1)
        for second in groups[rank:]
        if not (first.is_baseline and second.is_baseline)
    ]
    results = contests(
        [(first.merits, second.merits) for first, second in pairs],
        [0 if first.is_baseline else 1 if second.is_baseline else None for first, second in pairs],
    )
    return [
        Pair(first, second, float(probability), float(p_value))
        for (first, second), probability, p_value in zip(pairs, *results, strict=True)
    ]


def _threshold(
    rivals: Field, groups: list[Group], given: Mapping[str | None, float]
) -> tuple[float, str]:
    best, objective = groups[0], groups[0].objective
    if (threshold := given.get(rivals.problem.get("env.id"), given.get(None))) is not None:
        return threshold, "as given"
    # A plain look-up, since gymnasium.spec would import a module that the name points to. An env
    # with arguments of its own has a longer name, and is not the registered one.
    spec = gymnasium.registry.get(rivals.title) if objective == Objective() else None
    if spec and spec.reward_threshold is not None:
        return float(spec.reward_threshold), "where Gymnasium counts the env as solved"
    firsts = (value for run in rivals.runs for value in run.curves.of(objective.metric).values[:1])
    start = float(min([best.iqm, *firsts], key=objective.merit))
    worst = f"{'lowest' if objective.goal == 'max' else 'highest'} first {objective.metric}"
    source = f"{_SHARE_OF_GAIN:.0%} of the way from the {worst} to the best IQM"
    return start + _SHARE_OF_GAIN * (best.iqm - start), source
