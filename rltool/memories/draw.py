"""Minibatches that have been chosen, and whose columns are still in the storage."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from rltool.arrays import Array, copy_as
from rltool.memories.ring import Ring


class Draw(NamedTuple):
    """Minibatches that a memory has chosen, and not yet gathered.

    Its arrays are `[count, batch_size, ...]`, or those of one minibatch in a gradient step.
    Samplers choose in NumPy, where anything goes. `gather` then only reads rows, so a backend
    compiles it together with the gradient step.
    """

    entries: Array | None  # where each transition starts
    last_entries: Array | None  # where it ends, if that is another step
    worked_out: dict[str, Array]  # columns that a sampler made, in place of stored ones
    storage: Ring | None
    gamma: float

    @classmethod
    def of_columns(cls, columns: Mapping[str, Array]) -> Self:
        """For minibatches that have been gathered already."""
        return cls(None, None, dict(columns), None, 1.0)

    @property
    def shape(self) -> tuple[int, int]:
        """The count of minibatches, and their size."""
        return (self.worked_out["reward"] if self.entries is None else self.entries).shape[:2]

    @property
    def index(self) -> Array:
        """What `update_priorities` takes."""
        return self.worked_out["index"] if self.entries is None else self.entries

    def with_columns(self, **columns: Array) -> Self:
        return self._replace(worked_out=self.worked_out | columns)

    def gather(self, names: Iterable[str]) -> dict[str, Array]:
        return {name: self._column(name) for name in names}

    def _column(self, name: str) -> Array:
        if name in self.worked_out or self.storage is None:
            return self.worked_out[name]
        if name == "discount":
            return copy_as(~self._column("terminated"), np.float32) * self.gamma
        is_at_the_end = name.startswith("next_") and self.last_entries is not None
        values = self.storage.read(name, self.last_entries if is_at_the_end else self.entries)
        return copy_as(values, np.float32) if name == "reward" else values
