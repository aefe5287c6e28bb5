"""Which envs spread over processes unasked: those whose results cannot depend on it."""

import multiprocessing
import sys

from rltool.envs.factory.creating import Creator
from rltool.envs.factory.settings import EnvSettings

# Gymnasium's own, whose copies share no state; and how many of them pay for a process.
_COPIES_FOR_A_PROCESS = {"classic_control": 4, "toy_text": 4, "box2d": 1, "mujoco": 1}


def is_self_contained(creator: Creator, settings: EnvSettings) -> bool:
    """A user's code may use globals, files or devices, so none may come in by any way."""
    return (
        _family(creator) in _COPIES_FOR_A_PROCESS
        and "render_mode" not in settings.kwargs
        and "_target_" not in str(settings.kwargs)
        and all(
            each.target.__module__.startswith("gymnasium.wrappers.")
            and "rendering" not in each.target.__module__
            and "_target_" not in str(each.arguments)
            for each in settings.wrapper_recipes()
        )
    )


def usual_processes(creator: Creator, copies: int, cores: int) -> int:
    if not _can_fork():
        return 1
    return max(1, min(cores, copies // _COPIES_FOR_A_PROCESS[_family(creator)]))


def _family(creator: Creator) -> str:
    entry = str(getattr(creator.source, "entry_point", ""))
    return entry.split(".")[2].partition(":")[0] if entry.startswith("gymnasium.envs.") else ""


def _can_fork() -> bool:
    """Elsewhere a worker starts by running the user's script again, which must be ready for it."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return False
    try:
        multiprocessing.get_context("fork").Semaphore()
    except (ImportError, OSError):  # /dev/shm is full or missing, and workers would be slow
        return False
    return True
