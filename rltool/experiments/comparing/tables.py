"""A comparison in words and tables, the same for the terminal and for Markdown."""

import re
from dataclasses import dataclass

from rltool.experiments.comparing.comparison import Comparison, Ranking
from rltool.experiments.comparing.groups import Group
from rltool.experiments.comparing.notes import notes_on
from rltool.metrics import Objective, printable

_MOST_GROUPS_WITH_ALL_PAIRS = 4
_LONGEST_NAME_IN_A_PAIR = 24
_METRICS_IN_A_TABLE = 6


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[list[list[str]]]  # the first row of each is its header
    notes: list[str]


def sections(comparison: Comparison) -> list[Section]:
    found = [_section(ranking, comparison) for ranking in comparison.rankings]
    if left_out := comparison.left_out:
        rows = [[printable(each.path), each.status, printable(each.cause)] for each in left_out]
        found.append(Section("Left out", [[["run", "status", "cause"], *rows]], []))
    return found


def as_markdown(comparison: Comparison) -> str:
    blocks = ["# Comparison"]
    for section in sections(comparison):
        blocks.append(f"## {_escaped(section.title)}")
        for header, *rows in section.tables:
            lines = (map(_escaped, row) for row in [header, ["---"] * len(header), *rows])
            blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
        blocks += map(_escaped, section.notes)
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&$~]|\b_|_\b", r"\\\g<0>", text)


def _section(ranking: Ranking, comparison: Comparison) -> Section:
    groups, threshold, objective = ranking.groups, _number(ranking.threshold), ranking.objective
    header = ["#", "group", "seeds", "budget", "mean", "IQM", "95% interval"]
    rows = ([str(rank), *_row(group, ranking.threshold)] for rank, group in enumerate(groups, 1))
    tables = [[[*header, f"steps to {threshold}", "wall time"], *rows]]
    for start in range(0, len(ranking.shown), _METRICS_IN_A_TABLE):
        tables.append(_metric_table(groups, ranking.shown[start : start + _METRICS_IN_A_TABLE]))
    if ranking.pairs:
        tables.append(_pair_table(ranking))

    notes = [*notes_on(ranking, comparison)]
    if ranking.trained:
        level = f"{comparison.curve} {objective.metric} {threshold}"
        notes.insert(0, f"The threshold is the {level}, {ranking.threshold_source}.")
    title = ranking.env if objective == Objective() else f"{ranking.env}, by {objective}"
    return Section(printable(title), tables, [*map(printable, notes)])


def _metric_table(groups: list[Group], metrics: list[str]) -> list[list[str]]:
    rows = (
        [str(rank), printable(group.label), *(_mean(group, name) for name in metrics)]
        for rank, group in enumerate(groups, 1)
    )
    return [["#", "mean of", *map(printable, metrics)], *rows]


def _mean(group: Group, metric: str) -> str:
    if not len(values := group.values(metric)):
        return "-"
    share = f" ({len(values)}/{len(group.runs)})" if len(values) < len(group.runs) else ""
    return _number(values.mean()) + share


def _pair_table(ranking: Ranking) -> list[list[str]]:
    groups = ranking.groups
    names = {group: printable(group.label) for group in groups}
    if max(map(len, names.values())) > _LONGEST_NAME_IN_A_PAIR:
        names = {group: f"#{rank}" for rank, group in enumerate(groups, 1)}
    trained = ranking.trained
    rows = [
        [names[pair.first], names[pair.second], f"{pair.probability:.2f}", pair.verdict]
        for pair in ranking.pairs
        if len(trained) <= _MOST_GROUPS_WITH_ALL_PAIRS or trained[0] in (pair.first, pair.second)
    ]
    return [["A", "B", "P(A beats B)", "verdict"], *rows]


def _row(group: Group, threshold: float) -> list[str]:
    runs, (steps, reached) = len(group.runs), group.steps_to(threshold)
    seeds = str(group.seeds)
    if runs != group.seeds:
        seeds += f" ({runs} runs)"
    if group.missing:
        seeds += f" (+{group.missing} missing)"
    scores = [
        _number(group.scores.mean()),
        _number(group.iqm),
        "-" if group.interval is None else " to ".join(map(_number, group.interval)),
    ]
    if group.is_baseline:
        return [printable(group.label), seeds if runs > 1 else "-", "baseline", *scores, "-", "-"]
    return [
        printable(group.label),
        seeds,
        printable(group.budget),
        *scores,
        f"{'-' if steps is None else format(steps, ',.0f')} ({reached}/{runs})",
        f"{group.seconds:,.1f} s",
    ]


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
