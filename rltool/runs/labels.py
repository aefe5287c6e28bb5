"""A run's tags and note, which are for people and make no two runs differ."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rltool.errors import UsageError
from rltool.storage import write_atomically
from rltool.storage.flat import LABELS, spell
from rltool.storage.signed_config import SignedConfig


def checked_labels(tags: Any, note: Any) -> dict[str, Any]:
    """One tag may stand for a list of it, and a number for its text. None is: not given."""
    if tags is not None:
        listed = tags if isinstance(tags, list | tuple) else [tags]
        if not all(isinstance(tag, str | int | float) and spell(tag).strip() for tag in listed):
            raise UsageError(f"tags takes words, as in 'tags=[ablation,wide]', not {tags!r}.")
        tags = [*dict.fromkeys(map(spell, listed))]
    if not isinstance(note, str | int | float | None):
        raise UsageError(f"note takes text, as in 'note=wider critic', not {note!r}.")
    return {"tags": tags, "note": None if note is None else spell(note)}


def with_earlier_labels(config: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """A command that goes on with a run, and gives no tags or no note, leaves the run's."""
    kept = (key for key in LABELS if config.get(key) is None and key in stored)
    return {**config, **{key: stored[key] for key in kept}}


def relabel(run_dir: Path, config: Mapping[str, Any]) -> None:
    """Gives a finished run the tags and the note that `config` has."""
    stored = SignedConfig.open(run_dir)
    given = {key: config[key] for key in LABELS if config.get(key) is not None}
    if any(stored.values.get(key) != label for key, label in given.items()):
        with write_atomically(stored.file) as scratch:
            scratch.write_text(stored.text_with(given), encoding="utf-8")
