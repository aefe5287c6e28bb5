"""The parent's handle on a process that steps some of the copies."""

import gc
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.util import Finalize
from typing import Any

import numpy as np

from rltool.envs.faults import PATIENCE_S, UNKNOWN_COPY, WorkerTraceback, culprit, explain_death
from rltool.envs.snapshots import NoSnapshot
from rltool.envs.workers.channel import Bell, SharedArrays
from rltool.envs.workers.in_worker import HAS_ANSWER, STEP, InWorker, Maker, serve, words_in
from rltool.errors import UsageError
from rltool.seeding import derive_seed


class Worker:
    """Owes an answer to its start, and then to each request.

    While it rests, a stand-in in this process has its copies, and answers for it.
    """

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
        self._owes_answer, self._rests = True, False
        self._make_stand_in: Any = partial(InWorker, makers, rows, shared, has_process=False)
        self._stand_in: Any = None
        self._request: Callable[[], Any] = dict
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

    def rest(self, rests: bool) -> None:
        """Moves the copies. Raises NoSnapshot, and changes nothing, where they cannot be moved."""
        handed = self.call("hand_over")
        self._stand_in = self._stand_in or self._make_stand_in()
        self._rests = rests
        self.call("take_over", *handed)

    def ask_to_step(self, number: int) -> None:
        if self._rests:
            self._request = partial(self._stand_in.take_step, number)
            return
        if self._owes_answer:  # an error in another copy cut the last step short
            with suppress(Exception):
                self.answer()
        self._words[STEP], self._owes_answer = number, True
        self._asked.ring()

    def ask(self, method: str, *arguments: Any) -> None:
        if self._rests:
            self._request = partial(getattr(self._stand_in, method), *arguments)
            return
        self.ask_to_step(0)
        with suppress(OSError):  # the answer tells how it died
            self._pipe.send((method, arguments))

    def answer(self) -> Any:
        if self._rests:
            return self._request()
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
        here = self._stand_in.envs if self._rests else ()
        if (name := culprit(error, here, self.rows.start)) != UNKNOWN_COPY:
            return name
        return self._blamed[1] if self._blamed[0] is error else None

    def ask_to_close(self) -> None:
        """One that is in the middle of a step, which may never end, gets only a moment."""
        if self._stand_in:
            self._stand_in.close()
        self._rests, self._stand_in, self._make_stand_in, self._request = False, None, None, dict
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
