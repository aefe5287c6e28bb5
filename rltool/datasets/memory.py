"""A dataset behind a memory's samplers."""

from collections.abc import Mapping

import numpy as np
import torch

from rltool.arrays import Array
from rltool.datasets.dataset import Dataset
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.memories.buffers import Format, uses_numpy
from rltool.memories.draw import Draw


class DatasetMemory(RandomMemory):
    """It draws the steps that are `valid`, and on the CPU it copies nothing.

    `observed` has the dataset's arrays for what is seen, under the names that an agent gives them.
    Each is there twice: as `name`, and one entry on as `next_name`.
    """

    is_saved = False

    def __init__(
        self,
        dataset: Dataset,
        observed: Mapping[str, np.ndarray],
        valid: np.ndarray,
        device: torch.device,
        n_step: int,
        history_len: int,
    ) -> None:
        super().__init__(len(valid) - 1, 1, device, n_step)
        self.dataset, self.history_len, self._starts = dataset, history_len, dataset.starts
        names = ("action", "reward", "terminated", "truncated")
        arrays = {name: getattr(dataset, name) for name in names} | {"valid": valid, **observed}
        self._size = sum(array.nbytes for array in arrays.values())
        for name, array in arrays.items():
            whole = array if uses_numpy(self.device) else torch.as_tensor(array, device=self.device)
            self._buffers[name] = whole[:-1, None]
            if name in observed:
                self._buffers[f"next_{name}"] = whole[1:, None]
        self._formats = {name: Format.of(buffer) for name, buffer in self._buffers.items()}
        self.steps = self.memory_size
        self._idle = self.steps - int(np.count_nonzero(valid))
        self._allocate()

    @property
    def nbytes(self) -> int:
        return self._size

    def add(self, values: Mapping[str, Array]) -> None:
        raise UsageError("This memory is a dataset, and takes no further steps.")

    def are_first(self, entries: np.ndarray) -> np.ndarray:
        """Whether each opens its episode."""
        return ~self.dataset.valid[entries - 1]  # which is false for the last entry too

    def _draw(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> Draw:
        return self.with_histories(super()._draw(count, batch_size, generator, gamma))

    def with_histories(self, draw: Draw) -> Draw:
        """With observations as a frame memory gives them, if the agent keeps a history."""
        if self.history_len == 1:
            return draw
        start = np.asarray(draw.entries)
        reached = 1 + (start if draw.last_entries is None else draw.last_entries)
        earliest = self._starts[np.searchsorted(self._starts, start, "right") - 1][..., None]
        frames, histories = self.dataset.observation[0], {}
        for name, newest in {"observation": start, "next_observation": reached}.items():
            entries = newest[..., None] + np.arange(1 - self.history_len, 1)
            history = frames[np.maximum(entries, earliest)]
            history[entries < earliest] = 0
            histories[name] = np.ascontiguousarray(np.moveaxis(history, start.ndim, -1))
        return draw.with_columns(**histories)

    def _extent(self) -> str:
        return f"{len(self):,} steps of the dataset"
