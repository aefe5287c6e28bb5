"""The errors for values that rltool does not take. Whoever knows the copy and the step adds it."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from rltool.arrays import is_tensor
from rltool.errors import RefusedEnvValue, UsageError

T = TypeVar("T")


class BadValue(UsageError):
    """The copy and the step go between `start` and `end`. `row` is the culprit's, in a batch."""

    def __init__(self, start: str, end: str, row: int | None = None) -> None:
        super().__init__(start, end)
        self.start, self.end, self.row = start, end, row

    def __str__(self) -> str:
        return self.start + self.end

    def at(self, when: str, who: str | None = None) -> UsageError:
        return self._located(who or ("the env" if self.row is None else f"env {self.row}"), when)

    def alone(self) -> UsageError:
        """For a policy's caller. That may be an env, which must not get the blame for the value."""
        return UsageError(str(self))

    def _located(self, who: str, when: str) -> UsageError:
        return UsageError(f"{self.start} of {who} {when}{self.end}")


class WrongShape(BadValue):
    def __init__(self, label: str, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
        super().__init__(label, f" must be numbers of shape {expected}, not of shape {found}.")
        self.args = label, found, expected

    def _located(self, who: str, when: str) -> UsageError:
        label, found, expected = self.args
        return UsageError(
            f"{label} of {who} has shape {found} {when}, but the observation space calls for "
            f"{expected}.\nMake the env and its space agree."
        )


class NotFinite(BadValue):
    def __init__(self, label: str, number: float, row: int) -> None:
        self._what = "NaN" if np.isnan(number) else "an infinite value"
        super().__init__(label, f" holds {self._what}.", row)
        self.args = label, number, row

    def _located(self, who: str, when: str) -> UsageError:
        return RefusedEnvValue(
            f"There is {self._what} in {self.start} of {who} {when}.",
            "The env must return finite numbers: look for a division by zero or a simulation that "
            "blew up.",
        )


class OutsideSpace(BadValue):
    def __init__(self, label: str, value: str, space: str, row: int) -> None:
        super().__init__(label, f" holds a value that is not in {space}: {value}.", row)
        self.args = label, value, space, row

    def _located(self, who: str, when: str) -> UsageError:
        label, value, space, _ = self.args
        return RefusedEnvValue(
            f"{label} of {who} {when} is {value}, outside its space {space}.",
            "Widen the observation space: it must hold an episode's last observation too.",
        )


@contextmanager
def in_row(row: int) -> Iterator[None]:
    try:
        yield
    except BadValue as error:
        error.row = row
        raise


def row_by_row(read: Callable[[Any], T], batch: Iterable[Any]) -> list[T]:
    """The slow way through a batch, which finds the row at fault."""
    found = []
    for row, value in enumerate(batch):
        with in_row(row):
            found.append(read(value))
    return found


class _Brief(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, np.ndarray | np.generic) or is_tensor(x):
            x = x.tolist()
        return super().repr1(x, level)


def shown(value: Any) -> str:
    """On one short line, however large it is."""
    text = " ".join(_Brief().repr(value).split())
    return text if len(text) <= 80 else f"{text[:77]}..."
