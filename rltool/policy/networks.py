"""Builds the network for a role, or takes the user's, and tries it before any training."""

import inspect
from typing import Any

import torch
from torch import nn

from rltool.errors import UsageError
from rltool.memories.capacity import capacity, format_bytes
from rltool.models import CNN, GRU, LSTM, MLP, RNN
from rltool.models.lookup import use_lookups
from rltool.models.modes import set_resting_mode
from rltool.models.recurrent import carry_size_of, run_network
from rltool.policy.encoder import InputForm
from rltool.policy.limits import NumberBudget
from rltool.spaces import Layout
from rltool.spaces.treatment import choose_treatments
from rltool.storage import Recipe
from rltool.storage.flat import flatten

Source = Recipe | nn.Module
# For `Recipe.of`: the arguments of a network's class that `make_network` fills in.
NETWORK_ARGUMENTS: dict[str, Any] = {"leading": 2, "supplied": ("images",), "optional": ("role",)}

# A weight, its gradient, Adam's two moments and a working copy, in each of two networks.
_BYTES_FOR_A_WEIGHT = 40


def form_for(source: Source) -> InputForm:
    """Images stay images for a class that asks for them, and for an object with convolutions."""
    if isinstance(source, Recipe):
        takes_images = "images" in inspect.signature(source.target).parameters
    else:
        takes_images = any(isinstance(part, nn.Conv2d) for part in source.modules())
    return "images" if takes_images else "vector"


def treated_for(source: Source, layout: Layout, asked: Any, insists: bool = True) -> Layout:
    """The layout with the treatments that were asked for, and else those that suit the network.

    A network that was made for images takes every grid as one, unless it is rltool's own and has
    a real image to work on, or can do without. Unless it `insists`, a treatment that the network
    cannot take gives way to the nearest that it can.
    """
    takes_images, is_users = form_for(source) == "images", not is_rltools(source)
    treated = layout.treated(choose_treatments(layout.leaves, asked, takes_images and is_users))
    needs_images = isinstance(source, Recipe) and source.target is CNN
    if needs_images and not any(leaf.is_image for leaf in treated.leaves):
        treated = layout.treated(choose_treatments(layout.leaves, asked, grids_are_images=True))
    replaced = {} if takes_images else {"image": "numbers", "plain_image": "numbers"}
    replaced |= {"lookup": "one_hot"} if is_users else {}
    for word in replaced.keys() & set(flatten({"": insists and asked}).values()):
        needed = "takes no images" if "image" in word else "takes one-hot codes"
        raise UsageError(
            f"agent.observe_as asks for {word}, and this model {needed}. Leave one of them out."
        )
    return layout.treated([replaced.get(leaf.treatment, leaf.treatment) for leaf in treated.leaves])


def is_rltools(source: Source) -> bool:
    return isinstance(source, Recipe) and source.target in (MLP, CNN, RNN, GRU, LSTM)


def make_network(
    source: Source, role: str, outputs: int, encoder: Any, extra_inputs: int = 0
) -> nn.Module:
    """For the features that `encoder` gives, with that many more at the vector's end."""
    inputs = encoder.size + extra_inputs
    image_shapes, lookups = encoder.image_shapes, encoder.lookups
    network, name = source, f'models["{role}"]'
    if isinstance(source, Recipe):
        facts: dict[str, Any] = {"images": image_shapes} if form_for(source) == "images" else {}
        if source.arguments.get("role", "") is None:
            facts["role"] = role
        width = inputs + sum(count - 1 for count in lookups.values())
        name = f"The model {source.name}, built with ({width}, {outputs}) as the {role},"
        with _fitting_the_machine(name):
            network = source.build(width, outputs, **facts)
        if lookups:
            use_lookups(network, lookups)
    if not isinstance(network, nn.Module):
        raise UsageError(f"{name} must be a torch.nn.Module.")
    set_resting_mode(network.cpu())

    features = [torch.zeros(2, *shape) for shape in [(inputs,)] * (inputs > 0) + [*image_shapes]]
    if encoder.form == "state":
        features = [torch.tensor([0, inputs - 1])]
    given = " and ".join(str(list(part.shape)) for part in features)
    demand = f"{name} must map {given} to [2, {outputs}], where 2 is the batch"
    first, carry = torch.ones(1, 2, dtype=torch.bool), torch.zeros(2, carry_size_of(network))
    try:
        with torch.no_grad():
            output = run_network(network, features, first, carry)[0]
    except (RuntimeError, IndexError) as error:  # torch's words for a shape that does not fit
        raise UsageError(f"{demand}, but it failed: {error}") from error
    if getattr(output, "shape", None) != (2, outputs):
        found = list(output.shape) if hasattr(output, "shape") else f"a {type(output).__name__}"
        raise UsageError(f"{demand}, but it returned {found}.")
    return network


def _fitting_the_machine(name: str) -> NumberBudget:
    available = capacity(torch.device("cpu")) or 2**40
    most = available // _BYTES_FOR_A_WEIGHT
    return NumberBudget(
        most,
        f"{name} has over {most:,} weights, more than this machine's {format_bytes(available)} can "
        "train.\nMake the spaces smaller, or the layers narrower.",
    )
