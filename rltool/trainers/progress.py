"""What a run shows to whoever is watching it: its progress, and the env itself."""

from dataclasses import dataclass
from typing import Any

from rltool.trainers.evaluation.run_evaluator import render
from rltool.trainers.hooks import Hook
from rltool.trainers.summary import mean_of
from rltool.trainers.training import Training


@dataclass(frozen=True)
class Progress:
    timesteps: int
    steps_per_s: float
    recent_return: float | None  # This is the mean of the latest training episodes.
    evaluation_return: float | None  # This is the mean of the latest evaluation.


class Watcher:
    """Ignores everything; the command line's displays override it."""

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
        self._watcher.progressed(Progress(training.timesteps, speed, recent, evaluated))


class Rendering(Hook):
    def after_step(self, training: Training, step: Any) -> None:
        render(training.env)
