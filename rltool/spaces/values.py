"""Reads the values that an env or a caller gives, against their space."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltool.arrays import Observation, to_numpy
from rltool.errors import UsageError
from rltool.spaces.leaf import Leaf


def split_observation(leaves: Sequence[Leaf], observation: Any) -> tuple[Observation, bool]:
    parts = [_as_array(leaf.pick(observation)) for leaf in leaves]
    is_batch = parts[0].ndim == len(leaves[0].shape) + 1
    batch = parts[0].shape[:is_batch]
    for index, (leaf, part) in enumerate(zip(leaves, parts, strict=True)):
        if part.shape != (*batch, *leaf.shape) or part.dtype.kind not in "biuf":
            raise UsageError(
                f"{leaf.label('obs')} must be numbers of shape {leaf.shape}, or a batch of "
                f"those, not {part.dtype} of shape {part.shape}."
            )
        parts[index] = (part if is_batch else part[None]).astype(leaf.stored_dtype, copy=False)
    return tuple(parts), is_batch


def _as_array(value: Any) -> np.ndarray:
    try:
        return to_numpy(value)
    except ValueError:  # ragged; as objects it gets the same refusal as anything else but numbers
        return np.array(list(map(str, value)), object)
