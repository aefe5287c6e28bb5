"""How a run looks while it trains: a live bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from rltool.cli.output import can_redraw, format_return, print_table, say, stdout
from rltool.metrics import printable
from rltool.trainers import Progress, Watcher

_SECONDS_BETWEEN_LINES = 10.0
_BAR_WIDTH = 20


@contextmanager
def display(about: dict[str, str]) -> Iterator[Watcher]:
    """A watcher for one run. `about` joins the list of what was built."""
    if can_redraw(stdout):
        # Redrawn when there is news, and not by a thread that would compete with training.
        live = Live(console=stdout, auto_refresh=False)
        try:
            yield _Bar(about, live)
        finally:
            live.stop()
    else:
        yield _Lines(about)


class Display(Watcher):
    def __init__(self, about: dict[str, str]) -> None:
        self.about = about
        self.budget = 0

    def started(self, parts: dict[str, str], timesteps: int) -> None:
        self.budget = timesteps
        print_table((parts | self.about).items())
        say()

    def pace(self, progress: Progress) -> list[str]:
        facts = [f"{progress.timesteps:,} / {self.budget:,} {self.unit}"]
        if progress.steps_per_s > 0:
            facts.append(f"{progress.steps_per_s:,.0f} {self.unit}/s")
            if (steps_left := self.budget - progress.timesteps) > 0:
                facts.append(f"{timedelta(seconds=round(steps_left / progress.steps_per_s))} left")
        return facts

    def returns(self, progress: Progress) -> list[str]:
        means = {"recent return": progress.recent_return, "evaluation": progress.evaluation_return}
        return [f"{name} {format_return(mean)}" for name, mean in means.items() if mean is not None]

    def metrics(self, progress: Progress) -> list[str]:
        """Each metric's recent mean, and that of the latest evaluation."""
        recent, evaluated = progress.recent_metrics, progress.evaluation_metrics
        return [
            printable(name)
            + (f" {format_return(recent[name])}" if name in recent else "")
            + (f" (evaluation {format_return(evaluated[name])})" if name in evaluated else "")
            for name in recent | evaluated
        ]


class _Lines(Display):
    next_line_at = 0.0
    last_printed: Progress | None = None

    def progressed(self, progress: Progress) -> None:
        now = time.monotonic()
        is_due = now >= self.next_line_at or progress.timesteps >= self.budget
        if is_due and progress != self.last_printed:
            self.next_line_at, self.last_printed = now + _SECONDS_BETWEEN_LINES, progress
            say(", ".join(self.pace(progress) + self.returns(progress) + self.metrics(progress)))


class _Bar(Display):
    def __init__(self, about: dict[str, str], live: Live) -> None:
        super().__init__(about)
        self.live = live

    def started(self, parts: dict[str, str], timesteps: int) -> None:
        super().started(parts, timesteps)
        self.live.start()
        self.progressed(Progress(0, 0.0, None, None))

    def progressed(self, progress: Progress) -> None:
        rows = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        bar = ProgressBar(total=self.budget, completed=progress.timesteps, width=_BAR_WIDTH)
        rows.add_row(bar, "  ".join(self.pace(progress)))
        rows.add_row("", "  ".join(self.returns(progress)))
        for line in self.metrics(progress):
            rows.add_row("", line)
        self.live.update(rows, refresh=True)
