"""What every launcher does, and the one that needs no other process."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from rltool.errors import UsageError
from rltool.experiments.outcomes import RunOutcome

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Ending:
    outcome: RunOutcome
    summary: dict[str, Any] = field(default_factory=dict)
    error: str = ""  # in full, as a single run would print it
    is_refusal: bool = False

    @property
    def is_interruption(self) -> bool:
        return self.outcome.status == "unfinished"


INTERRUPTION = Ending(RunOutcome(None, "unfinished"))

Tasks = Mapping[int, Callable[[], Ending]]  # by job; each can be pickled, and raises nothing


class Listener(Protocol):
    def ended(self, index: int, ending: Ending) -> None: ...

    def waited(self) -> None:
        """Called now and then while jobs run in other processes."""


class Launcher:
    runs_here = True

    def run(self, tasks: Tasks, directory: Path, listener: Listener) -> None:
        """Returns, or raises KeyboardInterrupt, without a word on jobs that did not start."""
        for index, task in tasks.items():
            ending = task()
            listener.ended(index, ending)
            if ending.is_interruption:
                return

    def use_each_process_once(self) -> None:
        raise UsageError(
            "This simulator starts only once in a process, so each job needs its own. Add"
            " hydra/launcher=joblib hydra.launcher.n_jobs=1."
        )

    def spread_over_gpus(self, configs: list[dict[str, Any]]) -> None:
        """Only for jobs that run side by side, with no scheduler to hand out the GPUs."""

    def close(self) -> None:
        """Leaves no process behind."""


@contextmanager
def threads_limited(threads: int) -> Iterator[None]:
    """Limits the processes that start meanwhile. A lower limit of the user's own stays."""
    before = {name: os.environ[name] for name in _THREAD_LIMITS if name in os.environ}
    limit = min([max(1, threads), *(int(text) for text in before.values() if text.isdecimal())])
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(limit)))
    try:
        yield
    finally:
        for name in _THREAD_LIMITS:
            del os.environ[name]
        os.environ.update(before)
