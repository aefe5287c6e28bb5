"""A dotted key is text, though it may lead through a mapping's numbers or a list's indices."""

from collections.abc import Mapping
from typing import Any

from rltool.errors import UsageError
from rltool.storage.flat import spell


class KeyPart(str):
    """A part of a dotted key, as the 1 in `env.kwargs.pay.1=7`."""


def key_in(mapping: Mapping[Any, Any], part: str) -> Any:
    """The mapping's key that is typed as `part`. A new one is a number among numbers."""
    keys = list(mapping.keys())
    if part in keys:
        return str(part)
    if part.removeprefix("-").isdecimal() and keys and all(type(key) is int for key in keys):
        return int(part)
    return next((key for key in keys if spell(key) == part), str(part))


def with_keys_of(saved: Any, given: Any) -> Any:
    """`given`, with each `KeyPart` made into the key or the list's item that it stands for."""
    if not isinstance(given, Mapping):
        return given
    if isinstance(saved, list | tuple) and given and all(type(key) is KeyPart for key in given):
        items = list(saved)
        for part, value in given.items():
            if not (part.isdecimal() and int(part) < len(items)):
                raise UsageError(f"{spell(items)} has no item {part}. They count from 0.")
            old = items[int(part)]
            items[int(part)] = _laid_over(old, with_keys_of(old, value))
        return type(saved)(items)
    known = saved if isinstance(saved, Mapping) else {}
    keys = {key: key_in(known, key) if type(key) is KeyPart else key for key in given}
    return {keys[key]: with_keys_of(known.get(keys[key]), item) for key, item in given.items()}


def _laid_over(saved: Any, given: Any) -> Any:
    if not (isinstance(saved, Mapping) and isinstance(given, Mapping)):
        return given
    return {**saved, **{key: _laid_over(saved.get(key), item) for key, item in given.items()}}
