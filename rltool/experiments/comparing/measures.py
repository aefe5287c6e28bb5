"""Which metric a table is ranked by, and which others it shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from rltool.errors import UsageError
from rltool.experiments.comparing.records import Run
from rltool.metrics import LENGTH, RETURN, Goal, Objective, is_rate, metric_name

MOST_SHOWN = 5
_REDUCTIONS = "env.metrics."


def chosen_objectives(runs: Sequence[Run]) -> list[Objective]:
    """Those that the runs were trained for. A baseline has none."""
    return [*dict.fromkeys(run.setup.objective for run in runs if not run.setup.is_baseline)]


def objective_for(runs: Sequence[Run], metric: str | None, goal: Goal | None) -> Objective:
    """What is asked for, or else what the runs agree on, or else the return, which all have."""
    chosen = chosen_objectives(runs)
    if metric is None:
        agreed = chosen[0] if len(chosen) == 1 else Objective()
        return Objective(agreed.metric, goal or agreed.goal)
    goals = {each.goal for each in chosen if each.metric == metric}
    if goal is None and len(goals) > 1:
        raise UsageError(
            f"Some runs aimed at the highest {metric}, and some at the lowest. Add metric_goal=max "
            "or metric_goal=min."
        )
    return Objective(metric, goal or next(iter(goals), "max"))


def metric_names(runs: Sequence[Run]) -> list[str]:
    """First those that are most likely to matter: the return, rates, and what settings name."""
    named = {each.metric for each in chosen_objectives(runs)}
    named |= {name for run in runs for name in _reductions(run)}

    def order(name: str) -> tuple[object, ...]:
        return name != RETURN, not is_rate(name), name not in named, name == LENGTH, name

    return sorted({name for run in runs for name in run.metrics}, key=order)


def shown_metrics(names: Sequence[str], ranked: str, patterns: Sequence[str] | None) -> list[str]:
    """Beside the one that is ranked by. The length waits to be asked for."""
    if patterns is None:
        return [name for name in names if name not in (ranked, LENGTH)][:MOST_SHOWN]
    found = (name for pattern in patterns for name in matching(pattern, names))
    return [name for name in dict.fromkeys(found) if name != ranked]


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    return [name for name in names if pattern == "all" or fnmatchcase(name, pattern)]


def reduction_of(run: Run, metric: str) -> str:
    """How an episode's values became one number. A team's metrics go by their last part too."""
    reductions = _reductions(run)
    fitting = (how for name, how in reductions.items() if metric.endswith(f"/{name}"))
    return reductions.get(metric) or next(fitting, "last")


def usual_reduction(runs: Sequence[Run], metric: str) -> str:
    """That of the runs which aimed at the metric, or else of most trained runs that have it."""
    having = [run for run in runs if metric in run.metrics]
    trained = [run for run in having if not run.setup.is_baseline]
    aiming = [run for run in trained if run.setup.objective.metric == metric]
    counts = Counter(reduction_of(run, metric) for run in aiming or trained or having)
    return counts.most_common(1)[0][0] if counts else "last"


def with_like_metrics(runs: Sequence[Run]) -> tuple[list[Run], dict[str, str]]:
    """The runs without the values that only share a name with the others', as a last cost does
    with a summed one; and the usual reduction of each metric that lost some.
    """
    usual = {name: usual_reduction(runs, name) for name in metric_names(runs)}
    kept = []
    disputed: dict[str, str] = {}
    for run in runs:
        odd = {name for name in run.metrics if reduction_of(run, name) != usual[name]}
        disputed |= {name: usual[name] for name in sorted(odd)}
        # A rate that an env only reports on success is absent from a run that never succeeded.
        never = {name: 0.0 for name in usual if is_rate(name) and LENGTH in run.metrics}
        metrics = {name: value for name, value in (never | run.metrics).items() if name not in odd}
        kept.append(replace(run, metrics=metrics))
    return kept, disputed


def _reductions(run: Run) -> dict[str, str]:
    return {
        metric_name(key.removeprefix(_REDUCTIONS)): how
        for key, how in run.setup.scored_on.items()
        if key.startswith(_REDUCTIONS)
    }
