"""Keeps the working directory's files away from a command that may open someone else's run."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

_OPENING_A_RUN = ("checkpoint=", "init_from=", "resume=", "replay=")


def strangers_files_kept_out(words: Sequence[str]) -> AbstractContextManager[None]:
    """It begins before torch is imported, which is before anyone knows whose the run is."""
    words = [word.lstrip("+") for word in words]
    if "trust=true" in words or not any(word.startswith(_OPENING_A_RUN) for word in words):
        return nullcontext()
    from rltool.storage.search_path import folders_closed  # it imports NumPy

    return folders_closed(until_needed=True)
