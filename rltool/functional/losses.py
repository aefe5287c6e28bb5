"""Losses, one for each sample, and the means that reduce them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def check_same_shape(*tensors: Tensor) -> None:
    """`[B]` against `[B, 1]` would broadcast to `[B, B]` and train on, quietly wrong."""
    if len({tensor.shape for tensor in tensors}) > 1:
        raise ValueError(f"Shapes differ: {[list(tensor.shape) for tensor in tensors]}")


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean of the products. It is not divided by the sum of the weights."""
    check_same_shape(values, weights)
    return (values * weights).mean()


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` is 1."""
    check_same_shape(values, mask)
    return (values * mask).sum() / mask.sum()


def standardize(values: Tensor, mask: Tensor) -> Tensor:
    """To mean 0 and standard deviation 1 where `mask` is 1. A lone value has neither, and stays."""
    count = mask.sum()
    centred = values - masked_mean(values, mask)
    variance = (centred.square() * mask).sum() / (count - 1).clamp(min=1)
    return torch.where(count > 1, centred / (variance.sqrt() + 1e-8), values)


def clipped_surrogate_loss(ratio: Tensor, advantage: Tensor, clip_range: Any) -> Tensor:
    """PPO's policy loss, from the ratio of an action's new probability to its old one."""
    check_same_shape(ratio, advantage)
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratio * advantage, clipped * advantage)


def squared_error(value: Tensor, target: Tensor) -> Tensor:
    """Of each sample. Shapes that differ are refused, and not broadcast."""
    check_same_shape(value, target)
    return (value - target).square()


def huber_loss(value: Tensor, target: Tensor) -> Tensor:
    """Half the squared error up to 1, and a straight line beyond."""
    check_same_shape(value, target)
    error = value - target
    slope = error.detach().clamp(-1, 1)
    return slope * (error - slope / 2)


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """The squared error, weighted by `expectile` above 0 and by the rest below."""
    return torch.where(error > 0, expectile, 1 - expectile) * error.square()


def quantile_huber_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Of `[..., N]` quantiles, at the middles of N equal shares, against `[..., M]` samples.

    It is the sum over the quantiles of the mean over the samples, as in Dabney et al. 2018.
    """
    count = quantiles.shape[-1]
    batch_shape = np.broadcast_shapes(quantiles.shape[:-1], targets.shape[:-1])
    # As [N, M, ...], because kernels are quickest along the last axis, and a batch is long.
    estimate, target = (
        each.expand(*batch_shape, -1).movedim(-1, 0).contiguous() for each in (quantiles, targets)
    )
    error = estimate[:, None] - target
    shares = (torch.arange(count, device=error.device) + 0.5) / count
    shares = shares.view(count, *[1] * target.ndim)
    # It is `huber_loss`, with each quantile's weight on the slope.
    slope = error.detach().clamp(-1, 1)
    weighted_slope = slope * torch.where(slope > 0, 1 - shares, shares)
    return (weighted_slope * (error - 0.5 * slope)).sum((0, 1)) / len(target)


def clipped_value_loss(
    value: Tensor, old_value: Tensor, target: Tensor, clip_range: float | None
) -> Tensor:
    """The squared error, which gains nothing from moving further than `clip_range`."""
    check_same_shape(value, old_value)
    error = squared_error(value, target)
    if clip_range is None:
        return error
    clipped = old_value + (value - old_value).clamp(-clip_range, clip_range)
    return torch.maximum(error, squared_error(clipped, target))


def approximate_kl(log_ratio: Tensor) -> Tensor:
    """Schulman's k3 estimate of KL(old, new), from log(new / old) of actions that old drew."""
    return log_ratio.exp() - 1 - log_ratio


def explained_variance(values: Tensor, targets: Tensor) -> Tensor:
    """1 for perfect values, 0 for a constant's; 0 too where the targets do not vary."""
    check_same_shape(values, targets)
    variance = targets.var(correction=0)
    return torch.where(variance > 0, 1 - (targets - values).var(correction=0) / variance, 0.0)
