"""How each part of an observation reaches a network: by rule, or as `agent.observe_as` says."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rltool.errors import UsageError, suggest
from rltool.spaces.leaf import Leaf

VERSION_1 = "version_1"  # the rule under which runs of format version 1 were trained

_LEAST_FOR_LOOKUP = 1000  # values; below it a one-hot product is as quick
_MOST_INPUTS = 2**24  # up to here, float32 holds every whole number
_SMALLEST_PICTURE, _SMALLEST_CAMERA = 6, 32  # pixels a side


def _can_be_image(leaf: Leaf) -> bool:
    return leaf.kind == "Box" and len(leaf.shape) in (2, 3)


# Each treatment, with the parts that it can apply to.
_APPLIES: dict[str, Callable[[Leaf], bool]] = {
    "numbers": lambda leaf: True,
    "image": _can_be_image,
    "plain_image": _can_be_image,
    "one_hot": lambda leaf: leaf.kind != "Box",
    "lookup": lambda leaf: leaf.is_categorical,
}


def usual_treatment(leaf: Leaf) -> str:
    if leaf.kind != "Box":
        return "lookup" if max(leaf.counts, default=0) >= _LEAST_FOR_LOOKUP else "one_hot"
    if not leaf.is_grid:
        return "numbers"
    channels, *sides = image_shape(leaf)
    # Three axes alone say little: assets x days x features have them too.
    is_large_enough = leaf.dtype.kind != "f" or min(sides) >= _SMALLEST_PICTURE
    is_from_camera = channels <= 4 and min(sides) >= _SMALLEST_CAMERA
    return "image" if is_from_camera or (is_large_enough and has_pixel_bounds(leaf)) else "numbers"


def has_pixel_bounds(leaf: Leaf) -> bool:
    """Whether its bounds are such as brightness or small codes are declared with."""
    low, high = float(leaf.low.min()), float(leaf.high.max())
    if leaf.dtype.kind == "f":
        return high in (1, 255) and low in (0, -high)
    return -255 <= low <= high <= 255


def has_channels_first(leaf: Leaf) -> bool:
    """The channels are the odd one out beside a square, or else the shorter end."""
    if len(leaf.shape) != 3:
        return False
    first, middle, last = leaf.shape
    return first != middle and (middle == last or first < last)


def image_shape(leaf: Leaf) -> tuple[int, int, int]:
    """Channels, height and width."""
    height, width = leaf.shape[1:] if has_channels_first(leaf) else leaf.shape[:2]
    return leaf.size // max(1, height * width), height, width


def largest_bound(leaf: Leaf) -> float:
    """What a grid is divided by: 1 where its bounds say nothing."""
    bound = float(np.abs([leaf.low.min(), leaf.high.max()], dtype=float).max())
    return bound if 0 < bound < 2**16 else 1.0


def choose_treatments(leaves: Sequence[Leaf], asked: Any, grids_are_images: bool) -> list[str]:
    """`asked` is None, a treatment, or a mapping of those by the keys of the observation."""
    if asked == VERSION_1:
        return [
            "plain_image" if leaf.is_grid else "numbers" if leaf.kind == "Box" else "one_hot"
            for leaf in leaves
        ]
    chosen = _read_setting(leaves, asked, "agent.observe_as", depth=0)
    return [
        chosen.get(leaf)
        or ("image" if grids_are_images and leaf.is_grid else usual_treatment(leaf))
        for leaf in leaves
    ]


def _read_setting(leaves: Sequence[Leaf], asked: Any, setting: str, depth: int) -> dict[Leaf, str]:
    """`leaves` are those under the `depth` keys that `setting` ends with."""
    if asked is None:
        return {}
    if isinstance(asked, Mapping):
        keys = {leaf: str(leaf.path[depth]) for leaf in leaves if len(leaf.path) > depth}
        chosen: dict[Leaf, str] = {}
        for key, inner in asked.items():
            if not (parts := [leaf for leaf in keys if keys[leaf] == str(key)]):
                advice = suggest(str(key), keys.values()) if keys else f"Set {setting} itself."
                raise UsageError(f"{setting}.{key} names no part of the observation. {advice}")
            chosen |= _read_setting(parts, inner, f"{setting}.{key}", depth + 1)
        return chosen
    if not isinstance(asked, str) or asked not in _APPLIES:
        raise UsageError(f"{setting} cannot be {asked!r}. {suggest(str(asked), _APPLIES)}")
    if not (parts := [leaf for leaf in leaves if _APPLIES[asked](leaf)]):
        fitting = [name for name, applies in _APPLIES.items() if any(map(applies, leaves))]
        raise UsageError(
            f"{setting}={asked} cannot apply to {', '.join(map(str, leaves))}. Choose from: "
            f"{', '.join(fitting)}."
        )
    return dict.fromkeys(parts, asked)


def check_input_count(leaves: Sequence[Leaf]) -> None:
    """Refuses the discrete parts for which no network could have a weight for each value."""
    for leaf in leaves:
        if leaf.treatment in ("one_hot", "lookup") and sum(leaf.counts) > _MOST_INPUTS:
            setting = ".".join(["agent.observe_as", *map(str, leaf.path)])
            raise UsageError(
                f"{leaf.label('obs')} is {leaf}, and a network has weights for each of its "
                f"{sum(leaf.counts):,} values. The limit is {_MOST_INPUTS:,}.\nSplit it into a "
                f"MultiDiscrete of smaller parts, or if it is an amount, set {setting}=numbers."
            )


def describe_parts(leaves: Sequence[Leaf], is_scaled: bool = True) -> list[str]:
    """A line for each part, on how it reaches the network."""
    return [f"{leaf.label('obs')}: {_describe(leaf, is_scaled)}" for leaf in leaves]


def _describe(leaf: Leaf, is_scaled: bool) -> str:
    if leaf.treatment == "numbers":
        count = "1 number" if leaf.size == 1 else f"{leaf.size:,} numbers"
        return f"{count}, {'scaled' if is_scaled else 'not scaled'}"
    if leaf.treatment == "lookup":
        return f"a look-up among {sum(leaf.counts):,} values"
    if leaf.treatment == "one_hot":
        return f"one-hot, {sum(leaf.counts):,} values" if leaf.is_categorical else "0s and 1s"
    channels, height, width = image_shape(leaf)
    image = f"{height}x{width} image of {channels} channel{'s' * (channels > 1)}"
    divided = f"divided by {largest_bound(leaf):g}"
    if leaf.treatment == "plain_image" or not is_scaled:
        return f"{image}, {divided}"
    if has_pixel_bounds(leaf):
        return f"{image}, {divided}, or scaled by channel if its values stay far below that"
    return f"{image}, scaled by channel"
