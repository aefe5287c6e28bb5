"""Networks rest in eval mode, and batch normalization leaves it only within a scope."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def set_resting_mode(network: nn.Module) -> None:
    """Dropout is off for good, or the policy that learns would not be the one that acted."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):
            # cuDNN refuses their backward pass in eval mode. Without dropout, both modes agree.
            layer.dropout = 0.0
            layer.train()


def batch_norms(*networks: nn.Module) -> list[nn.Module]:
    """Those that learn. One whose weights the user has frozen keeps its statistics too."""
    layers = dict.fromkeys(layer for network in networks for layer in network.modules())
    return [
        layer
        for layer in layers
        if isinstance(layer, _BATCH_NORMS) and (layer.weight is None or layer.weight.requires_grad)
    ]


@contextmanager
def batch_statistics(*networks: nn.Module) -> Iterator[None]:
    """A scope in which batch normalization uses each batch's statistics, and moves its own."""
    layers = batch_norms(*networks)
    for layer in layers:
        layer.train()
    try:
        yield
    finally:
        for layer in layers:
            layer.eval()


@contextmanager
def adopting_statistics(layers: Iterable[nn.Module]) -> Iterator[None]:
    """A scope in which those batch norms replace their running statistics by each batch's."""

    def adopt(layer: Any, inputs: tuple[Tensor]) -> None:
        (values,) = inputs
        variance, mean = torch.var_mean(values, [0, *range(2, values.ndim)], correction=0)
        layer.running_mean.copy_(mean)
        layer.running_var.copy_(variance)

    with ExitStack() as hooks:
        for layer in layers:
            if layer.track_running_stats:
                hooks.enter_context(layer.register_forward_pre_hook(adopt))
        yield
