"""The one place where an agent's action becomes the env's.

Inside rltool an action is one `[rows, size]` array: float32 in [-1, 1] for continuous spaces, and
0-based int64 for discrete ones. A mixed action is float32: the amounts first, and then the choices.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rltool.arrays import Array, copy_as, like
from rltool.errors import UsageError
from rltool.spaces.layout import Layout
from rltool.spaces.leaf import Leaf
from rltool.spaces.masks import MaskError, MaskFormat

_HUGE = 1e9  # a bound this large, such as `finfo.max` or MuJoCo's 1e10, stands for none
MOST_CHOICES = 2**24  # up to here, float32 holds every whole number


class ActionCodec:
    """`continuous` and `discrete` speak of all the parts; an action that is neither is mixed."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        leaves = layout.leaves
        boxes = [leaf for leaf in leaves if leaf.kind == "Box"]
        choices = [leaf for leaf in leaves if leaf.kind != "Box"]
        self.size = sum(leaf.size for leaf in leaves)
        self.continuous, self.discrete = not choices, not boxes
        self.binary = all(leaf.kind == "MultiBinary" for leaf in leaves)
        self.counts = [count for leaf in choices for count in leaf.counts]
        if sum(self.counts) > MOST_CHOICES:
            raise UsageError(
                f"The action space {layout} has {sum(self.counts):,} values to choose among, and "
                f"the limit is {MOST_CHOICES:,}.\nSplit the choice into a MultiDiscrete of smaller "
                "ones, or make it a Box if it is an amount."
            )
        self.dtype = np.dtype(np.int64 if self.discrete else np.float32)
        in_order = boxes + choices
        starts = np.cumsum([0, *(leaf.size for leaf in in_order)]).tolist()
        self._decoders = [
            (_BoxDecoder if leaf in boxes else _DiscreteDecoder)(leaf, starts[in_order.index(leaf)])
            for leaf in leaves
        ]
        self._is_flat = not leaves[0].path and self._decoders[0].iterates_into_actions
        is_one_integer = leaves[0].kind == "Discrete" and leaves[0].dtype == self.dtype
        self._is_plain_choice = self._is_flat and is_one_integer and not leaves[0].low
        self.unbounded = [leaf.label("action") for leaf in boxes if np.any(_missing(leaf))]

    @cached_property
    def amounts(self) -> "ActionCodec":
        """Of the continuous parts alone."""
        return ActionCodec(self.layout.only(lambda kind: kind == "Box"))

    @cached_property
    def choices(self) -> "ActionCodec":
        """Of the discrete parts alone."""
        return ActionCodec(self.layout.only(lambda kind: kind != "Box"))

    def random(
        self, generator: np.random.Generator, rows: int, legal: np.ndarray | None = None
    ) -> np.ndarray:
        """A uniformly drawn action for each row, among those that the masks allow."""
        parts = []
        if not self.discrete:
            parts.append(generator.uniform(-1, 1, (rows, self.amounts.size)))
        if not self.continuous:
            draws = 1 + generator.random((rows, sum(self.counts)))
            allowed = draws if legal is None else draws * legal
            choices = np.split(allowed, np.cumsum(self.counts)[:-1], axis=1)
            parts += [choice.argmax(1, keepdims=True) for choice in choices]
        return np.concatenate(parts, axis=1).astype(self.dtype)

    def with_bounds(self, low: float, high: float) -> "ActionCodec":
        """A codec for the same space, with `low` and `high` in place of missing bounds."""
        if not self.unbounded:
            reason = "is discrete" if self.discrete else "has all its bounds"
            raise UsageError(
                f"env.action_bounds supplies the bounds that a Box lacks, and the action space "
                f"{self.layout} {reason}. Leave the setting out."
            )
        bounds = []
        for leaf in self.layout.leaves:
            if leaf.kind != "Box":
                bounds.append((leaf.low, leaf.high))
                continue
            no_low, no_high = _missing(leaf)
            lows, highs = np.where(no_low, low, leaf.low), np.where(no_high, high, leaf.high)
            if leaf.dtype.kind != "f":
                lows, highs = np.ceil(lows), np.floor(highs)
            is_usable = (-_limit(leaf) < lows) & (lows < highs) & (highs < _limit(leaf))
            if not is_usable[no_low | no_high].all():
                raise UsageError(
                    f"env.action_bounds=[{low:g},{high:g}] leaves {leaf.label('action')} no finite "
                    f"range: its own bounds are {leaf.low} and {leaf.high}. Choose others."
                )
            bounds.append((lows.astype(leaf.dtype), highs.astype(leaf.dtype)))
        return ActionCodec(self.layout.with_bounds(bounds))

    @cached_property
    def mask_format(self) -> MaskFormat:
        if self.continuous:
            raise UsageError(f"An action mask needs discrete actions, not {self.layout}.")
        return MaskFormat(self.choices.layout, self.counts)

    def parse_mask(self, mask: Any, rows: int) -> np.ndarray:
        """One mask, or a batch with one for each row, as a bool `[rows, sum(counts)]` array."""
        try:
            masks = np.atleast_2d(self.mask_format.flatten(mask))
        except MaskError as error:
            raise UsageError(f"The action mask {error}.") from None
        if len(masks) not in (1, rows):
            raise UsageError(f"There are {len(masks)} action masks for {rows} observation(s).")
        if empty := self.mask_format.rows_without_action(masks):
            which = f" of row {empty[0]}" if len(masks) > 1 else ""
            raise UsageError(f"The action mask{which} allows no action. It must allow one.")
        return masks if len(masks) == rows else masks.repeat(rows, axis=0)

    def decode(self, action: Array) -> list[Array]:
        """A fresh `[rows, ...]` array for each leaf, within its bounds and in its dtype."""
        return [decode(action) for decode in self._decoders]

    def from_env(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """The inverse of `decode`."""
        action = np.zeros((len(parts[0]), self.size), self.dtype)
        for decoder, part in zip(self._decoders, parts, strict=True):
            decoder.invert(part, action)
        return action

    def describe_numbers(self) -> list[tuple[int, bool, bool, float, float, float, float]]:
        """For each number of `decode`, in order, how another program can work it out.

        That is its column, whether the arithmetic is in float32 and whether the result is rounded;
        then the factor, the summand, and the two bounds to clip it to.
        """
        return [number for decoder in self._decoders for number in decoder.describe_numbers()]

    def decode_batch(self, action: Array) -> Any:
        return self.layout.nest(self.decode(action))

    def decode_rows(self, action: np.ndarray) -> Any:
        """A sequence of actions, one for each row."""
        if self._is_plain_choice:  # its items are scalars, which need no copy
            return action[:, 0]
        if self._is_flat:
            return self._decoders[0](action)
        parts = list(zip(self.decode(action), self._decoders, strict=True))
        return [
            self.layout.nest(
                [part[row] if d.iterates_into_actions else part[row, ...] for part, d in parts]
            )
            for row in range(len(action))
        ]


def _limit(leaf: Leaf) -> float:
    return min(_HUGE, float(np.finfo(leaf.dtype).max)) if leaf.dtype.kind == "f" else _HUGE


def _missing(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """Where a Box has no lower bound, and where it has no upper one."""
    low, high = leaf.low.astype(np.float64), leaf.high.astype(np.float64)
    return low <= -_limit(leaf), high >= _limit(leaf)


class _DiscreteDecoder:
    iterates_into_actions = True

    def __init__(self, leaf: Leaf, start: int) -> None:
        self._leaf, self._start = leaf, start
        self._columns = (slice(None), slice(start, start + leaf.size) if leaf.shape else start)
        self._offset = leaf.low.astype(np.int64) if leaf.low.any() else None

    def __call__(self, action: Array) -> Array:
        part = action[self._columns]
        if len(self._leaf.shape) > 1:
            part = part.reshape(-1, *self._leaf.shape)
        if self._offset is not None:
            # In whole numbers, since a mixed action's floats would round a large start.
            part = copy_as(part, np.int64) + like(self._offset, part)
        return copy_as(part, self._leaf.dtype)

    def describe_numbers(self) -> list[Any]:
        lows = enumerate(self._leaf.low.ravel().tolist(), self._start)
        return [(column, False, True, 1, low, -np.inf, np.inf) for column, low in lows]

    def invert(self, part: np.ndarray, action: np.ndarray) -> None:
        values = part.reshape(-1, *self._leaf.shape).astype(np.int64) - self._leaf.low
        action[self._columns] = values.reshape(action[self._columns].shape)


class _BoxDecoder:
    """Stretches [-1, 1] over each pair of bounds. Where a bound is missing it only clips."""

    def __init__(self, leaf: Leaf, start: int) -> None:
        self._leaf = leaf
        self._columns = slice(start, start + leaf.size)
        # The rows of a shapeless Box iterate as scalars, which the space does not contain.
        self.iterates_into_actions = bool(leaf.shape)
        self._whole_numbers = leaf.dtype.kind != "f"
        low, high = leaf.low.astype(np.float64), leaf.high.astype(np.float64)
        bounded = ~np.logical_or(*_missing(leaf))
        inner_low, inner_high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        # With half a unit more on each side, rounding gives the ends an equal share of [-1, 1].
        scale = (inner_high - inner_low) / 2 + 0.5 * self._whole_numbers * bounded
        precision = np.float32 if leaf.dtype == np.float32 else np.float64
        constants = (scale, (inner_high + inner_low) / 2, low, high)
        # NumPy 1 would round an array without axes to the action's float32.
        self._constants = [np.array(constant, precision, ndmin=1) for constant in constants]

    def __call__(self, action: Array) -> Array:
        part = action[:, self._columns].reshape(-1, *self._leaf.shape)
        if type(part) is np.ndarray:
            scale, middle, low, high = self._constants
            part = np.minimum(np.maximum(part * scale + middle, low), high)  # quicker than np.clip
        else:
            scale, middle, low, high = (like(constant, part) for constant in self._constants)
            part = (part * scale + middle).clamp(low, high)
        return copy_as(part.round() if self._whole_numbers else part, self._leaf.dtype)

    def describe_numbers(self) -> list[Any]:
        kind = self._constants[0].dtype == np.float32, self._whole_numbers
        constants = zip(*(each.ravel().tolist() for each in self._constants), strict=True)
        return [(column, *kind, *own) for column, own in enumerate(constants, self._columns.start)]

    def invert(self, part: np.ndarray, action: np.ndarray) -> None:
        scale, middle, low, high = (each.astype(np.float64).ravel() for each in self._constants)
        values = part.reshape(len(part), self._leaf.size).clip(low, high) - middle
        action[:, self._columns] = values / np.where(scale > 0, scale, 1)
