"""The `key=value` arguments that every command takes."""

import os.path

from rltool.errors import UsageError


def split_argument(argument: str) -> tuple[str, str]:
    """The key and the value. Only the first `=` divides, so a path may hold more."""
    key, equals, value = argument.partition("=")
    if not key or not equals:
        raise UsageError(f"Expected key=value, with no space around the =, but got {argument!r}.")
    return key, value


def required_value(command: str, key: str, value: str) -> str:
    if not value:
        raise UsageError(f"{key}= needs a value. `rltool {command} --help` shows examples.")
    return value


def as_path(key: str, value: str) -> str:
    """A path as it was typed, without the quotes that Hydra's users add out of habit."""
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    if not value:
        raise UsageError(f"{key}= needs a path.")
    # Unlike pathlib's, this leaves a name such as ~draft alone and keeps the spelling.
    return os.path.expanduser(value)  # noqa: PTH111


def list_items(text: str) -> list[str]:
    """Of `a,b` or `[a,b]`, each as it was typed."""
    is_bracketed = text.startswith("[") and text.endswith("]")
    return [item.strip() for item in (text[1:-1] if is_bracketed else text).split(",")]
