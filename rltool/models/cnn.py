"""Convolutions for images, alone or beside other observations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rltool.errors import UsageError
from rltool.models.mlp import MLP, Activation, Norm
from rltool.models.towers import Architecture, ImageShape, LayerNorms, TowerDesign
from rltool.settings import Count, Natural, checked

ImageShapes = Sequence[ImageShape]


class ImageFeatures(nn.Module):
    """Joins the vector, if there is one, with what a tower of convolutions makes of each image."""

    def __init__(self, inputs: int, images: ImageShapes, design: TowerDesign) -> None:
        super().__init__()
        if not images and design != TowerDesign():
            name = next(k for k, value in vars(design).items() if value != getattr(TowerDesign, k))
            raise UsageError(f"model.{name} is for images, and this env gives none. Leave it out.")
        self.towers = nn.ModuleList(map(design.build, images))
        self._vectors = int(inputs > 0)
        linears = (layer for layer in self.towers.modules() if isinstance(layer, nn.Linear))
        self.size = inputs + sum(layer.out_features for layer in linears)

    def forward(self, *features: Tensor) -> Tensor:
        images = zip(self.towers, features[self._vectors :], strict=True)
        parts = [*features[: self._vectors], *(tower(image) for tower, image in images)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)


class CNN(nn.Module):
    """The network of Mnih et al. 2015, or a smaller one for images under 36 pixels a side.

    The `architecture` may also be light, with a seventh of that work; tiny, for grids; or
    [filters,size,stride] for each convolution. `image_units` follow them, with layer norm there or
    on all layers as `image_norm` says. With `motion_frames`, the number of frames that the image
    stacks, the first layer sees their changes. With `centred_filters` it ignores flat backgrounds.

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
        *,
        norm: Norm = "none",
        residual_blocks: Natural = 0,
        unit_weights: bool = False,
        image_units: Count | None = None,
        image_norm: LayerNorms = "none",
        motion_frames: Count = 1,
        centred_filters: bool = False,
    ) -> None:
        super().__init__()
        if not images:
            raise UsageError(
                "model=cnn needs an image: a Box of [H, W, C] or [C, H, W], or of [H, W] bytes. "
                "Use model=mlp, or for another Box of [H, W], add agent.observe_as=image."
            )
        design = TowerDesign(architecture, image_units, image_norm, motion_frames, centred_filters)
        self.features = ImageFeatures(inputs, images, design)
        if hidden is None:
            is_needed = norm != "none" or residual_blocks or unit_weights
            hidden = [128] if inputs or len(images) > 1 or is_needed else []
        self.layers = MLP(
            self.features.size,
            outputs,
            hidden,
            activation,
            norm=norm,
            residual_blocks=residual_blocks,
            unit_weights=unit_weights,
        )

    def forward(self, *features: Tensor) -> Tensor:
        return self.layers(self.features(*features))
