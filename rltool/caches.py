"""Where rltool keeps what it can make again."""

import os
import tempfile
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("RLTOOL_CACHE_DIR"):
        return Path(chosen)
    # Unlike Path.home(), this does not raise for a user who has no home.
    default = os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "rltool"


def write_in_one_move(path: Path, content: bytes) -> None:
    """Another first run may be reading or writing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(content)
        draft.replace(path)
