"""Deals a rollout out into minibatches of one shape."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base.ranks import Ranks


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
        self._dealt = np.arange(self.count * width).reshape(width, self.count).T[:, None]

    def epoch(
        self, tensors: Sequence[Tensor], generator: np.random.Generator
    ) -> tuple[np.ndarray, list[Tensor]]:
        """A mask, 0 on padding; and `[time * rows, ...]` tensors as `[count, batch_size, ...]`."""
        sequences = len(self._starts)
        steps = generator.permutation(self._starts)[self._dealt % sequences] + self._offsets
        # A rank with fewer sequences than minibatches uses some twice, so that none is empty.
        mask = self._counted.ravel()[steps] * (self._dealt < max(sequences, self.count))
        order = torch.from_numpy(steps.reshape(self.count, -1) % self._total)
        return mask.reshape(self.count, -1), gather(tensors, order)


def gather(tensors: Sequence[Tensor], order: Tensor) -> list[Tensor]:
    """The rows that `order` names, in its shape."""
    index = order.flatten().to(tensors[0].device)
    return [tensor.index_select(0, index).unflatten(0, order.shape) for tensor in tensors]
