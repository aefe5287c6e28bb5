"""A run's config.yaml, whose last line, a comment, tells whether this user wrote it.

That line also notes which of the env's lists were tuples, since YAML has none.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from rltool.storage.documents import dump_yaml, read_yaml
from rltool.storage.trust import is_signed_by_this_user, sign

NAME = "config.yaml"
_MARK = "# signed: "


def signed(text: str, env: Any = None, eval_env: Any = None) -> str:
    """`env` and `eval_env` are those sections of the config from which `text` was written."""
    tuples = list(_tuples_in({"env": env, "eval_env": eval_env}, []))
    return _sealed(text, str(Path.cwd()), tuples, is_own=True)


def _sealed(text: str, working_directory: str, tuples: list[Any], is_own: bool) -> str:
    origin: dict[str, Any] = {"working_directory": working_directory}
    if tuples:
        origin["tuples"] = tuples
    seal = origin | {"signature": sign(origin | {"config": text}) if is_own else None}
    return f"{text}{_MARK}{json.dumps(seal)}\n"


@dataclass(frozen=True)
class SignedConfig:
    file: Path
    values: dict[str, Any]
    is_own: bool
    working_directory: str | None
    tuples: list[Any] = field(default_factory=list)  # the keys that lead to each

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
            tuples = list(origin.get("tuples", ()))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return cls(file, values, False, None)
        if not is_signed_by_this_user(origin | {"config": text}, signature):
            return cls(file, values, False, folder, tuples)
        # Nobody has edited it, so a bare 1e3 is text, which rltool 0.1.0 wrote without quotes.
        return cls(file, read_yaml(file, bare_exponents=False), True, folder, tuples)

    def text_with(self, changes: Mapping[str, Any]) -> str:
        """That of the file after these changes, which leave someone else's run theirs."""
        text = dump_yaml({**self.values, **changes})
        if self.working_directory is None:
            return text
        return _sealed(text, self.working_directory, self.tuples, self.is_own)

    def with_tuples(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """`config`, with a tuple for each list that was one when the run started."""

        def restored(value: Any, path: list[Any]) -> Any:
            if isinstance(value, Mapping):
                return {key: restored(item, [*path, key]) for key, item in value.items()}
            if not isinstance(value, list):
                return value
            items = [restored(item, [*path, index]) for index, item in enumerate(value)]
            return tuple(items) if path in self.tuples else items

        return {key: restored(value, [key]) for key, value in config.items()}


def _tuples_in(value: Any, path: list[Any]) -> Iterator[list[Any]]:
    if isinstance(value, tuple):
        yield path
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tuples_in(item, [*path, key])


def config_beside(checkpoint: Path) -> Path | None:
    """That of the run which a checkpoint file is from, if it still lies in its run directory."""
    folders = (each for each in checkpoint.absolute().parents[:3] if each.name == "checkpoints")
    return next((file for each in folders if (file := each.with_name(NAME)).is_file()), None)
