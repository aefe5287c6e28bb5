"""Tells a whole summary.json from a damaged one."""

from collections.abc import Mapping
from typing import Any

FINISHED = ("completed", "stopped")
STATUSES = (*FINISHED, "interrupted", "failed")

_NUMBER, _SCORE = (int, float), (int, float, type(None))
# What the reports on a finished run read: of the whole run, and of each agent.
_OF_A_RUN = {
    "timesteps": (int,),
    "train_s": _NUMBER,
    "steps_per_s": _NUMBER,
    "backend": (str,),
    "mean_return": _SCORE,
}
_OF_AN_AGENT = dict.fromkeys(("mean_return", "std_return", "episodes", "capped_episodes"), _SCORE)


def is_whole(summary: Mapping[str, Any]) -> bool:
    status, agents = summary.get("status"), summary.get("agents", {"": summary})
    if status not in FINISHED:
        return status in STATUSES
    return (
        _has(summary, _OF_A_RUN)
        and (status == "completed" or _has(summary, {"reason": (str,)}))
        and isinstance(agents, dict)
        and all(isinstance(each, dict) and _has(each, _OF_AN_AGENT) for each in agents.values())
    )


def _has(summary: Mapping[str, Any], types: Mapping[str, tuple[type, ...]]) -> bool:
    return all(key in summary and type(summary[key]) in types[key] for key in types)
