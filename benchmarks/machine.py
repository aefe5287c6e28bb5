"""The hardware and the versions that measurements come from."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

from results import Row
from venvs import COMMON_PACKAGES, JAX, RLTOOLS, ROOT, TORCH

_VECTOR_UNITS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_flags() -> list[str]:
    return _cpu_fact("flags|Features").split()


def hardware(device: str) -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    parts = [_cpu_fact("model name") or platform.processor()]
    parts += [name for flag, name in _VECTOR_UNITS.items() if flag in cpu_flags()][:1]
    parts += [f"{usable_cores()} cores" if usable_cores() > 1 else "1 core", f"{memory:.0f} GiB"]
    parts += [f"{platform.system()} {platform.machine()}"]
    if device == "cuda":
        parts += _output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()[:1]
    return ", ".join(filter(None, parts))


def versions() -> dict[str, str]:
    own = {name: version(name) for name in ("rltool", "numba", *COMMON_PACKAGES)}
    if commit := _output("git", "rev-parse", "--short", "HEAD"):
        own["rltool"] += f" ({commit})"
    return (
        {"Python": platform.python_version()}
        | own
        | TORCH.versions()
        | JAX.versions()
        | RLTOOLS.versions()
    )


def report(rows: list[Row]) -> str:
    """There is a row for each sitting, so every version that took part is named."""
    numbers: dict[str, dict[str, None]] = {}
    for row in rows:
        for name, number in row["versions"].items():
            numbers.setdefault(name, {})[number] = None
    listed = ", ".join(f"{name} {' and '.join(each)}" for name, each in numbers.items())
    return f"- Hardware: {rows[-1]['hardware']}\n- Versions: {listed}"


def _cpu_fact(name: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = cpuinfo.exists() and re.search(rf"^(?:{name})\s*: (.+)", cpuinfo.read_text(), re.M)
    return found[1] if found else ""


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
