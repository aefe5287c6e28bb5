"""Writes a comparison into a folder."""

import csv
import os.path
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.experiments.comparing.comparison import Comparison
from rltool.experiments.comparing.groups import differing_keys
from rltool.experiments.comparing.statistics import bootstrap_interval, interquartile_mean
from rltool.experiments.comparing.tables import as_markdown
from rltool.metrics import RETURN, printable
from rltool.storage import write_atomically

_Rows = Iterator[list[Any]]


def _groups(comparison: Comparison) -> _Rows:
    keys = differing_keys([group for each in comparison.rankings for group in each.groups])
    scores = ["seeds", "runs", "missing", "mean", "iqm", "iqm_low", "iqm_high"]
    speeds = ["threshold", "steps_to_threshold", "reached", "wall_time_s"]
    yield ["env", "group", *scores, *speeds, "metric", "metric_goal", "baseline", *keys]
    for ranking in comparison.rankings:
        for group in ranking.groups:
            counts = [group.seeds, len(group.runs), group.missing]
            interval = [None, None] if group.interval is None else group.interval.tolist()
            yield [
                *(ranking.env, group.label, *counts, group.scores.mean(), group.iqm, *interval),
                *(ranking.threshold, *group.steps_to(ranking.threshold), group.seconds),
                *(ranking.objective.metric, ranking.objective.goal, group.is_baseline),
                *map(group.settings.get, keys),
            ]


def _pairs(comparison: Comparison) -> _Rows:
    yield ["env", "a", "b", "probability_a_beats_b", "adjusted_p_value", "verdict"]
    for ranking in comparison.rankings:
        for pair in ranking.pairs:
            labels = pair.first.label, pair.second.label
            yield [ranking.env, *labels, pair.probability, pair.p_value, pair.verdict]


def _metrics(comparison: Comparison) -> _Rows:
    yield ["env", "group", "metric", "runs", "mean", "iqm", "iqm_low", "iqm_high"]
    for ranking in comparison.rankings:
        for group, name in product(ranking.groups, ranking.metrics):
            if len(values := group.values(name)):
                interval = bootstrap_interval(values)
                ends = [None, None] if interval is None else interval.tolist()
                centres = values.mean(), interquartile_mean(values)
                yield [ranking.env, group.label, name, len(values), *centres, *ends]


def _runs(comparison: Comparison) -> _Rows:
    names = dict.fromkeys(name for each in comparison.rankings for name in each.metrics)
    names.pop(RETURN, None)
    header = ["run", "status", "cause", "env", "group", "seed", "mean_return", "wall_time_s"]
    header += (f"metrics.{name}" for name in names)
    yield header
    for ranking in comparison.rankings:
        for group in ranking.groups:
            for run in group.runs:
                place = str(run.path), "finished", None, ranking.env, group.label, run.setup.seed
                yield [*place, run.metrics.get(RETURN), run.seconds, *map(run.metrics.get, names)]
    for each in comparison.left_out:
        yield [str(each.path), each.status, each.cause, *[None] * (len(header) - 3)]


_SHEETS = {"groups.csv": _groups, "metrics.csv": _metrics, "pairs.csv": _pairs, "runs.csv": _runs}
_MARKDOWN = "comparison.md"
_PLOTS = {
    stem: [f"{stem}.png", f"{stem}.svg"]
    for stem in ("curves_steps", "curves_seconds", "curves_metrics")
}
_NAMES = [_MARKDOWN, *_SHEETS, *(name for names in _PLOTS.values() for name in names)]


def check_output(folder: Path) -> None:
    if folder.is_file():
        raise UsageError(f"output must be a folder, and {folder} is a file.")
    if taken := [name for name in _NAMES if os.path.lexists(folder / name)]:
        raise UsageError(f"{folder / taken[0]} exists, and is kept. Choose another output= folder.")


def write_files(comparison: Comparison, folder: Path) -> list[str]:
    """Returns the files' names."""
    from rltool.experiments.comparing.plots import save_curves  # Matplotlib is slow to import

    with write_atomically(folder / _MARKDOWN) as scratch:
        scratch.write_text(as_markdown(comparison), encoding="utf-8")
    for name, rows in _SHEETS.items():
        with (
            write_atomically(folder / name) as scratch,
            scratch.open("w", encoding="utf-8", newline="") as file,
        ):
            csv.writer(file).writerows(map(_inert, row) for row in rows(comparison))
    written = [_MARKDOWN, *_SHEETS]
    shown = [(ranking, name) for ranking in comparison.rankings for name in ranking.shown]
    plots = [("curves_steps", "steps", None), ("curves_seconds", "seconds", None)]
    for stem, axis, panels in [*plots, ("curves_metrics", "steps", shown)] if shown else plots:
        save_curves(comparison, axis, [folder / name for name in _PLOTS[stem]], panels)
        written += _PLOTS[stem]
    return written


def _inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    if not isinstance(cell, str) or re.fullmatch(r"-\d+(\.\d+)?(e[-+]\d+)?", cell):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
