"""The run directory: the only code that writes there."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rltool.runs.directory import RunDirectory

__all__ = ["RunDirectory"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that listing and comparing runs do not wait for torch.
    if name == "RunDirectory":
        from rltool.runs.directory import RunDirectory

        return RunDirectory
    raise AttributeError(f"module 'rltool.runs' has no attribute {name!r}")
