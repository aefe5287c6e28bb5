"""What episodes are judged by: their metrics, and the one of them that a run aims at."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, mean
from typing import Any, Literal, Self

Goal = Literal["max", "min"]
Reduction = Literal["last", "sum", "mean", "min", "max"]

RETURN, LENGTH, SUCCESS = "return", "length", "is_success"
HELD_OUT = "held_out/"  # starts the names of an offline agent's metrics on held-out episodes
HELD_OUT_LOSS = f"{HELD_OUT}loss"
GAMES, OUTCOMES = "games/", ("won", "drawn", "lost")
_MOST_LISTED = 30
# Also those that break a line or turn its direction, and the bytes of a name that is not UTF-8.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def is_rate(name: str) -> bool:
    """Whether an episode without that metric has failed. A nested `is_success` counts too."""
    return name.rpartition("/")[2] == SUCCESS


def outcome_metrics(seat: object, points: float) -> dict[str, float]:
    """How a game ended for the learner, over all seats and in its own. A draw is 0.5 points."""
    flags = dict(zip(OUTCOMES, (points == 1, points == 0.5, points == 0), strict=True))
    return {f"{GAMES}{at}{name}": float(flags[name]) for at in ("", f"{seat}/") for name in flags}


def is_outcome(name: str) -> bool:
    return name.startswith(GAMES) and name.rpartition("/")[2] in OUTCOMES


def metric_name(key: str) -> str:
    """The name of a number in `info`, which gives way to the two that rltool measures itself."""
    return f"info/{key}" if key in (RETURN, LENGTH) else key


def printable(name: object) -> str:
    """Spells out control characters, with which a user's text could rewrite the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(name))


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(map(printable, names[:_MOST_LISTED])) + f" and {rest} more" * (rest > 0)


def training_tag(name: str) -> str:
    """The name of a metric's curve over training episodes."""
    if name in (RETURN, LENGTH):
        return f"episode/{name}"
    return name if name in map(metric_name, (RETURN, LENGTH)) else f"info/{name}"


def evaluation_tag(name: str) -> str:
    """The name of a metric's curve over evaluations, which keeps clear of the other curves'."""
    is_taken = name in ("return_std", "video") or name.startswith(f"{RETURN}/")
    return f"eval/info/{name}" if is_taken else f"eval/{name}"


def episode_metrics(score: float, length: int, numbers: Mapping[str, float]) -> dict[str, float]:
    """All metrics of one episode, from the fields of an `Episode`."""
    given = {metric_name(key): value for key, value in numbers.items()}
    return {RETURN: score, LENGTH: length, **given}


def values_of(name: str, episodes: Iterable[Mapping[str, float]]) -> list[float]:
    """A metric in each episode that counts: all for a rate, and else those that have it."""
    if is_rate(name):
        return [each.get(name, 0.0) for each in episodes]
    return [each[name] for each in episodes if name in each]


def mean_metrics(
    episodes: Sequence[Mapping[str, float]], expected: Iterable[str] = ()
) -> dict[str, float]:
    """The mean of every metric. An `expected` rate is 0 even where no episode has it."""
    names = dict.fromkeys([*(name for each in episodes for name in each), *expected])
    return {name: _mean(values) for name in names if (values := values_of(name, episodes))}


def _mean(values: Sequence[float]) -> float:
    try:
        return fmean(values)
    except OverflowError:  # Some envs report the largest float for "none yet".
        return float(mean(values))


@dataclass(frozen=True)
class Objective:
    """The metric that a run is judged by. A value of None is unknown, and worse than any other."""

    metric: str = RETURN
    goal: Goal = "max"

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """From a summary or the `trainer` section of a config. Older ones aim at the return."""
        return cls(fields.get("metric") or RETURN, fields.get("metric_goal") or "max")

    def fields(self) -> dict[str, str]:
        """The inverse of `of`."""
        return {"metric": self.metric, "metric_goal": self.goal}

    def value_in(self, metrics: Mapping[str, float]) -> float | None:
        """The metric among the means of some episodes."""
        return metrics.get(self.metric, 0.0 if metrics and is_rate(self.metric) else None)

    def merit(self, value: float | None) -> float:
        """A number that is higher for a better value, to sort by."""
        if value is None or math.isnan(value):
            return -math.inf
        return value if self.goal == "max" else -value

    def is_better(self, value: float | None, than: float | None) -> bool:
        return self.merit(value) > self.merit(than)

    def reaches(self, value: float | None, target: float) -> bool:
        return value is not None and not self.is_better(target, than=value)

    def __str__(self) -> str:
        return f"the {'highest' if self.goal == 'max' else 'lowest'} {printable(self.metric)}"
