"""What a run shows to whoever is watching it: its progress, and the env itself."""

from dataclasses import dataclass, field
from typing import Any

from rltool.metrics import LENGTH, RETURN, SUCCESS, mean_metrics
from rltool.trainers.evaluation.run_evaluator import render
from rltool.trainers.hooks import Hook
from rltool.trainers.summary import mean_of
from rltool.trainers.training import Training

_USUAL_METRICS_SHOWN = 3


@dataclass(frozen=True)
class Progress:
    """How far a run is, as a `Watcher` is told."""

    timesteps: int
    steps_per_s: float
    recent_return: float | None  # This is the mean of the latest training episodes.
    evaluation_return: float | None  # This is the mean of the latest evaluation.
    # These two are the same for a few other metrics, first those that the settings name.
    recent_metrics: dict[str, float] = field(default_factory=dict)
    evaluation_metrics: dict[str, float] = field(default_factory=dict)


class Watcher:
    """Ignores everything; the command line's displays override it."""

    unit = "steps"  # or "updates", which is set before `started` for an offline agent

    def started(self, parts: dict[str, str], timesteps: int) -> None:
        """Training begins. `parts` says in a line each what was built: env, agent, model..."""

    def progressed(self, progress: Progress) -> None:
        """Called several times a second at most, and once at the end."""


class ProgressReports(Hook):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def on_progress(self, training: Training) -> None:
        trackers = training.trackers
        speed = sum(each.steps_per_s(training.clock.train_s) for each in trackers)
        recent = mean_of(each.averages.recent_return for each in trackers)
        evaluated = mean_of(each.evaluation.mean_return for each in trackers if each.evaluation)
        means = (
            mean_metrics([each.metric_means.recent for each in trackers]),
            mean_metrics([each.evaluated_metrics for each in trackers]),
        )
        names = _worth_showing(trackers[0].named_metrics, means[0] | means[1])
        shown = ({name: each[name] for name in names if name in each} for each in means)
        self._watcher.progressed(Progress(training.timesteps, speed, recent, evaluated, *shown))


def _worth_showing(named: list[str], given: dict[str, float]) -> list[str]:
    """An env may give dozens of numbers, which are all in the curves."""
    named = [name for name in dict.fromkeys([*named, SUCCESS]) if name in given and name != RETURN]
    others = [name for name in given if name not in (*named, RETURN, LENGTH)]
    return named + others[: max(0, _USUAL_METRICS_SHOWN - len(named))]


class Rendering(Hook):
    def after_step(self, training: Training, step: Any) -> None:
        render(training.env)
