"""A run's config.yaml, whose last line, a comment, tells whether this user wrote it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rltool.storage.documents import read_yaml
from rltool.storage.trust import is_signed_by_this_user, sign

NAME = "config.yaml"
_MARK = "# signed: "


def signed(text: str) -> str:
    origin = {"working_directory": str(Path.cwd())}
    seal = origin | {"signature": sign(origin | {"config": text})}
    return f"{text}{_MARK}{json.dumps(seal)}\n"


@dataclass(frozen=True)
class SignedConfig:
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
        if not is_signed_by_this_user(origin | {"config": text}, signature):
            return cls(file, values, False, folder)
        # Nobody has edited it, so a bare 1e3 is text, which rltool 0.1.0 wrote without quotes.
        return cls(file, read_yaml(file, bare_exponents=False), True, folder)


def config_beside(checkpoint: Path) -> Path | None:
    """That of the run which a checkpoint file is from, if it still lies in its run directory."""
    folders = (each for each in checkpoint.absolute().parents[:3] if each.name == "checkpoints")
    return next((file for each in folders if (file := each.with_name(NAME)).is_file()), None)
