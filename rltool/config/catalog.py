"""Which YAML files there are: those of the user's folders first, then the packaged ones."""

import os.path
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from rltool.config.arguments import as_path
from rltool.errors import UsageError

# Groups whose options each fill the config's section of the same name.
SECTIONS = (
    "agent",
    "env",
    "model",
    "critic_model",
    "memory",
    "noise",
    "preprocessor",
    "scheduler",
    "trainer",
)
# Groups whose options choose and set anything.
WHOLE_RUN_GROUPS = ("preset", "experiment")
GROUPS = SECTIONS + WHOLE_RUN_GROUPS
# With the search spaces, which only `rltool tune` reads.
FOLDERS = (*GROUPS, "search")

# A group that also offers the files of another.
_BORROWS_FROM = {"critic_model": "model"}

SUFFIXES = (".yaml", ".yml")
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside.
PACKAGED = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
# Sections without files, and the setting that a plain word after their name stands for.
MAIN_KEYS = {"eval_env": "eval_env.id", "dataset": "dataset.path"}


class Catalog:
    def __init__(self, config_dirs: Iterable[str] = ()) -> None:
        self.folders = [*map(_user_folder, config_dirs), PACKAGED]

    def find(self, name: str) -> Path | None:
        """The file that a name such as `agent/ppo` stands for."""
        group, slash, option = name.partition("/")
        files = (
            folder / f"{source}{slash}{option}{suffix}"
            for folder in self.folders
            for source in _sources(group)
            for suffix in SUFFIXES
        )
        # An env's name can be any text, even too long for a file's, where pathlib would raise.
        return next(filter(os.path.isfile, files), None)

    def is_packaged(self, name: str) -> bool:
        file = self.find(name)
        return file is None or file.is_relative_to(PACKAGED)

    def options(self, group: str) -> dict[str, Path]:
        """A group's options, those in subfolders included, each with the file that wins."""
        names = {
            file.relative_to(folder / source).with_suffix("").as_posix()
            for folder in self.folders
            for source in _sources(group)
            for suffix in SUFFIXES
            for file in (folder / source).rglob(f"[!.]*{suffix}")
        }
        return {name: file for name in sorted(names) if (file := self.find(f"{group}/{name}"))}


def _sources(group: str) -> list[str]:
    return [group, _BORROWS_FROM[group]] if group in _BORROWS_FROM else [group]


def glance_at(file: Path) -> str:
    """The text, for lists and completion, which the YAML reader's imports would slow threefold."""
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:  # a command that uses the file will say so
        return ""


def description(text: str) -> str:
    """The first comment line of a YAML file, other than a directive such as `@package`."""
    return next((line for line in _opening_comments(text) if not line.startswith("@")), "")


def declared_package(text: str) -> str | None:
    """Where a `# @package` line says that the file's values belong."""
    matches = (re.match(r"@package\s+(\S+)", line) for line in _opening_comments(text))
    return next((match[1] for match in matches if match), None)


def _opening_comments(text: str) -> list[str]:
    lines = filter(None, map(str.strip, text.splitlines()))
    opening = takewhile(lambda line: line.startswith(("#", "---")), lines)
    return [comment for line in opening if (comment := line.lstrip("#- "))]


def _user_folder(typed: str) -> Path:
    folder = Path(as_path("--config-dir", typed))
    if not folder.is_dir():
        raise UsageError(f"--config-dir: there is no folder {folder}.")
    if not any((folder / group).is_dir() for group in FOLDERS):
        raise UsageError(
            f"--config-dir: nothing in {folder} would be used.\n"
            f"Put each file in a subfolder named for its group: {', '.join(FOLDERS)}."
        )
    return folder
