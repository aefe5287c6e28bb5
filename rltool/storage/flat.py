"""A config as a flat list of settings, under the names that a command line would use."""

from collections.abc import Mapping
from typing import Any

# Settings that the first release lacked, each with the values that stand for what it did.
_LATER_SETTINGS: dict[str, list[Any]] = {
    "agent.observe_as": [None, "version_1"],
    "env.exclusive": [False],
    "env.ignore_keys": [[]],
    "env.snapshots": [True],
}


def flatten(config: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return flat


def settings_of(config: Mapping[Any, Any]) -> dict[str, Any]:
    """A section's class stands under the section's own name: `model` is `rltool.models.MLP`."""
    return {key.removesuffix("._target_"): value for key, value in flatten(config).items()}


def comparable_settings(config: Mapping[Any, Any]) -> dict[str, Any]:
    """`settings_of`, in a form that is the same whichever release stored the config."""
    return {key: value for key, value in settings_of(config).items() if not _is_idle(key, value)}


def _is_idle(key: str, value: Any) -> bool:
    name = ".".join(key.split(".")[-2:])  # one of several agents has its sections further down
    return value in _LATER_SETTINGS.get(name, ())


def spell(value: Any) -> str:
    """The value as it would be typed."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)
