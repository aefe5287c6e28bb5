"""Distributions over continuous actions."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Independent, MultivariateNormal, Normal
from torch.nn import functional

from rltool.models.head import StochasticHead
from rltool.spaces import ActionCodec

_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class NormalHead(StochasticHead):
    """What the Gaussians share. The network's first outputs are the mean.

    Samples are clipped only on their way to the env, so their log-probabilities stay true; or
    else they are `squashed` by tanh, for which `sample` accounts.
    """

    def __init__(
        self, actions: ActionCodec, squashed: bool, more_outputs: int = 0, noise_per_action: int = 1
    ) -> None:
        super().__init__(actions, actions.size + more_outputs, actions.size * noise_per_action)
        self.squashed = squashed

    def log_spread(self, output: Tensor) -> Tensor:
        """The log standard deviations, `[actions]` or `[batch, actions]`."""
        return self.log_std  # type: ignore[return-value]

    def deviation(self, output: Tensor, noise: Tensor) -> Tensor:
        """How far the noise moves an action from the mean."""
        return self.log_spread(output).exp() * noise

    def whiten(self, output: Tensor, deviation: Tensor) -> Tensor:
        """A deviation as standard normal numbers."""
        return deviation * (-self.log_spread(output)).exp()

    def mean(self, output: Tensor) -> Tensor:
        return output if self.size == self.actions.size else output[:, : self.actions.size]

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return generator.standard_normal(shape, np.float32)

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        action = self.mean(output) + self.deviation(output, noise)
        return action.tanh() if self.squashed else action

    def assess(
        self, output: Tensor, action: Tensor, legal: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return self._assess(output, self.whiten(output, action - self.mean(output)))

    def sample(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A squashed action and its log-probability, with gradients through both."""
        deviation = self.deviation(output, noise)
        unsquashed = self.mean(output) + deviation
        # log(1 - tanh(x)^2), in a form that stays exact where tanh has rounded to 1.
        log_slope = 2 * (math.log(2) - unsquashed - functional.softplus(-2 * unsquashed))
        log_prob = self._assess(output, self.whiten(output, deviation))[0]
        return unsquashed.tanh(), log_prob - log_slope.sum(-1)

    def _assess(self, output: Tensor, whitened: Tensor) -> tuple[Tensor, Tensor]:
        normalizer = (self.log_spread(output) + _HALF_LOG_TWO_PI).sum(-1)
        log_prob = -0.5 * whitened.square().sum(-1) - normalizer
        return log_prob, (normalizer + self.actions.size / 2).expand_as(log_prob)

    def distributions(self, output: Tensor, legal: Tensor | None = None) -> list[Distribution]:
        spread = self.log_spread(output).exp()
        return [Independent(Normal(self.mean(output), spread, validate_args=False), 1)]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"squashed": self.squashed}


class GaussianHead(NormalHead):
    """The spread is learned, and the same in every state.

    A `bounded_mean` passes through tanh, and the spread lies around the result.
    """

    def __init__(
        self,
        actions: ActionCodec,
        initial_log_std: float = 0.0,
        squashed: bool = False,
        bounded_mean: bool = False,
    ) -> None:
        super().__init__(actions, squashed)
        self.bounded_mean = bounded_mean
        self.least_log_std: float | None = None  # which training then keeps to
        self.log_std = nn.Parameter(torch.full((actions.size,), float(initial_log_std)))

    def mean(self, output: Tensor) -> Tensor:
        return output.tanh() if self.bounded_mean else output

    @torch.no_grad()
    def after_optimizer_step(self) -> None:
        if self.least_log_std is not None:
            self.log_std.clamp_(min=self.least_log_std)

    def describe(self) -> dict[str, Any]:
        return super().describe() | ({"bounded_mean": True} if self.bounded_mean else {})


class MultivariateGaussianHead(GaussianHead):
    """A learned full covariance, whose Cholesky factor is `(I + coupling) @ diag(std)`."""

    below_diagonal: Tensor

    def __init__(
        self, actions: ActionCodec, initial_log_std: float = 0.0, squashed: bool = False
    ) -> None:
        super().__init__(actions, initial_log_std, squashed)
        square = (actions.size, actions.size)
        self.coupling = nn.Parameter(torch.zeros(square))
        self.register_buffer("below_diagonal", torch.ones(square).tril(-1), persistent=False)

    def deviation(self, output: Tensor, noise: Tensor) -> Tensor:
        independent = super().deviation(output, noise)
        return independent + independent @ (self.coupling * self.below_diagonal).T

    def whiten(self, output: Tensor, deviation: Tensor) -> Tensor:
        # For a strictly triangular N, (I - N)^-1 is (I + N)(I + N^2)(I + N^4)..., and that ends.
        power = -(self.coupling * self.below_diagonal).T
        for _ in range((self.actions.size - 1).bit_length()):
            deviation, power = deviation + deviation @ power, power @ power
        return super().whiten(output, deviation)

    def distributions(self, output: Tensor, legal: Tensor | None = None) -> list[Distribution]:
        identity = torch.eye(self.actions.size, device=output.device)
        factor = self.deviation(output, identity).T
        return [MultivariateNormal(output, scale_tril=factor, validate_args=False)]


class VaryingGaussianHead(NormalHead):
    """The network gives the log standard deviations too, after the means."""

    def __init__(self, actions: ActionCodec, squashed: bool = False) -> None:
        super().__init__(actions, squashed, more_outputs=actions.size)

    def log_spread(self, output: Tensor) -> Tensor:
        return output[:, self.actions.size :].clamp(-20, 2)


class GSDEHead(NormalHead):
    """Generalized state-dependent exploration. Raffin et al. 2021, https://arxiv.org/abs/2005.05719

    The noise is a random linear function of features of the state, and is kept for `noise_steps`,
    so that exploration is smooth. Unlike the paper's, the features are further outputs of the
    network, scaled to length 1: any network will do, and `initial_log_std` keeps its meaning.
    """

    _FEATURES = 16

    def __init__(
        self,
        actions: ActionCodec,
        noise_steps: int,
        initial_log_std: float = 0.0,
        squashed: bool = False,
    ) -> None:
        super().__init__(actions, squashed, self._FEATURES, noise_per_action=self._FEATURES)
        self.noise_steps = noise_steps
        shape = (self._FEATURES, actions.size)
        self.log_std = nn.Parameter(torch.full(shape, float(initial_log_std)))

    def log_spread(self, output: Tensor) -> Tensor:
        return (self._features(output).square() @ (2 * self.log_std).exp()).log() / 2

    def deviation(self, output: Tensor, noise: Tensor) -> Tensor:
        weights = self.log_std.exp() * noise.reshape(-1, *self.log_std.shape)
        return (self._features(output)[:, :, None] * weights).sum(1)

    def _features(self, output: Tensor) -> Tensor:
        # The offset keeps the length above 0 where a new network sees an observation of zeros.
        features = output[:, self.actions.size :] + 0.1
        if not self.squashed:  # as in the paper, only SAC learns them
            features = features.detach()
        return features / (features.square().sum(-1, keepdim=True) + 1e-12).sqrt()

    def initial_gains(self) -> list[float]:
        return super().initial_gains()[: self.actions.size] + [1.0] * self._FEATURES

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"noise_steps": self.noise_steps}
