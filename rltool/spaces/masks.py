"""Action masks, from the forms that envs give them in to one flat row of bools."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rltool.arrays import to_numpy
from rltool.spaces.layout import Layout


class MaskError(ValueError):
    """Its text ends a sentence that begins with the mask's name."""


class MaskFormat:
    """One entry for each value of each discrete choice, in the order of the layout's leaves."""

    def __init__(self, layout: Layout, counts: Sequence[int]) -> None:
        self.width = sum(counts)
        self._layout = layout
        self._starts = [0, *itertools.accumulate(counts)][:-1]
        # Equal choices can also come as a table with a line for each.
        self._table = (len(counts), counts[0]) if len(set(counts)) == 1 < len(counts) else None

    def flatten(self, mask: Any, batch: tuple[int, ...] | None = None) -> np.ndarray:
        """A fresh bool `[*batch, width]` array. Without `batch`, the mask may be one or many."""
        is_flat = type(mask) is np.ndarray and mask.dtype != object
        flat = mask if is_flat else self._join(mask, self._layout.description)
        if self._table and flat.shape[-2:] == self._table:
            flat = flat.reshape(*flat.shape[:-2], self.width)
        expected = (*(flat.shape[:-1][:1] if batch is None else batch), self.width)
        if flat.shape != expected:
            raise MaskError(
                f"has shape {flat.shape}, but {self._layout} calls for {expected}: one entry for "
                "each value of each choice"
            )
        allowed = flat.astype(bool) if flat.dtype.kind in "biuf" else None
        if allowed is None or (flat.dtype != bool and np.count_nonzero(allowed != flat)):
            raise MaskError("must hold only True or 1 (allowed) and False or 0 (forbidden)")
        return allowed

    def rows_without_action(self, masks: np.ndarray) -> list[int]:
        """The rows that leave some choice with no value."""
        has_value = np.logical_or.reduceat(masks, self._starts, axis=1)
        if np.count_nonzero(has_value) == has_value.size:  # much quicker than `all`
            return []
        return np.flatnonzero(~has_value.all(1)).tolist()

    def _join(self, mask: Any, node: dict[str, Any]) -> np.ndarray:
        """`node` describes the part of the action space that `mask` is for."""
        if isinstance(mask, tuple):  # as for Gymnasium's `sample`, a continuous part has None
            mask = tuple(part for part in mask if part is not None)
        if isinstance(mask, Mapping):
            keys = [key for key, _ in node.get("items", [])]
            if not keys or not all(key in mask for key in keys):
                raise MaskError(f"has the keys {list(mask)}, which do not fit {self._layout}")
            parts = [self._join(mask[key], item) for key, item in node["items"]]
        elif _is_nested(mask):
            is_tuple = node["kind"] == "Tuple" and isinstance(mask, tuple)
            nodes = [item for _, item in node["items"]] if is_tuple else []
            nodes = nodes if len(nodes) == len(mask) else [node] * len(mask)
            parts = [self._join(part, item) for part, item in zip(mask, nodes, strict=True)]
            if is_tuple and len(parts) == len(node["items"]) == 1:
                return parts[0]
            if all(part.shape == (self.width,) for part in parts):
                return np.stack(parts)  # whole masks, one for each row
        else:
            try:
                return np.atleast_1d(to_numpy(mask))
            except ValueError:
                raise MaskError("mixes numbers and arrays") from None

        widths = [part.shape[-1] for part in parts]
        is_whole = sum(widths) == self.width
        splits_a_choice = not set(itertools.accumulate(widths[:-1])) <= set(self._starts)
        if len({part.shape[:-1] for part in parts}) > 1 or (is_whole and splits_a_choice):
            shapes = ", ".join(str(part.shape) for part in parts)
            raise MaskError(f"has parts of shapes {shapes}, which do not fit {self._layout}")
        return np.concatenate(parts, axis=-1)


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, np.ndarray):
        if mask.dtype != object or not mask.ndim:
            return False
    elif not isinstance(mask, list | tuple):
        return False
    return len(mask) > 0 and (
        isinstance(mask[0], Mapping | list | tuple) or getattr(mask[0], "ndim", 0) > 0
    )
