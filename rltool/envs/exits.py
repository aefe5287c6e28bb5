"""A call of `sys.exit()` in an env, which would end the command unsaved and with status 0."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rltool.errors import UsageError


def explain_exit(request: SystemExit, who: str, when: str) -> UsageError:
    # Python's own `exit` and `quit` have a frame in a frozen module, which is not the caller's.
    frames = traceback.extract_tb(request.__traceback__)
    caller = next(frame for frame in reversed(frames) if not frame.filename.startswith("<frozen"))
    argument = "" if request.code is None else repr(request.code)
    return UsageError(
        f"There was a call of exit({argument}) in {who} {when}: {caller.filename}, line "
        f"{caller.lineno}.\nAn env must not end the process. To end an episode, return "
        "terminated or truncated as True."
    )


@contextmanager
def exits_refused(who: str, when: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except SystemExit as request:
        raise explain_exit(request, who, when()) from None


def close_despite_exit(env: Any) -> None:
    """A `close` may exit, as after `pygame.quit()`, and that would hide how the run ended."""
    with suppress(SystemExit):
        env.close()
