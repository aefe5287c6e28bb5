"""What a critic's outputs mean: one value, or a distribution of returns.

Outputs are `[..., size]`. A target has the same form, and carries no gradient.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rltool.functional import quantile_huber_loss, squared_error
from rltool.functional.returns import project_onto_atoms


class ValueHead(nn.Module, ABC):
    size = 1

    @abstractmethod
    def value(self, outputs: Tensor) -> Tensor:
        """The expected return."""

    @abstractmethod
    def target(
        self, next_outputs: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor | None = None
    ) -> Tensor:
        """The outputs that stand for `reward + discount * (next return + bonus)`."""

    @abstractmethod
    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        """From `[critics, batch, size]` and `[batch, size]` to `[critics, batch]`."""

    def least(self, outputs: Tensor) -> Tensor:
        """Of `[critics, batch, size]`, for each sample the outputs of the lowest critic."""
        least, *others = outputs.unbind()
        for other in others:
            least = torch.where((self.value(other) < self.value(least))[:, None], other, least)
        return least


def _backed_up(returns: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor | None) -> Tensor:
    returns = returns if bonus is None else returns + bonus[:, None]
    return reward[:, None] + discount[:, None] * returns


class ScalarValues(ValueHead):
    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor] = squared_error) -> None:
        super().__init__()
        self._loss = loss

    def value(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(-1)

    def target(
        self, next_outputs: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor | None = None
    ) -> Tensor:
        return _backed_up(next_outputs, reward, discount, bonus)

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self._loss(outputs, target.expand_as(outputs)).squeeze(-1)

    def least(self, outputs: Tensor) -> Tensor:
        return functools.reduce(torch.minimum, outputs.unbind())


class CategoricalValues(ValueHead):
    """Logits over evenly spaced returns. Bellemare et al. 2017, https://arxiv.org/abs/1707.06887"""

    atoms: Tensor

    def __init__(self, size: int, low: float, high: float) -> None:
        super().__init__()
        self.size, self._low, self._high = size, low, high
        self.register_buffer("atoms", torch.linspace(low, high, size), persistent=False)

    def value(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.atoms).sum(-1)

    def target(
        self, next_outputs: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor | None = None
    ) -> Tensor:
        returns = _backed_up(self.atoms, reward, discount, bonus)
        masses = project_onto_atoms(returns, next_outputs.softmax(-1), self._low, self._high)
        return masses.clamp(min=1e-30).log()

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return -(target.exp() * outputs.log_softmax(-1)).sum(-1)


class QuantileValues(ValueHead):
    """Returns at evenly spaced shares. Dabney et al. 2018, https://arxiv.org/abs/1710.10044"""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def value(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1)

    def target(
        self, next_outputs: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor | None = None
    ) -> Tensor:
        return _backed_up(next_outputs, reward, discount, bonus)

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return quantile_huber_loss(outputs, target)


def value_head(description: Mapping[str, Any]) -> ValueHead:
    """A distribution's head from plain data: its `kind`, and that class's arguments."""
    arguments = dict(description)
    kinds = {"categorical": CategoricalValues, "quantile": QuantileValues}
    return kinds[arguments.pop("kind")](**arguments)
