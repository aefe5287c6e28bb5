"""How a sweep looks while it runs: live bars on a terminal, and plain lines elsewhere."""

import sys
import time
from collections import Counter
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rltool.cli.output import can_redraw, format_return, say, stdout
from rltool.config.sweeps import SweepJob
from rltool.experiments.sweeping.board import Board, News
from rltool.experiments.sweeping.launcher import Ending
from rltool.metrics import Objective
from rltool.storage.flat import budget_of

_SECONDS_BETWEEN_LINES = 30.0
_MOST_BARS = 12
_BAR_WIDTH = 16


class SweepDisplay:
    def __init__(self, jobs: list[SweepJob], finished: dict[int, Ending], board: Board) -> None:
        self.endings = dict(finished)
        self._started: dict[int, News] = {}
        self._jobs, self._board = jobs, board
        self._budgets = [budget_of(each.job.config["trainer"])[1] for each in jobs]
        self._said: set[str] = set()
        self._began_at = time.monotonic()
        self._next_line_at = self._began_at + _SECONDS_BETWEEN_LINES
        self._live = Live(console=stdout, auto_refresh=False, transient=True)
        if can_redraw(stdout):
            self._live.start()

    def close(self) -> None:
        self._live.stop()

    def heard(self, index: int, news: News) -> None:
        """From a job in this process."""
        self._note(index, news)
        self._draw()

    def waited(self) -> None:
        for index, news in self._board.take().items():
            self._note(index, news)
        self._draw()

    def ended(self, index: int, ending: Ending) -> None:
        self.endings[index] = ending
        self.waited()
        self._say_once(ending.error)
        outcome = ending.outcome
        if outcome.score is not None:
            metric = Objective.of(ending.summary).metric
            verdict = (f"mean {metric} {format_return(outcome.score)}", "bold")
        elif ending.is_interruption:
            verdict = ("interrupted", "yellow")
        else:
            verdict = (outcome.status, "bold red")
        count = f"[{len(self.endings)}/{len(self._jobs)}] "
        say((count, "dim"), f"{self._jobs[index].label}: ", verdict)

    def _note(self, index: int, news: News) -> None:
        self._started[index] = news
        for notice in news.notices:
            self._say_once(f"note: {notice}\n")

    def _say_once(self, text: str) -> None:
        """What is true of one seed is mostly true of them all."""
        if text not in self._said:
            self._said.add(text)
            sys.stderr.write(text)

    def _draw(self) -> None:
        running = {
            index: self._started[index] for index in sorted({*self._started} - {*self.endings})
        }
        steps = sum(news.timesteps for news in running.values())
        steps += sum(self._budgets[index] for index in self.endings)
        share = min(1.0, steps / sum(self._budgets))
        if self._live.is_started:
            whole = Table.grid(padding=(0, 2))
            whole.add_row(_bar(share), Text(self._tally(len(running), share), "bold"))
            self._live.update(Group(Text(), whole, self._bars(running)), refresh=True)
        elif time.monotonic() >= self._next_line_at:
            self._next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(self._tally(len(running), share))

    def _tally(self, running: int, share: float) -> str:
        counts = Counter(each.outcome.status for each in self.endings.values())
        counts.update(running=running, waiting=len(self._jobs) - len(self.endings) - running)
        jobs = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
        elapsed = timedelta(seconds=int(time.monotonic() - self._began_at))
        return f"{share:.0%} after {elapsed}: {jobs}"

    def _bars(self, running: dict[int, News]) -> Table:
        rows = Table.grid(padding=(0, 2))
        for index, news in list(running.items())[: min(_MOST_BARS, max(1, stdout.height - 4))]:
            facts = [f"{news.steps_per_s:,.0f} steps/s" if news.timesteps else "starting"]
            if news.recent_return is not None:
                facts.append(f"return {format_return(news.recent_return)}")
            label = Text(self._jobs[index].label, "cyan", no_wrap=True, overflow="ellipsis")
            rows.add_row(_bar(news.timesteps / self._budgets[index]), label, "  ".join(facts))
        return rows


def _bar(share: float) -> ProgressBar:
    return ProgressBar(total=1, completed=share, width=_BAR_WIDTH)
