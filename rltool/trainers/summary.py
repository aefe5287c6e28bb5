"""What a run says of itself when it ends."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from rltool.backends.threads import kernel_threads
from rltool.metrics import mean_metrics
from rltool.runs.provenance import versions
from rltool.trainers.training import Training

_MEANS = ("metrics", "best_metrics", "selection")


def write_summary(training: Training, outcome: dict[str, Any]) -> dict[str, Any]:
    """Writes and returns the summary. With several agents, it has each one's under `agents`."""
    trackers, run, train_s = training.trackers_by_name, training.run, training.clock.train_s
    shared = {"threads": kernel_threads(), "ranks": training.ranks.count, "versions": versions()}
    summaries = {name: outcome | each.summary(train_s) | shared for name, each in trackers.items()}
    for name, tracker in trackers.items():
        if tracker.run is not None:
            tracker.run.write_summary(summaries[name])
    parts: list[dict[str, Any]] = list(summaries.values())
    if len(parts) == 1:
        return parts[0]
    whole: dict[str, Any] = {
        **outcome,
        "run_dir": run and str(run.path),
        **{key: sum(each[key] for each in parts) for key in ("timesteps", "updates")},
        "train_s": train_s,
        "steps_per_s": sum(each["steps_per_s"] for each in parts),
        "backend": "+".join(dict.fromkeys(each["backend"] for each in parts)),
        "mean_return": mean_of(each["mean_return"] for each in parts),
        **training.settings.objective.fields(),
        **{
            key: mean_metrics([each.get(key, {}) for each in parts])
            for key in _MEANS
            if key in parts[0]
        },
        **{key: parts[0][key] for key in ("episodes", "final_seed") if key in parts[0]},
        **shared,
        "agents": summaries,
    }
    if run is not None:
        run.write_summary(whole)
    return whole


def mean_of(values: Iterable[float | None]) -> float | None:
    """The mean of those that are known, if any is."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
