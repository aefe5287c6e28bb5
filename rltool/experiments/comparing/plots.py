"""Learning curves with interval bands, a panel for each env and metric."""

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
from rltool.experiments.figures import LOOKS, STYLE
from rltool.experiments.settings import is_within
from rltool.metrics import Objective, printable
from rltool.storage import write_atomically

# Baselines are thin and grey, so that none is taken for a curve.
_BASELINE_DASHES = [(0, (6, 2)), (0, (1, 1.5)), (0, (6, 1.5, 1, 1.5)), "solid"]
_BASELINE_COLOUR = "0.35"
_AXIS_LABELS = {"steps": "Environment steps", "seconds": "Training time (s)"}
_PANEL_WIDTH, _PANEL_HEIGHT, _LINE_HEIGHT = 3.6, 2.7, 0.17  # inches
_LETTERS_IN_A_LINE, _MOST_LINES = 44, 4
_MOST_COLUMNS = 3
_MOST_METRIC_PANELS = 24
_MOST_POINTS = 60
_RESAMPLES = 1000

Panels = Sequence[tuple[Ranking, str]]  # each with its metric


def save_curves(
    comparison: Comparison, axis: str, files: Iterable[Path], panels: Panels | None = None
) -> None:
    with matplotlib.rc_context(STYLE):
        figure = draw_curves(comparison, axis, panels and panels[:_MOST_METRIC_PANELS])
        for file in files:
            with write_atomically(file) as scratch:
                figure.savefig(scratch, format=file.suffix[1:])
            figure.set_layout_engine("none")  # laid out once, which is half the work


def draw_curves(comparison: Comparison, axis: str, panels: Panels | None = None) -> Figure:
    """By default, of the metric that each env's table is ranked by."""
    panels = panels or [(each, each.objective.metric) for each in comparison.rankings]
    columns = 2 if len(panels) == 4 else min(len(panels), _MOST_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    legend_lines = max(
        sum(
            _legend_label(group).count("\n") + 1
            for group in (*_drawn(ranking, metric), *_levels(ranking, metric, comparison.curve))
        )
        for ranking, metric in panels
    )
    legend_height = _LINE_HEIGHT * (legend_lines + 2)
    size = columns * _PANEL_WIDTH, rows * (_PANEL_HEIGHT + legend_height)
    figure = Figure(figsize=size, layout="constrained")
    # Each legend has a cell of its own below its panel, so that it covers no curve.
    grid = figure.add_gridspec(
        2 * rows, columns, height_ratios=[_PANEL_HEIGHT - 0.7, legend_height] * rows, wspace=0.06
    )
    known_looks: dict[str, int] = {}
    for index, (ranking, metric) in enumerate(panels):
        row, column = divmod(index, columns)
        panel = figure.add_subplot(grid[2 * row, column])
        groups, levels = _drawn(ranking, metric), _levels(ranking, metric, comparison.curve)
        lines = [
            _draw_group(panel, group, metric, axis, *LOOKS[look])
            for group, look in zip(groups, _looks(groups, known_looks), strict=True)
        ]
        for group, dashes in zip(levels, _BASELINE_DASHES, strict=False):
            level = float(interquartile_mean(group.values(metric)))
            lines.append(panel.axhline(level, color=_BASELINE_COLOUR, linestyle=dashes, lw=1))
        panel.set_title(_title(ranking.env))
        panel.set(
            xlabel=_AXIS_LABELS[axis], ylabel=_metric_label(ranking, metric, comparison.curve)
        )
        panel.set_xlim(left=0)
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        if axis == "steps":
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))

        title = "IQM with 95% interval"
        if len(groups) < len(ranking.trained):
            title += f"; best {len(groups)} of {len(ranking.trained)} groups"
        below = figure.add_subplot(grid[2 * row + 1, column])
        below.set_axis_off()
        labels = [_legend_label(group) for group in (*groups, *levels)]
        legend = below.legend(
            lines, labels, title=title, loc="upper left", alignment="left", borderaxespad=0
        )
        legend.set_in_layout(False)
        legend.set_bbox_to_anchor((-0.17, 1))
    return figure


def _drawn(ranking: Ranking, metric: str) -> list[Group]:
    return [group for group in ranking.trained if len(group.values(metric))][: len(LOOKS)]


def _levels(ranking: Ranking, metric: str, curve: str) -> list[Group]:
    """The baselines, unless the curves are of another env than the one that they played."""
    keys = (key for run in ranking.field.runs for key in run.setup.settings)
    if curve == "training" and any(is_within(key, "eval_env") for key in keys):
        return []
    baselines = (group for group in ranking.groups if group.is_baseline)
    return [group for group in baselines if len(group.values(metric))][: len(_BASELINE_DASHES)]


def _metric_label(ranking: Ranking, metric: str, curve: str) -> str:
    label = _wrapped(f"{curve.capitalize()} {metric}", _LETTERS_IN_A_LINE - 12)
    is_lowered = ranking.objective == Objective(metric, "min")
    return f"{label}\n(lower is better)" if is_lowered else label


def _looks(groups: Sequence[Group], known: dict[str, int]) -> list[int]:
    """A group keeps its look from panel to panel, as long as there are enough to go round."""
    labels = [group.label for group in groups]
    absent = [label for label in known if label not in labels]
    for label in labels:
        if label not in known:
            known[label] = len(known) if len(known) < len(LOOKS) else known.pop(absent.pop())
    return [known[label] for label in labels]


def _draw_group(
    panel: Any, group: Group, metric: str, axis: str, colour: str, dashes: object
) -> Any:
    points, values = _aligned(group, metric, axis)
    centre = interquartile_mean(values) if len(points) else points
    marker = "o" if len(points) == 1 else None
    [line] = panel.plot(points, centre, color=colour, linestyle=dashes, marker=marker, lw=1.6)
    if (band := bootstrap_interval(values, _RESAMPLES)) is not None:
        panel.fill_between(points, *band, color=colour, alpha=0.16, linewidth=0)
        if marker:  # at a single point, a band has no width
            panel.vlines(points, *band, color=colour)
    return line


def _aligned(group: Group, metric: str, axis: str) -> tuple[np.ndarray, np.ndarray]:
    """Shared points, and the values there as [points, runs]. A run that ended keeps its last."""
    curves = [run.curves.of(metric) for run in group.runs if metric in run.metrics]
    curves = [curve for curve in curves if len(curve.values)]
    if not curves:
        return np.empty(0), np.empty((0, 0))
    places = [getattr(curve, axis) for curve in curves]
    points = np.unique(np.concatenate(places))
    points = points[points >= max(each[0] for each in places)]
    if len(points) > _MOST_POINTS:
        points = np.linspace(points[0], points[-1], _MOST_POINTS)
    values = [np.interp(points, getattr(curve, axis), curve.values) for curve in curves]
    return points, np.stack(values, axis=-1)


def _legend_label(group: Group) -> str:
    kind = "baseline" if group.is_baseline else f"n={len(group.runs)}"
    return _wrapped(f"{group.label} ({kind})", _LETTERS_IN_A_LINE)


def _title(env: str) -> str:
    """A name that is too long for a line breaks after its file."""
    width = _LETTERS_IN_A_LINE - 12
    file, colon, name = env.rpartition(":")
    is_too_long = len(file + colon + name.partition(" ")[0]) > width
    parts = [file + colon, name] if colon and is_too_long else [env]
    return "\n".join(_wrapped(part, width) for part in parts)


def _wrapped(name: str, width: int) -> str:
    return textwrap.fill(
        printable(name), width, max_lines=_MOST_LINES, placeholder=" ...", break_on_hyphens=False
    )
