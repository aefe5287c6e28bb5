"""The user's code where a setting names it as `file.py:Name`."""

from pathlib import Path

from rltool.errors import UsageError
from rltool.storage.imports import find_file, split_file_target


def find_file_target(name: str, setting: str) -> str | None:
    """The target with the absolute path at which its file is now; None for another kind of name."""
    if (in_file := split_file_target(name)) is None:
        return None
    path, attribute = in_file
    # Saved paths are absolute, and may have moved. A relative one that is missing is a typo.
    if not ((Path(name).is_absolute() or path.is_file()) and (found := find_file(path))):
        raise UsageError(f"There is no file {path}. Check the path in {setting}=.")
    return f"{found}:{attribute}"
