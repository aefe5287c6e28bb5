"""The settings under `hydra.launcher`, as plain data."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from rltool.config.composition import hydra_errors_explained
from rltool.config.plain import as_dict
from rltool.errors import UsageError

# Stands for `${hydra.sweep.dir}`, which is known only once the jobs have been checked.
SWEEP_DIRECTORY = "<sweep directory>"

_ONE_PROCESS = dict.fromkeys(["nodes", "tasks_per_node"], "Each job is one process")
# By launcher, the settings that must keep their defaults, each with the reason.
_FIXED = {
    "JoblibLauncher": dict.fromkeys(
        [
            "backend",
            "prefer",
            "require",
            "verbose",
            "timeout",
            "pre_dispatch",
            "batch_size",
            "temp_folder",
            "max_nbytes",
            "mmap_mode",
        ],
        "Of joblib's settings, rltool reads only n_jobs",
    ),
    "LocalLauncher": _ONE_PROCESS | {"mem_gb": "The local executor limits no memory"},
    "SlurmLauncher": _ONE_PROCESS,
}


def launcher_settings(config: DictConfig) -> dict[str, Any]:
    """Empty where no launcher was chosen."""
    if (launcher := OmegaConf.select(config, "hydra.launcher")) is None:
        return {}
    hydra = {"launcher": launcher, "sweep": {"dir": SWEEP_DIRECTORY}, "job": {"name": "rltool"}}
    with hydra_errors_explained():
        settings = as_dict(OmegaConf.create({"hydra": hydra}).hydra.launcher, resolve=True)
    defaults = OmegaConf.get_type(launcher)
    for key, reason in _FIXED.get(str(settings.get("_target_")).rpartition(".")[2], {}).items():
        if settings.get(key) != getattr(defaults, key, settings.get(key)):
            raise UsageError(f"{reason}, so hydra.launcher.{key} cannot be set. Leave it out.")
    return settings
