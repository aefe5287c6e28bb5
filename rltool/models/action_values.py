"""Acting on action values."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rltool.functional import huber_loss
from rltool.models.head import Head
from rltool.models.value_heads import ScalarValues, value_head
from rltool.spaces import ActionCodec


class QHead(Head):
    """The network gives a value for each action, or each combination where there are several parts.

    A `dueling` network gives the state's value as one more output (Wang et al. 2016). The noise
    is `EpsilonGreedy`'s. With `values`, which describes a value head, each value is a distribution.
    """

    combinations: Tensor
    strides: Tensor
    membership: Tensor

    def __init__(
        self, actions: ActionCodec, dueling: bool = False, values: Mapping[str, Any] | None = None
    ) -> None:
        counts = actions.counts
        self.count, self._dueling = math.prod(counts), dueling
        head = value_head(values) if values else ScalarValues(huber_loss)
        super().__init__(actions, (self.count + dueling) * head.size, self.count)
        self.values, self._values_description = head, values
        strides = torch.tensor([math.prod(counts[i + 1 :]) for i in range(len(counts))])
        combinations = torch.arange(self.count)[:, None] // strides % torch.tensor(counts)
        self.register_buffer("strides", strides, persistent=False)
        self.register_buffer("combinations", combinations, persistent=False)
        if actions.size > 1:
            parts = map(functional.one_hot, combinations.unbind(1), counts)
            self.register_buffer("membership", torch.cat([*parts], 1).T.float(), persistent=False)

    def forward(self, output: Tensor) -> Tensor:
        """The `[batch, count]` action values."""
        return self.values.value(self.by_action(output))

    def by_action(self, output: Tensor) -> Tensor:
        """The `[batch, count, size]` outputs for the value head."""
        output = output.unflatten(-1, (-1, self.values.size))
        if not self._dueling:
            return output
        advantages, value = output.split([self.count, 1], -2)
        return value + advantages - advantages.mean(-2, keepdim=True)

    def index(self, action: Tensor) -> Tensor:
        """The `[batch, 1]` column that holds each action's value."""
        return action if self.actions.size == 1 else (action * self.strides).sum(-1, keepdim=True)

    def allowed(self, legal: Tensor) -> Tensor:
        """The `[batch, count]` columns whose every part is legal."""
        if self.actions.size == 1:
            return legal
        return legal.float() @ self.membership == self.actions.size

    def best(self, scores: Tensor, legal: Tensor | None) -> Tensor:
        """The `[batch, 1]` legal column with the highest score."""
        if legal is not None:
            scores = torch.where(self.allowed(legal), scores, -math.inf)
        return scores.argmax(-1, keepdim=True)

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        index = self.best(torch.where(noise > 0, noise, self(output)), legal)
        return index if self.actions.size == 1 else self.combinations.index_select(0, index[:, 0])

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"dueling": self._dueling, "values": self._values_description}
