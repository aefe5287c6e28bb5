"""Says why an env could not be made, where its own error would not."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rltool.envs.factory.settings import EnvSettings
from rltool.errors import UsageError
from rltool.storage.flat import spell

_made_in_this_process: set[str] = set()


@contextmanager
def constructing(settings: EnvSettings, is_second: bool = False) -> Iterator[None]:
    """Goes around a constructor. `is_second` tells a worker of a copy in another process."""
    env = repr((settings.id, settings.kwargs))
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        if is_second or env in _made_in_this_process:
            raise _second_copy_failed(settings, error) from error
        if isinstance(error, SystemExit):
            raise explain_exit_in_making(settings.id, error) from error
        raise
    _made_in_this_process.add(env)


def explain_exit_in_making(name: str, error: SystemExit) -> UsageError:
    return UsageError(
        f"{name} called {_describe(error)} while it was being made, {_place(error)}.\n"
        "Mend what makes it give up there. It gets its arguments from env.kwargs alone."
    )


def _second_copy_failed(settings: EnvSettings, error: BaseException) -> UsageError:
    cause = f"{_describe(error)}, {_place(error)}"
    if settings.exclusive:  # in one line, which is what the report of a sweep shows
        return UsageError(
            f"Making {settings.id} again failed, though an earlier run in this process could: "
            f"{cause}. Let its close() release all that it holds, or give each run a process, as "
            "-m with hydra/launcher=joblib hydra.launcher.n_jobs=1 does."
        )
    words = (f"env.{key}={spell(value)}" for key, value in settings.changes_for_one_copy().items())
    return UsageError(
        f"Making a second copy of {settings.id} failed, though the first worked: {cause}.\n"
        "Training and evaluation each make their own. If there can be only one, as with a port, a "
        f"licence or a robot, add {' '.join(words)}"
    )


def _describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"sys.exit({'' if error.code is None else repr(error.code)})"
    return " ".join(f"{type(error).__name__}: {error}".split())


def _place(error: BaseException) -> str:
    """The last line outside the standard library, whose own lines would tell the user nothing."""
    frame, line = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names
    ][-1]
    return f"in {Path(frame.f_code.co_filename).name}, line {line}"
