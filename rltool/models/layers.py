"""Layers that the MLP's settings ask for, written so that every backend can capture them."""

import torch
from torch import Tensor, nn


class BatchNorm(nn.BatchNorm1d):
    """Ioffe and Szegedy 2015, as PyTorch defines it, for `[batch, features]`."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, values: Tensor) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        if self.training:
            mean = values.mean(0)
            variance = (values - mean).square().mean(0)
        if self.training and self.weight.requires_grad:
            with torch.no_grad():
                unbiased = variance * (len(values) / max(1, len(values) - 1))
                self.running_mean.lerp_(mean, self.momentum)
                self.running_var.lerp_(unbiased, self.momentum)
        return (values - mean) * (self.weight * (variance + self.eps).rsqrt()) + self.bias


class UnitLinear(nn.Linear):
    """Each unit's incoming weights keep length 1, so the learning rate alone sets their pace."""

    @torch.no_grad()
    def after_optimizer_step(self) -> None:
        self.weight.div_(torch.linalg.vector_norm(self.weight, dim=1, keepdim=True) + 1e-12)


class Residual(nn.Sequential):
    """Adds its input to what its layers make of it. He et al. 2015."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)
