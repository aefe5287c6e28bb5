"""From what users type to Hydra's overrides. Hydra's grammar holds, and paths need no quoting."""

import os.path
import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from rltool.config.arguments import as_path, split_argument
from rltool.errors import UsageError
from rltool.storage.flat import LABELS

# Their values are one path each, whatever characters they hold.
_PATH_KEYS = ("run_dir", "resume", "init_from", "config", "hydra.run.dir", "hydra.sweep.dir")
_PARSER = OverridesParser.create()


class SeveralValues(UsageError):
    """An argument such as `seed=1,2`, outside a sweep."""

    def __init__(self, key: str, value: str) -> None:
        super().__init__(key, value)
        self.key, self.value = key, value

    def __str__(self) -> str:
        key, value = self.key, self.value
        return (
            f"{key}={value} gives several values. Add -m to train once with each.\n"
            f"For a list, type {key}=[{value}]; for one piece of text, \"{key}='{value}'\"."
        )


def parse_override(argument: str, *, sweeping: bool) -> Override:
    if argument.startswith("~") and (deletion := _parse(argument)):
        return deletion
    key, value = split_argument(argument)
    key = re.sub(r"\[(\d+)\]", r".\1", key)  # messages name a list's items as wrappers[0]
    if _parse(f"{key}=0") is None:
        raise UsageError(f"{key!r} is not a setting's name. They look like agent.learning_rate.")

    override = _parse(f"{key}={value}")
    is_one_value = override is not None and not override.is_sweep_override()
    if key.lstrip("+") in _PATH_KEYS:
        if value != "null":
            override = _parse(f"{key}={_quote(as_path(key, value))}")
    elif key.lstrip("+") in LABELS and value != "null":
        override = _parse(f"{key}={_as_label(key, value)}")
    elif not is_one_value and _names_a_file(value):
        override = _parse(f"{key}={_quote(as_path(key, value))}")
    elif override is None:
        override = _parse(f"{key}={_quote_where_needed(value, sweeping)}")

    if override is None:
        raise UsageError(
            f"Cannot read the value of {argument}\nA list looks like [1,2] and a mapping like "
            "{a:1,b:2}. Inside them, put unusual text in 'quotes'."
        )
    if override.is_sweep_override() and not sweeping:
        raise SeveralValues(key, value)
    return override


def _parse(argument: str) -> Override | None:
    try:
        return _PARSER.parse_override(argument)
    except HydraException:
        return None


def _as_label(key: str, value: str) -> str:
    """A note is one text, and tags are one list of texts, even with commas or digits in them."""
    if key.endswith("note"):
        return _quote(_unquoted(value))
    if "],[" in value:  # a sweep's
        return value
    items = re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+)""", re.sub(r"^\[(.*)]$", r"\1", value))
    return f"[{','.join(_quote(_unquoted(item.strip())) for item in items)}]"


def _unquoted(text: str) -> str:
    return re.sub(r"""(?s)^(['"])(.*)\1$""", r"\2", text)


def _names_a_file(value: str) -> bool:
    """Whether it is an existing path, or `path:Class` with no second value after it."""
    paths = (value, re.sub(r":[^:,]+$", "", value))
    return any(os.path.exists(os.path.expanduser(path)) for path in paths)  # noqa: PTH110, PTH111


def _quote_where_needed(value: str, sweeping: bool) -> str:
    if flat_list := re.fullmatch(r"\[([^][{}]*)\]", value):
        return f"[{_quote_items(flat_list[1])}]"
    if value.startswith(("[", "{")):
        return value
    return _quote_items(value) if sweeping else _quote(as_path("", value))


def _quote_items(items: str) -> str:
    stripped = map(str.strip, items.split(","))
    return ",".join(item if _parse(f"_={item}") else _quote(as_path("", item)) for item in stripped)


def _quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
