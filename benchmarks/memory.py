"""The peak memory of a process and all that it starts."""

import re
import resource
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Self

METHOD = (
    "Peak memory is the main process's peak resident size plus, on Linux, the most private memory "
    "that its descendants held together, sampled twice a second."
)
_SAMPLE_EVERY_S = 0.5
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def peak_mb(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * _BYTES_PER_RSS_UNIT / 1e6


def own_peak_mb() -> float:
    return peak_mb(resource.getrusage(resource.RUSAGE_SELF))


class Descendants:
    """Watches their private memory. What a fork still shares is in its parent's size already."""

    def __init__(self, pid: int) -> None:
        self.peak_mb = 0.0
        self._pid, self._done = pid, threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(_SAMPLE_EVERY_S):
            self.peak_mb = max(self.peak_mb, descendants_private_mb(self._pid))


def descendants_private_mb(pid: int) -> float:
    """0 where there is no /proc."""
    children = defaultdict(list)
    for process in Path("/proc").glob("[0-9]*"):
        if stat := _read(process / "stat"):
            children[int(stat.rpartition(")")[2].split()[1])].append(int(process.name))
    found = children[pid]
    for each in found:
        found += children[each]
    return sum(_private_mb(Path("/proc", str(each))) for each in found)


def _private_mb(process: Path) -> float:
    sizes = _read(process / "smaps_rollup") or _read(process / "smaps")
    return sum(map(int, re.findall(r"Private_\w+:\s+(\d+)", sizes))) * 1024 / 1e6


def _read(path: Path) -> str:
    with suppress(OSError):  # the process may have ended
        return path.read_text(errors="replace")
    return ""
