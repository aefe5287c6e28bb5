"""What a stored config meant, where today's defaults would read it otherwise."""

from collections.abc import Mapping
from typing import Any

from rltool.envs.factory.registry import is_atari_name
from rltool.spaces.treatment import VERSION_1


def under_atari_protocol_of(stored: Mapping[str, Any], env: Mapping[str, Any]) -> dict[str, Any]:
    """`env`, for a run whose env settings are `stored`. The first release had no `auto_fire`."""
    if "auto_fire" in stored or not is_atari_name(str(stored.get("id"))):
        return dict(env)
    return {**env, "auto_fire": env.get("auto_fire") or False}


def has_former_defaults(stored: Mapping[str, Any]) -> bool:
    """Whether it is from before the rate fell by default, and copies were staggered."""
    return "trainer" in stored and "stagger_copies" not in stored["trainer"]


def under_rules_of(stored: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """`config`, with the settings that keep the rules of the release that wrote `stored`.

    A run's config names every setting, so one that lacks `agent.observe_as` is of format version 1.
    """
    upgraded = dict(config)
    if (theirs := stored.get("agent")) and "observe_as" not in theirs:
        ours = config.get("agent") or {}
        upgraded["agent"] = {**ours, "observe_as": ours.get("observe_as") or VERSION_1}
    if has_former_defaults(stored) and isinstance(ours := config.get("trainer") or {}, Mapping):
        upgraded["trainer"] = {"stagger_copies": False, **ours}
    if theirs := stored.get("env"):
        upgraded["env"] = under_atari_protocol_of(theirs, config.get("env") or {})
    if (theirs := stored.get("agents")) and (ours := config.get("agents")):
        upgraded["agents"] = {
            name: under_rules_of(theirs.get(name) or {}, own or {}) for name, own in ours.items()
        }
    return upgraded
