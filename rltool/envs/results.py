"""Reads what `step` and `reset` return beside the observation. Each refusal is a `BadValue`."""

import dis
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from rltool.arrays import Array, copy_as
from rltool.envs.faults import name_step
from rltool.spaces.refusals import BadValue, row_by_row, shown
from rltool.spaces.values import as_array, as_numbers, is_moderate, length_of

BOOLS = frozenset({bool, np.bool_})
PLAIN_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})
LARGEST_REWARD = float(np.finfo(np.float32).max)  # agents learn in float32
_FORM = "(observation, reward, terminated, truncated, info)"


def read_step(result: Any) -> tuple[Any, float, bool, bool, Mapping[Any, Any]]:
    """Of one plain env. The observation is as it was given."""
    raw, reward, terminated, truncated, info = unpack_step(result)
    if type(terminated) in BOOLS and type(truncated) in BOOLS and type(info) is dict:
        return raw, read_reward(reward), terminated, truncated, info
    flags = read_flag(terminated, "terminated"), read_flag(truncated, "truncated")
    return raw, read_reward(reward), *flags, read_info(info)


def unpack_step(result: Any) -> Any:
    is_sequence = type(result) is tuple or isinstance(result, tuple | list)
    if is_sequence and len(result) == 5:
        return result
    found = f"{len(result)} values" if is_sequence else shown(result)
    raise BadValue(f"step returned {found} for the action", f".\nIt must return {_FORM}.")


def unpack_reset(result: Any) -> tuple[Any, Any]:
    if isinstance(result, tuple) and len(result) == 2:
        return result
    raise BadValue(
        "The result",
        f" is {shown(result)}.\nThe env's reset must return two values: (observation, info).",
    )


def failed_unpacking(error: BaseException) -> BadValue | None:
    """The refusal of a result on which one of Gymnasium's wrappers, such as TimeLimit, failed."""
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if place is None or not place.tb_frame.f_globals.get("__name__", "").startswith("gymnasium."):
        return None
    code = place.tb_frame.f_code
    form = {"step": _FORM, "reset": "(observation, info)"}.get(code.co_name)
    if form is None or dis.opname[code.co_code[place.tb_lasti]] != "UNPACK_SEQUENCE":
        return None
    return BadValue(f"The {code.co_name}", f" has the wrong form: {error}.\nIt must return {form}.")


def name_reset(when: str) -> str:
    """The moment of a reset, from that of the step whose episode it follows."""
    return when if when == name_step(0) else f"after the reset {when}"


def read_reward(reward: Any) -> float:
    """NaN and infinity pass, for the check of the whole batch."""
    if type(reward) in PLAIN_NUMBERS and -LARGEST_REWARD <= reward <= LARGEST_REWARD:
        return float(reward)
    if (array := as_numbers(reward)) is None or array.size != 1:
        raise BadValue("The reward", f" must be one number, not {shown(reward)}.")
    reward = float(array.item())
    if LARGEST_REWARD < abs(reward) < np.inf:
        raise BadValue("The reward", f" is {reward}, too large for float32.\nScale it down.")
    return reward


def read_flag(flag: Any, name: str) -> bool:
    """None is false, since that is what `limit and steps >= limit` gives without a limit."""
    if type(flag) in BOOLS or flag is None:
        return bool(flag)
    array = as_numbers(flag)
    if array is None or array.size != 1 or array.item() not in (0, 1):
        raise BadValue(
            f"The flag {name}", f" must be True or False, not {shown(flag)}.\nstep returns {_FORM}."
        )
    return bool(array.item())


def read_info(info: Any) -> Mapping[Any, Any]:
    """None and an empty sequence stand for an empty one."""
    if type(info) is dict or isinstance(info, Mapping):
        return info
    if info is None or (isinstance(info, list | tuple | str) and not info):
        return {}
    raise BadValue("The info", f" must be a dict, not {shown(info)}.\nReturn {{}} for no info.")


def read_rewards(rewards: Any, rows: int) -> Array:
    """A vector env's, as a copy in float64. A tensor stays on its device."""
    if (array := _column(rewards, rows, "The reward")) is not None:
        column = copy_as(array, np.float64)
        if array.itemsize <= 4 or (
            is_moderate(column)
            if type(column) is np.ndarray
            else column.abs().max() <= LARGEST_REWARD
        ):
            return column
    return np.array(row_by_row(read_reward, rewards))


def read_flags(flags: Any, rows: int, name: str) -> Array:
    """A vector env's, as a copy. A tensor stays on its device."""
    if (array := _column(flags, rows, f"The flag {name}")) is not None:
        column = copy_as(array, bool)
        if column.dtype == array.dtype or (column == array).all():
            return column
    return np.array(row_by_row(partial(read_flag, name=name), flags))


def read_infos(infos: Any, rows: int) -> Any:
    """A vector env's: one mapping of batches, or a list with an info for each row."""
    if type(infos) is dict or length_of(infos) != rows:
        return read_info(infos)
    return row_by_row(read_info, infos)


def _column(values: Any, rows: int, name: str) -> Array | None:
    """The `[rows]` numbers, or None where some row holds something else."""
    if type(values) is np.ndarray and values.shape == (rows,) and values.dtype.kind in "biuf":
        return values
    if length_of(values) != rows:
        raise BadValue(
            name, f" must have one value for each of the {rows} copies, and is {shown(values)}."
        )
    array = as_array(values)
    if array is None or array.shape not in ((rows,), (rows, 1)):
        return None
    return array.reshape(rows)
