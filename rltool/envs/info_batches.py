"""The infos of several copies, in the form that a Gymnasium vector env gives."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def as_batch(infos: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    """Under each key a row for each copy, and under `_key` which of the copies gave it."""
    batch: dict[Any, Any] = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        given = {row: info[key] for row, info in enumerate(infos) if key in info}
        if all(isinstance(value, Mapping) for value in given.values()):
            batch[key] = as_batch([given.get(row, {}) for row in range(len(infos))])
        else:
            batch[key] = _column(given, len(infos))
        batch[f"_{key}"] = np.array([row in given for row in range(len(infos))])
    return batch


def _column(given: Mapping[int, Any], rows: int) -> np.ndarray:
    """Numbers and arrays of one shape are stacked, with zeros for the copies that gave none."""
    values = list(given.values())
    are_arrays = all(isinstance(x, int | float | np.generic | np.ndarray) for x in values)
    if are_arrays and len(set(map(np.shape, values))) == 1:
        stacked = np.array(values)
        if stacked.dtype.kind in "biuf":
            column = np.zeros((rows, *stacked.shape[1:]), stacked.dtype)
            column[list(given)] = stacked
            return column
    column = np.full(rows, None, object)
    for row, value in given.items():
        column[row] = copy.copy(value) if isinstance(value, list | np.ndarray) else value
    return column
