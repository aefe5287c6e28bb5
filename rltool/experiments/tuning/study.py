"""Optuna's study in a folder that several processes share, and any of them may be killed."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from rltool.errors import UsageError
from rltool.experiments.outcomes import RunOutcome
from rltool.experiments.tuning.plan import Plan

_JOURNAL, _LOCKS, _NAME = "study.journal", ".locks", "rltool"
_TRIALS_BEFORE_PRUNING = 4
# The sampler learns to avoid what was pruned, and learns nothing from what failed.
_STATES = {
    "completed": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


class Study:
    """A worker holds a lock on what it is doing. The system frees the locks of a killed process,
    so a running trial whose lock is free has been abandoned, and is taken up again.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            self._claim_directory()
            with self._lock("study"):
                self._open()
        except OSError as error:
            raise UsageError(
                f"Cannot write to {plan.directory}: {error.strerror}. Choose another study=DIR."
            ) from None

    @contextmanager
    def reserved(self, name: str) -> Iterator[bool]:
        """Whether no other worker has this piece of work. If so, none takes it meanwhile."""
        lock = self._lock(name)
        try:
            yield _acquired(lock)
        finally:
            lock.release()

    @contextmanager
    def next_trial(self) -> Iterator[Any]:
        """An abandoned trial, or else a new one; or None if there is neither to take."""
        with self._lock("study"):
            trial, lock = self._abandoned_trial() or self._new_trial() or (None, None)
        try:
            yield trial
        finally:
            if lock:
                lock.release()

    def values_of(self, trial: Any) -> dict[str, str]:
        space = self._plan.space
        return {key: dimension.typed(trial.params[key]) for key, dimension in space.items()}

    def report(self, trial: Any, seeds: int, score: float) -> None:
        # A trial that was taken up again repeats itself, and Optuna rightly keeps the first.
        with warnings.catch_warnings(category=UserWarning, action="ignore"):
            trial.report(score, seeds)

    def record(self, trial: Any, outcome: RunOutcome) -> None:
        trial.set_user_attr("status", outcome.status)
        trial.set_user_attr("cause", outcome.cause)
        score = outcome.score if outcome.status == "completed" else None
        self._study.tell(trial, score, _STATES[outcome.status])

    def is_running(self) -> bool:
        return bool(self._trials(TrialState.RUNNING))

    def statuses(self) -> list[str]:
        return [trial.user_attrs["status"] for trial in self._trials(*_STATES.values())]

    def best_trials(self) -> list[Any]:
        merit = self._plan.objective.merit
        return sorted(self._trials(TrialState.COMPLETE), key=lambda trial: -merit(trial.value))

    def _trials(self, *states: Any) -> list[Any]:
        return list(self._study.get_trials(deepcopy=False, states=states))

    def _lock(self, name: str) -> Any:
        return FileLock(self._plan.directory / _LOCKS / name)

    def _claim_directory(self) -> None:
        directory = self._plan.directory
        directory.mkdir(parents=True, exist_ok=True)
        names = {entry.name for entry in directory.iterdir()}
        if names - {_LOCKS} and _JOURNAL not in names:
            raise UsageError(f"{directory} holds other files, and no study. Choose another study=.")
        (directory / _LOCKS).mkdir(exist_ok=True)

    def _open(self) -> None:
        journal, lock = self._plan.directory / _JOURNAL, self._lock("journal")
        # Optuna's own lock is a file that outlives a kill, and then stalls everyone.
        backend = JournalFileBackend(str(journal), lock)
        with lock:  # half a line, from a kill or a full disk, would spoil the next one
            os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)
        try:
            self._storage = JournalStorage(backend)
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{journal} is damaged. Start again with another study=DIR.") from None
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=_NAME,
            direction="maximize" if self._plan.objective.goal == "max" else "minimize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING),
            load_if_exists=True,
        )
        now = self._plan.identity()
        if (before := self._study.user_attrs.get("identity")) is None:
            self._study.set_user_attr("identity", before := now)
        for key in before | now:
            if (old := before.get(key, "null")) != (new := now.get(key, "null")):
                raise UsageError(
                    f"{self._plan.directory} holds a study with {key}={old}, and this has {new}.\n"
                    "To go on with it, repeat its command. For a new one, choose another study=DIR."
                )

    def _abandoned_trial(self) -> tuple[Any, Any] | None:
        for running in self._trials(TrialState.RUNNING):
            if _acquired(lock := self._lock(f"trial-{running.number}")):
                # Its worker may have finished it since the list was made.
                if any(each.number == running.number for each in self._trials(TrialState.RUNNING)):
                    study_id = self._storage.get_study_id_from_name(_NAME)
                    id_of = self._storage.get_trial_id_from_study_id_trial_number
                    trial = optuna.Trial(self._study, id_of(study_id, running.number))
                    if trial.params.keys() == self._plan.space.keys():
                        return trial, lock
                    self.record(
                        trial, RunOutcome(None, "failed", "killed while its values were drawn")
                    )
                lock.release()
        return None

    def _new_trial(self) -> tuple[Any, Any] | None:
        plan = self._plan
        number = len(self._trials(TrialState.RUNNING, *_STATES.values()))
        if number >= plan.settings.trials:
            return None
        if number == 0:  # a good start should not have to be found again
            values = plan.starting_values
            known = {key: each.parameter_for(values[key]) for key, each in plan.space.items()}
            known = {key: value for key, value in known.items() if value is not None}
            self._study.enqueue_trial(known, skip_if_exists=True)
        with warnings.catch_warnings(
            category=optuna.exceptions.ExperimentalWarning, action="ignore"
        ):
            # Seeded for each trial, so that an interruption changes nothing and workers differ.
            self._study.sampler = optuna.samplers.TPESampler(
                seed=hash((plan.start["seed"], number)) % 2**32,
                multivariate=True,
                constant_liar=True,
            )
        trial = self._study.ask({key: each.distribution() for key, each in plan.space.items()})
        lock = self._lock(f"trial-{trial.number}")
        lock.acquire()
        return trial, lock


def _acquired(lock: Any) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True
