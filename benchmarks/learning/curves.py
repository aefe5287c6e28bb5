"""Returns against minutes of training, for rltool and Stable-Baselines3 side by side."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chart import OWN, PEER, STYLE, TEXT
from learning.sweeps import points_of

Curve = list[tuple[float, float]]  # seconds of training, and a return
_POINTS = 20


def of_run(run: Path) -> Curve:
    return points_of(run, "time/train_s", "episode/return")


def draw(
    panels: dict[str, tuple[list[Curve], list[Curve]]], names: tuple[str, str], path: Path
) -> None:
    """Each panel has a curve for each seed of rltool, and then of its peer."""
    colours = dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color"), TEXT)
    with matplotlib.rc_context(STYLE | colours):
        figure = Figure(figsize=(8.4, 2.7), layout="constrained")
        for axes, title in zip(figure.subplots(1, len(panels)), panels, strict=True):
            for curves, name, colour in zip(panels[title], names, (OWN, PEER), strict=True):
                _draw_tool(axes, curves, name, colour)
            axes.set_title(title, loc="left", fontsize=10, weight="bold")
            axes.set(xlabel="Minutes on one core", xlim=(0, None))
            axes.spines[["top", "right"]].set_visible(False)
        figure.axes[0].set_ylabel("Return in training")
        handles = figure.axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False)
        figure.savefig(path, transparent=True, metadata={"Date": None})


def _draw_tool(axes: Axes, curves: list[Curve], name: str, colour: str) -> None:
    """The mean of the seeds, and their range."""
    count = min(_POINTS, *map(len, curves))
    parts = [[part.mean(0) for part in np.array_split(np.array(each), count)] for each in curves]
    seconds, returns = np.moveaxis(parts, -1, 0)
    minutes = seconds.mean(0) / 60
    axes.plot(minutes, returns.mean(0), color=colour, linewidth=2, label=name)
    axes.fill_between(minutes, returns.min(0), returns.max(0), color=colour, alpha=0.2, linewidth=0)
