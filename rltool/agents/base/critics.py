"""Critics that see more than the policy does: an action, or the env's state."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from rltool.agents.base.assembly import Assembly
from rltool.agents.base.components import is_a
from rltool.models import CNN, MLP
from rltool.policy import Policy
from rltool.policy.encoder import Encoder, Features
from rltool.policy.networks import form_for, is_rltools, make_network, treated_for
from rltool.policy.policy import model_recipe
from rltool.spaces import Layout
from rltool.spaces.treatment import VERSION_1, choose_treatments


def state_critic(agent: Assembly, states: Layout) -> tuple[Encoder, nn.Module]:
    """An encoder of the state, with a scaler of its own, and a value network on its features."""
    source = agent.source_of("value")
    asked = VERSION_1 if agent.settings.observe_as == VERSION_1 else None
    states = states.treated(choose_treatments(states.leaves, asked, not is_rltools(source)))
    if is_a(source, CNN) and not any(leaf.is_image for leaf in states.leaves):
        source = model_recipe(MLP)
    form, states = form_for(source), treated_for(source, states, asked)
    encoder = Encoder(states, agent.components.scalers["observations"], form == "images", 1)
    with agent.seeded():
        network = make_network(
            source, "value", encoder.size, 1, form, encoder.image_shapes, encoder.lookups
        )
    agent.adopt("value", network)
    return encoder.to(agent.device), network


def action_values(
    critics: Iterable[nn.Module], policy: Policy, features: Features, action: Tensor
) -> list[Tensor]:
    """Each critic's `[batch]` values."""
    inputs = policy.encoder.extended(features, action)
    return [critic(*inputs).squeeze(-1) for critic in critics]


def least(values: list[Tensor]) -> Tensor:
    """Of one critic's values or two."""
    return torch.minimum(*values) if len(values) > 1 else values[0]
