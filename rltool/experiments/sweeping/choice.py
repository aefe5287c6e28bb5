"""From `hydra/launcher` to what runs the jobs.

Hydra's plugins supply the settings, and joblib and submitit are then called directly. Through the
plugins, nothing is heard until every job has ended, and one that crashes ends the whole sweep.
"""

import signal
from collections.abc import Mapping
from typing import Any

from rltool.errors import UsageError
from rltool.experiments.sweeping.launcher import Launcher


def open_launcher(settings: Mapping[str, Any], jobs: int) -> Launcher:
    options = dict(settings)
    name = str(options.pop("_target_", "BasicLauncher")).rpartition(".")[2]
    if name == "BasicLauncher":
        return Launcher()
    if name == "JoblibLauncher":
        from rltool.experiments.sweeping.process_pool import ProcessPoolLauncher

        return ProcessPoolLauncher(options, jobs)
    if name in ("LocalLauncher", "SlurmLauncher"):
        if not hasattr(signal, "SIGUSR1"):
            raise UsageError(
                "submitit needs signals that Windows lacks. Use hydra/launcher=joblib."
            )
        from rltool.experiments.sweeping.cluster import Cluster

        return Cluster(name.removesuffix("Launcher").lower(), options)
    raise UsageError(
        f"rltool cannot drive {name}. Set hydra/launcher to joblib, submitit_local or"
        " submitit_slurm."
    )
