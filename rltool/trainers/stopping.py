"""What ends a run before its timesteps are used up: a signal, or a rule."""

import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from rltool.stdio import drop_stalled_output
from rltool.trainers.agent_tracker import AgentTracker
from rltool.trainers.meters import Clock
from rltool.trainers.settings import TrainerSettings

# SIGUSR2 is submitit's, which requeues the job.
_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP")
_SECONDS_TO_FINISH = 0.5  # for the rollout or the evaluation that is under way


class CutShort(Exception):
    """Leaves a rollout or an evaluation between two steps, to save."""


class Signals:
    """Notes a signal in `caught`, for the loop to act on where the run's state is whole."""

    caught = 0

    def __enter__(self) -> Self:
        self._has_seen_ctrl_c = False
        is_main = threading.current_thread() is threading.main_thread()  # no other may set any
        heeded = filter(_is_heeded, signal.Signals) if is_main else ()
        self._before = {each: signal.signal(each, self._note) for each in heeded}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self.caught = 0

    def cut_if_late(self) -> None:
        """Raises `CutShort` once a signal has waited long enough. Schedulers soon kill."""
        if self.caught and time.monotonic() >= self._deadline:
            raise CutShort

    def _note(self, number: int, frame: Any) -> None:
        if number == signal.SIGINT and self._has_seen_ctrl_c:
            raise KeyboardInterrupt
        if not self.caught:
            self._deadline = time.monotonic() + _SECONDS_TO_FINISH
        self.caught = number
        drop_stalled_output()
        if number == signal.SIGINT:
            self._has_seen_ctrl_c = True
            with suppress(OSError):  # not through a stream, which the signal may have interrupted
                os.write(2, b"\nStopping and saving. Another Ctrl-C quits at once.\n")


def _is_heeded(number: signal.Signals) -> bool:
    is_under_nohup = number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
    return number.name in _NAMES and not is_under_nohup


def met_rule(
    settings: TrainerSettings, trackers: Sequence[AgentTracker], clock: Clock
) -> str | None:
    """Why the run is to stop, if it is. Of several agents, every one must meet the rule."""
    target, patience = settings.target_return, settings.patience_evals
    if target is not None and all(
        each.evaluation and each.evaluation.mean_return >= target for each in trackers
    ):
        return f"the evaluation reached trainer.target_return={target:g}"
    if patience and all(each.evaluations_since_best >= patience for each in trackers):
        return f"there was no better evaluation within trainer.patience_evals={patience}"
    if settings.time_limit_s and clock.elapsed_s >= settings.time_limit_s:
        return f"the time reached trainer.time_limit_s={settings.time_limit_s:g}"
    return None
