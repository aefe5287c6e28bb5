"""What a stored config meant, where today's defaults would read it otherwise."""

from collections.abc import Mapping
from typing import Any

from rltool.spaces.treatment import VERSION_1


def under_rules_of(stored: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """`config`, with the settings that keep the rules of the release that wrote `stored`.

    A run's config names every setting, so one that lacks `agent.observe_as` is of format version 1.
    """
    upgraded = dict(config)
    if (theirs := stored.get("agent")) and "observe_as" not in theirs:
        ours = config.get("agent") or {}
        upgraded["agent"] = {**ours, "observe_as": ours.get("observe_as") or VERSION_1}
    if (theirs := stored.get("agents")) and (ours := config.get("agents")):
        upgraded["agents"] = {
            name: under_rules_of(theirs.get(name) or {}, own or {}) for name, own in ours.items()
        }
    return upgraded
