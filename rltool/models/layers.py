"""Layers that the MLP's settings ask for, written so that every backend can capture them."""

import torch
from torch import Tensor, nn


class BatchNorm(nn.BatchNorm1d):
    """Ioffe and Szegedy 2015, as PyTorch defines it, but it also takes a batch of one."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            scale = self.weight * (self.running_var + self.eps).rsqrt()
            return values * scale + (self.bias - self.running_mean * scale)
        normalized, mean, precision = torch.native_batch_norm(
            values, self.weight, self.bias, None, None, True, 0.0, self.eps
        )
        with torch.no_grad():
            variance = (1 / precision.square() - self.eps).clamp(min=0)
            unbiased = variance * (len(values) / max(1, len(values) - 1))
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(unbiased, self.momentum)
        return normalized


class BatchRenorm(nn.BatchNorm1d):
    """Ioffe 2017, https://arxiv.org/abs/1702.03275, with the constants of SB3-Contrib's CrossQ.

    It starts as batch norm. After `warm_up_batches`, training gives what the running statistics
    would, within limits, while gradients still pass through the batch's own.
    """

    warm_up_batches = 100_000
    _LARGEST_STRETCH, _LARGEST_SHIFT = 3.0, 5.0

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    momentum: float

    def __init__(self, size: int) -> None:
        super().__init__(size, eps=1e-3, momentum=0.01)

    def forward(self, values: Tensor) -> Tensor:
        running_scale = (self.running_var + self.eps).rsqrt()
        if not self.training:
            return (values - self.running_mean) * (self.weight * running_scale) + self.bias

        mean = values.mean(0)
        centred = values - mean
        variance = (centred * centred).sum(0) / max(1, len(values) - 1)
        scale = (variance + self.eps).rsqrt()
        with torch.no_grad():
            is_warm = self.num_batches_tracked > self.warm_up_batches
            most, furthest = self._LARGEST_STRETCH, self._LARGEST_SHIFT
            stretch = (running_scale / scale).clamp(1 / most, most).where(is_warm, 1.0)
            shift = ((mean - self.running_mean) * running_scale).clamp(-furthest, furthest)
            shift = shift.where(is_warm, 0.0)
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance, self.momentum)
            self.num_batches_tracked.add_(1)
        return centred * (self.weight * scale * stretch) + (self.weight * shift + self.bias)


class UnitLinear(nn.Linear):
    """Each unit's incoming weights keep length 1, so the learning rate alone sets their pace."""

    @torch.no_grad()
    def after_optimizer_step(self) -> None:
        self.weight.div_(torch.linalg.vector_norm(self.weight, dim=1, keepdim=True) + 1e-12)


class Residual(nn.Sequential):
    """Adds its input to what its layers make of it. He et al. 2015."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)
