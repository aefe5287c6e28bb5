"""Distributions over discrete actions."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Bernoulli, Categorical, Distribution, Independent
from torch.nn import functional

from rltool.models.head import StochasticHead
from rltool.spaces import ActionCodec

# Finite, so that probability times log-probability is 0 and not NaN.
_NEVER = -1e9
# A switch's logit beyond any logistic noise, yet small enough to cancel exactly.
_CERTAIN = 100.0


def only_legal(scores: Tensor, legal: Tensor | None) -> Tensor:
    return scores if legal is None else torch.where(legal, scores, _NEVER)


class MultiCategoricalHead(StochasticHead):
    """Independent choices, each sampled as the largest of its logits plus Gumbel noise."""

    def __init__(self, actions: ActionCodec) -> None:
        super().__init__(actions, sum(actions.counts))
        self._counts = actions.counts

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return generator.gumbel(size=shape)

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        parts = only_legal(output + noise, legal).split(self._counts, -1)
        return torch.stack([part.argmax(-1) for part in parts], -1)

    def assess(
        self, output: Tensor, action: Tensor, legal: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        logits = only_legal(output, legal).split(self._counts, -1)
        parts = zip(logits, action.split(1, -1), strict=True)
        log_probs, entropies = zip(*(_assess_choice(*part) for part in parts), strict=True)
        return torch.stack(log_probs).sum(0), torch.stack(entropies).sum(0)

    def distributions(self, output: Tensor, legal: Tensor | None = None) -> list[Distribution]:
        parts = only_legal(output, legal).split(self._counts, -1)
        return [Categorical(logits=part, validate_args=False) for part in parts]


class CategoricalHead(MultiCategoricalHead):
    """The usual case of one choice, without the splitting."""

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        return only_legal(output + noise, legal).argmax(-1, keepdim=True)

    def assess(
        self, output: Tensor, action: Tensor, legal: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return _assess_choice(only_legal(output, legal), action)


def _assess_choice(logits: Tensor, choice: Tensor) -> tuple[Tensor, Tensor]:
    log_probs = logits.log_softmax(-1)
    return log_probs.gather(-1, choice).squeeze(-1), -(log_probs.exp() * log_probs).sum(-1)


class BernoulliHead(StochasticHead):
    """Independent switches, each on where its logit plus logistic noise is positive."""

    def __init__(self, actions: ActionCodec) -> None:
        super().__init__(actions, actions.size)

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return generator.logistic(size=shape)

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        return (_forced(output, legal) + noise > 0).long()

    def assess(
        self, output: Tensor, action: Tensor, legal: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        logits = _forced(output, legal)
        log_partition = functional.softplus(logits)
        log_prob = action.float() * logits - log_partition
        return log_prob.sum(-1), (log_partition - logits.sigmoid() * logits).sum(-1)

    def distributions(self, output: Tensor, legal: Tensor | None = None) -> list[Distribution]:
        return [Independent(Bernoulli(logits=_forced(output, legal), validate_args=False), 1)]


def choice_head(actions: ActionCodec) -> StochasticHead:
    """The distribution that suits these discrete actions."""
    if actions.binary:
        return BernoulliHead(actions)
    return CategoricalHead(actions) if actions.size == 1 else MultiCategoricalHead(actions)


def _forced(logits: Tensor, legal: Tensor | None) -> Tensor:
    """`legal` has two entries for each switch: may it be off, and may it be on."""
    if legal is None:
        return logits
    return torch.where(legal[:, 1::2], torch.where(legal[:, ::2], logits, _CERTAIN), -_CERTAIN)
