"""Finds what an agent has to save, and takes the learned parts from another's checkpoint."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.optim import Adam
from rltool.policy.policy import described_observations
from rltool.spaces import Layout
from rltool.spaces.treatment import VERSION_1
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.flat import spell
from rltool.storage.states import check_same_shapes, upgraded


def stateful_parts(agent: object) -> dict[str, Any]:
    """Every attribute with a `state_dict`, so that an algorithm cannot forget one.

    Memories can be large, and are saved apart.
    """
    return {
        name: part
        for name, part in vars(agent).items()
        if hasattr(part, "state_dict") and not isinstance(part, RandomMemory)
    }


def check_learned_fit(agent: object, observations: Layout, checkpoint: Checkpoint) -> None:
    own = {name: part.state_dict() for name, part in _learned_parts(agent).items()}
    problem = f"{checkpoint.path} does not fit this {type(agent).__name__}"
    try:
        check_same_shapes(own, _learned_in(checkpoint.state, agent), problem)
    except UsageError as error:
        raise UsageError(f"{error}{_how_it_observed(checkpoint, observations)}") from None


def load_learned(agent: object, checkpoint: Checkpoint) -> None:
    """Weights, scalers and the optimizers' moments. The learning rates stay the agent's own."""
    saved = _learned_in(checkpoint.state, agent)
    for name, part in _learned_parts(agent).items():
        own_rate = {"learning_rate": part.learning_rate} if isinstance(part, Adam) else {}
        part.load_state_dict(saved.get(name, {}) | own_rate)


def _learned_parts(agent: object) -> dict[str, Any]:
    parts = stateful_parts(agent).items()
    return {name: part for name, part in parts if isinstance(part, nn.Module | Adam)}


def _learned_in(state: Mapping[str, Any], agent: object) -> dict[str, Any]:
    parts = _learned_parts(agent).items()
    return {name: upgraded(part, state[name]) for name, part in parts if name in state}


def _how_it_observed(checkpoint: Checkpoint, ours: Layout) -> str:
    """Advice, where the file's policy took other parts of the same space for images."""
    if (description := checkpoint.description.get("policy")) is None:
        return ""
    theirs = described_observations(description)
    if description["form"] != "images" or not theirs.fits(ours):
        return ""
    if [leaf.is_image for leaf in theirs.leaves] == [leaf.is_image for leaf in ours.leaves]:
        return ""
    asked = checkpoint.description["agent"].get("observe_as", VERSION_1)
    return f"\nIt took other parts for images, with its model and agent.observe_as={spell(asked)}."
