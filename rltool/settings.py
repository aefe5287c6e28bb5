"""Checks settings against the type hints of the code that takes them.

A default, its type and its range stand once, in a dataclass or a signature, and hold alike for
Python, YAML and the command line.
"""

import functools
import inspect
import numbers
import sys
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Literal, ParamSpec, TypeVar

from rltool.errors import MissingSetting, UnknownSetting, UsageError


@dataclass(frozen=True)
class Range:
    description: str
    holds: Callable[[float], bool]


Count = Annotated[int, Range("1 or more", lambda value: value >= 1)]
Natural = Annotated[int, Range("0 or more", lambda value: value >= 0)]
Positive = Annotated[float, Range("above 0", lambda value: value > 0)]
NonNegative = Annotated[float, Range("0 or more", lambda value: value >= 0)]
Fraction = Annotated[float, Range("from 0 to 1", lambda value: 0 <= value <= 1)]
Share = Annotated[float, Range("above 0 and at most 1", lambda value: 0 < value <= 1)]


def convert(value: Any, hint: Any, name: str) -> Any:
    """`value` as the type `hint`, or an error about the setting `name`. Unknown types pass."""
    if isinstance(value, str) and "${" in value:  # an interpolation: checked once it is resolved
        return value
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)

    def refusal(expected: str) -> UsageError:
        return UsageError(f"{name} must be {expected}, not {value!r}.")

    if origin is Annotated:
        converted = convert(value, arguments[0], name)
        for rule in arguments[1:]:
            if isinstance(rule, Range) and not rule.holds(converted):
                raise refusal(rule.description)
        return converted
    if origin in (typing.Union, types.UnionType):
        options = [option for option in arguments if option is not types.NoneType]
        if value is None and len(options) < len(arguments):
            return None
        return convert(value, options[0], name) if len(options) == 1 else value
    if origin is Literal:
        for option in arguments:
            if str(option).lower() == str(value).lower():
                return option
        raise refusal(f"one of {', '.join(map(str, arguments))}")
    if origin in (Sequence, list) and arguments:
        if not isinstance(value, list | tuple):
            raise refusal("a list, written [a,b]")
        return [convert(item, arguments[0], f"{name}[{i}]") for i, item in enumerate(value)]
    if origin in (Mapping, dict) and not isinstance(value, Mapping):
        raise refusal("a mapping of names to values")
    if hint is bool and not isinstance(value, bool):
        raise refusal("true or false")
    if hint in (int, float):
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:  # NaN
            raise refusal("a number")
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise refusal("a smaller number")
        if hint is int and not float(value).is_integer():
            raise refusal("a whole number")
        return hint(value)
    return value


def complete_arguments(
    target: Callable[..., Any],
    given: Mapping[str, Any],
    section: str,
    *,
    leading: int = 0,
    supplied: Collection[str] = (),
    optional: Collection[str] = (),
    typed: bool = True,
) -> dict[str, Any]:
    """`given`, checked and converted, with those defaults of `target` that YAML can spell.

    The first `leading` parameters and those named in `supplied` are the caller's to pass, and
    so are those in `optional` that stay None.
    """
    try:
        parameters = list(inspect.signature(target).parameters.values())[leading:]
    except (TypeError, ValueError):  # compiled code may have no signature
        return dict(given)
    takes_any_name = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    settable = {
        parameter.name: parameter
        for parameter in parameters
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in supplied
    }
    prefix = f"{section}." if section else ""
    for key in given:
        if key in supplied:
            raise UsageError(f"{prefix}{key} cannot be set here: it follows from the run.")
        if key not in settable and not takes_any_name:
            raise UnknownSetting(f"{prefix}{key}", settable)

    hints = _type_hints(target) if typed else {}
    complete: dict[str, Any] = {}
    for key, parameter in settable.items():
        value = given.get(key, parameter.default)
        if key in optional and given.get(key) is None:
            complete[key] = None
        elif value is parameter.empty:
            raise MissingSetting(section, key)
        elif key in given or _is_plain(value):
            # Many hints leave out that the default is None.
            stays_none = value is None and parameter.default is None
            complete[key] = None if stays_none else convert(value, hints.get(key), prefix + key)
    return complete | {key: value for key, value in given.items() if key not in complete}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


@functools.cache
def _type_hints(target: Any) -> dict[str, Any]:
    try:
        function = target.__init__ if inspect.isclass(target) else target
        return typing.get_type_hints(function, include_extras=True)
    except (NameError, TypeError):  # hints that only a type checker can resolve
        return {}


P = ParamSpec("P")
R = TypeVar("R")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function convert and check its arguments by their hints."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        hints = _type_hints(function)
        for name, value in bound.arguments.items():
            bound.arguments[name] = convert(value, hints.get(name), name)
        return function(*bound.args, **bound.kwargs)

    return checking


S = TypeVar("S", bound="Settings")


@dataclass(kw_only=True)
class Settings:
    """A dataclass of settings that checks itself. `section` is its place in a config."""

    section: ClassVar[str] = ""

    def __post_init__(self) -> None:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        vars(self).update(complete_arguments(type(self), given, self.section))

    @classmethod
    def of(cls: type[S], given: Mapping[str, Any]) -> S:
        """Like the constructor, but a wrong name gets the nearest right one."""
        convert(given, Mapping[str, Any], cls.section)
        return cls(**complete_arguments(cls, given, cls.section))
