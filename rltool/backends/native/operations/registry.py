"""The table of lowerings."""

from collections.abc import Callable
from typing import Any, TypeVar

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[str, Callable[..., Any]] = {}
# These write into their first operand themselves, where a copy of it all would cost far more.
IN_PLACE_LOWERINGS: dict[str, Callable[..., None]] = {}
# From an operation's arguments, the tensors that it changes though its schema does not say so.
ALSO_WRITES: dict[str, Callable[..., tuple[Any, ...]]] = {}


def lowers(function: Lowering) -> Lowering:
    """Registers a lowering under its name. A trailing underscore only keeps a builtin in sight."""
    LOWERINGS[function.__name__.rstrip("_")] = function
    return function
