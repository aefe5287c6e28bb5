"""How a run ended, by its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rltool.experiments.settings import is_number
from rltool.metrics import HELD_OUT, RETURN, Objective
from rltool.storage.endings import failure_fields, with_fields_from_released_text
from rltool.storage.summaries import FINISHED


@dataclass(frozen=True)
class RunOutcome:
    """A score, or else why there is none."""

    score: float | None
    status: str = "completed"
    cause: str = ""

    @classmethod
    def of(cls, summary: Mapping[str, Any], objective: Objective | None = None) -> Self:
        """On the final episodes, and by default by the run's own objective."""
        return cls._among(final_metrics(summary), summary, objective or Objective.of(summary))

    @classmethod
    def for_choosing(cls, summary: Mapping[str, Any]) -> Self:
        """On the episodes that are for making choices, which leaves the final ones unseen."""
        return cls._among(selection_metrics(summary), summary, Objective.of(summary))

    @classmethod
    def of_exception(cls, error: Exception) -> Self:
        return cls.of(failure_fields(error))

    @classmethod
    def _among(
        cls, metrics: Mapping[str, float], summary: Mapping[str, Any], objective: Objective
    ) -> Self:
        summary = with_fields_from_released_text(summary)
        status = str(summary.get("status"))
        if status == "failed":
            return cls(
                None, "diverged" if summary.get("diverged") else status, str(summary["cause"])
            )
        if status not in FINISHED:
            return cls(None, "unfinished", f"its status is {status}")
        if RETURN not in metrics and not objective.metric.startswith(HELD_OUT):
            return cls(None, "failed", "it has no finite mean_return")
        if (score := objective.value_in(metrics)) is None:
            return cls(None, "failed", f"no episode of its evaluation gave {objective.metric}")
        return cls(score)


def final_metrics(summary: Mapping[str, Any]) -> dict[str, float]:
    """The finite ones. A summary of the first release has the return alone."""
    return _finite(summary.get("metrics")) | _finite({RETURN: summary.get("mean_return")})


def selection_metrics(summary: Mapping[str, Any]) -> dict[str, float]:
    """The first release played only one set of episodes, which then has to serve for both."""
    return _finite(summary.get("selection")) or final_metrics(summary)


def _finite(metrics: object) -> dict[str, float]:
    items = metrics.items() if isinstance(metrics, Mapping) else ()
    return {name: float(value) for name, value in items if is_number(value)}
