"""What `env.curriculum` and `env.randomize` can say about one attribute."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from rltool.errors import UsageError
from rltool.metrics import RETURN, Goal
from rltool.settings import Count, complete_arguments
from rltool.storage.flat import spell


@dataclass(frozen=True)
class Schedule:
    """A straight line from `start` to `end`, which it reaches after `timesteps`."""

    start: float
    end: float
    timesteps: Count

    @property
    def values(self) -> list[Any]:
        return [self.start, self.end]


@dataclass(frozen=True)
class Levels:
    """The next level begins when the mean of `metric` over `episodes` reaches `threshold`."""

    levels: list[Any]
    threshold: float
    metric: str = RETURN
    goal: Goal = "max"
    episodes: Count = 50

    @property
    def values(self) -> list[Any]:
        return self.levels


@dataclass(frozen=True)
class Between:
    low: float
    high: float

    @property
    def values(self) -> list[Any]:
        return [self.low, self.high]

    def draw(self, generator: np.random.Generator) -> Any:
        if isinstance(self.low, Integral):
            return type(self.low)(generator.integers(self.low, int(self.high) + 1))
        return type(self.low)(generator.uniform(self.low, self.high))


@dataclass(frozen=True)
class Choices:
    choices: list[Any]

    @property
    def values(self) -> list[Any]:
        return self.choices

    def draw(self, generator: np.random.Generator) -> Any:
        return self.choices[generator.integers(len(self.choices))]


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def read_curriculum(given: Mapping[str, Any] | None) -> dict[str, Schedule | Levels]:
    return {name: _course(rule, f"env.curriculum.{name}") for name, rule in _rules_in(given)}


def read_randomize(given: Mapping[str, Any] | None) -> dict[str, Between | Choices]:
    return {name: _distribution(rule, f"env.randomize.{name}") for name, rule in _rules_in(given)}


def _rules_in(given: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    """Sorted, so that draws do not depend on the order of a config. A null takes a rule back."""
    rules = {str(name): rule for name, rule in (given or {}).items() if rule is not None}
    return sorted(rules.items())


def _course(given: Any, key: str) -> Schedule | Levels:
    if not isinstance(given, Mapping):
        raise UsageError(
            f"{key} is {spell(given)}. It takes a schedule, as in {{start:0.1,end:1,timesteps:1e5}}"
            ", or levels, as in {levels:[0.1,0.5,1],metric:is_success,threshold:0.8}."
        )
    if given.keys() & {"start", "end", "timesteps"} and "levels" not in given:
        schedule = Schedule(**complete_arguments(Schedule, given, key))
        if not math.isfinite(schedule.end - schedule.start):
            raise UsageError(f"{key} must have a finite start and end.")
        return schedule
    levels = Levels(**complete_arguments(Levels, given, key))
    if len(levels.levels) < 2:
        raise UsageError(f"{key}.levels needs two or more, of which the last is the final task.")
    if not isinstance(levels.metric, str):
        raise UsageError(f"{key}.metric must be the name of a metric, not {levels.metric!r}.")
    return levels


def _distribution(given: Any, key: str) -> Between | Choices:
    if isinstance(given, Mapping):
        choices = Choices(**complete_arguments(Choices, given, key))
        if not choices.choices:
            raise UsageError(f"{key}.choices is empty.")
        return choices
    values = list(given) if isinstance(given, list | tuple) else [given]
    if len(values) != 2 or not all(map(is_number, values)):
        raise UsageError(
            f"{key} is {spell(given)}, and a range is two numbers, [low,high]. To draw one of "
            f"some values, give {{choices:{spell(values)}}}."
        )
    if not -math.inf < values[0] <= values[1] < math.inf:
        raise UsageError(f"{key} must be [low,high], finite and rising, not {spell(values)}.")
    return Between(*values)
