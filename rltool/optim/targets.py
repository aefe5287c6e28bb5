"""Target networks."""

import copy
from collections.abc import Sequence
from typing import Any

from torch import nn

from rltool.optim.adam import Adam
from rltool.optim.weights import FlatWeights


class Targets(nn.ModuleList):
    """Copies of networks, which follow their buffers and the weights that the optimizers train."""

    def __init__(self, networks: Sequence[nn.Module], optimizers: Sequence[Adam]) -> None:
        copies: dict[int, Any] = {}
        super().__init__(copy.deepcopy(list(networks), copies))
        self._pairs = [
            (FlatWeights(copies[id(each)] for each in optimizer.parameters), optimizer)
            for optimizer in optimizers
        ]
        saved = {
            id(each) for network in networks for each in network.state_dict(keep_vars=True).values()
        }
        buffers = dict.fromkeys(each for network in networks for each in network.buffers())
        self._buffer_pairs = [(copies[id(each)], each) for each in buffers if id(each) in saved]
        self._networks = list(networks)  # in a list, so that they are not saved here too
        self.requires_grad_(False)

    def copy_of(self, network: nn.Module) -> nn.Module:
        """Of one of the networks, or of a layer in one."""
        return next(
            copied
            for original, target in zip(self._networks, self, strict=True)
            for each, copied in zip(original.modules(), target.modules(), strict=True)
            if each is network
        )

    def follow(self, tau: float = 1.0) -> None:
        """Moves that share of the way: Polyak averaging, or a copy at 1."""
        for target, optimizer in self._pairs:
            optimizer.lead(target.flat, tau)
        for follower, buffer in self._buffer_pairs:
            if buffer.is_floating_point():
                follower.lerp_(buffer, tau)
            else:
                follower.copy_(buffer)
