"""A rule's actions reach the env unchanged. Scaling to [-1, 1] and back would round them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rltool.arrays import Array, copy_as
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.leaf import Leaf
from rltool.spaces.values import as_numbers


class BadAction(ValueError):
    """Its text says what is wrong, in whole sentences."""


class VerbatimActions(ActionCodec):
    """Its `[rows, size]` array holds the env's own numbers as float64, in the leaves' order."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        starts = np.cumsum([0, *(leaf.size for leaf in layout.leaves)]).tolist()
        self._decoders: list[Any] = list(map(_Columns, layout.leaves, starts))
        self.dtype, self._is_plain_choice = np.dtype(np.float64), False

    def idle(self, rows: int) -> np.ndarray:
        """Actions within the space, for agents whose turn it is not."""
        parts = [np.clip(0.0, leaf.low, leaf.high).ravel() for leaf in self.layout.leaves]
        return np.tile(np.concatenate(parts).astype(self.dtype), (rows, 1))

    def encode(self, action: Any, mask: np.ndarray | None) -> np.ndarray:
        """One row, from an action that the space contains and the mask allows."""
        if not _has_form(action, self.layout.description):
            raise BadAction(f"The env's actions are {self.layout}.")
        parts, start = [], 0
        for leaf in self.layout.leaves:
            parts.append(value := _read(leaf, leaf.pick(action)))
            if mask is None or leaf.kind == "Box":
                continue
            for chosen, low, count in zip(value, leaf.low.flat, leaf.counts, strict=True):
                if not mask[start + int(chosen) - int(low)]:
                    raise BadAction(
                        f"The action mask forbids {int(chosen)} for {leaf.label('action')}. A rule "
                        "gets the mask if it has an argument action_mask."
                    )
                start += count
        return np.concatenate(parts)


class _Columns:
    def __init__(self, leaf: Leaf, start: int) -> None:
        self._leaf, self._columns = leaf, slice(start, start + leaf.size)
        self.iterates_into_actions = bool(leaf.shape) or leaf.kind != "Box"

    def __call__(self, action: Array) -> Array:
        return copy_as(action[:, self._columns].reshape(-1, *self._leaf.shape), self._leaf.dtype)


def _has_form(action: Any, node: dict[str, Any]) -> bool:
    """Whether it has just the keys and the items of the space that `node` describes."""
    if "items" not in node:
        return as_numbers(action) is not None
    if node["kind"] == "Dict":
        fits = isinstance(action, Mapping) and action.keys() == dict(node["items"]).keys()
    else:
        fits = isinstance(action, tuple | list) and len(action) == len(node["items"])
    return fits and all(_has_form(action[key], item) for key, item in node["items"])


def _read(leaf: Leaf, value: Any) -> np.ndarray:
    given, label = np.asarray(as_numbers(value), np.float64), leaf.label("action")
    if given.shape != leaf.shape and not given.size == leaf.size == 1:
        raise BadAction(f"{label} must have the shape {leaf.shape}, not {given.shape}.")
    given = given.reshape(leaf.shape)
    if not np.isfinite(given).all():
        raise BadAction(f"{label} must be finite.")
    if leaf.dtype.kind == "f":  # The bounds are rounded to this dtype too.
        with np.errstate(over="ignore"):
            given = given.astype(leaf.dtype).astype(np.float64)
    elif not np.array_equal(given, given.round()):
        raise BadAction(f"{label} takes whole numbers.")
    if not ((leaf.low <= given) & (given <= leaf.high)).all():
        raise BadAction(f"{label} must be from {leaf.low} to {leaf.high}. Clip it in the rule.")
    return given.ravel()
