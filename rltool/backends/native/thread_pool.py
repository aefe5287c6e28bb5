"""The helper threads of this process, and the mailboxes in which they are offered work."""

import ctypes
import os
import threading
from typing import Any

import numpy as np

MOST_THREADS = 16
MAILBOX_BYTES = 128  # so that no two share a cache line
# A mailbox's words: its state, a lock to sleep on, and the C functions that the kernels need.
STATE, LOCK, ACQUIRE, RELEASE, YIELD = range(5)
IDLE, ASLEEP = 0, 1

CAN_SHARE = hasattr(os, "sched_yield")


class ThreadPool:
    """`serve` is the kernel that a helper runs, for good. One that has no work sleeps."""

    def __init__(self, serve: Any) -> None:
        self._serve, self._taken, self._starting = serve, 0, threading.Lock()
        memory = np.zeros((MOST_THREADS + 1) * MAILBOX_BYTES, np.uint8)
        aligned = memory[-memory.ctypes.data % MAILBOX_BYTES :][: MOST_THREADS * MAILBOX_BYTES]
        self._words = aligned.view(np.int64).reshape(MOST_THREADS, -1)
        self.address = aligned.ctypes.data
        if CAN_SHARE:
            os.register_at_fork(after_in_child=self._forget_helpers)

    def fill(self, count: int) -> None:
        """Starts helpers until there are that many."""
        python = ctypes.pythonapi  # whose locks need no GIL, and exist on every system
        with self._starting:
            for mailbox in self._words[self._taken : count]:
                mailbox[LOCK] = ctypes.PYFUNCTYPE(ctypes.c_void_p)(
                    ("PyThread_allocate_lock", python)
                )()
                mailbox[ACQUIRE] = _address(python.PyThread_acquire_lock)
                mailbox[RELEASE] = _address(python.PyThread_release_lock)
                mailbox[YIELD] = _address(ctypes.CDLL(None).sched_yield)
                python.PyThread_acquire_lock(ctypes.c_void_p(int(mailbox[LOCK])), 1)
                threading.Thread(
                    target=self._serve,
                    args=(mailbox.ctypes.data,),
                    name="rltool-kernels",
                    daemon=True,
                ).start()
                self._taken += 1

    def _forget_helpers(self) -> None:
        """A fork leaves the threads behind. Work that is offered to none is taken back."""
        self._words[:, STATE], self._taken, self._starting = IDLE, 0, threading.Lock()


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value
