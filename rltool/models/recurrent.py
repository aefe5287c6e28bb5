"""Networks that remember.

A network is recurrent if it has a `carry_size`. It is then called with its features for
`[time * rows]` steps, time first, and with `first`, `[time, rows]`, and `carry`,
`[rows, carry_size]`. It zeroes the carry wherever `first` is set, and returns its output and the
last carry. Acting is a sequence of one step.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from rltool.models.cnn import ImageFeatures, ImageShapes
from rltool.models.mlp import MLP, Activation, Norm
from rltool.models.towers import Architecture, LayerNorms, TowerDesign
from rltool.settings import Count, Natural, checked

USUAL_SEQUENCE_LENGTH = 16  # the steps that a gradient reaches back


def carry_size_of(network: nn.Module) -> int:
    return getattr(network, "carry_size", 0)


def is_recurrent(network: Any) -> bool:
    """Of a network, or of its class as far as that can tell."""
    return hasattr(network, "carry_size")


def run_network(
    network: nn.Module, features: Sequence[Tensor], first: Tensor | None, carry: Tensor | None
) -> tuple[Tensor, Any]:
    """Calls either kind of network. A feed-forward one has no carry."""
    if is_recurrent(network):
        return network(*features, first=first, carry=carry)
    return network(*features), None


class Recurrent(nn.Module, ABC):
    """Convolutions where there are images, a cell of `size` units, and then `hidden` layers.

    The settings from `architecture` on are those of `CNN`.

    The cells are written out, since PyTorch's own cannot reset a row in the middle of a sequence.
    """

    gates: ClassVar[int] = 1
    states: ClassVar[int] = 1
    carry_size = 0
    input_layer = "from_input"

    @checked
    def __init__(
        self,
        inputs: int,
        outputs: int,
        images: ImageShapes = (),
        size: Count = 64,
        hidden: Sequence[Count] = (64,),
        activation: Activation = "tanh",
        *,
        norm: Norm = "none",
        residual_blocks: Natural = 0,
        unit_weights: bool = False,
        architecture: Architecture = "auto",
        image_units: Count | None = None,
        image_norm: LayerNorms = "none",
        motion_frames: Count = 1,
        centred_filters: bool = False,
    ) -> None:
        super().__init__()
        self.size, self.carry_size = size, self.states * size
        design = TowerDesign(architecture, image_units, image_norm, motion_frames, centred_filters)
        self.features = ImageFeatures(inputs, images, design)
        self.from_input = nn.Linear(self.features.size, self.gates * size)
        self.from_state = nn.Linear(size, self.gates * size, bias=False)
        self.layers = MLP(
            size,
            outputs,
            hidden,
            activation,
            norm=norm,
            residual_blocks=residual_blocks,
            unit_weights=unit_weights,
        )

    @abstractmethod
    def cell(self, driven: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """The next state, whose first part is the output. `driven` is the input's share."""

    def forward(self, *features: Tensor, first: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        driven = self.from_input(self.features(*features)).unflatten(0, first.shape)
        kept = 1 - first[:, :, None].float()
        state, outputs = carry.split(self.size, -1), []
        for step, keep in zip(driven.unbind(), kept.unbind(), strict=True):
            state = self.cell(step, *(part * keep for part in state))
            outputs.append(state[0])
        return self.layers(torch.cat(outputs)), torch.cat(state, -1)


class RNN(Recurrent):
    """Elman 1990."""

    def cell(self, driven: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        return ((driven + self.from_state(state[0])).tanh(),)


class GRU(Recurrent):
    """Cho et al. 2014, with the reset gate after the product, as in PyTorch."""

    gates = 3

    def cell(self, driven: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        (hidden,), sizes = state, [2 * self.size, self.size]
        gates, candidate = driven.split(sizes, -1)
        own_gates, own_candidate = self.from_state(hidden).split(sizes, -1)
        reset, update = (gates + own_gates).sigmoid().split(self.size, -1)
        candidate = (candidate + reset * own_candidate).tanh()
        return (candidate + update * (hidden - candidate),)


class LSTM(Recurrent):
    """Hochreiter and Schmidhuber 1997, with a forget gate."""

    gates = 4
    states = 2

    def cell(self, driven: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        hidden, memory = state
        gates, candidate = (driven + self.from_state(hidden)).split([3 * self.size, self.size], -1)
        admit, keep, emit = gates.sigmoid().split(self.size, -1)
        memory = keep * memory + admit * candidate.tanh()
        return emit * memory.tanh(), memory
