"""`hydra/launcher=joblib`: a few long-lived processes, each taking one job after another."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import Pipe, active_children, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from joblib import cpu_count, effective_n_jobs
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend import resource_tracker as loky_tracker

from rltool.errors import UsageError
from rltool.experiments.gpus import gpus_in_turn, keep_to_gpu
from rltool.experiments.outcomes import RunOutcome
from rltool.experiments.sweeping.launcher import (
    INTERRUPTION,
    Ending,
    Launcher,
    Listener,
    Tasks,
    threads_limited,
)
from rltool.experiments.termination import terminate_own_process

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_FOR_AN_ORPHAN_TO_SAVE = 30.0
_STOP, _RELEASE = "save and stop the job", "the line may now close"


class ProcessPoolLauncher(Launcher):
    """They start at once, and load torch while the main process does the same to check the jobs."""

    runs_here = False

    def __init__(self, settings: Mapping[str, Any], jobs: int) -> None:
        wanted = settings["n_jobs"]
        if type(wanted) is not int or wanted == 0:
            raise UsageError(
                f"hydra.launcher.n_jobs cannot be {wanted!r}. Give a number of processes, or -1"
                " for one on each core."
            )
        count = min(effective_n_jobs(wanted), jobs)
        self._reuses, self._is_stopping = True, False
        self._threads = cpu_count() // count
        # These helpers outlast Ctrl-C by themselves, and would undo a worker's deafness to it if
        # they started with the worker.
        if hasattr(signal, "SIGHUP"):  # Windows has none, and cannot start the first helper
            with _inheriting_deafness_to(signal.SIGHUP):
                resource_tracker.ensure_running()
                loky_tracker.ensure_running()
        self._gpus: list[str | None] = [None] * count
        self._workers = [_Worker(self._threads) for _ in range(count)]

    def run(self, tasks: Tasks, directory: Path, listener: Listener) -> None:
        heeded = [signal.SIGTERM]
        # Under nohup it is ignored.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            heeded.append(signal.SIGHUP)
        before = {number: signal.signal(number, self._stop) for number in heeded}
        try:
            self._work_through(dict(tasks), listener)
        except KeyboardInterrupt:
            self._is_stopping = True
            for worker in self._workers:
                worker.interrupt()
            self._work_through({}, listener)  # they save, unless a second Ctrl-C cuts that short
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def use_each_process_once(self) -> None:
        self._reuses = False

    def spread_over_gpus(self, configs: list[dict[str, Any]]) -> None:
        self._gpus = gpus_in_turn(len(self._workers), configs)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _stop(self, *_: object) -> None:
        """Acts once, since a closing terminal's second hangup must not cut the saves short."""
        if not self._is_stopping:
            self._is_stopping = True
            raise KeyboardInterrupt

    def _work_through(self, queue: dict[int, Any], listener: Listener) -> None:
        workers = self._workers
        while queue or any(worker.index is not None for worker in workers):
            awaited = [each.future for each in workers if queue or each.index is not None]
            wait(awaited, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
            for place, worker in enumerate(workers):
                if not worker.future.done():
                    continue
                if was_used := worker.index is not None:
                    listener.ended(*worker.collect())
                if not queue:
                    continue
                index = next(iter(queue))
                is_usable = self._reuses or not was_used
                if is_usable and worker.took(index, queue[index], self._gpus[place]):
                    del queue[index]
                else:
                    worker.close()
                    workers[place] = _Worker(self._threads)
            listener.waited()


class _Worker:
    """A pool of one, since a process that dies takes its whole pool with it."""

    def __init__(self, threads: int) -> None:
        self.index: int | None = None  # of the job in hand
        self._is_interrupted = False
        self._process: BaseProcess | None = None
        # Not a signal, which on Windows would end the process before its job could save.
        self._far_end, self._line = Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(1, initializer=_start_heeding, initargs=(self._far_end,))
        # The process hears of a Ctrl-C once, through `interrupt`.
        with _inheriting_deafness_to(signal.SIGINT), threads_limited(threads):
            self._pid: Future[int] = self._pool.submit(_prepare)
        self.future: Future[Any] = self._pid

    def took(self, index: int, task: Any, gpu: str | None) -> bool:
        """False if the process has died."""
        pid = self._pid.result()  # if it could not even start, neither would another
        self._process = next((each for each in active_children() if each.pid == pid), None)
        try:
            self.future, self.index = self._pool.submit(_run_on, gpu, task), index
        except BrokenExecutor:
            return False
        return True

    def collect(self) -> tuple[int, Ending]:
        assert self.index is not None
        index, self.index = self.index, None
        try:
            return index, self.future.result()
        except BrokenExecutor:
            if self._is_interrupted:
                return index, INTERRUPTION
            code = self._process.exitcode if self._process else None
            how = "" if code is None else f" with {_name_of_exit(code)}({code})"
            cause = f"its process died{how}, as when native code crashes or memory runs out"
            return index, Ending(RunOutcome(None, "failed", cause))

    def interrupt(self) -> None:
        self._is_interrupted = True
        if self.index is not None and not self.future.done():
            self._line.send(_STOP)

    def close(self) -> None:
        is_busy = not self.future.done()
        self._line.send(_RELEASE)
        self._pool.shutdown(wait=is_busy, kill_workers=is_busy)


def _name_of_exit(code: int) -> str:
    """A process that a signal ended has the signal's number, negated."""
    return next((each.name for each in signal.Signals if each == -code), "EXIT")


@contextmanager
def _inheriting_deafness_to(number: signal.Signals) -> Iterator[None]:
    """A process that starts meanwhile never gets that signal, except on Windows."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _prepare() -> int:
    import_module("rltool.trainers")
    return os.getpid()


def _run_on(gpu: str | None, task: Callable[[], Ending]) -> Ending:
    keep_to_gpu(gpu)
    return task()


def _start_heeding(line: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # where no deafness was inherited
    threading.Thread(target=_heed, args=(line,), daemon=True).start()


def _heed(line: Connection) -> None:
    """On SIGTERM a job saves, and an idle process ends."""
    try:
        while line.recv() == _STOP:
            terminate_own_process()
    except (EOFError, BrokenPipeError):  # a sweep that was killed must not leave jobs running
        terminate_own_process()
        time.sleep(_SECONDS_FOR_AN_ORPHAN_TO_SAVE)
        os._exit(1)
