"""A recorded function, ready to run: its table of instructions and the arrays at its two ends."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from rltool.backends.capturing import Addresses
from rltool.backends.native.encoding import encode
from rltool.backends.native.fitting import fit
from rltool.backends.native.library import Library
from rltool.backends.native.passes import shorten
from rltool.backends.native.recorder import Recording
from rltool.backends.native.splitting import threads_for
from rltool.backends.native.thread_pool import CAN_SHARE, MOST_THREADS

BAD_INDEX = "An index is out of range in a compiled function."


class Program:
    """Each run reads `arguments`, and leaves its results in `outputs`."""

    def __init__(self, recording: Recording, library: Library, threads: int) -> None:
        tape = recording.tape
        self.names, self.library = recording.names, library
        self.arguments = [tensor.numpy() for tensor in recording.arguments]
        self.outputs = [tensor.numpy() for tensor in recording.outputs]
        instructions = shorten(tape.instructions)
        self.threads = threads_for(instructions, min(threads, MOST_THREADS) if CAN_SHARE else 1)
        library.thread_pool.fill(self.threads - 1)
        self.instructions = fit(tape, instructions, self.threads)
        self.table, self._memory = encode(self.instructions, library, self.threads)
        read = {view.buffer.address for each in self.instructions for view in each.inputs}
        self._read_arguments = [x for x in enumerate(self.arguments) if x[1].ctypes.data in read]
        self._pinned, self.is_stale = tape.pinned, Addresses(recording.state).have_moved
        self._execute = library.run

        # The words of a job are described beside the kernel `run`.
        table, ends = self.table.ctypes.data, self.arguments + self.outputs
        self._once = words_of([table, 1, 0, 0])
        self._once_address = ctypes.c_void_p(ctypes.addressof(self._once))
        self._stacks_of_one = [output[None] for output in self.outputs]
        sizes = [word for array in ends for word in (array.ctypes.data, array.nbytes, 0)]
        self._many = words_of([table, 0, len(self.arguments), len(self.outputs), *sizes])

    def run_on(self, arrays: Sequence[np.ndarray]) -> None:
        for position, argument in self._read_arguments:
            argument[...] = arrays[position]
        if self._execute(self._once_address):
            raise IndexError(BAD_INDEX)

    def scan(self, stacked: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Runs once for each index of the leading axis, and returns the stacked outputs."""
        length = len(stacked[0])
        if length == 1:  # Copying is quicker than finding addresses.
            self.run_on(stacked)
            return list(map(np.ndarray.copy, self._stacks_of_one))
        stacked = [np.ascontiguousarray(stack) for stack in stacked]
        results = [np.empty((length, *output.shape), output.dtype) for output in self.outputs]
        self._many[1] = length
        self._many[6::3] = [*map(_address_of, (*stacked, *results))]
        if self._execute(self._many):
            raise IndexError(BAD_INDEX)
        return results


def _address_of(array: np.ndarray) -> int:
    """`array.ctypes` alone takes several times as long."""
    if array.flags.writeable and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


def words_of(words: list[int]) -> Any:
    return (ctypes.c_int64 * len(words))(*words)
