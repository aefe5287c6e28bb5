"""The starting weights that policy-gradient methods assume."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from rltool.models.lookup import LookupLinear


@torch.no_grad()
def initialize_orthogonally(network: nn.Module, output_gains: Sequence[float]) -> None:
    """Orthogonal weights and zero biases (Saxe et al. 2013), with a gain for each output.

    A user's own network keeps the weights that its author chose.
    """
    if not type(network).__module__.startswith("rltool."):
        return
    kinds = nn.Linear | nn.Conv2d | LookupLinear
    layers = [layer for layer in network.modules() if isinstance(layer, kinds)]
    # A larger gain would make a recurrent state grow from step to step.
    unit_gain = (layers[-1], getattr(network, "from_state", None))
    for layer in layers:
        nn.init.orthogonal_(layer.weight, 1.0 if layer in unit_gain else math.sqrt(2))
        if layer.bias is not None:
            layer.bias.zero_()
    layers[-1].weight.mul_(layers[-1].weight.new_tensor(output_gains)[:, None])
