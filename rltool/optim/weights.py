"""Weights in one flat buffer, so that a few operations reach any number of layers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


def trainable(parameters: Iterable[nn.Parameter]) -> list[nn.Parameter]:
    """Each once, though two networks may share it."""
    return [parameter for parameter in dict.fromkeys(parameters) if parameter.requires_grad]


class FlatWeights:
    """Parameters that are views of one buffer, `flat`."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.flat = torch.cat([parameter.detach().reshape(-1) for parameter in self.parameters])
        self._addresses: list[int] = []
        self.reclaim()

    def reclaim(self) -> None:
        """Moves the parameters into the buffer, unless they are there.

        They leave it when they are copied or pickled, when their `.data` is set, and when another
        agent is given them. An update of the buffer would then reach nothing.
        """
        if [parameter.data_ptr() for parameter in self.parameters] == self._addresses:
            return
        parts = self.flat.split([parameter.numel() for parameter in self.parameters])
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.data = part.view_as(parameter).copy_(parameter.detach())
        self._addresses = [parameter.data_ptr() for parameter in self.parameters]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _addresses=[])
        self.reclaim()
