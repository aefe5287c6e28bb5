"""Conditions on listed runs, such as `agent=ppo,sac`, `tags=ablation` and `score>100`."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rltool.errors import UsageError, suggest
from rltool.runs.listing import STATUSES, ListedRun, short_name
from rltool.storage.flat import spell

FIELDS = ("date", "agent", "env", "status", "score", "metric", "tags", "note", "path")
_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"([^=!<>\s]+)\s*(!=|>=|<=|=|>|<)\s*(.*)", re.DOTALL)
_DATE = re.compile(r"\d{4}(-\d\d(-\d\d( \d\d(:\d\d)?)?)?)?")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[{]*[]}])")


def value_of(run: ListedRun, key: str) -> Any:
    """A field, a setting, or `metrics.NAME`. None where the run has no such thing."""
    if key == "date":
        return run.started.isoformat(" ", "minutes")
    if key in FIELDS:
        return getattr(run, key)
    if key.startswith("metrics."):
        return run.metrics.get(key.removeprefix("metrics."))
    return run.settings.get(key.removesuffix("._target_"))


def check_keys(keys: Iterable[str], runs: Sequence[ListedRun]) -> None:
    """A misspelt key would otherwise just match nothing."""
    for key in keys:
        if key not in FIELDS and not any(key.removesuffix("._target_") in _keys(r) for r in runs):
            known = sorted({*FIELDS, "limit", "show"}.union(*map(_keys, runs)))
            raise UsageError(f"No run here has a setting {key!r}. {suggest(key, known)}")


def _keys(run: ListedRun) -> set[str]:
    return {*run.settings, *(f"metrics.{name}" for name in run.metrics)}


@dataclass(frozen=True)
class Filter:
    key: str
    relation: str
    choices: tuple[str, ...]  # any one of which will do

    @classmethod
    def parse(cls, word: str) -> Self | None:
        """None for a word that is no condition."""
        if not (found := _CONDITION.fullmatch(word)):
            return None
        key, relation, text = found.groups()
        if not text:
            raise UsageError(f"{word} needs a value. For runs without one, type {key}=null.")
        is_whole = key in ("note", "path") or relation in _ORDERS
        choices = [text] if is_whole else _COMMA_OUTSIDE_BRACKETS.split(text)
        for choice in (choices := [each.strip() for each in choices]):
            if key == "status" and choice not in STATUSES:
                raise UsageError(f"There is no status {choice!r}. {suggest(choice, STATUSES)}")
            if key == "date" and not _DATE.fullmatch(choice):
                raise UsageError(f"date takes a day or a month, as in 2025-01-31, not {choice!r}.")
            if key != "date" and relation in _ORDERS and _number(choice) is None:
                raise UsageError(f"{key}{relation} takes a number, not {choice!r}.")
        return cls(key, relation, tuple(choices))

    def admits(self, run: ListedRun) -> bool:
        value = value_of(run, self.key)
        if order := _ORDERS.get(self.relation):
            bound = self.choices[0]
            if self.key == "date":
                return bool(order(value[: len(bound)], bound))
            return (number := _number(value)) is not None and order(number, float(bound))
        return any(self._is(value, choice) for choice in self.choices) == (self.relation == "=")

    def _is(self, value: Any, wanted: str) -> bool:
        if value in (None, []):
            return wanted in ("null", "[]")
        if self.key == "date":
            return bool(value.startswith(wanted))
        if self.key in ("note", "path"):
            return _fits(str(value), f"*{wanted}*")
        if self.key == "tags":
            all_of = wanted[1:-1].split(",") if re.fullmatch(r"\[.*]", wanted) else [wanted]
            return all(any(_fits(tag, each.strip()) for tag in value) for each in all_of)
        text = spell(value)
        if isinstance(value, list):
            ours, theirs = (re.split(r"\s*([][{},:])\s*", each) for each in (text, wanted))
            return len(ours) == len(theirs) and all(map(_is_same, ours, theirs))
        if text.startswith("rltool."):  # so that memory=n_step finds rltool.memories.NStepMemory
            name = text.rpartition(".")[2].lower().removesuffix(self.key.rpartition(".")[2])
            if _fits(name, wanted.replace("_", "")):
                return True
        if self.key in ("env", "agent"):
            return _fits(text, short_name(wanted)) or _fits(text.rpartition(":")[2], wanted)
        return _is_same(text, wanted) or _fits(short_name(text), wanted)


def _is_same(text: str, wanted: str) -> bool:
    number = _number(wanted)
    return _fits(text, wanted) or (number is not None and number == _number(text))


def _fits(text: str, pattern: str) -> bool:
    """Only `*` is special, and case does not count."""
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(expression, text, re.IGNORECASE | re.DOTALL) is not None


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
