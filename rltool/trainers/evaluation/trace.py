"""A table of every step of an evaluation, as a CSV file."""

import csv
import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np

from rltool.arrays import to_numpy
from rltool.envs import BatchedEnv
from rltool.errors import UsageError
from rltool.spaces import Layout
from rltool.storage.files import failures_explained, write_atomically
from rltool.storage.outputs import check_output
from rltool.storage.trust import state_folder
from rltool.trainers.evaluation.view import EnvView

MOST_NUMBERS = 2_000  # in an observation, an action, a mask or the infos: a spreadsheet holds all
_SIGNALS = ("reward", "terminated", "truncated")


def check_trace(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise UsageError(f"trace= takes a file that ends in .csv, not {path}.")
    check_output(path, "trace", lambda file: _receipt(file).exists())


def _receipt(file: Path) -> Path:
    """A table has no room for a mark, and a user's own log may have the very same columns.

    So an untouched trace is known by its hash, and no other file is ever replaced.
    """
    with file.open("rb") as stream:
        return state_folder() / "traces" / hashlib.file_digest(stream, "sha256").hexdigest()


class Trace:
    """Rows stream to a scratch file, since only the last step settles which `info` keys there are.

    `finish` copies them to `path`, under the whole header.
    """

    def __init__(self, path: Path, env: BatchedEnv, view: EnvView) -> None:
        self._path, self._env, self._view = path, env, view
        self._observations = [_names("observation", each.observations) for each in env.groups]
        self._reached = [[f"next_{name}" for name in names] for names in self._observations]
        self._actions = [_names("action", each.actions.layout) for each in env.groups]
        self._masks: list[str] = []
        self._header = [
            *("episode", "step", *["agent"] * env.is_team),
            *_union(self._observations),
            *_union(self._actions),
            *_SIGNALS,
            *_union(self._reached),
        ]
        self._columns = {name: index for index, name in enumerate(self._header)}
        self._left_out: str | None = None
        with failures_explained(path):
            folder = next(filter(Path.exists, path.absolute().parents))
            self._scratch = TemporaryFile(  # noqa: SIM115
                "w+", encoding="utf-8", errors="backslashreplace", newline="", dir=folder
            )
        self._writer = csv.writer(self._scratch)

    def start_round(self, episodes: range, cap: int) -> None:
        """Each copy plays one of those episodes, as far as they go."""
        self._episodes = dict(zip(range(self._env.num_envs), episodes, strict=False))
        self._step, self._cap = 0, cap

    def record(self, observation: Any, acted: tuple[Any, ...], step: Any) -> None:
        """This is for `run_steps`."""
        env, view, steps = self._env, self._view, step.groups
        seen, actions = env.by_group(observation), env.by_group(acted[0])
        decoded = [env.groups[at].actions.decode(to_numpy(each)) for at, each in enumerate(actions)]
        is_capped = self._step + 1 == self._cap
        for copy, episode in self._episodes.items():
            numbers = env.latest_numbers(copy)
            for name, (group, rows) in env.places.items():
                own, row = steps[group], rows.start + copy
                if not own.valid[row]:
                    continue
                terminated, truncated = bool(own.terminated[row]), bool(own.truncated[row])
                truncated |= is_capped and not terminated
                cells: dict[str, Any] = {"episode": episode, "step": self._step}
                if env.is_team:
                    cells["agent"] = _as_text(str(name))
                cells |= _cells(self._observations[group], view.acted_on(seen[group], group, row))
                cells |= _cells(self._actions[group], [part[row] for part in decoded[group]])
                cells |= zip(_SIGNALS, (float(own.reward[row]), terminated, truncated), strict=True)
                reached = view.reached(own.next_observation, group, row)
                cells |= _cells(self._reached[group], reached)
                if env.by_group(env.masked)[group]:
                    cells |= self._mask_cells(to_numpy(seen[group][-1][row]))
                self._write(cells, _of_agent(numbers, name) if env.is_team else numbers)
        self._step += 1
        for ended in step.episodes:
            self._episodes.pop(ended.row, None)

    def _mask_cells(self, mask: np.ndarray) -> dict[str, Any]:
        _check_size("action mask", len(mask))
        for index in range(len(self._masks), len(mask)):
            self._masks.append(name := f"action_mask[{index}]")
            self._columns[name] = len(self._columns)
        return dict(zip(self._masks, mask.astype(int).tolist(), strict=False))

    def _write(self, cells: dict[str, Any], numbers: Mapping[str, float]) -> None:
        columns = self._columns
        for key, value in numbers.items():
            if (name := f"info.{key}") not in columns:
                if len(columns) - len(self._header) - len(self._masks) >= MOST_NUMBERS:
                    self._left_out = self._left_out or key
                    continue
                columns[name] = len(columns)
            cells[name] = value
        with failures_explained(self._path):
            self._writer.writerow([cells.get(name) for name in columns])

    def finish(self) -> None:
        with (
            write_atomically(self._path) as scratch,
            scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            self._scratch.seek(0)
            writer, blanks = csv.writer(file), [""] * len(self._columns)
            writer.writerow(self._columns)
            writer.writerows(row + blanks[len(row) :] for row in csv.reader(self._scratch))
        with suppress(OSError):  # Without a receipt, the next trace needs another name.
            receipt = _receipt(self._path)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()
        if self._left_out is not None:
            logging.getLogger("rltool").warning(
                "A trace holds %s keys of info. %r and the keys that came after it are left out.",
                *(f"{MOST_NUMBERS:,}", self._left_out),
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # The write before has reported a full disk.
            self._scratch.close()


def _names(root: str, layout: Layout) -> list[str]:
    _check_size(root, sum(leaf.size for leaf in layout.leaves))
    names = layout.column_names(root)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(
            f"Two parts of the {root} would both be the trace's column {repeated[0]}. Rename the "
            "key of one."
        )
    return names


def _check_size(role: str, size: int) -> None:
    if size > MOST_NUMBERS:
        advice = ", or film the episodes with video=run.mp4" if role == "observation" else ""
        raise UsageError(
            f"A trace has a column for each number, and takes up to {MOST_NUMBERS:,} in an {role}. "
            f"This env has {size:,}.\nLeave trace= out{advice}."
        )


def _union(lists: Sequence[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))


def _cells(names: Sequence[str], parts: Sequence[np.ndarray]) -> dict[str, Any]:
    """As Python's numbers, which the csv module writes with every digit that they need."""
    values = [value for part in parts for value in np.ravel(part).tolist()]
    return dict(zip(names, values, strict=True))


def _of_agent(numbers: Mapping[str, float], name: Any) -> dict[str, float]:
    prefix = f"{name}/"
    return {k.removeprefix(prefix): value for k, value in numbers.items() if k.startswith(prefix)}


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
