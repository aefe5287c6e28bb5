"""How many bytes a device can hold."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def capacity(device: torch.device, held: int = 0) -> int | None:
    """The RAM that this process may use, or None where that is unknown.

    On a GPU, which cannot swap, it is what is free beside the bytes that the caller has `held`.
    """
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached + held
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory() + held
    limits = []
    with suppress(AttributeError, ValueError):  # Windows has no `sysconf`
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _limit_files():
        with suppress(OSError, ValueError):  # a group without a limit says "max"
            limits.append(int(file.read_text()))
    return min(limits, default=None)


def _limit_files() -> Iterator[Path]:
    """Of this process's control groups and all above them, in both versions of the interface."""
    try:
        lines = _OWN_GROUPS.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield _GROUPS / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield _GROUPS / "memory" / level / "memory.limit_in_bytes"


def format_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count / 1e3:.1f} kB"
