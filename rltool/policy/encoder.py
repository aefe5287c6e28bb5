"""From a raw observation to what a network takes."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rltool.spaces import Layout, Leaf
from rltool.storage import Recipe

Features = tuple[Tensor, ...]
# One vector; a vector and then the images; or the number of the state.
Form = Literal["vector", "images", "state"]


class Encoder(nn.Module):
    """Joins the leaves into one `[batch, size]` vector: Boxes first, then the discrete ones.

    Only Boxes pass through the scaler. It would blow a rare one-hot feature up to its clip. With
    `keeps_images`, images follow the vector as `[batch, channels, height, width]`, divided by
    their largest bound, and an empty vector is left out. With a history, the one leaf has the
    frames on a last axis.
    """

    def __init__(
        self, layout: Layout, scaler: Recipe | None, keeps_images: bool, history_len: int
    ) -> None:
        super().__init__()
        self._history_len = history_len
        leaves = list(enumerate(layout.leaves))
        self._images = [(i, leaf) for i, leaf in leaves if keeps_images and leaf.is_image]
        self._boxes = [
            pair for pair in leaves if pair[1].kind == "Box" and pair not in self._images
        ]
        self._discrete = [index for index, leaf in leaves if leaf.kind != "Box"]
        self._indicators = nn.ModuleList(_Indicators(layout.leaves[i]) for i in self._discrete)
        self._brightest = {index: _brightest(leaf) for index, leaf in leaves if leaf.is_image}
        box_size = sum(leaf.size for _, leaf in self._boxes)
        frame_size = box_size + sum(_Indicators.size_for(layout.leaves[i]) for i in self._discrete)
        self.size = frame_size * history_len
        self.image_shapes = [self._image_shape(leaf) for _, leaf in self._images]
        self.scaler = scaler.build(box_size) if scaler and box_size else None

    def forward(self, observation: Sequence[Tensor]) -> Features:
        images = [self._image(observation[index], index, leaf) for index, leaf in self._images]
        if not self.size:
            return tuple(images)
        if self._history_len == 1:
            return self._vector(observation), *images
        return (self._vector([observation[0].movedim(-1, 1)]).reshape(-1, self.size),)

    def extended(self, features: Features, more: Tensor) -> Features:
        """With more inputs at the vector's end, such as the action that a critic judges."""
        if not self.size:
            return more, *features
        return torch.cat([features[0], more], -1), *features[1:]

    def update(self, observation: Sequence[Tensor]) -> None:
        """Moves the scaler's statistics toward these observations, which are single frames."""
        if self.scaler is not None:
            self.scaler.update(self._amounts(observation))

    def _vector(self, observation: Sequence[Tensor]) -> Tensor:
        parts = []
        if self._boxes:
            amounts = self._amounts(observation)
            parts.append(amounts if self.scaler is None else self.scaler(amounts))
        for index, indicators in zip(self._discrete, self._indicators, strict=True):
            parts.append(indicators(observation[index]))
        return _join(parts)

    def _amounts(self, observation: Sequence[Tensor]) -> Tensor:
        parts = []
        for index, leaf in self._boxes:
            part = observation[index].reshape(-1, leaf.size).float()
            parts.append(part / self._brightest[index] if leaf.is_image else part)
        return _join(parts)

    def _image(self, image: Tensor, index: int, leaf: Leaf) -> Tensor:
        image = image.reshape(len(image), *leaf.shape, self._history_len)
        if _has_channels_first(leaf):
            image = torch.stack(image.unbind(1), -2)  # twice as quick as a transposed copy
        # Channels stay last in memory, where convolutions are quickest.
        pixels = image.flatten(3).contiguous().permute(0, 3, 1, 2)
        return pixels.to(torch.float32, copy=True).div_(self._brightest[index])

    def _image_shape(self, leaf: Leaf) -> tuple[int, int, int]:
        height, width = leaf.shape[1:] if _has_channels_first(leaf) else leaf.shape[:2]
        return leaf.size // (height * width) * self._history_len, height, width


class StateEncoder(nn.Module):
    """Numbers the `size` states of discrete leaves, for a table. The last element runs fastest."""

    strides: Tensor
    lows: Tensor
    scaler = None
    image_shapes = ()

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._sizes = [leaf.size for leaf in layout.leaves]
        counts = [count for leaf in layout.leaves for count in leaf.counts]
        self.size = math.prod(counts)
        strides = [math.prod(counts[i + 1 :]) for i in range(len(counts))]
        lows = [int(low) for leaf in layout.leaves for low in leaf.low.flat]
        self.register_buffer("strides", torch.tensor(strides), persistent=False)
        self.register_buffer("lows", torch.tensor(lows), persistent=False)

    def forward(self, observation: Sequence[Tensor]) -> Features:
        parts = [observation[i].reshape(-1, size).long() for i, size in enumerate(self._sizes)]
        return (((_join(parts) - self.lows) * self.strides).sum(-1),)


class _Indicators(nn.Module):
    """One-hot codes for the elements of a discrete leaf. Binary ones stay as they are."""

    values: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self._leaf = leaf
        self._counts = leaf.counts
        ranges = zip(leaf.low.ravel().tolist(), self._counts, strict=True)
        values = torch.cat([torch.arange(start, start + count) for start, count in ranges])
        self.register_buffer("values", values, persistent=False)

    @staticmethod
    def size_for(leaf: Leaf) -> int:
        return sum(leaf.counts) if leaf.is_categorical else leaf.size

    def forward(self, part: Tensor) -> Tensor:
        part = part.reshape(-1, self._leaf.size)
        if not self._leaf.is_categorical:
            return part.float()
        pairs = zip(part.split(1, -1), self.values.split(self._counts), strict=True)
        return _join([(element == values).float() for element, values in pairs])


def _has_channels_first(leaf: Leaf) -> bool:
    """The channels are the odd one out beside a square, or else the shorter end."""
    if len(leaf.shape) != 3:
        return False
    first, middle, last = leaf.shape
    return first != middle and (middle == last or first < last)


def _brightest(leaf: Leaf) -> float:
    """The largest bound of an image, or 1 where its bounds say nothing."""
    bound = float(np.abs([leaf.low.min(), leaf.high.max()], dtype=float).max())
    return bound if 0 < bound < 2**16 else 1.0


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
