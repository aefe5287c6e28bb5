"""The parent's handle on a process that steps some of the copies."""

import gc
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any

import numpy as np

from rltool.envs.faults import PATIENCE_S, WorkerTraceback, explain_death
from rltool.envs.snapshots import NoSnapshot
from rltool.envs.workers.channel import Bell, SharedArrays
from rltool.envs.workers.in_worker import HAS_ANSWER, STEP, Maker, serve, words_in
from rltool.errors import UsageError
from rltool.seeding import derive_seed


class Worker:
    """Owes an answer to its start, and then to each request."""

    def __init__(
        self,
        context: Any,
        makers: Sequence[Maker],
        rows: range,
        shared: SharedArrays,
        when: Callable[[], str],
        spins: bool,
    ) -> None:
        self.rows, self._when = rows, when
        self._name = f"env {rows[0]}" if len(rows) == 1 else f"envs {rows[0]} to {rows[-1]}"
        self._asked, self._answered = Bell(context, spins), Bell(context, spins)
        self._words = words_in(shared, rows)
        self._pipe, far_end = context.Pipe()
        # From the state of NumPy's global stream, which a run has seeded, and without moving it.
        seed = derive_seed(int(np.random.get_state()[1][0]), "worker", rows.start)  # type: ignore[index]
        line = far_end, self._asked, self._answered
        self._process = context.Process(target=serve, args=(makers, rows, seed, shared, *line))
        self._owes_answer = True
        self._blamed: tuple[BaseException | None, str] = (None, "")
        # A forked worker must not collect the parent's garbage: finalizing a native object whose
        # threads stayed behind can crash it.
        gc.freeze()
        try:
            self._process.start()
        finally:
            gc.unfreeze()
        far_end.close()
        self._kill = Finalize(self, _kill, [self._process], exitpriority=0)

    def ask_to_step(self, number: int) -> None:
        if self._owes_answer:  # an error in another copy cut the last step short
            with suppress(Exception):
                self.answer()
        self._words[STEP], self._owes_answer = number, True
        self._asked.ring()

    def ask(self, method: str, *arguments: Any) -> None:
        self.ask_to_step(0)
        with suppress(OSError):  # the answer tells how it died
            self._pipe.send((method, arguments))

    def answer(self) -> Any:
        try:
            if not self._answered.wait(self._process.is_alive):
                raise EOFError
            message = self._pipe.recv_bytes() if self._words[HAS_ANSWER] else None
        except (EOFError, OSError):
            raise explain_death(self._process, self._name, self._when()) from None
        except BaseException as interruption:
            self._blamed = interruption, self._name
            raise
        self._owes_answer = False
        if message is None:
            return None
        result, failure = pickle.loads(message)
        if failure is None:
            return result
        name, text = failure
        if not isinstance(result, UsageError | NoSnapshot):
            result.__cause__ = WorkerTraceback(f"\n{text.rstrip()}")
        self._blamed = result, name
        raise result

    def call(self, method: str, *arguments: Any) -> Any:
        self.ask(method, *arguments)
        return self.answer()

    def culprit_of(self, error: BaseException) -> str | None:
        """Which of its copies raised that error, or kept the parent waiting until it came."""
        return self._blamed[1] if self._blamed[0] is error else None

    def ask_to_close(self) -> None:
        """One that is in the middle of a step, which may never end, gets only a moment."""
        deadline = time.perf_counter() + 0.1
        if self._owes_answer and not self._answered.wait(lambda: time.perf_counter() < deadline):
            self._kill()
        elif self._kill.still_active():
            self._owes_answer = False
            self.ask("close")

    def end(self) -> None:
        if self._pipe.closed:
            return
        self._process.join(PATIENCE_S)
        self._kill()
        self._pipe.close()
        self._process.close()
        self._words = self._words.tolist()  # which lets go of the shared memory
        self._owes_answer = False


def _kill(process: Any) -> None:
    process.kill()
    process.join()
