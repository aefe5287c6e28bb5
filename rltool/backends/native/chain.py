"""Several programs, and the copies and checks between them, as one native call."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rltool.backends.native.program import Program, words_of
from rltool.backends.native.thread_pool import CAN_SHARE, MOST_THREADS

REFUSED = 2  # the status of a call that a `require_` has stopped


class Cursor:
    """A row's number, which Python and a chain both read and move."""

    def __init__(self) -> None:
        self.word = ctypes.c_int64()
        self.address = ctypes.addressof(self.word)


class Chain:
    """Collects instructions, in the order of running. Arrays are contiguous, and are kept alive."""

    def __init__(self, program: Program) -> None:
        self._program, self._library = program, program.library
        self._words: list[int] = []
        self._kept: list[Any] = []
        self._at_rest = Cursor()

    def run_program(self) -> None:
        self._words += self._program.table[:-1].tolist()

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        self._transfer(target, source, self._at_rest, 0, 0)

    def put_row(self, stack: np.ndarray, cursor: Cursor, source: np.ndarray) -> None:
        """`stack[cursor] = source`"""
        self._transfer(stack[0], source, cursor, stack.strides[0], 0)

    def take_row(self, target: np.ndarray, stack: np.ndarray, cursor: Cursor) -> None:
        """`target[...] = stack[cursor]`"""
        self._transfer(target, stack[0], cursor, 0, stack.strides[0])

    def count_on(self, cursor: Cursor, modulus: int = 0) -> None:
        self._add("count_on", cursor, modulus)

    def narrow(self, floats: np.ndarray, doubles: np.ndarray) -> None:
        self._add("narrow_doubles", floats, doubles, doubles.size)

    def add(self, totals: np.ndarray, doubles: np.ndarray) -> None:
        self._add("add_doubles", totals, doubles, doubles.size)

    def require_finite(self, floats: np.ndarray) -> None:
        self._add("require_finite", floats, floats.size)

    def require_within(self, integers: np.ndarray, low: Any, high: Any) -> None:
        bounds = (
            np.broadcast_to(each, integers.shape).astype(np.int64, "C") for each in (low, high)
        )
        self._add("require_within", integers, *bounds, integers.size)

    def call(self, function: int, pieces: Sequence[Sequence[int]]) -> None:
        """Calls a C function with the address of each piece's words, which follow two others.

        The pieces are shared among threads, and the function's result must be 0.
        """
        rows = [word for piece in pieces for word in (function, 2 + len(piece), *piece)]
        if len(pieces) > 1:
            pool = self._library.thread_pool
            pool.fill(len(pieces) - 1)
            self._words += self._library.address("share"), 4 + len(rows), pool.address, len(pieces)
        self._words += rows

    @staticmethod
    def most_pieces(threads: int) -> int:
        return min(threads, MOST_THREADS) if CAN_SHARE else 1

    def finished(self) -> tuple[Callable[[], int], Any]:
        """What runs the chain and returns a status, and the words whose second says how often."""
        table = np.array([*self._words, 0], np.int64)
        job = words_of([table.ctypes.data, 1, 0, 0])
        run = partial(self._library.run, ctypes.c_void_p(ctypes.addressof(job)))
        run.kept = table, job, self._kept, self._program  # type: ignore[attr-defined]
        return run, job

    def _transfer(
        self, target: np.ndarray, source: np.ndarray, cursor: Cursor, *steps: int
    ) -> None:
        assert (target.dtype, target.shape) == (source.dtype, source.shape)
        self._add("transfer", target, source, source.nbytes, *steps, cursor)

    def _add(self, kernel: str, *arguments: np.ndarray | Cursor | int) -> None:
        self._kept += arguments
        self._words += self._library.address(kernel), 2 + len(arguments)
        for each in arguments:
            if isinstance(each, np.ndarray):
                assert each.flags.c_contiguous
                self._words.append(each.ctypes.data)
            else:
                self._words.append(each.address if isinstance(each, Cursor) else each)
