"""Markdown tables, and the statistics in their cells."""

import textwrap
from collections.abc import Iterable
from statistics import fmean, median

from results import Row

TOOL_NAMES = {
    "rltool": "rltool",
    "sb3": "Stable-Baselines3",
    "skrl": "skrl",
    "sbx": "SBX",
    "rejax": "rejax",
    "rltools": "RLtools",
}


def table(labels: list[str], figures: list[str], lines: Iterable[list[str]], legend: str) -> str:
    """The columns of `labels` are set to the left, and those of `figures` to the right."""
    rule = ["---"] * len(labels) + ["--:"] * len(figures)
    cells = "\n".join(f"| {' | '.join(line)} |" for line in [labels + figures, rule, *lines])
    return f"{cells}\n\n{textwrap.fill(legend, 100, break_on_hyphens=False)}"


def grouped(rows: list[Row], name: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[name], []).append(row)
    return groups


def by_tool(rows: list[Row]) -> dict[str, list[Row]]:
    groups = grouped(rows, "tool")
    return {tool: groups[tool] for tool in TOOL_NAMES if tool in groups}


def middle(rows: list[Row], name: str) -> float:
    return median(row[name] for row in rows)


def with_range(rows: list[Row], name: str, form: str = ",.0f") -> str:
    values = [row[name] for row in rows]
    span = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{median(values):{form}}{span}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def score(value: float) -> str:
    """A return, with about four digits."""
    decimals = 0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2
    return f"{value:.{decimals}f}"


def mean_and_each(scores: list[float]) -> str:
    return f"**{score(fmean(scores))}** ({', '.join(map(score, scores))})"


def short_count(count: int) -> str:
    return f"{count / 1e6:.3g}M" if count >= 999_500 else f"{count / 1e3:.3g}k"
