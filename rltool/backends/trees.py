"""Named, nested batches as flat lists of arrays, and back.

A batch is an array, or a tuple, NamedTuple, list or dict of batches. Anything else in it, such as
None or a number, is a constant: it must be hashable, and counts as part of the batch's structure.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

Batch = TypeVar("Batch")

_ARRAYS = (np.ndarray, Tensor, np.generic)


def flatten(batch: Any, arrays: list[Any]) -> Hashable:
    """Appends the batch's arrays to `arrays`, and returns its structure."""
    if isinstance(batch, _ARRAYS):
        arrays.append(batch)
        return None
    if isinstance(batch, tuple | list):
        return type(batch), None, tuple([flatten(part, arrays) for part in batch])
    if isinstance(batch, dict):
        return dict, tuple(batch), tuple([flatten(part, arrays) for part in batch.values()])
    return None, batch, ()


def rebuild(structure: Any, arrays: Iterator[Any]) -> Any:
    if structure is None:
        return next(arrays)
    kind, constant, children = structure
    if kind is None:
        return constant
    parts = [rebuild(child, arrays) for child in children]
    if kind is dict:
        return dict(zip(constant, parts, strict=True))
    return kind._make(parts) if hasattr(kind, "_make") else kind(parts)


def arrays_of(batch: Any) -> list[Any]:
    arrays: list[Any] = []
    flatten(batch, arrays)
    return arrays


def map_arrays(function: Callable[[Any], Any], batch: Batch) -> Batch:
    """The same batch, with what the function makes of each array."""
    arrays: list[Any] = []
    structure = flatten(batch, arrays)
    return rebuild(structure, map(function, arrays))


def unstacked(stacked: Batch) -> Iterator[Batch]:
    """A batch for each index of the arrays' leading axis."""
    arrays: list[Any] = []
    structure = flatten(stacked, arrays)
    return (rebuild(structure, iter(parts)) for parts in zip(*arrays, strict=True))
