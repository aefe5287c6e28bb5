"""From a raw image to numbers near 1, in the layout that convolutions take."""

from typing import Any

import torch
from torch import Tensor

from rltool.preprocessors import RunningStandardScaler
from rltool.spaces import Leaf
from rltool.spaces.treatment import has_channels_first, has_pixel_bounds, image_shape, largest_bound

_BRIGHT = 1 / 8  # of the bound; codes of things in a grid stay below it, and pictures do not
_MOST_MEASURED = 256  # images in one update


def channels_last(images: Tensor, leaf: Leaf, history_len: int) -> Tensor:
    """As `[batch, height, width, channels]`, where each channel has its frames side by side."""
    images = images.reshape(len(images), *leaf.shape, history_len)
    if has_channels_first(leaf):
        images = torch.stack(images.unbind(1), -2)  # twice as quick as a transposed copy
    return images.flatten(3).contiguous()


class ChannelScaler(RunningStandardScaler):
    """Standardizes each channel of an image whose bounds do not tell its values' size.

    A grid of small codes is often declared as 0 to 255, and would reach the network as next to
    nothing. Once an image with such bounds has shown a bright value, it counts as a picture for
    good, and is only divided by its bound.
    """

    is_picture: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(image_shape(leaf)[0])
        self._leaf, self._bound = leaf, largest_bound(leaf)
        self.scale.fill_(self._bound)
        self.register_buffer("is_picture", torch.tensor(False))
        self.is_settled = False  # the same in Python, where reading it waits for no device
        self.register_load_state_dict_post_hook(ChannelScaler._note_if_settled)

    def scaled(self, pixels: Tensor) -> Tensor:
        """Takes what `channels_last` gives, as floats that it may overwrite."""
        if self.is_settled:
            return pixels.div_(self.scale[0])
        frames = pixels.unflatten(-1, (len(self.mean), -1)).transpose(-1, -2)
        return self(frames).transpose(-1, -2).flatten(-2)

    @torch.no_grad()
    def update(self, values: Tensor) -> None:
        """Takes a batch of single raw frames."""
        if self.is_settled:
            return
        pixels = channels_last(values[:: len(values) // _MOST_MEASURED + 1], self._leaf, 1)
        if has_pixel_bounds(self._leaf):
            is_bright = (pixels.flatten(1).float().abs() >= _BRIGHT * self._bound).any(1)
            if self._pooled_mean(self._in_doubles(is_bright[:, None]))[0].item() > 0:
                self._settle()
                return
        super().update(pixels)

    def upgrade_state(self, state: dict[str, Any], prefix: str) -> None:
        """Weights that were trained without this scaler saw the image divided by its bound."""
        if f"{prefix}is_picture" not in state:
            settled = ChannelScaler(self._leaf)
            settled._settle()
            state.update(settled.state_dict(prefix=prefix))

    def _settle(self) -> None:
        self.mean.zero_()
        self.scale.fill_(self._bound)
        self.is_picture.fill_(True)
        self._note_if_settled()

    def _note_if_settled(self, _: Any = None) -> None:
        if self.is_settled != bool(self.is_picture):
            self.is_settled = not self.is_settled
            # `scaled` now takes its other path. Moved state makes a backend capture it again.
            self.scale.data = self.scale.clone()
