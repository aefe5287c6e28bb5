"""Runs and times a process.

Whatever needs torch runs in one of these. On Linux a child's peak memory starts at its parent's,
so the process that measures must stay small.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import child
from memory import Descendants, peak_mb

# Some hosts set these. They hold OpenBLAS to slower kernels than the CPU can run, and make Python
# compile its sources again at every start.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


class Cost(NamedTuple):
    process_s: float
    peak_mb: float
    cpu_s: float


def run(command: list[str], folder: Path, variables: Mapping[str, str] | None = None) -> Cost:
    """What the process prints is shown only if it fails."""
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    environment |= variables or {}
    log_file = folder / "log.txt"
    with log_file.open("w") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        with Descendants(process.pid) as descendants:
            try:
                _, status, usage = os.wait4(process.pid, 0)  # unlike wait(), it tells the memory
            except KeyboardInterrupt:
                process.kill()
                raise
            seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{log_file.read_text()}\nFailed: {shlex.join(command)}")
    return Cost(seconds, peak_mb(usage) + descendants.peak_mb, usage.ru_utime + usage.ru_stime)


def call(
    function: str,
    *,
    python: str | Path = sys.executable,
    variables: Mapping[str, str] | None = None,
    **keywords: Any,
) -> tuple[Any, Cost]:
    """The result of `module:function`, and the cost of the process that it ran in."""
    command = [str(python), child.__file__, function, json.dumps(keywords)]
    with TemporaryDirectory() as folder:
        cost = run(command, Path(folder), variables)
        return json.loads(Path(folder, child.RESULT_FILE).read_text()), cost
