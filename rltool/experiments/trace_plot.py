"""The first episode of a trace, with a panel for each column."""

import csv
import math
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rltool.errors import UsageError
from rltool.experiments.figures import LOOKS, STYLE
from rltool.metrics import listed, printable
from rltool.storage import write_atomically
from rltool.storage.outputs import MARK

_USUAL_PANELS, _MOST_PANELS = 12, 36
_PANELS_IN_A_COLUMN = 6
_PANEL_WIDTH, _PANEL_HEIGHT = 4.4, 1.05  # inches
_LETTERS_IN_A_TITLE = 48
_USUAL_ROOTS = ("reward", "action", "info", "observation")  # The first ones get room first.
_NO_CURVES = ("episode", "step", "agent")
_FLAGS = {"True": 1.0, "False": 0.0, "": math.nan}

Row = dict[str, str]


def plot_trace(trace: Path, file: Path, show: Sequence[str] | None = None) -> list[str]:
    """Returns the parts that found no room, where `show` does not choose the columns."""
    with trace.open(newline="", encoding="utf-8") as stream:
        rows = _first_episode(csv.DictReader(stream))
    columns = [name for name in rows[0] if name not in _NO_CURVES]
    drawn, left_out = _usual(columns) if show is None else (_chosen(columns, show), [])
    with matplotlib.rc_context(STYLE), write_atomically(file) as scratch:
        figure = draw_episode(rows, drawn)
        figure.savefig(scratch, format=file.suffix[1:], dpi=150, metadata={"Creator": MARK})
    return left_out


def draw_episode(rows: Sequence[Row], columns: Sequence[str]) -> Figure:
    across = math.ceil(len(columns) / _PANELS_IN_A_COLUMN)
    down = math.ceil(len(columns) / across)
    size = across * _PANEL_WIDTH, down * _PANEL_HEIGHT + 0.5
    figure = Figure(figsize=size, layout="constrained")
    panels = list(figure.subplots(down, across, sharex=True, squeeze=False).T.flat)
    agents = list(dict.fromkeys(row.get("agent", "") for row in rows))
    played = [[row for row in rows if row.get("agent", "") == agent] for agent in agents]
    for index, (panel, column) in enumerate(zip(panels, columns, strict=False)):
        for own, (colour, dashes) in zip(played, LOOKS, strict=False):
            steps, values = [int(row["step"]) for row in own], [_number(row[column]) for row in own]
            # Without its marker, a number that only one step gives would not show.
            look = {"color": colour, "linestyle": dashes, "lw": 1.2, "marker": ".", "ms": 2.5}
            panel.plot(steps, values, drawstyle="steps-mid", **look)
        panel.set_title(textwrap.fill(printable(column), _LETTERS_IN_A_TITLE), loc="left", size=9)
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        if (index + 1) % down == 0 or index + 1 == len(columns):
            panel.set_xlabel("Step")
            panel.tick_params(labelbottom=True)
    for panel in panels[len(columns) :]:
        panel.remove()
    if len(agents) > 1:
        title = f"{len(LOOKS)} of {len(agents)} agents" if len(agents) > len(LOOKS) else None
        names = list(map(printable, agents[: len(LOOKS)]))
        figure.legend(panels[0].lines, names, title=title, loc="outside lower center", ncols=3)
    return figure


def _first_episode(reader: "csv.DictReader[str]") -> list[Row]:
    """Copies take turns in the file, so its rows have ended once a step passes without one."""
    rows: list[Row] = []
    for row in reader:
        if row["episode"] == "0":
            rows.append(row)
        elif rows and row["step"] != rows[-1]["step"]:
            break
    return rows


def _parts(columns: Sequence[str]) -> dict[str, list[str]]:
    """The columns of an array, under its name."""
    parts: dict[str, list[str]] = {}
    for column in columns:
        parts.setdefault(re.sub(r"(\[\d+\])+$", "", column), []).append(column)
    return parts


def _usual(columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Whole parts, for as long as they fit, and the names of the others."""
    drawn: set[str] = set()
    left_out = []
    for root in _USUAL_ROOTS:
        parts = _parts([column for column in columns if _is_within(column, root)])
        for name, part in sorted(parts.items(), key=lambda each: len(each[1])):
            if len(drawn) + len(part) <= _USUAL_PANELS:
                drawn.update(part)
            else:
                left_out.append(name)
    return [column for column in columns if column in drawn], left_out


def _chosen(columns: Sequence[str], show: Sequence[str]) -> list[str]:
    drawn: dict[str, None] = {}
    for name in map(str.strip, show):
        if not (found := [column for column in columns if _is_within(column, name)]):
            raise UsageError(
                f"show= names {name!r}, which is no column of the trace. It has "
                f"{listed(list(_parts(columns)))}."
            )
        drawn |= dict.fromkeys(found)
    if len(drawn) > _MOST_PANELS:
        raise UsageError(
            f"show= names {len(drawn):,} columns, and a plot takes {_MOST_PANELS}. Name single "
            f"ones, as in 'show={printable(next(iter(drawn)))}'."
        )
    return list(drawn)


def _is_within(column: str, name: str) -> bool:
    return column == name or column.startswith((f"{name}.", f"{name}[", f"{name}/"))


def _number(cell: str) -> float:
    return _FLAGS[cell] if cell in _FLAGS else float(cell)
