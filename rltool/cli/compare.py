"""`rltool compare`."""

import math
import os.path
from argparse import Namespace
from pathlib import Path
from typing import Any

from rltool.cli.commands import COMMANDS
from rltool.cli.output import print_table, say
from rltool.config.arguments import as_path, list_items, required_value, split_argument
from rltool.errors import UsageError, suggest
from rltool.storage.extras import require_extra

_KEYS = COMMANDS["compare"].keys


def run(arguments: Namespace) -> int:
    folders, given = _read_words(arguments.words)
    output = Path(as_path("output", given.pop("output"))) if "output" in given else None
    options: dict[str, Any] = dict(given)
    if "threshold" in given:
        options["thresholds"] = dict(map(_read_threshold, list_items(options.pop("threshold"))))
    if "pool" in given:
        options["pool"] = list_items(given["pool"])
    if "show" in given:
        options["show"] = [] if given["show"] == "none" else list_items(given["show"])

    require_extra("compare", "scipy", "rltool compare")
    if output:
        require_extra("compare", "matplotlib", "Plotting")
    from rltool.experiments.comparing.comparison import compare
    from rltool.experiments.comparing.files import check_output, write_files
    from rltool.experiments.comparing.tables import sections

    if output:
        check_output(output)
    comparison = compare(folders, **options)
    for section in sections(comparison):
        say((section.title, "bold"))
        for header, *rows in section.tables:
            print_table(rows, header)
            say()
        for note in section.notes:
            say("  ", (note, "dim"))
        if section.notes:
            say()
    if not comparison.rankings:
        raise UsageError("No run has finished with a score, so there is nothing to compare yet.")
    if output:
        say(f"Saved in {output}: {', '.join(write_files(comparison, output))}")
    else:
        say("Add output=DIR for CSV, Markdown and learning curves.")
    return 0


def _read_words(words: list[str]) -> tuple[list[Path], dict[str, str]]:
    folders, given = [], {}
    for word in words:
        key, value = split_argument(word) if word.find("=") > 0 else ("", "")
        if key in _KEYS:
            given[key] = required_value("compare", key, value)
        elif os.path.isdir(word):  # noqa: PTH112 (pathlib raises for a name that is too long)
            folders.append(Path(word))
        elif key.isidentifier():
            raise UsageError(f"rltool compare has no setting {key!r}. {suggest(key, _KEYS)}")
        else:
            raise UsageError(f"There is no folder {word}. Name runs, or folders that hold them.")
    if not folders:
        raise UsageError("Say where the runs are: rltool compare DIR...")
    return folders, given


def _read_threshold(item: str) -> tuple[str | None, float]:
    env, _, number = item.rpartition(":")
    try:
        if math.isfinite(threshold := float(number)):
            return env or None, threshold
    except ValueError:
        pass
    raise UsageError(
        f"threshold takes a return or other score, as in 475 or CartPole-v1:475, not {item!r}."
    )
