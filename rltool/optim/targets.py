"""Target networks."""

import copy
from collections.abc import Sequence
from typing import Any

from torch import nn

from rltool.optim.adam import Adam
from rltool.optim.weights import FlatWeights


class Targets(nn.ModuleList):
    """Copies of networks, which follow the weights that the optimizers train."""

    def __init__(self, networks: Sequence[nn.Module], optimizers: Sequence[Adam]) -> None:
        copies: dict[int, Any] = {}
        super().__init__(copy.deepcopy(list(networks), copies))
        self._pairs = [
            (FlatWeights(copies[id(each)] for each in optimizer.parameters), optimizer)
            for optimizer in optimizers
        ]
        self.requires_grad_(False)

    def follow(self, tau: float = 1.0) -> None:
        """Moves that share of the way: Polyak averaging, or a copy at 1."""
        for target, optimizer in self._pairs:
            optimizer.lead(target.flat, tau)
