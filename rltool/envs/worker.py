"""A process that steps some of the copies, and its parent's handle on it."""

import gc
import os
import pickle
import random
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import parent_process
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
import numpy as np

from rltool.envs.channel import Bell, SharedArrays
from rltool.envs.copies import Copies, Infos
from rltool.envs.faults import PATIENCE_S, WorkerTraceback, culprit, explain_death, name_step
from rltool.envs.snapshots import NoSnapshot, load_state, save_state
from rltool.errors import UsageError
from rltool.seeding import derive_seed
from rltool.spaces import ActionCodec

Maker = Callable[[], gymnasium.Env[Any, Any]]

# The words that the two share: the number of the step to take, or 0 where the pipe has a
# request; and whether the pipe has an answer.
_STEP, _HAS_ANSWER = range(2)
_FITS_IN_ANY_PIPE = 4096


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
        self._words = context.RawArray("q", 2)
        self._pipe, far_end = context.Pipe()
        line = far_end, self._words, self._asked, self._answered
        self._process = context.Process(target=_serve, args=(makers, rows, shared, *line))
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
        self._words[_STEP], self._owes_answer = number, True
        self._asked.ring()

    def ask(self, method: str, *arguments: Any) -> None:
        self.ask_to_step(0)
        with suppress(OSError):  # the answer tells how it died
            self._pipe.send((method, arguments))

    def answer(self) -> Any:
        try:
            if not self._answered.wait(self._process.is_alive):
                raise EOFError
            message = self._pipe.recv_bytes() if self._words[_HAS_ANSWER] else None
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
        self._process.join(PATIENCE_S)
        self._kill()
        self._pipe.close()
        self._owes_answer = False


def _kill(process: Any) -> None:
    process.kill()
    process.join()


class _InWorker(Copies):
    """What the parent can ask for. Users' envs may draw from the process's global streams."""

    def __init__(self, makers: Sequence[Maker], rows: range, shared: SharedArrays) -> None:
        self.steps = 0
        super().__init__([make() for make in makers], rows.start, lambda: name_step(self.steps))
        self._action, self._rewards, *reached = shared.arrays()
        self._reached = tuple(reached)

    def restart(self, seeds: list[int] | None, actions: ActionCodec, keys: list[str]) -> Infos:
        self.steps = 0
        seed = derive_seed(seeds[self.rows.start], "global") if seeds else None
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(random.getrandbits(31))
        return self.reset(seeds, actions, keys, self._reached)

    def take_step(self, number: int) -> Any:
        self.steps = number
        news = self.step(self._action, self._reached, self._rewards)
        return news if any(news) else None

    def latest_info(self) -> Any:
        return self.info

    def look_up(self, name: str) -> tuple[bool, Any]:
        """Whether it is a method, and else its value."""
        value = self.attribute(name)
        return (True, None) if callable(value) else (False, value)

    def call_method(self, name: str, *arguments: Any) -> Any:
        return self.attribute(name)(*arguments)

    def save(self) -> tuple[list[bytes], Any]:
        torch = sys.modules.get("torch")
        torch_stream = torch and torch.default_generator.get_state().numpy()
        streams = random.getstate(), np.random.get_state(), torch_stream
        return list(map(save_state, self.envs)), streams

    def load(self, states: list[bytes], streams: Any) -> None:
        for env, state in zip(self.envs, states, strict=True):
            load_state(env, state)
        if streams is not None:
            random.setstate(streams[0])
            np.random.set_state(streams[1])
            if (torch := sys.modules.get("torch")) and streams[2] is not None:
                torch.default_generator.set_state(torch.from_numpy(streams[2]))


def _serve(
    makers: Sequence[Maker],
    rows: range,
    shared: SharedArrays,
    pipe: Any,
    words: Any,
    asked: Bell,
    answered: Bell,
) -> None:
    _leave_stopping_to_parent()
    parent = parent_process()
    home, copies, method = os.getppid(), None, "start"
    while method != "close":
        message = None
        try:
            if method == "start":
                method = ""
                copies, result = _InWorker(makers, rows, shared), None
            elif not asked.wait(
                lambda: os.getppid() == home and bool(parent and parent.is_alive())
            ):
                return
            elif words[_STEP]:
                result = copies.take_step(words[_STEP])  # type: ignore[union-attr]
            else:
                method, arguments = pipe.recv()
                result = getattr(copies, method)(*arguments)
            if result is not None:
                message = pickle.dumps((result, None))
        except Exception as error:
            message = _failure(error, copies, rows)
        words[_HAS_ANSWER] = message is not None
        # A short answer is best there already. A long one needs a reader to make room for it.
        if message and len(message) < _FITS_IN_ANY_PIPE:
            pipe.send_bytes(message)
            message = None
        answered.ring()
        if message:
            pipe.send_bytes(message)


def _leave_stopping_to_parent() -> None:
    """A terminal or a scheduler signals the whole group, and the parent ends its step first."""
    for name in ("SIGINT", "SIGTERM", "SIGUSR1"):
        if hasattr(signal, name):
            # Unlike SIG_IGN, a handler does not pass on to the programs that an env starts.
            signal.signal(getattr(signal, name), lambda *_: None)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # a fork leaves its threads behind, and it would wait for them


def _failure(error: Exception, copies: Copies | None, rows: range) -> bytes:
    name = culprit(error, copies.envs if copies else (), rows.start)
    details = name, "".join(traceback.format_exception(error))
    try:
        message: bytes = cloudpickle.dumps((error, details))
        pickle.loads(message)
    except Exception:  # an exception's own class may not survive the trip
        message = pickle.dumps((RuntimeError(f"{type(error).__name__}: {error}"), details))
    return message
