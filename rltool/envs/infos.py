"""Reading the `info` of many envs.

A vector `info` has a batch under each key, and under `_key` a mask of the rows that set it.
"""

import math
import numbers
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rltool.arrays import Array, copy_as, is_tensor, like, to_numpy, to_numpy_together, true_rows

MISSING = "is missing"


class Reading(NamedTuple):
    """A copy of one entry of the infos. Whether a row's fault matters is its reader's to say."""

    values: Array  # [rows, ...]
    faults: dict[int, str]  # by row, the end of a sentence about what is wrong

    def with_rows(self, source: "Reading", rows: list[int]) -> "Reading":
        values = copy_as(self.values, None)
        values[rows] = like(source.values[rows], values)
        faults = self.faults.copy()
        for row in rows:
            faults.pop(row, None)
            if row in source.faults:
                faults[row] = source.faults[row]
        return Reading(values, faults)


class InfoEntry(ABC):
    """Something that rltool takes from every step's `info`, under the first of `keys` there."""

    def __init__(self, keys: tuple[str, ...], shape: tuple[int, ...], dtype: type) -> None:
        self.keys, self.shape, self._dtype = keys, shape, dtype

    @abstractmethod
    def _convert(self, value: Any, batch: tuple[int, ...]) -> Array:
        """A `[*batch, *shape]` copy, or a ValueError that ends a sentence about the value."""

    def read(self, info: Mapping[str, Any], rows: int) -> Reading:
        for key in self.keys:
            if key in info:
                break
        batch, is_set = info.get(key), info.get(f"_{key}")
        faults = {} if is_set is None else dict.fromkeys(true_rows(~to_numpy(is_set)), MISSING)
        if batch is None:
            faults = dict.fromkeys(range(rows), MISSING)
        elif is_one_for_each_row(batch) and len(batch) == rows:
            return self._read_rows(batch, faults)
        else:
            try:
                return Reading(self._convert(batch, (rows,)), faults)
            except ValueError as error:
                if getattr(batch, "ndim", 0) and len(batch) == rows:
                    return self._read_rows(batch, faults)  # to learn which rows are at fault
                faults = dict.fromkeys(range(rows), str(error)) | faults
        return Reading(np.zeros((rows, *self.shape), self._dtype), faults)

    def _read_rows(self, batch: Any, faults: dict[int, str]) -> Reading:
        values: np.ndarray = np.zeros((len(batch), *self.shape), self._dtype)
        for row, value in enumerate(batch):
            if value is None or row in faults:
                faults[row] = MISSING
                continue
            try:
                values[row] = to_numpy(self._convert(value, ()))
            except ValueError as error:
                faults[row] = str(error)
        return Reading(values, faults)


def is_one_for_each_row(batch: Any) -> bool:
    return isinstance(batch, list) or (isinstance(batch, np.ndarray) and batch.dtype == object)


def by_key(info: Any) -> Mapping[str, Any]:
    """A vector `info`, also from a sequence with a dict or None for each row."""
    if info is None or isinstance(info, Mapping):
        return info or {}
    merged: dict[str, list[Any]] = {}
    for row, entries in enumerate(info):
        for key, value in (entries or {}).items():
            if key not in merged:
                merged[key] = [None] * len(info)
            merged[key][row] = value
    return merged


def off_the_device(
    info: Mapping[str, Any], rows: int, wanted: Collection[str], more: Sequence[Any] = ()
) -> tuple[Mapping[str, Any], list[Any]]:
    """A vector `info` and `more`, in one wait, with NumPy arrays for the tensors that are read.

    Those are the ones under a `wanted` key, and those that may be a metric: a number for each row.
    """
    places: list[tuple[dict[str, Any], str]] = []

    def copied(part: Mapping[str, Any], is_wanted: bool) -> dict[str, Any]:
        copy = dict(part)
        for key, value in part.items():
            if key == "final_obs":
                continue
            if isinstance(value, Mapping):
                copy[key] = copied(value, is_wanted or key in wanted)
            elif is_tensor(value) and (is_wanted or key in wanted or value.numel() <= rows):
                places.append((copy, key))
        return copy

    whole = copied(info, False)
    values = to_numpy_together([*more, *(holder[key] for holder, key in places)])
    for (holder, key), value in zip(places, values[len(more) :], strict=True):
        holder[key] = value
    return whole, values[: len(more)]


def info_of_row(info: Mapping[str, Any], row: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in info.items():
        mask = info.get(f"_{key}")
        if str(key).startswith("_") or key == "final_obs" or (mask is not None and not mask[row]):
            continue
        is_array = (isinstance(value, np.ndarray) or is_tensor(value)) and value.ndim
        if isinstance(value, Mapping):
            found[key] = info_of_row(value, row)
        elif is_array or isinstance(value, list):
            found[key] = value[row] if row < len(value) else None
        else:
            found[key] = value
    return found


def kept_through_reset(value: Any) -> Any:
    """An `info` with containers and arrays of its own. Other objects may refuse to be copied."""
    if isinstance(value, Mapping):
        return {key: kept_through_reset(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(kept_through_reset, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """Those of one copy's `info`. The names of nested ones are joined by slashes."""
    found: dict[str, float] = {}
    for key, value in info.items():
        if isinstance(value, Mapping):
            found |= numbers_in(value, f"{prefix}{key}/")
        elif not math.isnan(number := as_number(value)):
            found[f"{prefix}{key}"] = number
    return found


def as_number(value: Any) -> float:
    """NaN for anything but one finite number or boolean."""
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    # Unlike isfinite, the comparison takes an integer of any size, such as a bitboard.
    is_number = issubclass(type(value), numbers.Real) and abs(value) <= sys.float_info.max
    return float(value) if is_number else math.nan
