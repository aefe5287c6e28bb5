"""A run's learning curves, from its metrics.jsonl."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rltool.errors import UsageError
from rltool.experiments.settings import is_number
from rltool.metrics import HELD_OUT_LOSS, RETURN, Objective
from rltool.storage.documents import MAX_BYTES


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Curves:
    """The logged lines that tell of episodes: the step, the seconds, and the metrics there."""

    lines: list[tuple[float, float, dict[str, float]]]

    def of(self, metric: str) -> Curve:
        value_in = Objective(metric).value_in
        points = [
            (step, seconds, value)
            for step, seconds, metrics in self.lines
            if (value := value_in(metrics)) is not None
        ]
        steps, seconds, values = np.array(points, float).reshape(-1, 3).T
        return Curve(steps, np.maximum.accumulate(seconds), values)


def read_curves(file: Path, metrics: Iterable[str], tag_of: Callable[[str], str]) -> Curves:
    tags = {name: tag_of(name) for name in metrics}
    # A run on a dataset alone has no return.
    wanted, lines = json.dumps(tags.get(RETURN) or tag_of(HELD_OUT_LOSS)).encode(), {}
    try:
        if not file.is_file():
            raise UsageError(f"There is no file {file}.")
        with file.open("rb") as stream:
            for number, line in enumerate(iter(partial(stream.readline, MAX_BYTES), b""), 1):
                if len(line) == MAX_BYTES:
                    raise UsageError(f"{file}, line {number} is too long.")
                # Most lines hold no evaluation, and parsing them would be most of the work.
                if wanted in line:
                    step, seconds, found = _parse(line, tags, f"{file}, line {number}")
                    if is_number(step) and is_number(seconds):
                        lines[step] = step, seconds, found
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    return Curves([lines[step] for step in sorted(lines)])


def _parse(line: bytes, tags: dict[str, str], place: str) -> tuple[Any, Any, dict[str, float]]:
    try:
        logged = json.loads(line)
        step, seconds = logged["timesteps"], logged["time/train_s"]
    except (ValueError, RecursionError, KeyError, TypeError):
        raise UsageError(f"{place} is damaged.") from None
    return (
        step,
        seconds,
        {name: logged[tag] for name, tag in tags.items() if is_number(logged.get(tag))},
    )
