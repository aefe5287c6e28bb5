"""Printing. Nothing here reads markup, so a user's text stays text."""

import logging
import shlex
import shutil
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import TracebackType

from rich.console import Console
from rich.table import Table
from rich.text import Text

import rltool
from rltool.errors import UsageError
from rltool.metrics import OUTCOMES, is_outcome, printable

stdout = Console(markup=False, emoji=False, highlight=False)
_stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

_UNLIMITED_WIDTH = 10_000
_LIBRARY_FOLDERS = (Path(rltool.__file__).parent, Path(sysconfig.get_path("stdlib")))


def say(*parts: str | tuple[str, str]) -> None:
    """Prints texts and (text, style) pairs as one line, unbroken so that it can be copied."""
    stdout.print(Text.assemble(*parts), soft_wrap=True)


def can_redraw(console: Console) -> bool:
    return console.is_terminal and not console.is_dumb_terminal


def format_return(value: float) -> str:
    """One decimal, or three significant digits for an env whose rewards are small."""
    return f"{value:.1f}" if abs(value) >= 10 or value == 0 else f"{value:#.3g}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def print_outcomes(metrics: Mapping[str, float], cell: Callable[[str], str]) -> None:
    """A game's wins, draws and losses by seat. `cell` gives the text for a metric's name."""
    places = list(dict.fromkeys(name.rpartition("/")[0] for name in metrics if is_outcome(name)))
    rows = [
        [printable(place.partition("/")[2] or "all"), *(cell(f"{place}/{x}") for x in OUTCOMES)]
        for place in places[1:] + places[:1]
    ]
    if rows:
        print_table(rows, ("seat", *OUTCOMES))


def say_mean_return(mean: float, std: float, episodes: int) -> None:
    spread = f" (std {format_return(std)}) over {counted(episodes, 'episode')}."
    say("Mean return ", (format_return(mean), "bold"), spread)


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    table = Table(*header, box=None, show_header=bool(header), padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*row)
    table.columns[0].style = "cyan"
    for column in table.columns:
        column.overflow = "fold"
    if stdout.is_terminal:
        stdout.print(table)
        return
    # In a log, a row stays on one line however long it is.
    for line in stdout.render_lines(table, stdout.options.update_width(_UNLIMITED_WIDTH)):
        say("".join(segment.text for segment in line).rstrip())


def print_command(program: str, *arguments: str) -> None:
    """Prints a command that works when pasted, even where the venv is not on the PATH."""
    installed = Path(sysconfig.get_path("scripts"), program)
    on_path = shutil.which(program)
    if installed.exists() and not (on_path and installed.samefile(on_path)):
        is_nearby = installed.parent.parent.is_relative_to(Path.cwd())
        program = str(installed.relative_to(Path.cwd()) if is_nearby else installed)
    say("  ", (shlex.join([program, *arguments]), "bold"))


def print_error(error: Exception) -> None:
    """A few lines for a user's mistake, and otherwise a traceback from the user's own code on."""
    if isinstance(error, UsageError):
        _complain("error", "bold red", str(error))
    else:
        frames = _from_users_code(error.__traceback__)
        # A file that does not compile has no frame, but the error itself shows the place.
        if frames is None and not isinstance(error, SyntaxError):
            frames = error.__traceback__
        traceback.print_exception(type(error), error, frames)


def notices_shown() -> AbstractContextManager[None]:
    """Shows what the library logs."""
    return notices_sent_to(_NoticeHandler(logging.WARNING))


@contextmanager
def notices_sent_to(handler: logging.Handler) -> Iterator[None]:
    """Meanwhile, what the library logs goes to no other handler."""
    logger = logging.getLogger("rltool")
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [handler], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _complain("note", "yellow", record.getMessage())


def _complain(kind: str, style: str, message: str) -> None:
    # On a terminal that shows both streams, only stdout's console can print above a live display.
    console = stdout if stdout.is_terminal and _stderr.is_terminal else _stderr
    console.print(Text.assemble((f"{kind}: ", style), message), soft_wrap=True)


def _from_users_code(frames: TracebackType | None) -> TracebackType | None:
    while frames is not None:
        name = frames.tb_frame.f_code.co_filename
        file = Path(name)
        is_library = "site-packages" in file.parts or any(
            map(file.is_relative_to, _LIBRARY_FOLDERS)
        )
        if not is_library and not name.startswith("<"):
            break
        frames = frames.tb_next
    return frames
