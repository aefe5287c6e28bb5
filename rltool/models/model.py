"""A network of the user's own, together with the meaning of its outputs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from rltool.errors import UsageError
from rltool.models.discrete import CategoricalHead, MultiCategoricalHead, choice_head
from rltool.models.gaussian import GaussianHead, MultivariateGaussianHead, VaryingGaussianHead
from rltool.models.head import Head, StochasticHead
from rltool.models.mixed import MixedHead
from rltool.spaces import ActionCodec, Layout
from rltool.storage.archives import read_archive, write_archive
from rltool.storage.states import check_same_shapes, upgraded

if TYPE_CHECKING:
    from gymnasium import Space

_FIRST_LOG_STD, _LEAST_LOG_STD = -1.0, -2.5  # of a head that imitates


class Model(nn.Module):
    """One of an agent's `models`. Without a head, its role says what the outputs mean."""

    def __init__(self, network: nn.Module, head: Head | None = None) -> None:
        super().__init__()
        if not isinstance(network, nn.Module):
            raise UsageError(f"A model's network must be a torch.nn.Module, not {network!r}.")
        self.network, self.head = network, head

    def forward(self, *features: Any, **recurrence: Any) -> Any:
        return self.network(*features, **recurrence)

    def save(self, path: str | Path) -> None:
        """Writes the weights of the network and the head to a file."""
        write_archive(Path(path).expanduser(), "model", self.state_dict())

    def load(self, path: str | Path) -> None:
        """Takes the weights that `save` wrote. It refuses those of other shapes."""
        state = upgraded(self, read_archive(Path(path).expanduser(), "model"))
        check_same_shapes(self.state_dict(), state, f"{path} does not fit this model")
        self.load_state_dict(state)


def categorical_model(network: nn.Module, action_space: "Space[Any]") -> Model:
    """The network gives a logit for each action."""
    actions = _actions(action_space, "categorical_model", continuous=False)
    if actions.size > 1:
        raise UsageError(f"{actions.layout} has several parts. Use multi_categorical_model.")
    return Model(network, CategoricalHead(actions))


def multi_categorical_model(network: nn.Module, action_space: "Space[Any]") -> Model:
    """The network gives the logits of each part of the action, one part after another."""
    actions = _actions(action_space, "multi_categorical_model", continuous=False)
    return Model(network, MultiCategoricalHead(actions))


def gaussian_model(
    network: nn.Module,
    action_space: "Space[Any]",
    *,
    initial_log_std: float | None = 0.0,
    multivariate: bool = False,
) -> Model:
    """The network gives the mean, where the action's bounds are -1 and 1.

    The model learns the spread: a full covariance if `multivariate`. With `initial_log_std=None`
    the network gives the log standard deviations too, after the means.
    """
    actions = _actions(action_space, "gaussian_model", continuous=True)
    if initial_log_std is not None:
        head_class = MultivariateGaussianHead if multivariate else GaussianHead
        return Model(network, head_class(actions, initial_log_std))
    if multivariate:
        raise UsageError("A multivariate model learns its covariance, so it needs initial_log_std.")
    return Model(network, VaryingGaussianHead(actions))


def deterministic_model(network: nn.Module) -> Model:
    """The network gives a value, a value for each action, or an action before its tanh."""
    return Model(network)


def tabular_model(network: nn.Module) -> Model:
    """The network looks state numbers up in one `[states, actions]` weight, like Embedding."""
    model = Model(network)
    if [parameter.ndim for parameter in network.parameters()] != [2]:
        raise UsageError(
            "A tabular model has one weight of [states, actions], as torch.nn.Embedding has."
        )
    return model


def usual_head(
    actions: ActionCodec, initial_log_std: float = 0.0, bounded_mean: bool = False
) -> StochasticHead:
    """The distribution that policy-gradient methods take for these actions."""
    if actions.discrete:
        return choice_head(actions)
    head_class = GaussianHead if actions.continuous else MixedHead
    return head_class(actions, initial_log_std, bounded_mean=bounded_mean)


def imitating_head(actions: ActionCodec) -> StochasticHead:
    """`usual_head` for learning from logged actions, with a floor on the spread.

    The actions of a fixed rule have no spread. Without the floor, the loss would fall for ever, and
    whoever carried on from the policy would not explore.
    """
    head = usual_head(actions, _FIRST_LOG_STD, bounded_mean=not actions.unbounded)
    for part in head.modules():
        if isinstance(part, GaussianHead):
            part.least_log_std = _LEAST_LOG_STD
    return head


def _actions(space: "Space[Any]", helper: str, continuous: bool) -> ActionCodec:
    actions = ActionCodec(Layout.of(space, "action"))
    if not (actions.continuous or actions.discrete):
        raise UsageError(
            f"{helper} is for one kind of action, and {actions.layout} mixes two. Give the bare "
            "network, with the means as its first outputs and then the logits."
        )
    if actions.continuous != continuous:
        kind, other = ("continuous", "categorical") if continuous else ("discrete", "gaussian")
        raise UsageError(
            f"{helper} is for {kind} actions, not {actions.layout}. Use {other}_model."
        )
    return actions
