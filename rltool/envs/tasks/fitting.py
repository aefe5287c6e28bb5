"""Gives a rule's values the type that the env's attribute has."""

from dataclasses import replace
from enum import Enum
from numbers import Integral
from typing import Any

import numpy as np

from rltool.envs.tasks.rules import Between, Choices, Levels, Schedule, is_number
from rltool.errors import UsageError

Rule = Schedule | Levels | Between | Choices


def fitted(rule: Rule, own: Any, attribute: str) -> Rule:
    """`own` is the value with which the env was built, and `attribute` its name for errors."""
    if isinstance(rule, Schedule | Between):
        own = 0.0 if own is None else own
        if not is_number(own) or isinstance(own, Enum):
            raise UsageError(
                f"{attribute} is a {type(own).__name__}, and only a number can move through a "
                "range. List its values, as levels or choices."
            )
    values = [_like(own, value, attribute) for value in rule.values]
    if isinstance(rule, Schedule):
        return replace(rule, start=values[0], end=values[1])
    if isinstance(rule, Between):
        return replace(rule, low=values[0], high=values[1])
    if isinstance(rule, Levels):
        return replace(rule, levels=values)
    return Choices(values)


def _like(own: Any, value: Any, attribute: str) -> Any:
    if is_number(own) and isinstance(own, Integral) and is_number(value) and value % 1:
        raise UsageError(
            f"{attribute} is the integer {own}, so it cannot be {value}. Give whole numbers, or "
            f"make it {float(own)} in the env."
        )
    try:
        return _converted(own, value)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{attribute} is {own!r}, and {value!r} is not of that kind.") from None


def _converted(own: Any, value: Any) -> Any:
    """A kind that a config cannot spell is left to the env, and so is None."""
    if own is None or value is None:
        return value
    if isinstance(own, Enum):
        return type(own).__members__[value] if value in type(own).__members__ else type(own)(value)
    if isinstance(own, np.ndarray):
        converted = np.array(np.broadcast_to(value, own.shape), own.dtype)
        if own.dtype.kind in "biu" and (converted != value).any():
            raise ValueError
        return converted
    if is_number(own):
        fits = is_number(value)
    elif isinstance(own, bool | np.bool_):
        fits = isinstance(value, bool)
    elif isinstance(own, str):
        fits = isinstance(value, str)
    elif type(own) in (list, tuple):
        fits = isinstance(value, list | tuple)
    else:
        return value
    if not fits:
        raise TypeError
    return type(own)(value)
