"""Metrics that take every step of an episode into account, as `env.metrics` asks."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from rltool.arrays import Array, is_tensor, to_numpy
from rltool.envs.infos import InfoEntry, Reading, as_number, is_one_for_each_row
from rltool.metrics import Reduction, is_rate
from rltool.settings import convert

# Each joins a running value with a step's. NaN stands for none, on either side.
_JOINS: dict[Reduction, Any] = {
    "last": lambda running, new: np.where(np.isnan(new), running, new),
    "sum": lambda running, new: running + np.where(np.isnan(new), 0, new),
    "min": np.fmin,
    "max": np.fmax,
}
_JOINS["mean"] = _JOINS["sum"]


def checked_kinds(kinds: Mapping[Any, Any]) -> dict[str, Reduction]:
    """`env.metrics`, with its keys as the names of metrics have them."""
    given = convert(kinds, dict[Any, Any], "env.metrics").items()
    return {str(key): convert(kind, Reduction, f"env.metrics.{key}") for key, kind in given}


class Reductions:
    """The running value of each metric in each copy of an env."""

    def __init__(self, kinds: Mapping[str, Reduction], rows: int) -> None:
        self.kinds, self._rows = dict(kinds), rows
        self.given: set[str] = set()  # Those that some step has had, which a sum of 0 cannot tell.
        starts = [0 if kind in ("sum", "mean") else np.nan for kind in kinds.values()]
        self._starts = np.array(starts, float)
        self.restart()

    def has_seen(self, name: str) -> bool:
        return name in self.given

    def restart(self) -> None:
        self._values = self._starts[:, None].repeat(self._rows, 1)
        self._counts = np.zeros_like(self._values)

    def add(self, values: np.ndarray, has_acted: np.ndarray) -> None:
        """Takes one step's `[metrics, rows]` values, which count where somebody `has_acted`."""
        values = np.where(has_acted, values, np.nan)
        has_acted = np.broadcast_to(has_acted, values.shape)
        for index, (name, kind) in enumerate(self.kinds.items()):
            new = values[index]
            if name not in self.given and not np.isnan(new).all():
                self.given.add(name)
            if kind != "last" and is_rate(name):
                new[np.isnan(new) & has_acted[index]] = 0
            self._values[index] = _JOINS[kind](self._values[index], new)
        self._counts += ~np.isnan(values)

    def apply(self, row: int, numbers: dict[str, float]) -> None:
        """Puts the row's values so far in place of those that its latest step had."""
        columns = self._values[:, row].tolist(), self._counts[:, row].tolist()
        for (name, kind), value, count in zip(self.kinds.items(), *columns, strict=True):
            if math.isfinite(value) and (count or kind == "sum"):
                numbers[name] = value / count if kind == "mean" else value
            else:
                numbers.pop(name, None)

    def finish(self, row: int, numbers: dict[str, float]) -> None:
        self.apply(row, numbers)
        self._values[:, row], self._counts[:, row] = self._starts, 0

    def state_dict(self) -> dict[str, Any]:
        state = {"values": self._values, "counts": self._counts, "given": sorted(self.given)}
        return state | {"kinds": self.kinds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The order of the metrics may differ from the saved one."""
        order = [list(state["kinds"]).index(name) for name in self.kinds]
        self._values, self._counts = state["values"][order], state["counts"][order]
        self.given = set(state["given"])


class NamedNumbers(InfoEntry):
    """Reads those metrics from a vector `info` as `[rows, metrics]`, with NaN for a missing one."""

    def __init__(self, names: tuple[str, ...]) -> None:
        keys = tuple(key for name in names for key, _ in _ways_to(name))
        super().__init__(keys, (len(names),), np.float64)
        self._names = names

    def read(self, info: Mapping[str, Any], rows: int) -> Reading:
        return Reading(np.array([self._column(info, name, rows) for name in self._names]).T, {})

    def _column(self, info: Mapping[Any, Any], name: str, rows: int) -> np.ndarray:
        for key, rest in _ways_to(name):
            if (batch := info.get(key)) is None:
                continue
            if isinstance(batch, Mapping):
                values = self._column(batch, rest, rows) if rest else None
            elif is_one_for_each_row(batch):
                values = np.array([number_at(each, rest) for each in batch])
            else:
                values = None if rest else self._convert(batch, (rows,))
            if values is not None and len(values) == rows:
                is_set = info.get(f"_{key}")
                return values if is_set is None else np.where(to_numpy(is_set), values, np.nan)
        return np.full(rows, np.nan)

    def _convert(self, value: Any, batch: tuple[int, ...]) -> Array:
        """A number for each row, where one number stands for all, as a simulator's logs do."""
        array = to_numpy(value.cpu().double() if is_tensor(value) else value)
        if array.dtype.kind not in "biuf" or array.shape not in ((), batch, (*batch, 1)):
            return np.full(batch, np.nan)
        return np.broadcast_to(np.where(np.isfinite(array), array, np.nan).ravel(), batch)


def number_at(info: Any, name: str | None) -> float:
    """What `numbers_in` would have under that name in one copy's `info`, or else NaN."""
    if name is None:
        return as_number(info)
    if isinstance(info, Mapping):
        for key, rest in _ways_to(name):
            if key in info:
                return number_at(info[key], rest)
    return math.nan


@cache
def _ways_to(name: str) -> list[tuple[Any, str | None]]:
    """The keys that a name may begin with, each with the rest: a key can hold a slash itself."""
    ways: list[tuple[Any, str | None]] = [(name, None)]
    ways += [(name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "/"]
    return ways + [(int(key), rest) for key, rest in ways if key.isdecimal()]
