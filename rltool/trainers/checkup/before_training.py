"""Compares two copies of a user's env before training, in a fork that the run never feels."""

import gc
import logging
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Any, NoReturn

from rltool.envs.adapters.serial import SerialEnvs
from rltool.trainers.checkup.twins import Mismatch, compare_copies

_STEPS, _SECONDS_FOR_A_PLAY, _SECONDS_IN_ALL = 40, 0.02, 1.0
_STATUS_OF = {Mismatch.DISTURB: 101, Mismatch.DIFFER: 102}
_WARNINGS = {
    Mismatch.DISTURB: "The env's copies disturb each other: one plays differently while another "
    "is stepped. `rltool check` finds the setting that keeps them apart.",
    Mismatch.DIFFER: "The env's copies differ though equally seeded, so training and evaluation "
    "play different tasks. `rltool check` gives the remedy.",
}
# Python's audit events for what could be felt outside the process, though it can open nothing.
_REACHING_OUT = ("os.", "shutil.", "subprocess.")


def warn_of_mismatched_copies(env: Any, evaluation_env: Any) -> None:
    """It says nothing where it cannot tell at once. `rltool check` is the thorough way."""
    batches = [env] if evaluation_env is env else [env, evaluation_env]
    if sys.platform != "linux" or not all(type(each) is SerialEnvs for each in batches):
        return
    copies = [copy for each in batches for copy in each.envs]
    if len(copies) < 2 or _is_gymnasiums_own(copies[0]) or _shares_memory():
        return
    # Python warns of forks beside threads, which may hang. This one has a time limit.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            child = os.fork()
        except OSError:
            return
    if not child:
        _compare_and_exit(env, copies[:2])
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for mismatch, text in _WARNINGS.items():
        if status == _STATUS_OF[mismatch]:
            logging.getLogger("rltool").warning(text)


def _is_gymnasiums_own(copy: Any) -> bool:
    return type(copy.unwrapped).__module__.startswith("gymnasium.")


def _shares_memory() -> bool:
    """What a fork wrote there would reach the run."""
    maps = Path("/proc/self/maps")
    return not maps.exists() or b" rw-s " in maps.read_bytes()


def _compare_and_exit(env: SerialEnvs, copies: list[Any]) -> NoReturn:
    status = 0
    try:
        _cut_off()
        first, second = (SerialEnvs([copy]) for copy in copies)
        for each in (first, second):
            each.actions, each.detects_masks = env.actions, env.detects_masks
        if mismatch := compare_copies(first, second, 0, _STEPS, _SECONDS_FOR_A_PLAY):
            status = _STATUS_OF[mismatch]
    finally:
        os._exit(status)


def _cut_off() -> None:
    """From here on the process has no file or connection, and can open none."""
    import resource  # Windows has none

    gc.disable()  # the run's garbage is not for this process to finalize
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, _SECONDS_IN_ALL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for each in Path("/proc/self/fd").iterdir():
        os.dup2(nowhere, int(each.name))
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    sys.addaudithook(_end_before_reaching_out)


def _end_before_reaching_out(event: str, arguments: tuple[Any, ...]) -> None:
    if event.startswith(_REACHING_OUT):
        os._exit(0)
