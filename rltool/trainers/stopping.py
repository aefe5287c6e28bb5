"""What ends a run before its timesteps are used up: a signal, or a rule."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any, Self

from rltool.metrics import RETURN, printable
from rltool.rollouts.loop import CutShort, Deadline
from rltool.stdio import drop_stalled_output
from rltool.trainers.hooks import Hook, Stop
from rltool.trainers.training import Training

# SIGUSR2 is left to submitit, which requeues the job on it.
_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP")
# After a signal, the rollout or the evaluation that is under way has this long to finish.
_SECONDS_TO_FINISH = 0.5


class Signals:
    """Notes a signal in `caught`, for the loop to act on once the run can be saved."""

    def __init__(self) -> None:
        self.caught, self.deadline = 0, Deadline()

    def __enter__(self) -> Self:
        self._has_seen_ctrl_c = False
        # Python lets only the main thread set handlers.
        is_main = threading.current_thread() is threading.main_thread()
        heeded = filter(_is_heeded, signal.Signals) if is_main else ()
        self._before = {each: signal.signal(each, self._note) for each in heeded}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self.caught, self.deadline.at = 0, None

    def cut_if_late(self) -> None:
        """Raises `CutShort` once a signal has waited too long, since a kill may follow it."""
        if self.deadline.has_passed():
            raise CutShort

    def _note(self, number: int, frame: Any) -> None:
        if number == signal.SIGINT and self._has_seen_ctrl_c:
            raise KeyboardInterrupt
        if not self.caught:
            self.deadline.at = time.monotonic() + _SECONDS_TO_FINISH
        self.caught = number
        drop_stalled_output()
        if number == signal.SIGINT:
            self._has_seen_ctrl_c = True
            # This bypasses sys.stderr, which the signal may have interrupted in a write.
            with suppress(OSError):
                os.write(2, b"\nStopping and saving. Another Ctrl-C quits at once.\n")


def _is_heeded(number: signal.Signals) -> bool:
    is_under_nohup = number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
    return number.name in _NAMES and not is_under_nohup


class StopRules(Hook):
    """Stops the run as its settings ask. Of several agents, every one must meet the rule."""

    def wants_stop(self, training: Training) -> Stop | None:
        settings, trackers = training.settings, training.trackers
        target, patience = settings.target_return, settings.patience_evals
        whose = "" if settings.metric == RETURN else f"'s {printable(settings.metric)}"
        if target is not None and all(
            each.objective.reaches(each.evaluated_value, target) for each in trackers
        ):
            rule = "trainer.target_return"
            return Stop(f"the evaluation{whose} reached {rule}={target:g}", rule)
        if patience and all(each.evaluations_since_best >= patience for each in trackers):
            rule = "trainer.patience_evals"
            return Stop(f"there was no better evaluation within {rule}={patience}", rule)
        if settings.time_limit_s and training.clock.elapsed_s >= settings.time_limit_s:
            rule = "trainer.time_limit_s"
            return Stop(f"the time reached {rule}={settings.time_limit_s:g}", rule)
        return None
