"""The file of measurements: a line of JSON for each, written as soon as it is taken."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

Row = dict[str, Any]


class Results:
    """Sees only the rows of one `setting`, so a trial at a small scale never passes for real."""

    def __init__(self, path: Path, **setting: Any) -> None:
        self.path, self._setting = path, setting
        self._rows: list[Row] = []
        for line in path.read_text().splitlines() if path.exists() else []:
            with suppress(json.JSONDecodeError):  # an interruption cut it short
                self._rows.append(json.loads(line))

    def find(self, **key: Any) -> list[Row]:
        return [row for row in self._rows if (self._setting | key).items() <= row.items()]

    def add(self, row: Row) -> None:
        row = self._setting | row
        self._rows.append(row)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        is_torn = self.path.exists() and self.path.read_text()[-1:] not in ("", "\n")
        with self.path.open("a") as file:
            file.write("\n" * is_torn + json.dumps(row) + "\n")

    def once(self, key: Row, measure: Callable[[], Row]) -> Row:
        if not self.find(**key):
            self.add(measure() | key)
        return self.find(**key)[0]

    def forget(self, keys: list[Row]) -> None:
        if unwanted := [row for key in keys for row in self.find(**key)]:
            self._rows = [row for row in self._rows if row not in unwanted]
            draft = self.path.with_suffix(".draft")
            draft.write_text("".join(json.dumps(row) + "\n" for row in self._rows))
            draft.replace(self.path)
