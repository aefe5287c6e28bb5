"""A comparison in words and tables, the same for the terminal and for Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path

from rltool.experiments.comparing.comparison import ENOUGH_SEEDS, Comparison, Ranking
from rltool.experiments.comparing.groups import Group

_MOST_GROUPS_WITH_ALL_PAIRS = 4
_LONGEST_NAME_IN_A_PAIR = 24


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[list[list[str]]]  # the first row of each is its header
    notes: list[str]


def sections(comparison: Comparison) -> list[Section]:
    found = [_section(ranking, comparison.curve) for ranking in comparison.rankings]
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
        blocks += section.notes
    return "\n\n".join(blocks) + "\n"


def printable(name: object) -> str:
    """Spells out control characters, with which a name could rewrite the terminal."""
    if (text := str(name)).isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&$~]|\b_|_\b", r"\\\g<0>", text)


def _section(ranking: Ranking, curve: str) -> Section:
    groups, threshold = ranking.groups, _number(ranking.threshold)
    header = ["#", "group", "seeds", "budget", "mean", "IQM", "95% interval"]
    rows = ([str(rank), *_row(group, ranking.threshold)] for rank, group in enumerate(groups, 1))
    tables = [[[*header, f"steps to {threshold}", "wall time"], *rows]]
    if ranking.pairs:
        tables.append(_pair_table(ranking))

    notes = [f"The threshold is the {curve} return {threshold}, {ranking.threshold_source}."]
    if any(group.seeds < ENOUGH_SEEDS for group in groups):
        notes.append(
            f"Fewer than {ENOUGH_SEEDS} seeds are too few to tell: such a group's interval is too"
            " narrow, and its rank may be luck."
        )
    if len({group.budget for group in groups}) > 1:
        notes.append("The groups trained for different numbers of steps.")
    if any(group.missing for group in groups):
        notes.append("A group with missing runs may look better than it is.")
    files = sorted({Path(file) for group in groups for run in group.runs for file in run.files})
    for name in dict.fromkeys(file.name for file in files):
        folders = [str(file.parent) for file in files if file.name == name]
        if len(folders) > 1:
            note = f"{name} counts as one file, but came from different folders: "
            notes.append(printable(f"{note}{', '.join(folders)}."))
    return Section(printable(ranking.env), tables, notes)


def _pair_table(ranking: Ranking) -> list[list[str]]:
    groups = ranking.groups
    names = {group: printable(group.label) for group in groups}
    if max(map(len, names.values())) > _LONGEST_NAME_IN_A_PAIR:
        names = {group: f"#{rank}" for rank, group in enumerate(groups, 1)}
    rows = [
        [names[pair.first], names[pair.second], f"{pair.probability:.2f}", pair.verdict]
        for pair in ranking.pairs
        if len(groups) <= _MOST_GROUPS_WITH_ALL_PAIRS or pair.first is groups[0]
    ]
    return [["A", "B", "P(A beats B)", "verdict"], *rows]


def _row(group: Group, threshold: float) -> list[str]:
    runs, (steps, reached) = len(group.runs), group.steps_to(threshold)
    seeds = str(group.seeds)
    if runs != group.seeds:
        seeds += f" ({runs} runs)"
    if group.missing:
        seeds += f" (+{group.missing} missing)"
    return [
        printable(group.label),
        seeds,
        printable(group.budget),
        _number(group.scores.mean()),
        _number(group.iqm),
        "-" if group.interval is None else " to ".join(map(_number, group.interval)),
        f"{'-' if steps is None else format(steps, ',.0f')} ({reached}/{runs})",
        f"{group.seconds:,.1f} s",
    ]


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
