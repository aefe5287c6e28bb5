"""A user's rule: a function from an observation to an action, or a class with `__call__`."""

import copy
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rltool.errors import UsageError

RANDOM = "random"  # what stands in a rule's place for chance
_OPTIONAL_ARGUMENTS = ("action_mask", "agent")


def names_a_checkpoint(text: str, setting: str) -> bool:
    """Whether what `setting` was given is a path, and not a rule or `random`."""
    if text.endswith(".py"):
        raise UsageError(f"Name the function in the file too: {setting}={text}:rule")
    names_code = text.rpartition(":")[2].replace(".", "_").isidentifier() and ":" in text
    return text != RANDOM and (not names_code or Path(text).expanduser().exists())


def own_rule(rule: Any, name: str, is_one_of_several: bool) -> Callable[..., Any]:
    """The rule of one agent in one copy, whose state is then its own."""
    if inspect.isclass(rule):
        try:
            inspect.signature(rule).bind()
        except TypeError as error:
            raise UsageError(f"{name} is made without arguments: {error}.") from None
        rule = rule()
    elif is_one_of_several and hasattr(rule, "reset"):
        rule = copy.deepcopy(rule)
    if not callable(rule):
        raise UsageError(
            f"{name} is a {type(rule).__name__}. A rule is a function from an "
            "observation to an action, or a class with __call__."
        )
    return rule


def optional_arguments_of(rule: Callable[..., Any], name: str) -> list[str]:
    try:
        signature = inspect.signature(rule)
    except ValueError:  # Some built-in functions have none.
        return []
    wanted = [key for key in _OPTIONAL_ARGUMENTS if key in list(signature.parameters)[1:]]
    try:
        signature.bind(None, **dict.fromkeys(wanted))
    except TypeError:
        raise UsageError(
            f"{name} takes {signature}. A rule gets the observation, and action_mask "
            "and agent if it has arguments of those names. Give any other a default."
        ) from None
    return wanted
