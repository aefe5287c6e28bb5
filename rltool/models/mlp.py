"""Fully connected layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from torch import nn

from rltool.errors import UsageError
from rltool.models.layers import BatchNorm, BatchRenorm, Residual, UnitLinear
from rltool.settings import Count, Natural, checked

Activation = Literal["tanh", "relu", "elu", "silu", "gelu", "leaky_relu"]
Norm = Literal["none", "layer", "batch", "renorm"]

ACTIVATIONS = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "leaky_relu": nn.LeakyReLU,
}
_NORMS = {"layer": nn.LayerNorm, "batch": BatchNorm}


class MLP(nn.Sequential):
    """Fully connected layers on the flattened observation.

    A `norm` of layer or batch comes before each activation, and renorm before each layer, as in
    CrossQ. The `residual_blocks` follow the hidden layers, with two layers each of the last one's
    width. With `unit_weights`, hidden units' weights keep length 1.
    """

    input_layer = "0"

    @checked
    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: Sequence[Count] = (64, 64),
        activation: Activation = "tanh",
        *,
        norm: Norm = "none",
        residual_blocks: Natural = 0,
        unit_weights: bool = False,
    ) -> None:
        if not hidden and (norm != "none" or residual_blocks or unit_weights):
            raise UsageError(
                "norm, residual_blocks and unit_weights apply to a model's hidden layers, and it "
                "has none. Give it some, as with model.hidden=[128]."
            )
        linear = UnitLinear if unit_weights else nn.Linear

        def connected(kind: type[nn.Linear], before: int, after: int) -> list[nn.Module]:
            return [*([BatchRenorm(before)] if norm == "renorm" else []), kind(before, after)]

        def activated(before: int, after: int) -> list[nn.Module]:
            if norm not in _NORMS:
                return [*connected(linear, before, after), ACTIVATIONS[activation]()]
            has_bias = norm != "batch"  # which batch norm would take away again
            return [linear(before, after, has_bias), _NORMS[norm](after), ACTIVATIONS[activation]()]

        widths = [inputs, *hidden]
        layers = [layer for pair in pairwise(widths) for layer in activated(*pair)]
        width = widths[-1]
        for _ in range(residual_blocks):
            layers.append(Residual(*activated(width, width), *connected(linear, width, width)))
        super().__init__(*layers, *connected(nn.Linear, width, outputs))
