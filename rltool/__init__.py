"""Reinforcement learning from the command line: right, fast and readable."""

from typing import TYPE_CHECKING, Any

from rltool.errors import UsageError

if TYPE_CHECKING:
    from rltool.policy import load_policy

__version__ = "0.1.0"
__all__ = ["UsageError", "load_policy"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `rltool --help` does not wait for torch.
    if name == "load_policy":
        from rltool.policy import load_policy

        return load_policy
    raise AttributeError(f"module 'rltool' has no attribute {name!r}")
