"""The one reader of observations, for training, `check`, `eval` and a loaded policy.

It takes real numbers in any container, and raises a `BadValue` for anything else, and for a number
that the cast to its stored dtype would destroy.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from rltool.arrays import Array, Observation, all_finite, copy_as, is_tensor, like, to_numpy
from rltool.errors import UsageError
from rltool.spaces.leaf import Leaf
from rltool.spaces.refusals import BadValue, NotFinite, OutsideSpace, WrongShape, row_by_row, shown

if TYPE_CHECKING:
    from rltool.spaces.layout import Layout

_DOUBLE = np.dtype(np.float64)
_INTEGERS = (int, np.int64)
_SHORT = 32  # For so few numbers, a list is quicker than a reduction.
_SAFE_NORM = 1e38  # just below float32's largest number


class Plain:
    """The hot paths' proofs that a value of one leaf needs nothing but a bare cast to `dtype`."""

    def __init__(self, leaf: Leaf, dtype: np.dtype) -> None:
        self._shape, self._sources = leaf.shape, _safe_sources(dtype)
        self._is_float, self._takes_doubles = dtype.kind == "f", dtype == np.float32
        self._is_choice = leaf.is_categorical
        is_short_vector = self._is_float and len(leaf.shape) == 1 and leaf.size <= _SHORT
        self._usual_dtype = dtype if is_short_vector else None
        self._low, self._high = 1, 0
        if leaf.is_categorical and not leaf.shape:
            self._low, self._high = int(leaf.low), int(leaf.high)

    def casts(self, value: Any) -> bool:
        if type(value) is not np.ndarray:
            return type(value) in _INTEGERS and self._low <= value <= self._high
        return value.shape == self._shape and (
            value.dtype in self._sources
            or (value.dtype is _DOUBLE and self._takes_doubles and is_moderate(value))
        )

    def is_sound(self, value: Any) -> bool:
        """It casts, and `Reader.check` would pass it too."""
        if type(value) is not np.ndarray:
            return type(value) in _INTEGERS and self._low <= value <= self._high
        if value.shape != self._shape:
            return False
        if value.dtype is self._usual_dtype:
            return math.hypot(*value.tolist()) < _SAFE_NORM
        if self._is_float:
            return (value.dtype in self._sources or value.dtype is _DOUBLE) and is_moderate(value)
        return value.dtype in self._sources and not self._is_choice


class Reader:
    """Copies an env's observations into their stored dtypes. `check` then judges a whole batch."""

    def __init__(self, layout: "Layout") -> None:
        self._leaves = leaves = layout.leaves
        self._floats = [index for index, leaf in enumerate(leaves) if leaf.stored_dtype.kind == "f"]
        # With the range that all of a leaf's elements share, inside which nothing can be wrong.
        self._choices = [
            (index, int(leaf.low.max()), int(leaf.high.min()))
            for index, leaf in enumerate(leaves)
            if leaf.is_categorical
        ]
        self._parts = [(leaf, leaf.stored_dtype, Plain(leaf, leaf.stored_dtype)) for leaf in leaves]
        self.plain = None if leaves[0].path else self._parts[0][2]  # of an observation as a whole

    def one(self, raw: Any) -> list[np.ndarray]:
        parts = []
        for leaf, dtype, plain in self._parts:
            value = pick(leaf, raw)
            parts.append(np.array(value, dtype) if plain.casts(value) else read_one(leaf, value))
        return parts

    def batch(self, raw: Any, rows: int) -> Observation:
        return tuple([read_batch(leaf, pick(leaf, raw), rows) for leaf in self._leaves])

    def proofs(self, observation: Observation) -> list[Array]:
        """Flags that are all true if `check` would pass. A GPU works them out without a wait."""
        finite = [(abs(observation[index]) < math.inf).all() for index in self._floats]
        return finite + [
            ~_outside(self._leaves[index], observation[index]).any() for index, *_ in self._choices
        ]

    def check(self, observation: Observation) -> None:
        """Refuses NaN, infinity, and a choice that would read another state's row of a table."""
        for index in self._floats:
            if not all_finite(observation[index]):
                raise not_finite(observation[index], self._leaves[index].label("obs"))
        for index, low, high in self._choices:
            part = observation[index]
            if part.shape == (1,) and low <= part.item() <= high:
                continue
            if type(part) is np.ndarray and part.size <= 64:  # a list is quicker than a reduction
                values = part.ravel().tolist()
                if low <= min(values) and max(values) <= high:
                    continue
            _check_choices(self._leaves[index], part)


def split_observation(leaves: Sequence[Leaf], observation: Any) -> tuple[Observation, bool]:
    """One observation or a batch as `[rows, ...]` leaves, and whether it was a batch."""
    values = [(leaf, leaf.pick(observation)) for leaf in leaves]
    rows = [_rows_in(leaf, value) for leaf, value in values]
    # Envs often put a lone number in an array, so that is one observation and no batch of one.
    is_lone = rows[0] == 1 and (None in rows or not any(leaf.shape for leaf in leaves))
    try:
        if rows[0] is None or is_lone:
            return tuple([read_one(leaf, value)[None] for leaf, value in values]), False
        return tuple([to_numpy(read_batch(leaf, value, rows[0])) for leaf, value in values]), True
    except BadValue as error:
        raise error.alone() from None


def pick(leaf: Leaf, observation: Any) -> Any:
    try:
        return leaf.pick(observation)
    except UsageError as error:
        raise BadValue("The observation", f" does not fit its space: {error}") from None


def read_one(leaf: Leaf, value: Any, dtype: np.dtype | None = None) -> np.ndarray:
    """A copy of one leaf's value, by default in its stored dtype. A lone number has any shape."""
    if (array := as_numbers(value)) is None:
        problem = f" must be numbers of shape {leaf.shape}, not {shown(value)}."
        advice = "\nAn episode's last step needs an observation too." * (value is None)
        raise BadValue(leaf.label("obs"), problem + advice)
    if array.shape != leaf.shape:
        if not array.size == leaf.size == 1:
            raise WrongShape(leaf.label("obs"), array.shape, leaf.shape)
        array = array.reshape(leaf.shape)
    cast, lost = _cast(array, leaf.stored_dtype if dtype is None else dtype)
    if lost is not None:
        raise _destroyed(leaf, array[lost][0], cast.dtype)
    return cast


def read_batch(leaf: Leaf, value: Any, rows: int) -> Array:
    """A `[rows, ...]` copy in the leaf's stored dtype. A tensor stays on its device."""
    shape = (rows, *leaf.shape)
    if type(value) is np.ndarray and value.dtype is leaf.stored_dtype and value.shape == shape:
        return value.copy()
    if (array := as_array(value)) is not None:
        if array.shape != shape:
            is_lone = leaf.size == 1 and array.shape[:1] == (rows,) == (math.prod(array.shape),)
            if not is_lone:
                raise WrongShape(leaf.label("obs"), tuple(array.shape), shape)
            array = array.reshape(shape)
        cast, lost = (_cast_tensor if is_tensor(array) else _cast)(array, leaf.stored_dtype)
        if lost is None:
            return cast
    elif length_of(value) != rows:
        problem = f" must be numbers of shape {shape}, not {shown(value)}."
        raise BadValue(leaf.label("obs"), problem)
    return like(np.stack(row_by_row(partial(read_one, leaf), value)), value)


def as_numbers(value: Any) -> np.ndarray | None:
    """An array of bools, integers or floats, which may share `value`'s memory; or else None."""
    if is_tensor(value):
        return as_numbers(to_numpy(value.float() if "bfloat" in str(value.dtype) else value))
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):  # it is ragged, or a list of tensors
        return _joined(value) if isinstance(value, list | tuple) else None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype != object:
        return None
    if array.ndim:
        return _joined(array)
    try:
        return np.array(float(item)) if isinstance(item := array.item(), Real | Decimal) else None
    except OverflowError:
        return None


def as_array(value: Any) -> Array | None:
    """As `as_numbers`, but a tensor stays one."""
    return value if is_tensor(value) and not value.is_complex() else as_numbers(value)


def length_of(value: Any) -> int | None:
    """Of a list, a tuple or an array."""
    is_sequence = getattr(value, "ndim", 0) or isinstance(value, list | tuple)
    return len(value) if is_sequence else None


def is_moderate(array: np.ndarray) -> bool:
    """A quick proof that numbers are finite and within float32's range. False proves nothing."""
    if array.size <= _SHORT:
        return math.hypot(*(array if array.ndim == 1 else array.ravel()).tolist()) < _SAFE_NORM
    return array.dtype.kind != "f" or math.sqrt(np.vdot(array, array)) < _SAFE_NORM


def not_finite(array: Array, label: str) -> BadValue:
    values = to_numpy(array)
    place = tuple(np.argwhere(~np.isfinite(values))[0])
    return NotFinite(label, values[place], int(place[0]))


def _joined(items: Any) -> np.ndarray | None:
    parts: list[Any] = [as_numbers(item) for item in items]
    is_even = all(part is not None and part.shape == parts[0].shape for part in parts)
    return np.array(parts) if is_even else None


def _rows_in(leaf: Leaf, value: Any) -> int | None:
    """None unless the value has one axis more than the leaf."""
    array = as_array(value)
    return len(array) if array is not None and array.ndim == len(leaf.shape) + 1 else None


@cache
def _safe_sources(target: np.dtype) -> frozenset[np.dtype]:
    """The dtypes of which `target` keeps every value. Rounding to a float's precision keeps it."""
    sources = map(np.dtype, "?" + np.typecodes["AllInteger"] + np.typecodes["Float"])
    is_wide = target.kind == "f" and target.itemsize >= 4
    return frozenset(
        each for each in sources if np.can_cast(each, target) or (is_wide and each.kind != "f")
    )


def _cast(array: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
    """A copy, and a mask of the values that it has destroyed if there are any."""
    if array.dtype in _safe_sources(dtype) or (
        array.dtype is _DOUBLE and dtype == np.float32 and is_moderate(array)
    ):
        return array.astype(dtype), None
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(dtype)
    lost = np.isinf(cast) & np.isfinite(array) if dtype.kind == "f" else cast != array
    return cast, lost if lost.any() else None


def _cast_tensor(tensor: Any, dtype: np.dtype) -> tuple[Array, Array | None]:
    """As `_cast`. It waits for the device only where a value can be lost."""
    cast = copy_as(tensor, dtype)
    # On a GPU, a float that was too large is refused later, as an infinite one.
    is_safe = dtype.kind == "f" and (tensor.element_size() <= 4 or not tensor.is_cpu)
    if tensor.dtype == cast.dtype or is_safe:
        return cast, None
    lost = cast.isinf() & tensor.isfinite() if dtype.kind == "f" else cast != tensor
    return cast, lost if lost.any() else None


def _destroyed(leaf: Leaf, number: Any, dtype: np.dtype) -> BadValue:
    label = leaf.label("obs")
    if dtype.kind == "f":
        return BadValue(label, f" holds {number!s}, too large for {dtype}.\nScale it down.")
    return BadValue(
        f"{label} has dtype {number.dtype}, and its space says {leaf.dtype}, which loses the "
        f"value {number!s}",
        ".\nMake the space's dtype and the observation's agree: a Box of float32 takes any number.",
    )


def _outside(leaf: Leaf, part: Array) -> Array:
    return (part < like(leaf.low.copy(), part)) | (part > like(leaf.high.copy(), part))


def _check_choices(leaf: Leaf, part: Array) -> None:
    if (outside := _outside(leaf, part)).any():
        row = int(np.argwhere(to_numpy(outside))[0][0])
        raise OutsideSpace(leaf.label("obs"), shown(part[row]), str(leaf), row)
