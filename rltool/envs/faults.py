"""Which copy of an env raised, hangs or died. It is read from the stack: good steps pay nothing."""

import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rltool.errors import UsageError

T = TypeVar("T")

# Where this process waits for a worker, so that its own stack tells nothing about a hang.
_WAITING_MODULES = ("rltool.envs.workers.channel", "rltool.envs.adapters.async_vector")
UNKNOWN_COPY = "the env"  # what `culprit` names where it finds no copy
PATIENCE_S = 5  # with a worker that should be ending
_ADVICE = {
    "SIGKILL": "The system does that when memory runs out: try a smaller env.num_envs.",
    "SIGSEGV": "Compiled code in the env crashed. PYTHONFAULTHANDLER=1 shows where.",
}


class WorkerTraceback(Exception):
    """Carries a worker's traceback, which Python then prints first, as the error's cause."""


class Overdue(BaseException):
    """Not an Exception, so that an env's own `except Exception` lets it pass."""


def name_step(steps: int) -> str:
    return f"at step {steps}" if steps else "after reset"


def call_within(seconds: float, function: Callable[..., T], *args: Any) -> T:
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        raise UsageError(
            "env.step_timeout_s needs a timer signal, which only the main thread on Linux or "
            "macOS has. Leave the setting out."
        )
    alarm = _Alarm(min(seconds, 1e8))  # more would overflow
    on_continue = signal.signal(signal.SIGCONT, alarm.note_suspension)
    on_alarm = signal.signal(signal.SIGALRM, alarm.ring)
    timer = signal.setitimer(signal.ITIMER_REAL, alarm.seconds)
    try:
        return function(*args)
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, on_alarm)
        signal.signal(signal.SIGCONT, on_continue)


class _Alarm:
    """The timer runs on while the process is suspended, so such a step gets its time again."""

    _was_suspended = _is_ringing = False

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def note_suspension(self, *_: object) -> None:
        self._was_suspended = True

    def ring(self, *_: object) -> None:
        if self._is_ringing:
            return
        # On waking, SIGCONT's handler is queued behind this one. Another signal runs the queue.
        self._is_ringing = True
        time.sleep(0.02)  # SIGCONT may have gone to a thread that has yet to wake
        signal.raise_signal(signal.SIGALRM)
        self._is_ringing = False
        if not self._was_suspended:
            raise Overdue
        self._was_suspended = False
        signal.setitimer(signal.ITIMER_REAL, self.seconds)


def explain_overdue(error: Overdue, who: str, when: str, seconds: float) -> UsageError:
    frames = traceback.extract_tb(error.__traceback__)[:-1]  # the last is the signal's handler
    modules = (each.f_globals.get("__name__") for each, _ in traceback.walk_tb(error.__traceback__))
    is_in_worker = any(module in _WAITING_MODULES for module in modules)
    place = "" if is_in_worker else f" It was in {frames[-1].filename}, line {frames[-1].lineno}."
    return UsageError(
        f"There was no answer from {who} {when} within {seconds:g} s.{place}\n"
        "Look for an endless loop or wait in the env, or raise env.step_timeout_s."
    )


def explain_death(process: Any, who: str, when: str) -> UsageError:
    process.join(PATIENCE_S)
    status = process.exitcode or 0
    end, advice = f"exited with status {status}", "Look for a call of exit in the env."
    if status < 0:
        names = {number.value: number.name for number in signal.Signals}
        name = names.get(-status, f"signal {-status}")
        end = f"was killed by {name}"
        advice = _ADVICE.get(name, "Something outside rltool stopped it, or the env crashed.")
    return UsageError(f"The worker of {who} {end} {when}.\n{advice}")


def culprit(error: BaseException, copies: Sequence[Any], first_row: int = 0) -> str:
    """Names the copy, one object for each row, in whose method the error arose."""
    rows = {id(copy): row for row, copy in enumerate(copies, first_row)}
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (row := rows.get(id(frame.f_locals.get("self")))) is not None:
            return f"env {row}"
    return UNKNOWN_COPY
