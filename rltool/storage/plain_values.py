"""Turns code and values that Python gave into the plain data of a config."""

import inspect
import sys
from pathlib import Path
from typing import Any

import numpy as np

from rltool.storage.digests import can_be_imported
from rltool.storage.imports import name_of
from rltool.storage.key_paths import KeyPart
from rltool.storage.objects import Given, reference_to
from rltool.storage.sources import is_own

_SCALARS = (str, int, float, bool, type(None))
_MOST_ITEMS = 1000  # A longer list is data, and would not leave config.yaml readable.


def target_name(code: Any) -> str:
    """The name that imports a class or function, or else a reference to it.

    A script's own class gets a reference too, since importing the script would train again.
    """
    if (inspect.isclass(code) or inspect.isfunction(code)) and can_be_imported(code):
        file = getattr(sys.modules[code.__module__], "__file__", None) or ""
        # As the command line names it, so that both agree, and it is found from any folder.
        is_lone_file = is_own(file) and Path(file).name == f"{code.__module__}.py"
        return f"{file}:{code.__qualname__}" if is_lone_file else name_of(code)
    return reference_to(code, getattr(code, "__name__", type(code).__name__).strip("<>"))


def name_with_colon(code: Any) -> str:
    """`target_name` as `module:Name`, which cannot be taken for a registered id or a path."""
    name = target_name(code)
    return name if ":" in name else ":".join(name.rsplit(".", 1))


def as_plain(value: Any, place: int = 0) -> Any:
    """An argument as plain data, from which `build_nested` gives it back."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, np.number | np.bool_ | np.str_) and type(value.item()) in _SCALARS:
        return value.item()
    if type(value) in (list, tuple, dict) and _count(value) <= _MOST_ITEMS:
        if type(value) is not dict:
            return type(value)(map(as_plain, value))
        if all(type(key) in (str, int, float, bool, KeyPart) for key in value):
            return {key: _plain_item(key, item) for key, item in value.items()}
    name = getattr(value, "__name__", None) if callable(value) else None
    return {"_target_": reference_to(Given(value), name or type(value).__name__, place)}


def _plain_item(key: Any, item: Any) -> Any:
    return target_name(item) if key == "_target_" and callable(item) else as_plain(item)


def _count(value: Any) -> int:
    """The items at all depths, as far as it takes to tell whether they are too many."""
    count, waiting = 0, [value]
    while waiting and count <= _MOST_ITEMS:
        if type(each := waiting.pop()) in (list, tuple, dict):
            count += len(each)
            waiting += each.values() if type(each) is dict else each
    return count
