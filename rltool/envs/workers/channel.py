"""How a process and its workers hand over a step in microseconds: shared arrays, and a bell."""

import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.heap import Arena
from multiprocessing.util import Finalize
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_ALIGNMENT = 128
_offer_core = getattr(os, "sched_yield", lambda: None)


class SharedArrays:
    """Goes to a worker as it starts, and there gives views of the same memory."""

    def __init__(self, formats: Sequence[tuple[tuple[int, ...], DTypeLike]]) -> None:
        self._places, size = [], 0
        for shape, dtype in formats:
            self._places.append((shape, dtype, size))
            size += math.ceil(math.prod(shape) * np.dtype(dtype).itemsize / _ALIGNMENT) * _ALIGNMENT
        self._memory = _shared_memory(size)

    def arrays(self) -> list[np.ndarray]:
        memory = self._memory.buffer
        return [np.ndarray(shape, dtype, memory, at) for shape, dtype, at in self._places]


def _shared_memory(size: int) -> Any:
    """On Linux it is not in /dev/shm, where a page that finds no room kills the process."""
    if not hasattr(os, "memfd_create"):
        return Arena(size)
    descriptor = os.memfd_create("rltool")
    os.ftruncate(descriptor, size)
    arena = Arena(size, descriptor)
    Finalize(arena, os.close, [descriptor])
    return arena


class Bell:
    """A semaphore, which also orders the writes to shared memory on any CPU.

    Waking a process takes longer than a step of a quick env, so one that `spins` first watches
    the bell for a moment. It does so less and less while that fails, as on a busy machine.
    """

    _WATCH_S = 0.0005
    _MOST_SKIPPED = 255
    _BETWEEN_CHECKS_S = 0.2

    def __init__(self, context: Any, spins: bool) -> None:
        self._semaphore = _semaphore(context)
        self._spins = spins
        self._to_skip = self._penalty = 0

    def ring(self) -> None:
        self._semaphore.release()

    def wait(self, may_ring: Callable[[], bool]) -> bool:
        """Whether it rang before `may_ring` turned false."""
        acquire = self._semaphore.acquire
        if self._to_skip:
            self._to_skip -= 1
        elif self._spins:
            deadline = time.perf_counter() + self._WATCH_S
            while time.perf_counter() < deadline:
                if acquire(False):
                    self._penalty = 0
                    return True
                _offer_core()
            self._to_skip = self._penalty
            self._penalty = min(2 * self._penalty + 1, self._MOST_SKIPPED)
        while not acquire(True, self._BETWEEN_CHECKS_S):
            if not may_ring():
                return bool(acquire(False))
        return True


def _semaphore(context: Any) -> Any:
    if sys.platform != "darwin":  # There a timed wait polls, and sleeps for milliseconds.
        with suppress(ImportError, OSError):  # /dev/shm is full, or a container has none
            return context.Semaphore(0)
    return _PipeSemaphore(context)


class _PipeSemaphore:
    """Slower than a real one, and for one waiter only."""

    def __init__(self, context: Any) -> None:
        self._reader, self._writer = context.Pipe(duplex=False)

    def release(self) -> None:
        self._writer.send_bytes(b".")

    def acquire(self, block: bool, timeout: float = 0) -> bool:
        return bool(self._reader.poll(timeout if block else 0) and self._reader.recv_bytes())
