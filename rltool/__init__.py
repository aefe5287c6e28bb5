"""Reinforcement learning from the command line: right, fast and readable."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rltool.errors import UsageError

if TYPE_CHECKING:
    from rltool.api.run import Run, open_run
    from rltool.api.training import train
    from rltool.datasets.loading import load_dataset
    from rltool.policy import load_policy
    from rltool.trainers.callbacks import Callback, LiveRun
    from rltool.trainers.evaluation.judging import evaluate
    from rltool.trainers.evaluation.recording import record

__version__ = "0.2.0"
__all__ = [
    "Callback",
    "LiveRun",
    "Run",
    "UsageError",
    "evaluate",
    "load_dataset",
    "load_policy",
    "open_run",
    "record",
    "train",
]

# Each is imported on first use, so that `rltool --help` does not wait for torch.
_MODULES = {
    "Callback": "trainers.callbacks",
    "LiveRun": "trainers.callbacks",
    "Run": "api.run",
    "evaluate": "trainers.evaluation.judging",
    "load_dataset": "datasets.loading",
    "load_policy": "policy",
    "record": "trainers.evaluation.recording",
    "open_run": "api.run",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rltool' has no attribute {name!r}")
    return getattr(import_module(f"rltool.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
