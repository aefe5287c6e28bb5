"""A rollout's transitions as an on-policy algorithm reads them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from torch import Tensor


class Recurrence(NamedTuple):
    """For each step: whether it opens an episode, and what the networks remembered before it."""

    first: Tensor
    carry: Tensor
    critic_carry: Tensor


class Samples(NamedTuple):
    """Transitions on the first axis. Values are in the critic's own units, after any scaler."""

    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value: Tensor
    value_target: Tensor
    observation: tuple[Tensor, ...]
    state: tuple[Tensor, ...] = ()  # what an asymmetric critic sees in the observation's place
    recurrence: Recurrence | tuple[()] = ()
    mask: Any = None  # 1 for a transition, and 0 for padding or a step that made none
    mean_noise: Any = None

    # The first release passed a minibatch as tensors in this order, which `deal` still does.

    def in_order(self) -> list[Tensor]:
        single = self.action, self.log_prob, self.advantage, self.value, self.value_target
        return [*single, *self.observation, *self.state, *self.recurrence]

    @classmethod
    def from_order(cls, tensors: Sequence[Tensor], observed: int, states: int) -> Self:
        """`observed` and `states` say how many arrays an observation and a state have."""
        action, log_prob, advantage, value, value_target, *rest = tensors
        observation, state = tuple(rest[:observed]), tuple(rest[observed : observed + states])
        carried = rest[observed + states :]
        recurrence: Any = Recurrence(*carried) if carried else ()
        return cls(action, log_prob, advantage, value, value_target, observation, state, recurrence)
