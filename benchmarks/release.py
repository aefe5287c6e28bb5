"""The first release of rltool, unpacked from git, to measure against in the same run."""

import io
import shutil
import subprocess
import tarfile
from functools import cache

from measure import arguments_for, train_rltool
from results import Row
from venvs import ROOT
from workloads import WORKLOADS, Workload

COMMIT, VERSION = "025f744", "0.1.0"
_FOLDER = ROOT / ".venv-release"
_EXPERIMENTS = "conf/experiment/bench"


def train_release(work: Workload, seed: int) -> Row:
    return train_rltool([*arguments_for(work), f"seed={seed}", "device=cpu"], variables=_ready())


@cache
def _ready() -> dict[str, str]:
    """The variables that make Python take it. Its shortest run compiles its kernels."""
    command = ["git", "archive", COMMIT, "rltool", "conf"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(_FOLDER, filter="data")
    shutil.copytree(ROOT / _EXPERIMENTS, _FOLDER / _EXPERIMENTS, dirs_exist_ok=True)
    variables = {"PYTHONPATH": str(_FOLDER)}
    train_rltool(
        [*arguments_for(WORKLOADS["ppo-cartpole"].scaled(0)), "device=cpu"], variables=variables
    )
    return variables
