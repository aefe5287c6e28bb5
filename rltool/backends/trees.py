"""Named, nested batches as flat lists of arrays, and back.

A batch is an array, or a tuple, NamedTuple, list or dict of batches. Anything else in it, such as
None or a number, is a constant: it must be hashable, and counts as part of the batch's structure.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

Batch = TypeVar("Batch")

_ARRAY, _SEQUENCE, _DICT, _CONSTANT = range(4)


class _Roles(dict[type, int]):
    """What each type is in a batch. Asking `isinstance` in every call would take much longer."""

    def __missing__(self, kind: type) -> int:
        bases = {(np.ndarray, Tensor, np.generic): _ARRAY, (tuple, list): _SEQUENCE, (dict,): _DICT}
        self[kind] = next((bases[each] for each in bases if issubclass(kind, each)), _CONSTANT)
        return self[kind]


_roles = _Roles()


def flatten(batch: Any, arrays: list[Any]) -> Hashable:
    """Appends the batch's arrays to `arrays`, and returns its structure."""
    return flatten_each((batch,), arrays)[0]


def flatten_each(batches: Iterable[Any], arrays: list[Any]) -> tuple[Hashable, ...]:
    structures: list[Any] = []
    for batch in batches:
        role = _roles[type(batch)]
        if role == _ARRAY:
            arrays.append(batch)
            structures.append(None)
        elif role == _CONSTANT:
            structures.append((None, batch, ()))
        elif role == _SEQUENCE:
            structures.append((type(batch), None, flatten_each(batch, arrays)))
        else:
            structures.append((dict, tuple(batch), flatten_each(batch.values(), arrays)))
    return tuple(structures)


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
