"""The fields of a summary that say why a run failed or stopped."""

import re
from collections.abc import Mapping
from typing import Any

from rltool.errors import Diverged, UsageError


def failure_fields(error: Exception) -> dict[str, Any]:
    """`error` is the whole message, `cause` one line of it for tables."""
    is_mistake = isinstance(error, UsageError)
    whole = f"{'UsageError' if is_mistake else type(error).__name__}: {error}"
    return {
        "status": "failed",
        "error": whole,
        "cause": (str(error) if is_mistake else whole).partition("\n")[0],
        "diverged": isinstance(error, Diverged),
    }


def with_fields_from_released_text(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first release wrote only `error` and `reason`, so its facts are read from their text."""
    if summary.get("status") == "failed" and "cause" not in summary:
        cause = str(summary.get("error", "")).partition("\n")[0].removeprefix("UsageError: ")
        return {**summary, "cause": cause, "diverged": "Training diverged" in cause}
    if summary.get("status") == "stopped" and "stop_rule" not in summary:
        rule = re.search(r"trainer\.\w+", str(summary.get("reason")))
        return {**summary, "stop_rule": rule and rule[0]}
    return summary
