"""The `key=value` settings of the commands that open a checkpoint."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rltool.cli.commands import COMMANDS
from rltool.config.arguments import as_path, list_items, split_argument
from rltool.errors import UsageError, suggest

_WORDS = {"true": True, "false": False, "null": None}


def read_settings(command: str, words: Sequence[str]) -> dict[str, Any]:
    """`env=ID` and `env.key=value`, for a command that takes them, make one nested dict."""
    keys = {**COMMANDS[command].keys}
    if COMMANDS[command].borrows == "env":
        keys["env"] = keys["eval_env"] = ()
    settings: dict[str, Any] = {}
    for word in words:
        if "=" not in word and Path(word).exists():
            raise UsageError(f"Name the setting too: checkpoint={word}")
        key, value = split_argument(word)
        key = key.lstrip("+")
        if key == "eval_env" and key in keys and value == "null":
            settings[key] = None
        elif "env" in keys and key.partition(".")[0] in ("env", "eval_env"):
            _set_env(settings, key, value)
        elif key not in keys:
            raise UsageError(f"rltool {command} has no setting {key!r}. {suggest(key, keys)}")
        elif keys[key] in ("path", "folder"):
            settings[key] = Path(as_path(key, value))
        else:
            settings[key] = _READERS.get(key, _literal)(value)
    if not settings.keys() & {"checkpoint", "policy", "replay"}:
        baseline = ", or policy=random env=ID" if "policy" in keys else ""
        raise UsageError(f"Say which policy: rltool {command} checkpoint=RUN_DIR{baseline}")
    return settings


def take_policy(settings: dict[str, Any]) -> Path | str:
    checkpoint, baseline = settings.pop("checkpoint", None), settings.pop("policy", None)
    if checkpoint is not None and baseline is not None:
        raise UsageError("checkpoint= and policy= each name what plays. Leave one of them out.")
    if checkpoint is not None:
        return Path(checkpoint)
    name = str(baseline)
    if name == "random" or ":" in name or name.endswith(".py"):
        return name
    raise UsageError(
        f"policy= takes random or rule.py:function, not {name}. For a trained policy, write "
        f"checkpoint={name if Path(name).exists() else 'RUN_DIR'}"
    )


def _tags(text: str) -> object:
    from rltool.config.overrides import parse_override

    return parse_override(f"tags={text}", sweeping=False).value()


_READERS: dict[str, Callable[[str], object]] = {
    "policy": lambda text: as_path("policy", text),
    "tags": _tags,
    "note": str,
    "show": list_items,
}


def _set_env(settings: dict[str, Any], key: str, text: str) -> None:
    from rltool.config.overrides import parse_override  # so that values read as they do for train
    from rltool.storage.key_paths import KeyPart, key_in

    value: Any
    if key.partition(".")[2] in ("", "id"):
        key, value = f"{key.partition('.')[0]}.id", as_path(key, text)
    else:
        override = parse_override(f"{key}={text}", sweeping=False)
        key, value = override.key_or_group, override.value()
    section, *parts = key.split(".")
    node, name = settings, section
    for depth, part in enumerate(parts):
        if isinstance(node.get(name), list):
            raise UsageError(f"{key} changes a list that this command gives. Type the list once.")
        if not isinstance(node.get(name), dict):
            node[name] = {}
        node = node[name]
        found = key_in(node, part)
        name = found if found in node or not depth else KeyPart(part)
    node[name] = value


def _literal(text: str) -> object:
    """Anything but a number or a word of Hydra's stays text, for the command to refuse."""
    if text.isdecimal():
        return int(text)
    try:
        number = float(text)
    except ValueError:
        return _WORDS.get(text.lower(), text)
    return int(number) if number.is_integer() else number
