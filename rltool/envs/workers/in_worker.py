"""The life of a worker process: it steps its copies, and answers its parent."""

import os
import pickle
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import parent_process
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
import numpy as np

from rltool.envs.adapters.copies import Copies, Infos
from rltool.envs.faults import culprit, name_step
from rltool.envs.snapshots.local_states import AttributeDigest, LocalStates, Tables
from rltool.envs.workers.channel import Bell, SharedArrays
from rltool.seeding import derive_seed, seed_global_streams
from rltool.spaces import ActionCodec
from rltool.stdio import outlast_lost_output
from rltool.storage.search_path import end_safe_start

Maker = Callable[[], gymnasium.Env[Any, Any]]

# The words that the two share: the number of the step to take, or 0 where the pipe has a
# request; and whether the pipe has an answer.
STEP, HAS_ANSWER = range(2)
_WORDS_OF_A_ROW = 16  # so that no two workers write to one cache line
_FITS_IN_ANY_PIPE = 4096


def shared_arrays(rows: int, formats: Sequence[Any]) -> SharedArrays:
    """The words of all workers come first."""
    return SharedArrays([((rows, _WORDS_OF_A_ROW), np.int64), *formats])


def words_in(shared: SharedArrays, rows: range) -> Any:
    return shared.arrays()[0][rows.start].data


class InWorker(Copies):
    """What the parent can ask for. Users' envs may draw from the process's global streams."""

    def __init__(
        self, makers: Sequence[Maker], rows: range, shared: SharedArrays, has_process: bool = True
    ) -> None:
        self.steps, self._has_process = 0, has_process
        super().__init__([make() for make in makers], rows.start, lambda: name_step(self.steps))
        _, self._action, self._rewards, *reached = shared.arrays()
        self._reached = tuple(reached)
        self._states = LocalStates(lambda: self.envs)

    def restart(self, seeds: list[int] | None, actions: ActionCodec, keys: list[str]) -> Infos:
        self.steps = 0
        if seeds and self._has_process:
            seed_global_streams(derive_seed(seeds[self.rows.start], "global"))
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

    def for_each_copy(self, function: Callable[[Any], Any]) -> list[Any]:
        return [function(env) for env in self.envs]

    def hand_over(self) -> tuple[Any, ...]:
        """What `take_over` needs to go on with the same copies in another process."""
        return self._states.save(set())[0], self._actions, self._keys, self.stepped, self.info

    def take_over(
        self, states: list[bytes], actions: ActionCodec, keys: list[str], *infos: Any
    ) -> None:
        self.reset(None, actions, keys, tuple(map(np.empty_like, self._reached)))
        self.prepare(states)
        self.commit(None)
        self.stepped, self.info = infos

    def survey(self) -> list[AttributeDigest]:
        return self._states.survey()

    def save(self, known: Tables) -> tuple[list[bytes], list[AttributeDigest], Any]:
        torch = sys.modules.get("torch")
        torch_stream = torch and torch.default_generator.get_state().numpy()
        streams = random.getstate(), np.random.get_state(), torch_stream
        return *self._states.save(known), streams if self._has_process else None

    def prepare(self, states: list[bytes]) -> None:
        self._states.prepare(states)

    def commit(self, streams: Any) -> None:
        self._states.commit()
        if streams is not None and self._has_process:
            random.setstate(streams[0])
            np.random.set_state(streams[1])
            if (torch := sys.modules.get("torch")) and streams[2] is not None:
                torch.default_generator.set_state(torch.from_numpy(streams[2]))


def serve(
    makers: Sequence[Maker],
    rows: range,
    seed: int,
    shared: SharedArrays,
    pipe: Any,
    asked: Bell,
    answered: Bell,
) -> None:
    end_safe_start()
    outlast_lost_output()
    _leave_stopping_to_parent()
    seed_global_streams(seed)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    copies, method, words = None, "start", words_in(shared, rows)
    while method != "close":
        message = None
        try:
            if method == "start":
                method = ""
                copies, result = InWorker(makers, rows, shared), None
            elif asked.wait(lambda: True) and words[STEP]:
                result = copies.take_step(words[STEP])  # type: ignore[union-attr]
            else:
                method, arguments = pipe.recv()
                result = getattr(copies, method)(*arguments)
            if result is not None:
                message = pickle.dumps((result, None))
        except Exception as error:
            message = _failure(error, copies, rows)
        words[HAS_ANSWER] = message is not None
        # A short answer is best there already. A long one needs a reader to make room for it.
        if message and len(message) < _FITS_IN_ANY_PIPE:
            pipe.send_bytes(message)
            message = None
        answered.ring()
        if message:
            pipe.send_bytes(message)


def _leave_stopping_to_parent() -> None:
    """A terminal or a scheduler signals the whole group, and the parent ends its step first."""
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP"):
        if hasattr(signal, name):
            # Unlike SIG_IGN, a handler does not pass on to the programs that an env starts.
            signal.signal(getattr(signal, name), lambda *_: None)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # a fork leaves its threads behind, and it would wait for them


def _end_with_parent(parent_id: int) -> None:
    """Even in the middle of a step or a message."""
    parent: Any = parent_process()
    while os.getppid() == parent_id and parent.is_alive():
        time.sleep(0.2)
    os._exit(1)


def _failure(error: Exception, copies: Copies | None, rows: range) -> bytes:
    name = culprit(error, copies.envs if copies else (), rows.start)
    details = name, "".join(traceback.format_exception(error))
    try:
        message: bytes = cloudpickle.dumps((error, details))
        pickle.loads(message)
    except Exception:  # an exception's own class may not survive the trip
        message = pickle.dumps((RuntimeError(f"{type(error).__name__}: {error}"), details))
    return message
