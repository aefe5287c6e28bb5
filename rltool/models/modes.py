"""Networks rest in eval mode, and batch normalization leaves it only within a scope."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def set_resting_mode(network: nn.Module) -> None:
    """Dropout is off for good, or the policy that learns would not be the one that acted."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):
            # cuDNN refuses their backward pass in eval mode. Without dropout, both modes agree.
            layer.dropout = 0.0
            layer.train()


def batch_norms(*networks: nn.Module, frozen_too: bool = False) -> list[nn.Module]:
    """Those that learn. One whose weights the user has frozen keeps its statistics too."""
    layers = dict.fromkeys(layer for network in networks for layer in network.modules())
    return [
        layer
        for layer in layers
        if isinstance(layer, _BATCH_NORMS)
        and (frozen_too or layer.weight is None or layer.weight.requires_grad)
    ]


@contextmanager
def batch_statistics(*networks: nn.Module, frozen_too: bool = False) -> Iterator[None]:
    """A scope in which batch normalization uses each batch's statistics, and moves its own.

    Target networks are frozen, and join only with `frozen_too`.
    """
    layers = batch_norms(*networks, frozen_too=frozen_too)
    for layer in layers:
        layer.train()
    try:
        yield
    finally:
        for layer in layers:
            layer.eval()
