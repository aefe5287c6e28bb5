"""`rltool runs`."""

import logging
import os.path
from argparse import Namespace
from pathlib import Path

from rich.cells import cell_len
from rich.text import Text

from rltool.cli.output import counted, format_return, stdout
from rltool.config.arguments import list_items
from rltool.errors import UsageError
from rltool.metrics import printable
from rltool.runs.filters import Filter, check_keys, value_of
from rltool.runs.listing import ListedRun, list_runs, short_name
from rltool.storage.flat import spell

_COLUMNS = ("date", "agent", "env", "status", "score", "tags")
_STYLES = {
    **dict.fromkeys(["failed", "killed", "damaged"], "red"),
    "interrupted": "yellow",
    "running": "green",
}
_GAP = "  "
_MOST_EXPLAINED = 3
_log = logging.getLogger("rltool")


def run(arguments: Namespace) -> int:
    folders, filters, shown, limit = _read_words(arguments.words)
    found = list_runs(folders or [Path()])
    if not found:
        place = ", ".join(map(str, folders)) or "this folder"
        _log.warning("There are no runs in or below %s.", place)
        return 0
    for damage in [each.damage for each in found if each.damage][:_MOST_EXPLAINED]:
        _log.warning("%s", printable(damage))
    check_keys([*(each.key for each in filters), *shown], found)
    runs = [each for each in found if all(wanted.admits(each) for wanted in filters)]
    if not runs:
        _log.warning("Nothing matches, among %s.", counted(len(found), "run"))
        return 0
    runs = runs[:limit]
    keys = [*_COLUMNS, *(key for key in shown if key not in (*_COLUMNS, "note", "path"))]
    if stdout.is_terminal:
        _show(runs, keys)
    else:
        _write(runs, [*keys, *(["note"] if any(each.note for each in runs) else []), "path"])
    return 0


def _read_words(words: list[str]) -> tuple[list[Path], list[Filter], list[str], int | None]:
    folders, filters, shown, limit = [], [], list[str](), None
    for word in words:
        key, equals, value = word.partition("=")
        if equals and key == "show":
            shown += list_items(value)
        elif equals and key == "limit":
            if not (value.isdecimal() and (limit := int(value))):
                raise UsageError(f"limit takes a number of runs, as in limit=10, not {value!r}.")
        elif os.path.isdir(word):  # noqa: PTH112 (pathlib raises for a name that is too long)
            folders.append(Path(word))
        elif condition := Filter.parse(word):
            filters.append(condition)
        else:
            raise UsageError(
                f"There is no folder {word}. Name one that holds runs, or a filter like agent=ppo."
            )
    return folders, filters, shown, limit


def _write(runs: list[ListedRun], keys: list[str]) -> None:
    """In a pipe, a run is one line however long, and ends with its path."""
    rows = _aligned([keys, *([_cell(each, key) for key in keys] for each in runs)])
    print("\n".join(_GAP.join([*row[:-1], row[-1].rstrip()]) for row in rows))


def _show(runs: list[ListedRun], keys: list[str]) -> None:
    """The last columns move to a line of their own, where the terminal is too narrow for them."""
    keys = [*keys, "path"]
    header, *rows = _aligned([keys, *([_cell(each, key) for key in keys] for each in runs)])
    count = len(keys)
    while count > 1 and len(_GAP.join(header[:count])) > stdout.width:
        count -= 1
    text = Text.assemble((_GAP.join(header[:count]).rstrip(), "bold"))
    for each, row in zip(runs, rows, strict=True):
        styles = {"status": _STYLES.get(each.status, ""), "path": "cyan"}
        cells = [(key, cell, styles.get(key, "")) for key, cell in zip(keys, row, strict=True)]
        text.append("\n")
        for index, (_, cell, style) in enumerate(cells[:count], 1):
            text.append(cell + _GAP if index < count else cell.rstrip(), style)
        moved = [(key, cell.rstrip(), style) for key, cell, style in cells[count:]]
        for index, (key, cell, style) in enumerate(x for x in moved if x[1] != "-"):
            text.append(_GAP if index else f"\n{_GAP}")
            text.append(cell if key == "path" else f"{key}={cell}", style)
        if each.note:
            text.append(f"\n{_GAP}{printable(each.note)}", "dim")
    stdout.print(text, soft_wrap=True)


def _cell(run: ListedRun, key: str) -> str:
    if (value := value_of(run, key)) in (None, []):
        return "-"
    if key == "score" or key.startswith("metrics."):
        value = format_return(value) + (f" {run.metric}" if key == "score" else "")
    elif key == "tags":
        value = ",".join(value)
    elif key not in ("note", "path"):
        value = short_name(value)
    return printable(spell(value))


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [
        [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    ]
