"""A minibatch from a replay memory, as an off-policy algorithm reads it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from torch import Tensor

from rltool.agents.base.columns import Columns
from rltool.functional import weighted_mean
from rltool.policy import Policy
from rltool.policy.encoder import Encoder, Features


class Transitions(NamedTuple):
    """A minibatch. With n-step returns, what is next is n steps on."""

    features: Features
    action: Tensor
    reward: Tensor
    discount: Tensor  # 0 after termination
    next_features: Features
    next_legal: Tensor | None
    weight: Tensor | None  # from a prioritized memory
    # What critics take, which is `features` unless they see a state or have a model of their own.
    critic_features: Features = ()
    next_critic_features: Features = ()

    def mean(self, losses: Tensor) -> Tensor:
        """Of `[batch]` losses, each times its importance weight if the memory has priorities."""
        return losses.mean() if self.weight is None else weighted_mean(losses, self.weight)


def encode_transitions(
    values: Mapping[str, Tensor],
    columns: Columns,
    policy: Policy,
    state_encoder: Encoder | None,
    reward_scaler: Callable[[Tensor], Tensor] | None,
) -> Transitions:
    """From one minibatch's raw columns. `state_encoder` is the critics' own, if they have one."""

    def parts(names: list[str]) -> list[Tensor]:
        return [values[name] for name in names]

    reached = parts(columns.next_observation)
    features, next_features = policy.encoder(parts(columns.observation)), policy.encoder(reached)
    reward = values["reward"] if reward_scaler is None else reward_scaler(values["reward"])
    critic_features, next_critic_features = features, next_features
    if state_encoder is not None:
        critic_features = state_encoder(parts(columns.of_critic))
        next_critic_features = state_encoder(parts(columns.next_of_critic))
    return Transitions(
        features=features,
        action=values["action"],
        reward=reward,
        discount=values["discount"],
        next_features=next_features,
        next_legal=policy.legal(reached),
        weight=values.get("weight"),
        critic_features=critic_features,
        next_critic_features=next_critic_features,
    )
