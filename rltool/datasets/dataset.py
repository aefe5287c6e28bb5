"""Episodes in memory, as rltool's agents take them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rltool.errors import UsageError
from rltool.memories.buffers import Format
from rltool.memories.capacity import capacity, format_bytes
from rltool.spaces import ActionCodec, Layout, Leaf

if TYPE_CHECKING:
    from gymnasium import Space

_ROUNDING = 1e-6  # of a range, by which a logged action may lie beyond its bounds


class BadCell(Exception):
    """A value that cannot be: its `role`, and its row and column among those that were given."""

    def __init__(self, role: str, row: int, column: int, cause: str) -> None:
        self.role, self.row, self.column, self.cause = role, row, column, cause


class Dataset:
    """Each array has an entry for every step, and after each episode one for its last observation.

    So what a step led to is the next entry, and no observation is stored twice. Those last entries
    are not `valid`. Actions are in rltool's own units. An episode that stops without being
    `terminated` is `truncated`. `lacks` names the outcomes that a table had no column for.
    """

    def __init__(
        self, name: str, observations: Layout, actions: ActionCodec, entries: int, masked: bool
    ) -> None:
        self.name, self.observations, self.actions = name, observations, actions
        self.digest = ""
        self.lacks: list[str] = []
        self.omits_last_rows = False  # of a table's cut-off episodes, whose outcomes are unknown
        check_fits(name, observations, actions, entries)
        self.observation = [
            np.zeros((entries, *leaf.shape), leaf.stored_dtype) for leaf in observations.leaves
        ]
        self.action = np.zeros((entries, actions.size), actions.dtype)
        self.reward = np.zeros(entries, np.float32)
        self.terminated, self.truncated, self.valid = np.zeros((3, entries), bool)
        self.mask = np.ones((entries, sum(actions.counts)), bool) if masked else None

    @property
    def observation_space(self) -> "Space[Any]":
        return self.observations.space()

    @property
    def action_space(self) -> "Space[Any]":
        return self.actions.layout.space()

    def __len__(self) -> int:
        """How many transitions it holds."""
        return int(np.count_nonzero(self.valid))

    @property
    def starts(self) -> np.ndarray:
        """Each episode's first entry."""
        return np.concatenate([[0], np.flatnonzero(~self.valid)[:-1] + 1])

    @property
    def returns(self) -> np.ndarray:
        """Each episode's."""
        return np.add.reduceat(self.reward, self.starts, dtype=np.float64)

    def __str__(self) -> str:
        episodes = len(self.starts)
        text = f"{self.name}, {len(self):,} steps in {episodes:,} episode{'s' * (episodes > 1)}"
        if "reward" in self.lacks:
            return text
        omitted = " without each episode's last row" * self.omits_last_rows
        return f"{text}, mean return {self.returns.mean():,.6g}{omitted}"

    def held_out(self, share: float) -> np.ndarray:
        """Which entries are kept from learning. They are the same for every run on this data."""
        starts = self.starts
        if not share:
            return np.zeros_like(self.valid)
        if len(starts) > 1:
            count = min(max(1, round(share * len(starts))), len(starts) - 1)
            is_chosen = np.random.default_rng(0).permutation(len(starts)) < count
            return np.repeat(is_chosen, np.diff([*starts, len(self.valid)])) & self.valid
        if len(self) < 2:
            raise UsageError(f"{self.name} has one step, which leaves none to hold out.")
        learned = max(1, int((1 - share) * len(self)))  # of one long episode, its beginning
        return (np.arange(len(self.valid)) >= learned) & self.valid

    # Filling it. `entries` picks rows, and the values are in the env's own terms.

    def put_observations(
        self, entries: Any, parts: Sequence[np.ndarray], role: str = "observation"
    ) -> None:
        _check_parts(role, self.observations.leaves, parts, boxes_are_bounded=False)
        for array, part in zip(self.observation, parts, strict=True):
            array[entries] = part.reshape(-1, *array.shape[1:])

    def put_masks(self, entries: Any, masks: np.ndarray, role: str = "action_mask") -> None:
        assert self.mask is not None
        self.mask[entries] = as_flags(role, masks)

    def put_steps(self, entries: Any, actions: Sequence[np.ndarray], rewards: np.ndarray) -> None:
        """After their masks."""
        leaves = self.actions.layout.leaves
        _check_parts("action", leaves, actions, boxes_are_bounded=True)
        _refuse("reward", rewards, ~_is_finite(rewards), "which is no finite number")
        self.action[entries], self.reward[entries] = self.actions.from_env(actions), rewards
        self.valid[entries] = True
        if self.mask is not None:
            self._check_allowed(entries, actions)

    def _check_allowed(self, entries: Any, actions: Sequence[np.ndarray]) -> None:
        assert self.mask is not None
        masks, column, first = self.mask[entries], 0, 0
        for leaf, part in zip(self.actions.layout.leaves, actions, strict=True):
            if leaf.kind != "Box":
                values = part.reshape(len(part), leaf.size)
                firsts = first + np.cumsum([0, *leaf.counts[:-1]])
                places = values.astype(np.int64) - leaf.low.ravel() + firsts
                is_allowed = np.take_along_axis(masks, places, 1)
                _refuse("action", values, ~is_allowed, "which its action mask forbids", column)
                first += sum(leaf.counts)
            column += leaf.size

    def finish(self) -> None:
        """Marks the ends, once all steps are in."""
        self.truncated[:-1] |= self.valid[:-1] & ~self.valid[1:] & ~self.terminated[:-1]


def check_fits(name: str, observations: Layout, actions: ActionCodec, entries: int) -> None:
    formats = [Format(leaf.shape, leaf.stored_dtype) for leaf in observations.leaves]
    formats += [Format((actions.size,), actions.dtype), Format((), np.dtype(np.float64))]
    size = entries * sum(each.nbytes for each in formats)
    if (available := capacity(torch.device("cpu"))) is not None and size > available:
        raise UsageError(
            f"{name} would take {format_bytes(size)} for its {entries:,} observations, and this "
            f"machine has {format_bytes(available)}.\nLearn from a part of it, or on a larger one."
        )


def as_flags(role: str, values: np.ndarray) -> np.ndarray:
    _refuse(role, values, (values != 0) & (values != 1), "and a flag is true, false, 1 or 0")
    return values != 0


def _is_finite(values: np.ndarray) -> np.ndarray:
    """As the float32 that it will be."""
    return np.abs(values) <= np.finfo(np.float32).max


def _check_parts(
    role: str, leaves: Sequence[Leaf], parts: Sequence[np.ndarray], boxes_are_bounded: bool
) -> None:
    """As with a running env, an observation's amounts may leave their declared bounds."""
    column = 0
    for leaf, part in zip(leaves, parts, strict=True):
        values = part.reshape(len(part), leaf.size)
        if values.dtype.kind == "f":
            _refuse(role, values, ~_is_finite(values), "which is no finite number", column)
            if leaf.kind != "Box" or leaf.dtype == np.uint8:
                _refuse(role, values, values != values.round(), "which is no whole number", column)
        low, high = (end.ravel().astype(np.float64) for end in (leaf.low, leaf.high))
        if leaf.kind != "Box":
            _check_range(role, values, low, high, column)
        elif boxes_are_bounded:
            _check_range(
                role, values, low, high, column, _ROUNDING * np.nan_to_num(high - low, posinf=0)
            )
        elif leaf.dtype == np.uint8 != values.dtype:  # which would wrap around
            _check_range(role, values, 0 * low, 0 * low + 255, column)
        column += leaf.size


def _check_range(
    role: str, values: np.ndarray, low: np.ndarray, high: np.ndarray, first: int, slack: Any = 0
) -> None:
    if (outside := (values < low - slack) | (values > high + slack)).any():
        column = np.argwhere(outside)[0, 1]
        span = f"{low[column]:g} to {high[column]:g}"
        _refuse(role, values, outside, f"outside the space, which has {span}", first)


def _refuse(role: str, values: np.ndarray, is_bad: np.ndarray, cause: str, first: int = 0) -> None:
    """`first` is the number of the first of these columns among the role's."""
    if is_bad.any():
        row, column = np.argwhere(is_bad.reshape(len(is_bad), -1))[0].tolist()
        value = float(values.reshape(len(values), -1)[row, column])
        raise BadCell(role, row, first + column, f"{value:.9g}, {cause}")
