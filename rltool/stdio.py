"""Standard output and error that can fail without ending the work."""

import errno
import os
import select
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

_SECONDS_FOR_A_READER = 0.2
_droppable: set[int] = set()  # the streams' numbers, where the process is rltool's own


def outlast_lost_output() -> None:
    """From here on, this process drops what it cannot print, whoever prints it."""
    # Any file that took the number of a closed stream would be printed into.
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        # Changed in place, since logging handlers and users' code may hold the stream already.
        file: Any = getattr(stream.buffer, "raw", stream.buffer)
        file.write = _ForgivingWrite(file)
        _droppable.add(file.fileno())


def drop_stalled_output() -> None:
    """Gives up a stream that nobody empties. In a signal's handler, this frees a waiting print."""
    for number in _droppable:
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            if not select.select([], [number], [], _SECONDS_FOR_A_READER)[1]:
                os.dup2(nowhere.fileno(), number)


class _ForgivingWrite:
    def __init__(self, file: Any) -> None:
        self._file, self._has_warned = file, False

    def __call__(self, data: bytes) -> int:
        try:
            written: int | None = type(self._file).write(self._file, data)
        except OSError as error:
            written = None
            # A reader that leaves has chosen to, but nobody chooses a full disk.
            if error.errno != errno.EPIPE and not self._has_warned:
                self._has_warned = True
                with suppress(OSError):
                    os.write(2, f"note: Output is being lost: {error.strerror}.\n".encode())
        return len(data) if written is None else written
