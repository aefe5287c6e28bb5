"""A distribution over actions that have both continuous and discrete parts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from rltool.models.discrete import choice_head
from rltool.models.gaussian import GaussianHead
from rltool.models.head import StochasticHead
from rltool.spaces import ActionCodec


class MixedHead(StochasticHead):
    """A Gaussian over the amounts, and apart from it a distribution over the choices.

    The network gives the means first, and then the logits.
    """

    def __init__(
        self, actions: ActionCodec, initial_log_std: float = 0.0, bounded_mean: bool = False
    ) -> None:
        amounts = GaussianHead(actions.amounts, initial_log_std, bounded_mean=bounded_mean)
        choices = choice_head(actions.choices)
        super().__init__(actions, amounts.size + choices.size)
        self.amounts, self.choices = amounts, choices

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        heads = self.amounts, self.choices
        return np.concatenate(
            [head.draw(generator, (*shape[:-1], head.size)) for head in heads], -1
        )

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        (means, logits), (normal, discrete) = self._split(output), self._split(noise)
        choices = self.choices.act(logits, discrete, legal)
        return torch.cat([self.amounts.act(means, normal), choices.float()], -1)

    def assess(
        self, output: Tensor, action: Tensor, legal: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        (means, logits), (amounts, choices) = self._split(output), self._split(action)
        log_density, amounts_entropy = self.amounts.assess(means, amounts)
        log_prob, choices_entropy = self.choices.assess(logits, choices.long(), legal)
        return log_density + log_prob, amounts_entropy + choices_entropy

    def distributions(self, output: Tensor, legal: Tensor | None = None) -> list[Distribution]:
        means, logits = self._split(output)
        return self.amounts.distributions(means) + self.choices.distributions(logits, legal)

    def describe(self) -> dict[str, Any]:
        return super().describe() | ({"bounded_mean": True} if self.amounts.bounded_mean else {})

    def _split(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        return columns[:, : self.amounts.size], columns[:, self.amounts.size :]
