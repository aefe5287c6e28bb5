"""One job of a sweep, in whichever process the launcher sends it to."""

import gc
import io
import logging
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from typing import Any

from rltool.cli.output import notices_sent_to, print_error
from rltool.errors import UsageError
from rltool.experiments.outcomes import RunOutcome
from rltool.experiments.sweeping.board import News
from rltool.experiments.sweeping.launcher import INTERRUPTION, Ending
from rltool.stdio import outlast_lost_output
from rltool.trainers import Progress, Watcher, train

_SECONDS_BETWEEN_POSTS = 0.5


@dataclass(frozen=True)
class Task:
    """Prints nothing, since the terminal belongs to the sweep's display."""

    config: dict[str, Any]
    post: Callable[[News], None]
    command: list[str] = field(default_factory=lambda: sys.argv)

    def __call__(self) -> Ending:
        outlast_lost_output()  # the env may print, and a worker's process is not the command's
        sys.argv = self.command  # the run records the user's command, and not a worker's
        gc.collect()  # the last job's agent, whose memory can be most of the machine's
        reporter = _Reporter(self.post)
        try:
            with notices_sent_to(reporter):
                summary = train(self.config, reporter)
        except KeyboardInterrupt:
            return INTERRUPTION
        except Exception as error:
            return _failure(error)
        except SystemExit as request:  # some simulators exit when they fail
            return _failure(RuntimeError(f"The job called exit({request.code!r})."))
        return Ending(RunOutcome.of(summary), summary)


def _failure(error: Exception) -> Ending:
    with redirect_stderr(io.StringIO()) as printed:
        print_error(error)
    return Ending(
        RunOutcome.of_exception(error), {}, printed.getvalue(), isinstance(error, UsageError)
    )


class _Reporter(Watcher, logging.Handler):
    def __init__(self, post: Callable[[News], None]) -> None:
        logging.Handler.__init__(self, logging.WARNING)
        self._post, self._news, self._next_post_at = post, News(), 0.0
        post(self._news)

    def progressed(self, progress: Progress) -> None:
        if time.monotonic() >= self._next_post_at:
            self._next_post_at = time.monotonic() + _SECONDS_BETWEEN_POSTS
            notices = self._news.notices
            self._news = News(
                progress.timesteps, progress.steps_per_s, progress.recent_return, notices
            )
            self._post(self._news)

    def emit(self, record: logging.LogRecord) -> None:
        self._news.notices.append(record.getMessage())
        self._post(self._news)
