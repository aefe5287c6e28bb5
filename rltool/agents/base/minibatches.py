"""Deals a rollout out into minibatches of one shape."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from rltool.agents.base.ranks import Ranks
from rltool.backends.trees import flatten, rebuild
from rltool.memories.buffers import take


class Minibatches:
    """Shuffles sequences of `length` steps of one row. For a feed-forward model the length is 1.

    `valid` is `[time, rows]`, and a minibatch has `batch_size` steps, time first. Where the
    sequences do not fill the minibatches, each is padded alike, so that no gradient step rests on
    a sample or two. All `ranks` get as many minibatches as the one with the most sequences.
    """

    def __init__(
        self, valid: np.ndarray, batch_size: int, length: int = 1, ranks: Ranks | None = None
    ) -> None:
        time, rows = valid.shape
        self._total = valid.size
        self._counted = np.zeros((math.ceil(time / length) * length, rows), np.float32)
        self._counted[:time] = valid
        blocks, row = np.nonzero(self._counted.reshape(-1, length, rows).any(1))
        self._starts = blocks * length * rows + row
        self._offsets = np.arange(length)[:, None] * rows
        width = batch_size // length
        most = max(ranks.each(len(self._starts))) if ranks else len(self._starts)
        self.count = math.ceil(most / width)
        dealt = np.arange(self.count * width).reshape(width, self.count).T[:, None]
        self._dealt = dealt % max(1, len(self._starts))
        # A rank with fewer sequences than minibatches uses some twice, so that none is empty.
        self._is_dealt = dealt < max(len(self._starts), self.count)
        self._is_whole = self._counted.size == self._total and valid.all() and self._is_dealt.all()

    def epochs(self, samples: Any, generator: np.random.Generator, count: int) -> Iterator[Any]:
        """Each is `samples`, a NamedTuple, with arrays `[minibatches, batch_size, ...]`."""
        tensors: list[Tensor] = []
        structure = flatten(samples._replace(mask=None), tensors)
        # On the CPU, NumPy picks rows in a fraction of torch's time.
        arrays = [each.numpy(force=True) if each.is_cpu else each for each in tensors]
        for _ in range(count):
            order, mask = self._shuffled(generator)
            yield rebuild(structure, (take(each, order) for each in arrays))._replace(mask=mask)

    def _shuffled(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The number of each sample, and 0 where it is padding, as `[minibatches, batch_size]`."""
        steps = generator.permutation(self._starts).take(self._dealt) + self._offsets
        order = steps.reshape(self.count, -1)
        if self._is_whole:
            return order, np.ones(order.shape, np.float32)
        mask = self._counted.ravel()[steps] * self._is_dealt
        return order % self._total, mask.reshape(order.shape)
