"""From a raw observation to what a network takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rltool.policy.images import ChannelScaler, channels_last
from rltool.spaces import Layout, Leaf
from rltool.spaces.treatment import check_input_count, image_shape, largest_bound
from rltool.storage import Recipe

Features = tuple[Tensor, ...]
# One vector; a vector and then the images; or the number of the state.
InputForm = Literal["vector", "images", "state"]


class Encoder(nn.Module):
    """Joins the leaves into one `[batch, size]` vector: the numbers first, then the discrete parts.

    Only numbers pass through the scaler. It would blow a rare one-hot feature up to its clip. With
    `keeps_images`, images follow the vector as `[batch, channels, height, width]`, and an empty
    vector is left out. With a history, the one leaf has the frames on a last axis.

    Of a part that is looked up, the vector holds the value's number in place of its one-hot code.
    `lookups` has the count of values for each such column.
    """

    def __init__(
        self, layout: Layout, scaler: Recipe | None, keeps_images: bool, history_len: int
    ) -> None:
        super().__init__()
        self._history_len, self._leaves = history_len, layout.leaves
        self.form: InputForm = "images" if keeps_images else "vector"
        self._images, self._numbers, self._discrete = [], [], []
        for index, leaf in enumerate(layout.leaves):
            if keeps_images and leaf.is_image:
                self._images.append(index)
            elif leaf.treatment in ("one_hot", "lookup"):
                self._discrete.append(index)
            else:
                self._numbers.append(index)
        check_input_count(layout.leaves)
        self._bounds = [largest_bound(leaf) for leaf in layout.leaves]
        self._codes = nn.ModuleList(_Code(layout.leaves[index]) for index in self._discrete)
        numbers = sum(layout.leaves[index].size for index in self._numbers)
        self.size = 0
        self.lookups: dict[int, int] = {}
        for _ in range(history_len):
            self.size += numbers
            for leaf in (layout.leaves[index] for index in self._discrete):
                if leaf.treatment == "lookup":
                    self.lookups |= dict(enumerate(leaf.counts, self.size))
                is_expanded = leaf.treatment == "one_hot" and leaf.is_categorical
                self.size += sum(leaf.counts) if is_expanded else leaf.size
        shapes = (image_shape(layout.leaves[index]) for index in self._images)
        self.image_shapes = [(channels * history_len, *sides) for channels, *sides in shapes]
        self.scaler = scaler.build(numbers) if scaler and numbers else None
        adapting = (i for i in self._images if scaler and layout.leaves[i].treatment == "image")
        self.image_scalers: Any = nn.ModuleDict(
            {str(index): ChannelScaler(layout.leaves[index]) for index in adapting}
        )

    @property
    def scalers(self) -> list[Any]:
        """Those that `update` still moves."""
        moving = [each for each in self.image_scalers.values() if not each.is_settled]
        return moving if self.scaler is None else [self.scaler, *moving]

    def forward(self, observation: Sequence[Tensor]) -> Features:
        images = [self._image(observation[index], index) for index in self._images]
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
        """Moves the scalers' statistics toward these observations, which are single frames."""
        if self.scaler is not None:
            self.scaler.update(self._amounts(observation))
        self.measure_images(observation)

    def hold_statistics(self) -> None:
        """They stand still from now on, also in a policy that loads this one's state."""
        for scaler in self.scalers:
            if hasattr(scaler, "hold"):  # which a user's own may lack
                scaler.hold()

    @property
    def has_unmeasured_images(self) -> bool:
        return any(not (each.is_settled or each.count) for each in self.image_scalers.values())

    def measure_images(self, observation: Sequence[Tensor]) -> bool:
        """`update` for the images alone. Returns whether any is now scaled by its channels."""
        for index, scaler in self.image_scalers.items():
            scaler.update(observation[int(index)])
        return not all(each.is_settled for each in self.image_scalers.values())

    def _vector(self, observation: Sequence[Tensor]) -> Tensor:
        parts = []
        if self._numbers:
            amounts = self._amounts(observation)
            parts.append(amounts if self.scaler is None else self.scaler(amounts))
        for index, code in zip(self._discrete, self._codes, strict=True):
            parts.append(code(observation[index]))
        return _join(parts)

    def _amounts(self, observation: Sequence[Tensor]) -> Tensor:
        parts = []
        for index in self._numbers:
            leaf = self._leaves[index]
            part = observation[index].reshape(-1, leaf.size).float()
            parts.append(part / self._bounds[index] if leaf.is_grid else part)
        return _join(parts)

    def _image(self, images: Tensor, index: int) -> Tensor:
        pixels = channels_last(images, self._leaves[index], self._history_len)
        pixels = pixels.to(torch.float32, copy=True)
        if str(index) in self.image_scalers:
            pixels = self.image_scalers[str(index)].scaled(pixels)
        else:
            pixels = pixels.div_(self._bounds[index])
        # Channels stay last in memory, where convolutions are quickest.
        return pixels.permute(0, 3, 1, 2)


class StateEncoder(nn.Module):
    """Numbers the `size` states of discrete leaves, for a table. The last element runs fastest."""

    strides: Tensor
    lows: Tensor
    form: InputForm = "state"
    scaler = None
    scalers = image_shapes = ()
    lookups: Mapping[int, int] = {}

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


class _Code(nn.Module):
    """Each element of a discrete leaf as a one-hot code, or as its number if it is looked up.

    Binary elements stay as they are.
    """

    values: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self._leaf, self._counts = leaf, leaf.counts
        starts = leaf.low.ravel().tolist()
        if leaf.treatment == "lookup":
            values = torch.tensor(starts)
        else:
            ranges = zip(starts, self._counts, strict=True)
            values = torch.cat([torch.arange(start, start + count) for start, count in ranges])
        self.register_buffer("values", values, persistent=False)

    def forward(self, part: Tensor) -> Tensor:
        part = part.reshape(-1, self._leaf.size)
        if self._leaf.treatment == "lookup":
            return (part - self.values).float()
        if not self._leaf.is_categorical:
            return part.float()
        pairs = zip(part.split(1, -1), self.values.split(self._counts), strict=True)
        return _join([(element == values).float() for element, values in pairs])


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
