"""The speed section as a chart."""

import math
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from results import Row
from tables import TOOL_NAMES, by_tool, grouped, middle

# The background is transparent, and these stand out from both white and near-black.
TEXT, OWN, PEER = "#7a828c", "#2f81f7", "#9aa2ac"
_COLUMNS = 2
STYLE = {
    "font.size": 10,
    "text.color": TEXT,
    "ytick.color": TEXT,
    "svg.fonttype": "none",
    "svg.hashsalt": "rltool",  # so that the same figures give the same file
}


def draw(rows: list[Row], path: Path) -> None:
    workloads = [(name, by_tool(runs)) for name, runs in grouped(rows, "workload").items()]
    workloads.sort(key=lambda each: -len(each[1]))
    heights = [len(tools) for _, tools in workloads[::_COLUMNS]]
    with matplotlib.rc_context(STYLE):
        size = (8.4, 0.5 + sum(0.24 * each + 0.45 for each in heights))
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.add_gridspec(
            math.ceil(len(workloads) / _COLUMNS), _COLUMNS, height_ratios=heights, hspace=0.1
        )
        for index, (name, tools) in enumerate(workloads):
            _draw_panel(figure.add_subplot(grid[index]), name, tools, heights[index // _COLUMNS])
        title = "Env steps a second, median and range, and rltool's ratio to Stable-Baselines3"
        figure.suptitle(title, fontsize=11)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None})


def _draw_panel(axes: Axes, name: str, tools: dict[str, list[Row]], height: int) -> None:
    longest = max(row["steps_per_s"] for runs in tools.values() for row in runs)
    for place, (tool, runs) in enumerate(tools.items()):
        speed, speeds = middle(runs, "steps_per_s"), [row["steps_per_s"] for row in runs]
        is_own = tool == "rltool"
        axes.barh(place, speed, 0.68, color=OWN if is_own else PEER, alpha=1 if is_own else 0.55)
        axes.hlines(place, min(speeds), max(speeds), TEXT, linewidth=1)
        label = f"{speed:,.0f}"
        if is_own and "sb3" in tools:
            label += f" ({speed / middle(tools['sb3'], 'steps_per_s'):.1f}x)"
        style = {"color": OWN, "weight": "bold"} if is_own else {}
        axes.text(max(speeds) + 0.03 * longest, place, label, va="center", **style)
    axes.set_title(name, loc="left", fontsize=10, weight="bold")
    axes.set_yticks(range(len(tools)), [TOOL_NAMES[tool] for tool in tools])
    axes.set(xlim=(0, 1.9 * longest), ylim=(height - 0.5, -0.5), xticks=[], frame_on=False)
    axes.tick_params(length=0)
