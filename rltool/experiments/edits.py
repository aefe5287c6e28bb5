"""Keeps a sweep or a study from mixing the runs of two versions of the user's code."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rltool.config.arguments import split_argument
from rltool.errors import UsageError
from rltool.runs.code import COPIES, changed_files, code_hashes, name_files
from rltool.storage.documents import read_json
from rltool.storage.summaries import FINISHED


def without_pool_word(words: Iterable[str]) -> tuple[list[str], bool]:
    """The other words, and whether `pool=code` was among them."""
    others, pools_code = [], False
    for word in words:
        key, value = split_argument(word) if word.find("=") > 0 else (word, "")
        if key != "pool":
            others.append(word)
        elif value == "code":
            pools_code = True
        else:
            raise UsageError(
                f"Only rltool compare takes {word}. Here, pool=code keeps the runs that an earlier "
                "version of your code made."
            )
    return others, pools_code


def check_code_unchanged(runs: Iterable[Path], folder_key: str) -> None:
    """Refuses if a run holds what other code has trained. `folder_key` names a new place."""
    for run in runs:
        # One that failed before it saved anything starts afresh, which is how a bug gets mended.
        has_trained = _is_finished(run) or any(run.glob("**/checkpoints/*"))
        if has_trained and (changed := changed_files(run)):
            raise UsageError(
                f"{name_files(changed)} {'has' if len(changed) == 1 else 'have'} changed since "
                f"{run} was trained. Nothing was started.\n"
                f"To train with the new code, choose another {folder_key}=DIR. If the edit "
                "changes no result, add pool=code to keep the earlier runs.\n"
                f"The earlier code is in {shlex.quote(str(run / COPIES))}."
            )


def _is_finished(run: Path) -> bool:
    try:
        return read_json(run / "summary.json").get("status") in FINISHED
    except UsageError:
        return False


def files_that_differ(hashes: Sequence[Mapping[str, str]]) -> list[str]:
    """Those that some runs had in another version, or that one run had in two."""
    versions: dict[str, set[str]] = {}
    for each in hashes:
        for name, digest in each.items():
            versions.setdefault(name, set()).update(digest.split("+"))
    return sorted(name for name, digests in versions.items() if len(digests) > 1)


def note_on_mixed_code(runs: Iterable[Path]) -> str | None:
    """For runs that were pooled on request, or whose code was edited while they trained."""
    if mixed := files_that_differ([code_hashes(run) for run in runs]):
        return f"These runs did not all have the same {name_files(mixed)}."
    return None
