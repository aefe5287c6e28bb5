"""Scalers that follow running statistics. They change only in `update`, never when applied."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from rltool.functional import discounted_sums
from rltool.settings import Positive, checked

__all__ = ["BoundingRewardScaler", "RewardScaler", "RunningStandardScaler"]

_COUNTLESS = 1e30  # samples, beside which no further one counts
# Far from a goal, a shaped reward can be 1e-40. The next one, divided by that, would overflow.
_LEAST_SCALE = 1e-15


class PoolingScaler(nn.Module):
    """`total` and `greatest` give a statistic's sum and maximum over a run's ranks."""

    count: Tensor
    total: Callable[[Tensor], Tensor] | None = None
    greatest: Callable[[Tensor], Tensor] | None = None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Apple's GPUs have no float64, so the statistics stay behind on the CPU."""
        if fn(torch.zeros(())).device.type != "mps":
            return super()._apply(fn, recurse)
        for name, buffer in self.named_buffers():
            if buffer.dtype != torch.float64:
                setattr(self, name, fn(buffer))
        return self

    def _in_doubles(self, values: Tensor) -> Tensor:
        return values.to(self.count.device).double()

    def _pooled_mean(self, batch: Tensor) -> tuple[Tensor, float]:
        """The mean over the first axis of `[count, size]` values, and the count."""
        sums = torch.cat([batch.sum(0), batch.new_full((1,), len(batch))])
        sums = sums if self.total is None else self.total(sums)
        return sums[:-1] / sums[-1], sums[-1].item()


class RunningStandardScaler(PoolingScaler):
    """`(x - mean) / (std + epsilon)` on the last axis, clipped. It starts as the identity."""

    running_mean: Tensor
    running_variance: Tensor
    mean: Tensor
    scale: Tensor

    @checked
    def __init__(self, size: int, clip: Positive | None = 5.0, epsilon: Positive = 1e-8) -> None:
        super().__init__()
        self._clip, self._epsilon = clip, epsilon
        # The statistics are float64, as float32 would stop following after a few million samples.
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("running_mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("running_variance", torch.ones(size, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def forward(self, values: Tensor) -> Tensor:
        scaled = (values - self.mean) / self.scale
        return scaled if self._clip is None else scaled.clamp(-self._clip, self._clip)

    def inverse(self, scaled: Tensor) -> Tensor:
        return scaled * self.scale + self.mean

    @torch.no_grad()
    def hold(self) -> None:
        """No later sample will move the statistics. What has never varied keeps its own units.

        It is part of the state, so it goes with the weights to whoever learns on from them.
        """
        self.count.fill_(_COUNTLESS)
        is_constant = self.running_variance.sqrt() <= 1e-6 * self.running_mean.abs()
        self.running_variance.masked_fill_(is_constant, 1.0)
        self.scale.copy_((self.running_variance.sqrt() + self._epsilon).float())

    @torch.no_grad()
    def update(self, values: Tensor) -> None:
        """Merges a batch's moments into the running ones (Chan et al. 1979)."""
        batch = self._in_doubles(values.reshape(-1, len(self.mean)))
        batch_mean, count = self._pooled_mean(batch)
        if not count:
            return
        self.count += count
        share = count / self.count
        shift = batch_mean - self.running_mean
        self.running_mean += share * shift
        self.running_variance.lerp_(self._pooled_mean((batch - batch_mean).square())[0], share)
        self.running_variance += share * (1 - share) * shift.square()
        self.mean.copy_(self.running_mean.float())
        self.scale.copy_((self.running_variance.sqrt() + self._epsilon).float())


class RewardScaler(PoolingScaler):
    """Divides rewards by the root mean square of the discounted return so far.

    The usual standard deviation is near 0 where returns barely vary, and then calls for a clip
    that erases their differences.
    """

    running_return: Tensor
    mean_square: Tensor
    scale: Tensor

    def __init__(self, num_envs: int, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma
        self.register_buffer("running_return", torch.zeros(num_envs), persistent=False)
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean_square", torch.zeros((), dtype=torch.float64))
        self.register_buffer("scale", torch.ones(()))

    def forward(self, rewards: Tensor) -> Tensor:
        return rewards / self.scale

    def inverse(self, scaled: Tensor) -> Tensor:
        return scaled * self.scale

    @torch.no_grad()
    def update(self, rewards: Tensor, ended: Tensor, valid: Tensor) -> None:
        """Takes the `[time, rows]` steps that follow those of the last call."""
        terms = torch.cat([self.running_return[None], rewards])
        carried = self._gamma * ~torch.cat([ended.new_zeros(2, ended.shape[1]), ended[:-1]])
        returns = discounted_sums(terms.flip(0), carried.flip(0)).flip(0)[1:]
        self.running_return.copy_(returns[-1] * ~ended[-1])
        self._follow(self._in_doubles(returns[valid]))

    def _follow(self, returns: Tensor) -> None:
        mean_square, count = self._pooled_mean(returns.square()[:, None])
        if count:
            self.count += count
            self.mean_square.lerp_(mean_square[0], count / self.count)
            self._set_scale(self.mean_square.sqrt())

    def _set_scale(self, scale: Tensor) -> None:
        self.scale.copy_(torch.where(scale > 0, scale.clamp(min=_LEAST_SCALE), 1.0).float())


class BoundingRewardScaler(RewardScaler):
    """Divides rewards by the deviation of the discounted return, or by more where a return would
    then be above `largest_return` in size. That keeps values within a categorical critic's range.
    """

    crosses_time_limits = True  # as an off-policy critic's values do

    mean: Tensor
    largest: Tensor

    @checked
    def __init__(self, num_envs: int, gamma: float, largest_return: Positive = 4.0) -> None:
        super().__init__(num_envs, gamma)
        self._allowed = largest_return
        self.register_buffer("mean", torch.zeros((), dtype=torch.float64))
        self.register_buffer("largest", torch.zeros((), dtype=torch.float64))

    def _follow(self, returns: Tensor) -> None:
        means, count = self._pooled_mean(torch.stack([returns, returns.square()], 1))
        if not count:
            return
        self.count += count
        self.mean.lerp_(means[0], count / self.count)
        self.mean_square.lerp_(means[1], count / self.count)
        largest = torch.cat([self.largest[None], returns.abs()]).max()
        self.largest.copy_(largest if self.greatest is None else self.greatest(largest))
        deviation = (self.mean_square - self.mean.square()).clamp(min=0).sqrt()
        self._set_scale(torch.maximum(deviation, self.largest / self._allowed))
