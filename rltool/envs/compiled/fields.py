"""The records that a compiled env's functions get: its state, and an action."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rltool.envs.signals import MASK_KEY
from rltool.errors import UsageError
from rltool.spaces import Layout, Leaf
from rltool.spaces.values import as_numbers


def leaves_by_field(layout: Layout, whole: str, env: str) -> dict[str, Leaf]:
    """A Dict has a field for each key, and any other space one that is called `whole`."""
    paths = [leaf.path or (whole,) for leaf in layout.leaves]
    if any(len(path) > 1 or not str(path[0]).isidentifier() for path in paths):
        raise UsageError(
            f"{env} is compiled, so its {whole} space must be one array, or a Dict of arrays whose "
            f"keys are Python names. It is {layout}."
        )
    return {str(path[0]): leaf for path, leaf in zip(paths, layout.leaves, strict=True)}


def _kept_as(value: np.ndarray) -> np.dtype:
    """Python and Numba would round narrower numbers differently. Numba has no field of bools."""
    if value.dtype == np.uint8 or (value.dtype == bool and not value.shape):
        return value.dtype
    return np.dtype(np.float64 if value.dtype.kind == "f" else np.int64)


def action_record(leaves: Mapping[str, Leaf]) -> np.dtype:
    kinds = {name: np.float64 if x.dtype.kind == "f" else np.int64 for name, x in leaves.items()}
    return np.dtype([(name, kinds[name], leaves[name].shape) for name in leaves], align=True)


def new_state(observed: Mapping[str, Leaf], initial: Mapping[str, Any], env: str) -> np.ndarray:
    """One record. Images and the user's own arrays of bytes stay bytes."""
    values = {}
    for name, leaf in observed.items():
        values[name] = np.zeros(leaf.shape, leaf.dtype if leaf.dtype != bool else np.int64)
    for name, value in initial.items():
        if name in observed:
            raise UsageError(f"{env}'s state has {name} from its observation space already.")
        if (array := as_numbers(value)) is None or not array.size or not str(name).isidentifier():
            raise UsageError(
                f"{env}.initial_state takes numbers and arrays of numbers under Python names, and "
                f"has {name!r}: {value!r}."
            )
        values[name] = array.astype(bool) if name == MASK_KEY else array
    kinds = {name: _kept_as(value) for name, value in values.items()}
    kinds |= {name: np.dtype(np.int64) for name, x in observed.items() if x.is_categorical}
    fields = [(name, kinds[name], value.shape) for name, value in values.items()]
    state = np.zeros(1, np.dtype(fields, align=True))
    for name, value in values.items():
        state[name] = value
    return state


def set_field(state: np.ndarray, name: str, value: Any) -> None:
    field, array = state[name], as_numbers(value)
    is_fit = array is not None and array.shape in ((), field.shape[1:])
    if (
        array is None
        or not is_fit
        or (field.dtype.kind != "f" and (array.astype(field.dtype) != array).any())
    ):
        raise UsageError(
            f"The state's {name} is {field.dtype} of shape {field.shape[1:]}, and cannot hold "
            f"{value!r}. Its type follows from initial_state."
        )
    field[0] = array


class Fields:
    """A record as uncompiled functions see it. NumPy's own would hide a field called `size`."""

    def __init__(self, records: np.ndarray) -> None:
        vars(self)["_records"] = records

    def __getattr__(self, name: str) -> Any:
        return self._field(name)[0]

    def __setattr__(self, name: str, value: Any) -> None:
        self._field(name)[0] = value

    __getitem__, __setitem__ = __getattr__, __setattr__

    def _field(self, name: str) -> np.ndarray:
        if name not in (names := self._records.dtype.names):
            raise AttributeError(f"There is no field {name}, only {', '.join(names)}.")
        return self._records[name]
