"""Learning curves with interval bands, one panel an env."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rltool.experiments.comparing.comparison import Comparison, Ranking
from rltool.experiments.comparing.groups import Group
from rltool.experiments.comparing.statistics import bootstrap_interval, interquartile_mean
from rltool.experiments.comparing.tables import printable
from rltool.storage import write_atomically

# Okabe and Ito's colours but for the pale yellow. Dashes tell the lines apart in grey as well.
_LOOKS = [
    ("#0072B2", "solid"),
    ("#D55E00", (0, (4, 1.2))),
    ("#009E73", (0, (1, 1))),
    ("#CC79A7", (0, (5, 1, 1, 1))),
    ("#E69F00", (0, (2, 1))),
    ("#56B4E9", (0, (8, 1.5))),
    ("#000000", (0, (3, 1, 1, 1, 1, 1))),
]
_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.size": 9,
    "grid.color": "0.92",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.title_fontsize": 8,
    "savefig.dpi": 300,
    "text.parse_math": False,  # a name may hold dollar signs
    "text.usetex": False,
}
_AXIS_LABELS = {"steps": "Environment steps", "seconds": "Training time (s)"}
_PANEL_WIDTH, _PANEL_HEIGHT, _LINE_HEIGHT = 3.6, 2.7, 0.17  # inches
_LETTERS_IN_A_LINE, _MOST_LINES = 44, 4
_MOST_COLUMNS = 3
_MOST_POINTS = 60
_RESAMPLES = 1000


def save_curves(comparison: Comparison, axis: str, files: Iterable[Path]) -> None:
    with matplotlib.rc_context(_STYLE):
        figure = draw_curves(comparison, axis)
        for file in files:
            with write_atomically(file) as scratch:
                figure.savefig(scratch, format=file.suffix[1:])
            figure.set_layout_engine("none")  # laid out once, which is half the work


def draw_curves(comparison: Comparison, axis: str) -> Figure:
    rankings = comparison.rankings
    columns = 2 if len(rankings) == 4 else min(len(rankings), _MOST_COLUMNS)
    rows = math.ceil(len(rankings) / columns)
    legend_lines = max(
        sum(_legend_label(group).count("\n") + 1 for group in _drawn(ranking))
        for ranking in rankings
    )
    legend_height = _LINE_HEIGHT * (legend_lines + 2)
    size = columns * _PANEL_WIDTH, rows * (_PANEL_HEIGHT + legend_height)
    figure = Figure(figsize=size, layout="constrained")
    # Each legend has a cell of its own below its panel, so that it covers no curve.
    grid = figure.add_gridspec(
        2 * rows, columns, height_ratios=[_PANEL_HEIGHT - 0.7, legend_height] * rows, wspace=0.06
    )
    known_looks: dict[str, int] = {}
    for index, ranking in enumerate(rankings):
        row, column = divmod(index, columns)
        panel = figure.add_subplot(grid[2 * row, column])
        groups = _drawn(ranking)
        lines = [
            _draw_group(panel, group, axis, *_LOOKS[look])
            for group, look in zip(groups, _looks(groups, known_looks), strict=True)
        ]
        panel.set_title(_title(ranking.env))
        panel.set(xlabel=_AXIS_LABELS[axis], ylabel=f"{comparison.curve.capitalize()} return")
        panel.set_xlim(left=0)
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        if axis == "steps":
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))

        title = "IQM with 95% interval"
        if len(groups) < len(ranking.groups):
            title += f"; best {len(groups)} of {len(ranking.groups)} groups"
        below = figure.add_subplot(grid[2 * row + 1, column])
        below.set_axis_off()
        labels = [_legend_label(group) for group in groups]
        legend = below.legend(
            lines, labels, title=title, loc="upper left", alignment="left", borderaxespad=0
        )
        legend.set_in_layout(False)
        legend.set_bbox_to_anchor((-0.17, 1))
    return figure


def _drawn(ranking: Ranking) -> list[Group]:
    return ranking.groups[: len(_LOOKS)]


def _looks(groups: Sequence[Group], known: dict[str, int]) -> list[int]:
    """A group keeps its look from panel to panel, as long as there are enough to go round."""
    labels = [group.label for group in groups]
    absent = [label for label in known if label not in labels]
    for label in labels:
        if label not in known:
            known[label] = len(known) if len(known) < len(_LOOKS) else known.pop(absent.pop())
    return [known[label] for label in labels]


def _draw_group(panel: Any, group: Group, axis: str, colour: str, dashes: object) -> Any:
    points, returns = _aligned(group, axis)
    centre = interquartile_mean(returns) if len(points) else points
    marker = "o" if len(points) == 1 else None
    [line] = panel.plot(points, centre, color=colour, linestyle=dashes, marker=marker, lw=1.6)
    if (band := bootstrap_interval(returns, _RESAMPLES)) is not None:
        panel.fill_between(points, *band, color=colour, alpha=0.16, linewidth=0)
        if marker:  # at a single point, a band has no width
            panel.vlines(points, *band, color=colour)
    return line


def _aligned(group: Group, axis: str) -> tuple[np.ndarray, np.ndarray]:
    """Shared points, and the returns there as [points, runs]. A run that ended keeps its last."""
    curves = [run.curve for run in group.runs if len(run.curve.returns)]
    if not curves:
        return np.empty(0), np.empty((0, 0))
    places = [getattr(curve, axis) for curve in curves]
    points = np.unique(np.concatenate(places))
    points = points[points >= max(each[0] for each in places)]
    if len(points) > _MOST_POINTS:
        points = np.linspace(points[0], points[-1], _MOST_POINTS)
    returns = [np.interp(points, getattr(curve, axis), curve.returns) for curve in curves]
    return points, np.stack(returns, axis=-1)


def _legend_label(group: Group) -> str:
    return _wrapped(f"{group.label} (n={len(group.runs)})", _LETTERS_IN_A_LINE)


def _title(env: str) -> str:
    """A long one breaks between the file and the name."""
    width = _LETTERS_IN_A_LINE - 12
    file, colon, name = env.rpartition(":")
    parts = [file + colon, name] if colon and len(env) > width else [env]
    return "\n".join(_wrapped(part, width) for part in parts)


def _wrapped(name: str, width: int) -> str:
    return textwrap.fill(
        printable(name), width, max_lines=_MOST_LINES, placeholder=" ...", break_on_hyphens=False
    )
