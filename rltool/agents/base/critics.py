"""Critics: what they see, what their outputs mean, and several of them as one function."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from rltool.agents.base.components import is_a
from rltool.errors import UsageError
from rltool.models import CNN, MLP, QHead
from rltool.models.value_heads import ValueHead
from rltool.policy import Policy
from rltool.policy.encoder import Encoder, Features
from rltool.policy.networks import Source, form_for, is_rltools, treated_for
from rltool.policy.policy import model_recipe
from rltool.settings import Count, Settings
from rltool.spaces import Layout
from rltool.spaces.treatment import VERSION_1, choose_treatments
from rltool.storage import Recipe

_USUAL_ATOMS = {"categorical": 51, "quantile": 25}
_OF_HIDDEN_LAYERS = ("norm", "residual_blocks", "unit_weights")


class CriticInput(NamedTuple):
    """The critics' network, and the encoder of what they see: the policy's, or one of their own."""

    source: Source
    encoder: Encoder
    states: Layout | None  # the env's critic-only state, if they see that


def seeing_states(
    source: Source, states: Layout, observe_as: Any, scaler: Recipe | None
) -> CriticInput:
    asked = VERSION_1 if observe_as == VERSION_1 else None
    states = states.treated(choose_treatments(states.leaves, asked, not is_rltools(source)))
    if is_a(source, CNN) and not any(leaf.is_image for leaf in states.leaves):
        assert isinstance(source, Recipe)
        asked_for = {name: source.arguments[name] for name in _OF_HIDDEN_LAYERS}
        source = model_recipe({"_target_": MLP, **asked_for})
    states = treated_for(source, states, asked)
    return CriticInput(source, Encoder(states, scaler, form_for(source) == "images", 1), states)


def seeing_observations(
    source: Source, policy: Policy, observe_as: Any, scaler: Recipe | None, history_len: int
) -> CriticInput:
    """For a `critic_model`, which may take the same observations in another form."""
    seen = treated_for(source, policy.observations, observe_as, insists=False)
    pairs = zip(seen.leaves, policy.observations.leaves, strict=True)
    if all(ours.treatment == theirs.treatment for ours, theirs in pairs):
        return CriticInput(source, policy.encoder, None)
    encoder = Encoder(seen, scaler, form_for(source) == "images", history_len)
    return CriticInput(source, encoder, None)


@dataclass(kw_only=True)
class CriticSettings(Settings):
    critic_head: Literal["scalar", "categorical", "quantile"] = "scalar"
    """Whether a critic gives the expected return, or the distribution of returns in either form."""
    atoms: Count | None = None
    """The outputs that describe a distribution. By default 51 if categorical, and 25 quantiles."""
    value_range: list[float] | None = None
    """[low,high] of a categorical critic's returns, after any scaling of the rewards."""

    def describe_value_head(self) -> dict[str, Any] | None:
        """For `value_head`, or None for a scalar. It refuses settings that do not go together."""
        kind, bounds = self.critic_head, self.value_range
        if self.atoms and kind == "scalar":
            raise UsageError("agent.atoms needs agent.critic_head=categorical or quantile.")
        if bounds is not None and kind != "categorical":
            raise UsageError(
                "agent.value_range needs agent.critic_head=categorical. "
                "With another head, set agent.value_range=null."
            )
        if kind == "scalar":
            return None
        description = {"kind": kind, "size": self.atoms or _USUAL_ATOMS[kind]}
        if kind == "quantile":
            return description
        low, high = bounds if bounds and len(bounds) == 2 else (0.0, 0.0)
        if self.atoms == 1 or not -1e30 < low < high < 1e30:
            raise UsageError(
                "A categorical critic needs 2 atoms or more, and the least and the largest "
                "discounted return, as in 'agent.value_range=[-10,10]'."
            )
        return description | {"low": low, "high": high}


class Critics:
    """Action values from one network or several. Outputs are `[critics, batch, head.size]`.

    With an `encoder`, each network takes the action as an input: Q(s, a). With `choices`, it gives
    outputs for every discrete action, and the action picks among them: Q(s).
    """

    def __init__(
        self,
        networks: Sequence[nn.Module],
        head: ValueHead,
        *,
        encoder: Encoder | None = None,
        choices: QHead | None = None,
    ) -> None:
        self.networks, self.head = list(networks), head
        self._encoder, self._choices = encoder, choices

    def with_networks(self, networks: Sequence[nn.Module]) -> "Critics":
        """The same function of other networks, such as the targets."""
        return Critics(networks, self.head, encoder=self._encoder, choices=self._choices)

    def __call__(self, features: Features, action: Tensor) -> Tensor:
        if self._encoder is None:
            return self.of_choice(self.of_every_action(features), self._q_head.index(action))
        inputs = self._encoder.extended(features, action)
        return _stacked([network(*inputs) for network in self.networks])

    def of_both(
        self, features: Features, action: Tensor, next_features: Features, next_action: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The outputs for now and for next, from one batch, whose statistics they then share."""
        joined = [torch.cat(pair) for pair in zip(features, next_features, strict=True)]
        outputs = self(tuple(joined), torch.cat([action, next_action]))
        return outputs[:, : len(action)], outputs[:, len(action) :]

    def of_every_action(self, features: Features) -> Tensor:
        """`[critics, batch, actions, head.size]`, for discrete actions."""
        return _stacked([self._q_head.by_action(network(*features)) for network in self.networks])

    @staticmethod
    def of_choice(outputs: Tensor, choice: Tensor) -> Tensor:
        """From the outputs of every action, those of a `[batch, 1]` choice."""
        critics, batch, _, size = outputs.shape
        index = choice[None, :, :, None].expand(critics, batch, 1, size)
        return outputs.gather(2, index).squeeze(2)

    def least(self, features: Features, action: Tensor) -> Tensor:
        """The `[batch, head.size]` outputs of whichever critic values each action lowest."""
        return self.head.least(self(features, action))

    def value(self, features: Features, action: Tensor) -> Tensor:
        """The `[batch]` expected returns, by the lowest critic."""
        return self.head.value(self.least(features, action))

    @property
    def _q_head(self) -> QHead:
        assert self._choices is not None, "these critics take the action as an input"
        return self._choices


def _stacked(outputs: list[Tensor]) -> Tensor:
    return outputs[0].unsqueeze(0) if len(outputs) == 1 else torch.stack(outputs)
