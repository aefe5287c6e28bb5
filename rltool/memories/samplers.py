"""Ways to choose transitions from a storage, and to extend those that have been chosen."""

import functools
from typing import NamedTuple

import numpy as np

from rltool.arrays import to_numpy
from rltool.memories.draw import Draw
from rltool.memories.ring import Ring


def random_entries(
    storage: Ring, count: int, batch_size: int, generator: np.random.Generator, recency: float = 0
) -> np.ndarray:
    """The `[count, batch_size]` numbers of entries that hold transitions."""
    entries = _any_entries(storage, (count, batch_size), generator, recency)
    if storage.idle:
        flat = entries.reshape(-1)
        again = (~read(storage, "valid", flat)).nonzero()[0]
        while len(again):
            flat[again] = _any_entries(storage, again.shape, generator, recency)
            again = again[~read(storage, "valid", flat[again])]
    return entries


def _any_entries(
    storage: Ring, shape: tuple[int, ...], generator: np.random.Generator, recency: float
) -> np.ndarray:
    """A step's age, as a share of the oldest's, is a uniform number to the power `1 + recency`."""
    filled, rows = min(storage.steps, storage.memory_size), storage.num_envs
    numbers = generator.random(shape)  # quicker than `integers`
    if not recency:
        return np.multiply(numbers, float(filled * rows), numbers).astype(np.int64)
    ages = (numbers ** (1 + recency) * filled).astype(np.int64)
    slots = (storage.steps - 1 - ages) % storage.memory_size
    return slots if rows == 1 else slots * rows + generator.integers(rows, size=shape)


def over_several_steps(draw: Draw, storage: Ring, n_step: int) -> Draw:
    """Each transition runs on for `n_step` steps, or to an episode's end or the newest step."""
    return summed(draw, window_from(np.asarray(draw.entries), storage, n_step))


class Window(NamedTuple):
    """The steps from each transition's start on, along a last axis."""

    entries: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    stops: np.ndarray  # The steps after the first of these do not count.


def window_from(start: np.ndarray, storage: Ring, n_step: int) -> Window:
    rows, size = storage.num_envs, storage.memory_size * storage.num_envs
    entries = (start[..., None] + np.arange(0, n_step * rows, rows)) % size
    terminated = read(storage, "terminated", entries)
    stops = terminated | read(storage, "truncated", entries)
    stops |= entries // rows == (storage.steps - 1) % storage.memory_size  # the ring's head
    stops[..., -1] = True
    rewards = read(storage, "reward", entries).astype(np.float32, copy=False)
    return Window(entries, rewards, terminated, stops)


def summed(draw: Draw, window: Window) -> Draw:
    """The draw with each window as one transition."""
    n_step, further = window.entries.shape[-1], window.stops.argmax(-1)
    reward_weights, discounts = _powers(draw.gamma, n_step)
    last = further + np.arange(0, window.entries.size, n_step).reshape(further.shape)
    return draw._replace(last_entries=window.entries.take(last)).with_columns(
        reward=np.einsum("...i,...i", window.rewards, reward_weights.take(further, 0)),
        discount=discounts.take(2 * further + window.terminated.take(last)),
    )


def read(storage: Ring, name: str, entries: np.ndarray) -> np.ndarray:
    return to_numpy(storage.read(name, entries))


@functools.lru_cache(maxsize=8)
def _powers(gamma: float, n_step: int) -> tuple[np.ndarray, np.ndarray]:
    """Tables whose row `k` is for a window of `k + 1` steps.

    One has the weights of its rewards; the other its discount if it goes on, and if it terminates.
    """
    powers = (float(gamma) ** np.arange(n_step + 1)).astype(np.float32)
    return np.tri(n_step, dtype=np.float32) * powers[:-1], np.outer(powers[1:], [True, False])
