"""Fully connected layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from torch import nn

from rltool.settings import Count, checked

Activation = Literal["tanh", "relu", "elu", "silu", "gelu", "leaky_relu"]

ACTIVATIONS = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "leaky_relu": nn.LeakyReLU,
}


class MLP(nn.Sequential):
    input_layer = "0"

    @checked
    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: Sequence[Count] = (64, 64),
        activation: Activation = "tanh",
    ) -> None:
        widths = [inputs, *hidden]
        layers: list[nn.Module] = []
        for before, after in pairwise(widths):
            layers += [nn.Linear(before, after), ACTIVATIONS[activation]()]
        super().__init__(*layers, nn.Linear(widths[-1], outputs))
