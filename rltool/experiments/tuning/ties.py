"""Explains a search in which every trial scores the same, and which therefore learns nothing."""

import math
from typing import Any

from rltool.experiments.outcomes import selection_metrics
from rltool.experiments.tuning.plan import Plan
from rltool.experiments.tuning.study import Study
from rltool.metrics import is_rate
from rltool.runs import RunDirectory

_MOST_NAMED = 4


def note_on_ties(plan: Plan, study: Study) -> str | None:
    trials = study.best_trials()
    # A trial is pruned only for being worse than others.
    if len(trials) < 2 or "pruned" in study.statuses():
        return None
    if not math.isclose(score := trials[0].value, trials[-1].value):
        return None
    folders = (plan.directory / "trials" / f"trial-{trial.number}" for trial in trials)
    first_seed = f"seed-{plan.search_seeds[0]}"
    summaries = [RunDirectory.read_summary(folder / first_seed) for folder in folders]
    if all(trial.params == trials[0].params for trial in trials):
        cause = "They all drew the same values. Widen the search space."
    else:
        cause = _likely_cause(plan, score, summaries)
    return (
        f"All {len(trials)} trials that finished have the same {plan.objective.metric}, {score:g}, "
        f"so the search cannot tell them apart. {cause}"
    )


def _likely_cause(plan: Plan, score: float, summaries: list[dict[str, Any]]) -> str:
    metric = plan.objective.metric
    if all(summary.get("updates") == 0 for summary in summaries):
        return "No run got as far as its first update. Raise trainer.timesteps."
    if is_rate(metric) and score == 0:
        cause = "No episode succeeded: raise trainer.timesteps, or start from an easier task."
    elif is_rate(metric) and score == 1:
        cause = "Every episode succeeded: lower trainer.timesteps, to find what learns fastest."
    else:
        cause = (
            "Most likely none has learned the task, or all have mastered it: raise or lower "
            "trainer.timesteps. Or no action changes that metric."
        )
    first, *others = map(selection_metrics, summaries)
    varying = [name for name in first if any(each.get(name) != first[name] for each in others)]
    if names := [name for name in varying if name != metric][:_MOST_NAMED]:
        cause += f" They do differ in {', '.join(names)}, which trainer.metric can rank by."
    return cause
