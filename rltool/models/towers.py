"""A tower of convolutions, which makes features of one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rltool.errors import UsageError
from rltool.settings import Count, convert

_Name = Literal["auto", "nature", "small", "light", "tiny"]
_Layers = Sequence[Sequence[Count]]
Architecture = _Name | _Layers
LayerNorms = Literal["none", "units", "all"]
ImageShape = tuple[int, int, int]  # channels, height and width

_SMALLEST_FOR_NATURE = 36
_USUAL_UNITS, _NATURE_UNITS = 128, 512


class Convolution(NamedTuple):
    filters: int
    size: int
    stride: int
    padding: int = 0


_NAMED = {
    "nature": [Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)],
    "light": [Convolution(16, 8, 4), Convolution(32, 4, 2)],
    "tiny": [Convolution(16, 3, 1)],  # MinAtar's, Young and Tian 2019
}


class ContrastConv2d(nn.Conv2d):
    """A first layer that looks past what is still or flat, and so finds small moving things early.

    Where each colour has several `frames` side by side, it sees the changes between them and the
    newest one. If `centred`, its filters on the newest frame sum to 0, so that a plain background
    of any brightness gives nothing. Both are done to the weights, which costs less than to images.
    """

    # They bring a small thing that moves to about the size that initial weights assume.
    _GAIN_OF_CHANGES, _GAIN_OF_NEWEST = 4.0, 2.0

    def __init__(self, channels: int, layer: Convolution, frames: int, centred: bool) -> None:
        super().__init__(channels, *layer)
        self._frames, self._centred = frames, centred

    def forward(self, input: Tensor) -> Tensor:
        by_frame = self.weight.unflatten(1, (-1, self._frames))
        weight = by_frame[:, :, -1:] * self._GAIN_OF_NEWEST
        if self._centred:
            weight = weight - weight.mean((-2, -1), keepdim=True)
        if self._frames > 1:
            changes = by_frame[:, :, :-1] * self._GAIN_OF_CHANGES
            as_later = functional.pad(changes, (0, 0, 0, 0, 1, 0))
            weight = as_later + torch.cat([-changes, weight], 2)
        return functional.conv2d(input, weight.flatten(1, 2), self.bias, self.stride, self.padding)


class ImageNorm(nn.LayerNorm):
    """Over a whole image, with weights of `[height, width, channels]` as the image's memory has."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class FlattenChannelsLast(nn.Module):
    """In the order of the images' memory, so that nothing is copied."""

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)


@dataclass(frozen=True)
class TowerDesign:
    """`CNN` describes these settings."""

    architecture: Architecture = "auto"
    image_units: int | None = None
    image_norm: LayerNorms = "none"
    motion_frames: int = 1
    centred_filters: bool = False

    def build(self, shape: ImageShape) -> nn.Sequential:
        """Its one `Linear` gives the features."""
        (channels, *sides), name = shape, self._name_for(shape)
        layers: list[nn.Module] = []
        for convolution in self._convolutions(name, shape):
            filters, size, stride, padding = convolution
            sides = [(side + 2 * padding - size) // stride + 1 for side in sides]
            if min(sides) < 1:
                raise self._too_small(name, shape)
            layers.append(
                nn.Conv2d(channels, *convolution) if layers else self._first(channels, convolution)
            )
            layers += [ImageNorm([*sides, filters])] if self.image_norm == "all" else []
            layers.append(nn.ReLU(inplace=self.image_norm != "all"))
            channels = filters
        # Stored weights of these two architectures expect the channels first.
        layers.append(nn.Flatten() if name in ("nature", "small") else FlattenChannelsLast())
        units = self.image_units or (_NATURE_UNITS if name == "nature" else _USUAL_UNITS)
        layers.append(nn.Linear(channels * sides[0] * sides[1], units))
        layers += [] if self.image_norm == "none" else [nn.LayerNorm(units)]
        return nn.Sequential(*layers, nn.ReLU())

    def _name_for(self, shape: ImageShape) -> str | None:
        if not isinstance(self.architecture, str):
            return None
        if (name := convert(self.architecture, _Name, "model.architecture")) != "auto":
            return name
        return "nature" if min(shape[1:]) >= _SMALLEST_FOR_NATURE else "small"

    def _convolutions(self, name: str | None, shape: ImageShape) -> list[Convolution]:
        if name == "small":
            halvings = max(1, (max(shape[1:]) - 1).bit_length() - 3)  # down to 8 pixels or fewer
            return [Convolution(16, 3, 1, 1), *[Convolution(32, 3, 2, 1)] * halvings]
        if name is not None:
            return _NAMED[name]
        layers = convert(self.architecture, _Layers, "model.architecture")
        if not layers or any(len(layer) != 3 for layer in layers):
            raise UsageError(
                "model.architecture takes a name, or [filters,size,stride] for each convolution, "
                f"as in 'model.architecture=[[16,8,4],[32,4,2]]'. It got {self.architecture}."
            )
        return [Convolution(*layer) for layer in layers]

    def _first(self, channels: int, layer: Convolution) -> nn.Conv2d:
        frames = self.motion_frames
        if channels % frames:
            raise UsageError(
                f"model.motion_frames={frames} needs an image that stacks that many frames, and "
                f"this one has {channels} channel{'s' * (channels > 1)}. Set it to the number of "
                "stacked frames, which is 1 for a single picture."
            )
        if self.centred_filters and layer.size == 1:
            raise UsageError("model.centred_filters needs first filters of more than one pixel.")
        if frames == 1 and not self.centred_filters:
            return nn.Conv2d(channels, *layer)
        return ContrastConv2d(channels, layer, frames, self.centred_filters)

    def _too_small(self, name: str | None, shape: ImageShape) -> UsageError:
        least = 1
        for _, size, stride, padding in reversed(self._convolutions(name, shape)):
            least = (least - 1) * stride + size - 2 * padding
        network = {"nature": "The Nature network", None: "This model.architecture"}
        return UsageError(
            f"{network.get(name, f'The {name} network')} needs images of {least} pixels a side or "
            f"more, not {shape[1]}x{shape[2]}. Use model.architecture=small."
        )
