"""Convolutions for images, alone or beside other observations."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from rltool.errors import UsageError
from rltool.models.mlp import MLP, Activation, Norm
from rltool.settings import Count, Natural, checked

Architecture = Literal["auto", "nature", "small"]
ImageShapes = Sequence[tuple[int, int, int]]  # channels, height and width

_SMALLEST_FOR_NATURE = 36


class ImageFeatures(nn.Module):
    """Joins the vector, if there is one, with what a tower of convolutions makes of each image."""

    def __init__(self, inputs: int, images: ImageShapes, architecture: Architecture) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_tower(shape, architecture) for shape in images)
        self._vectors = int(inputs > 0)
        self.size = inputs + sum(tower[-2].out_features for tower in self.towers)  # type: ignore[index]

    def forward(self, *features: Tensor) -> Tensor:
        images = zip(self.towers, features[self._vectors :], strict=True)
        parts = [*features[: self._vectors], *(tower(image) for tower, image in images)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)


class CNN(nn.Module):
    """The network of Mnih et al. 2015, or a smaller one for images under 36 pixels a side.

    `hidden` adds layers after the images' features have joined the rest of the observation; by
    default one, where there is anything to join or a setting that applies to such layers.
    """

    input_layer = "layers.0"

    @checked
    def __init__(
        self,
        inputs: int,
        outputs: int,
        images: ImageShapes,
        architecture: Architecture = "auto",
        hidden: Sequence[Count] | None = None,
        activation: Activation = "relu",
        norm: Norm = "none",
        residual_blocks: Natural = 0,
        unit_weights: bool = False,
    ) -> None:
        super().__init__()
        if not images:
            raise UsageError(
                "model=cnn needs an image: a Box of [H, W, C] or [C, H, W], or of [H, W] bytes. "
                "Use model=mlp, or for another Box of [H, W], add agent.observe_as=image."
            )
        self.features = ImageFeatures(inputs, images, architecture)
        if hidden is None:
            is_needed = norm != "none" or residual_blocks or unit_weights
            hidden = [128] if inputs or len(images) > 1 or is_needed else []
        self.layers = MLP(
            self.features.size, outputs, hidden, activation, norm, residual_blocks, unit_weights
        )

    def forward(self, *features: Tensor) -> Tensor:
        return self.layers(self.features(*features))


def _tower(shape: tuple[int, int, int], architecture: Architecture) -> nn.Sequential:
    channels, side = shape[0], min(shape[1:])
    if architecture == "nature" and side < _SMALLEST_FOR_NATURE:
        raise UsageError(
            f"The Nature network needs images of {_SMALLEST_FOR_NATURE} pixels a side or more, "
            f"not {shape[1]}x{shape[2]}. Use model.architecture=small."
        )
    if architecture != "small" and side >= _SMALLEST_FOR_NATURE:
        width = 512
        convolutions = [
            nn.Conv2d(channels, 32, 8, 4),
            nn.Conv2d(32, 64, 4, 2),
            nn.Conv2d(64, 64, 3),
        ]
    else:
        width = 128
        halvings = max(1, (max(shape[1:]) - 1).bit_length() - 3)  # down to 8 pixels or fewer
        convolutions = [nn.Conv2d(channels, 16, 3, padding=1)]
        convolutions += [nn.Conv2d(32 if i else 16, 32, 3, 2, padding=1) for i in range(halvings)]
    layers = [layer for each in convolutions for layer in (each, nn.ReLU(inplace=True))]
    tower = nn.Sequential(*layers, nn.Flatten())
    with torch.no_grad():
        size = tower(torch.zeros(1, *shape)).shape[1]
    return tower.extend([nn.Linear(size, width), nn.ReLU()])
