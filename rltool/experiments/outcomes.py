"""How a run ended, by its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rltool.experiments.settings import is_number
from rltool.storage.endings import failure_fields, with_fields_from_released_text
from rltool.storage.summaries import FINISHED


@dataclass(frozen=True)
class RunOutcome:
    """A score, or else why there is none."""

    score: float | None
    status: str = "completed"
    cause: str = ""

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        summary = with_fields_from_released_text(summary)
        status, score = str(summary.get("status")), summary.get("mean_return")
        if status == "failed":
            return cls(
                None, "diverged" if summary.get("diverged") else status, str(summary["cause"])
            )
        if status not in FINISHED:
            return cls(None, "unfinished", f"its status is {status}")
        if score is None or not is_number(score):
            return cls(None, "failed", "it has no finite mean_return")
        return cls(float(score))

    @classmethod
    def of_exception(cls, error: Exception) -> Self:
        return cls.of(failure_fields(error))
