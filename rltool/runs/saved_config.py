"""A run's config.yaml, whose last line, a comment, tells whether this user wrote it."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from yaml.representer import RepresenterError

from rltool.errors import UsageError
from rltool.storage.checkpoints import find_checkpoint
from rltool.storage.documents import parse_yaml, read_yaml
from rltool.storage.trust import is_signed_by_this_user, sign

NAME = "config.yaml"
_MARK = "# signed: "
# Left out, so that the file holds in a folder that is moved, or for another run.
_OF_ONE_START = {"run_dir": None, "resume": None, "trust": False}


def as_text(config: Mapping[str, Any]) -> str:
    lasting = {key: _OF_ONE_START.get(key, value) for key, value in config.items()}
    try:
        return yaml.safe_dump(lasting, sort_keys=False, allow_unicode=True)
    except RepresenterError as error:
        raise UsageError(
            f"The config is saved as YAML, which cannot hold {error.args[-1]!r}. Use only dicts, "
            "lists, text, numbers, booleans and None."
        ) from None


def as_saved(config: Mapping[str, Any]) -> dict[str, Any]:
    """What reading it back would give."""
    return parse_yaml(as_text(config), "The config")


def signed(text: str) -> str:
    origin = {"working_directory": str(Path.cwd())}
    seal = origin | {"signature": sign(origin | {"config": text})}
    return f"{text}{_MARK}{json.dumps(seal)}\n"


@dataclass(frozen=True)
class SavedConfig:
    file: Path
    values: dict[str, Any]
    is_own: bool
    working_directory: str | None

    @classmethod
    def open(cls, location: str | Path) -> Self:
        """`location` is the file, or its run directory."""
        file = Path(location).expanduser()
        file = file / NAME if file.is_dir() else file
        values = read_yaml(file)
        text, _, line = file.read_text(encoding="utf-8").rpartition(_MARK)
        try:
            origin = json.loads(line)
            signature, folder = origin.pop("signature"), str(origin["working_directory"])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return cls(file, values, False, None)
        is_own = is_signed_by_this_user(origin | {"config": text}, signature)
        return cls(file, values, is_own, folder)

    @classmethod
    def to_resume(cls, run_dir: str | Path, trust: bool) -> Self:
        if not (Path(run_dir).expanduser() / NAME).exists():
            raise UsageError(
                f"There is no run in {run_dir}. resume= takes a run directory, or auto; to start "
                "from a checkpoint's weights, use init_from=."
            )
        saved = cls.open(run_dir)
        if not (trust or saved.is_own):
            raise UsageError(
                f"{saved.file} was not made by you on this machine, or has been edited. Resuming "
                "would run the code that it names, and unpickle the env's state.\nIf you trust "
                "the run, add trust=true. init_from= takes its weights and runs none of its code."
            )
        return saved

    @classmethod
    def beside(cls, checkpoint: str | Path) -> Self | None:
        """That of the run which a checkpoint is from, if it still lies in its run directory."""
        path = Path(checkpoint).expanduser()
        if not (path / NAME).is_file():
            folders = find_checkpoint(path).absolute().parents[:2]
            path = next((each.parent for each in folders if each.name == "checkpoints"), path)
        return cls.open(path) if (path / NAME).is_file() else None

    def adopt(self) -> dict[str, Any]:
        """The values, to run. The user's modules were importable from where the run started."""
        if self.working_directory not in (None, *sys.path):
            sys.path.append(str(self.working_directory))
        return self.values
