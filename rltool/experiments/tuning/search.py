"""What a worker does: trials until the study is full, and then the finals on fresh seeds."""

import gc
import itertools
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from rltool.experiments.outcomes import RunOutcome
from rltool.experiments.tuning.plan import Plan
from rltool.experiments.tuning.study import Study
from rltool.experiments.tuning.ties import note_on_ties
from rltool.runs import RunDirectory
from rltool.storage.endings import failure_fields
from rltool.trainers import Progress, Watcher, train

_SECONDS_BETWEEN_LOOKS = 0.2
_FAILURES_TO_GIVE_UP = 3
_TIES_TO_WARN_OF = 5


class Listener(Protocol):
    """Each worker has a pickled copy."""

    def started(self, plan: Plan, ended_trials: int) -> None: ...

    def progressed(self, name: str, progress: Progress) -> None: ...

    def ended(self, name: str, outcome: RunOutcome, values: dict[str, str]) -> None: ...


@dataclass
class Finalist:
    name: str
    values: dict[str, str]
    config: dict[str, Any]
    search_score: float | None = None
    summaries: dict[int, dict[str, Any]] = field(default_factory=dict)  # by fresh seed

    @property
    def outcomes(self) -> list[RunOutcome]:
        """On the final episodes, by seed. They are reported, and choose nothing."""
        return [RunOutcome.of(self.summaries[seed]) for seed in sorted(self.summaries)]

    @property
    def score(self) -> float | None:
        return _mean_score(self.outcomes)

    @property
    def selection_score(self) -> float | None:
        """What the winner is chosen by: the same runs, on their selection episodes."""
        return _mean_score([*map(RunOutcome.for_choosing, self.summaries.values())])

    @property
    def failures(self) -> list[RunOutcome]:
        """One for each run that lacks a score. Settings that diverge now and then do not win."""
        pairs = (
            (RunOutcome.for_choosing(run), RunOutcome.of(run)) for run in self.summaries.values()
        )
        lost = ([outcome for outcome in pair if outcome.score is None] for pair in pairs)
        return [outcomes[0] for outcomes in lost if outcomes]


def _mean_score(outcomes: list[RunOutcome]) -> float | None:
    scores = [outcome.score for outcome in outcomes if outcome.score is not None]
    return fmean(scores) if len(scores) == len(outcomes) else None


class Search(Watcher):
    def __init__(
        self, plan: Plan, listener: Listener, is_dismissed: Callable[[], bool] = lambda: False
    ) -> None:
        self.study = Study(plan)
        self._plan, self._listener, self._is_dismissed = plan, listener, is_dismissed
        self._run_name = ""

    def run(self) -> list[Finalist]:
        """The best trials and the starting config, once the workers have run them all."""
        while True:
            with self.study.next_trial() as trial:
                if trial is not None:
                    self._run_trial(trial)
                elif self.study.is_running():
                    self._wait()
                else:
                    break
        finalists = self._finalists()
        while pending := [
            (finalist, seed)
            for finalist, seed in itertools.product(finalists, self._plan.fresh_seeds)
            if seed not in finalist.summaries
        ]:
            were_free = [self._run_final(finalist, seed) for finalist, seed in pending]
            if not any(were_free):
                self._wait()
        return finalists

    def progressed(self, progress: Progress) -> None:
        if self._is_dismissed():
            signal.raise_signal(signal.SIGTERM)  # on which the trainer saves, and stops
        self._listener.progressed(self._run_name, progress)

    def _run_trial(self, trial: Any) -> None:
        values, error = self.study.values_of(trial), None
        try:
            outcome = self._score(trial, self._plan.config_with(values))
        except Exception as caught:
            outcome, error = RunOutcome.of_exception(caught), caught
        self.study.record(trial, outcome)
        self._listener.ended(f"trial-{trial.number}", outcome, values)
        statuses = self.study.statuses()
        is_early = len(statuses) == _TIES_TO_WARN_OF < self._plan.settings.trials
        if is_early and (note := note_on_ties(self._plan, self.study)):
            logging.getLogger("rltool").warning("%s", note)
        # Where nothing ever works, the cause is not in the values that were drawn.
        if error and len(statuses) >= _FAILURES_TO_GIVE_UP and {*statuses} == {"failed"}:
            raise error

    def _score(self, trial: Any, config: dict[str, Any]) -> RunOutcome:
        """Pruning waits for a run's end, since a slow start says little about the final return."""
        scores, seeds = [], self._plan.search_seeds
        for seed in seeds:
            folder = self._folder("trials", f"trial-{trial.number}", seed)
            summary = _earlier_summary(folder) or self._train(config, seed, folder)
            outcome = RunOutcome.for_choosing(summary)
            if outcome.score is None:
                return outcome
            scores.append(outcome.score)
            self.study.report(trial, len(scores), fmean(scores))
            if len(scores) < len(seeds) and trial.should_prune():
                return RunOutcome(
                    fmean(scores), "pruned", f"after {len(scores)} of {len(seeds)} seeds"
                )
        return RunOutcome(fmean(scores))

    def _finalists(self) -> list[Finalist]:
        plan = self._plan
        finalists: list[Finalist] = []
        for trial in self.study.best_trials():
            if len(finalists) == plan.settings.finalists:
                break
            values = self.study.values_of(trial)
            if all(values != each.values for each in finalists):
                config = plan.config_with(values)
                finalists.append(Finalist(f"trial-{trial.number}", values, config, trial.value))
        start = Finalist("start", {}, plan.start)
        for twin in [each for each in finalists if each.config == plan.start]:
            start.search_score = twin.search_score
            finalists.remove(twin)
        return [*finalists, start]

    def _run_final(self, finalist: Finalist, seed: int) -> bool:
        """False if another worker is at it."""
        with self.study.reserved(f"final-{finalist.name}-{seed}") as is_mine:
            if is_mine:
                folder = self._folder("finals", finalist.name, seed)
                if (summary := _earlier_summary(folder)) is None:
                    try:
                        summary = self._train(finalist.config, seed, folder)
                    except Exception as error:
                        summary = failure_fields(error)
                    outcome = RunOutcome.of(summary)
                    self._listener.ended(f"{finalist.name} on fresh seed {seed}", outcome, {})
                finalist.summaries[seed] = summary
        return is_mine

    def _folder(self, stage: str, name: str, seed: int) -> Path:
        return self._plan.directory / stage / name / f"seed-{seed}"

    def _train(self, config: dict[str, Any], seed: int, folder: Path) -> dict[str, Any]:
        self._leave_if_dismissed()
        self._run_name = f"{folder.parent.name}, seed {seed}"
        gc.collect()  # the last run's agent, whose memory can be most of the machine's
        summary = train(config | {"seed": seed, "run_dir": str(folder), "resume": "auto"}, self)
        if summary["status"] == "interrupted":
            raise KeyboardInterrupt
        return summary

    def _wait(self) -> None:
        self._leave_if_dismissed()
        time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _leave_if_dismissed(self) -> None:
        if self._is_dismissed():
            raise KeyboardInterrupt


def _earlier_summary(folder: Path) -> dict[str, Any] | None:
    """None for a run that was cut short, which goes on. One that failed would only fail again."""
    summary = RunDirectory.read_summary(folder)
    return None if RunOutcome.of(summary).status == "unfinished" else summary
