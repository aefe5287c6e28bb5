"""Where the episodes in a ring begin and end."""

import numpy as np

from rltool.memories.ring import Ring
from rltool.memories.samplers import read


class EpisodeIndex:
    """It follows from the ring's flags alone, so it is not saved.

    Each env's episodes are numbered as they come. A ring holds no more episodes than steps, so
    the numbers wrap around as the slots do.
    """

    BYTES_PER_ENTRY = 24

    def __init__(self, memory_size: int, num_envs: int) -> None:
        shape = memory_size, num_envs
        self._numbers = np.zeros(shape, np.int64)  # by slot
        self._first_steps = np.zeros(shape, np.int64)  # by the episode's number
        self._last_steps = np.zeros(shape, np.int64)
        self._steps = 0

    def spans(self, ring: Ring, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each entry: the first step that the ring holds of its episode, its own, the last."""
        if self._steps < ring.steps:
            self._catch_up(ring)
        slots, rows = np.divmod(entries, ring.num_envs)
        numbers, newest = self._numbers[slots, rows], ring.steps - 1
        first = np.maximum(self._first_steps[numbers, rows], ring.steps - ring.filled)
        return first, newest - (newest - slots) % ring.memory_size, self._last_steps[numbers, rows]

    def _catch_up(self, ring: Ring) -> None:
        """A step's flags are read with the next step, since `mark_truncated` may yet set them."""
        size, rows, oldest = ring.memory_size, np.arange(ring.num_envs), ring.steps - ring.filled
        steps = np.arange(max(self._steps, oldest), ring.steps)
        slots_before = (steps - 1) % size
        before = slots_before[:, None] * ring.num_envs + rows
        begins = read(ring, "terminated", before) | read(ring, "truncated", before)
        begins |= ~read(ring, "valid", before)
        begins[0] |= steps[0] == oldest
        numbers = (self._numbers[slots_before[0]] + begins.cumsum(0)) % size
        self._numbers[steps % size] = numbers
        times, beginners = begins.nonzero()
        self._first_steps[numbers[times, beginners], beginners] = steps[times]
        np.maximum.at(self._last_steps, (numbers, rows), steps[:, None])
        self._steps = ring.steps
