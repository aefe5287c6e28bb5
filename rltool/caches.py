"""Where rltool keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("RLTOOL_CACHE_DIR"):
        return Path(chosen)
    # Unlike Path.home(), this does not raise for a user who has no home.
    default = os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "rltool"
