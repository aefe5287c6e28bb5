"""What, beside its config, it takes to repeat a run."""

import platform
import shlex
import subprocess
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from rltool import __version__

_ALWAYS_USED = ("torch", "gymnasium", "numpy", "numba")
# Modules that can decide a run's result, each with its distribution. Recorded where imported.
_SOMETIMES_USED = {
    "ale_py": "ale-py",
    "Box2D": "box2d",
    "dm_control": "dm-control",
    "envpool": "envpool",
    "gym": "gym",
    "isaaclab": "isaaclab",
    "minigrid": "minigrid",
    "mpe2": "mpe2",
    "mujoco": "mujoco",
    "pettingzoo": "pettingzoo",
}
_SECONDS_FOR_GIT = 5.0


def provenance() -> dict[str, Any]:
    """The `command`, its `working_directory`, the `versions`, and that folder's `git` state.

    `git` is None outside a repository. Call this once the env is made, so that its package counts.
    """
    imported = (name for module, name in _SOMETIMES_USED.items() if module in sys.modules)
    return {
        "command": shlex.join(sys.argv),
        "working_directory": str(Path.cwd()),
        "versions": versions(*imported),
        "git": _git_state(),
    }


def versions(*others: str) -> dict[str, str]:
    """Of rltool, Python, the packages that every run uses, and those other distributions."""
    packages = {name: found for name in (*_ALWAYS_USED, *others) if (found := _version(name))}
    return {"rltool": __version__, "python": platform.python_version(), **packages}


@cache
def _version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


def _git_state() -> dict[str, Any] | None:
    # Runs side by side must not take the index's lock. Untracked files are mostly their outputs.
    command = "git --no-optional-locks status --porcelain=v2 --branch --untracked-files=no"
    try:
        status = subprocess.run(
            command.split(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_FOR_GIT,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.stdout.decode(errors="replace").splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), None)
    if commit in (None, "(initial)"):
        return None
    return {"commit": commit, "dirty": any(not line.startswith("#") for line in lines)}
