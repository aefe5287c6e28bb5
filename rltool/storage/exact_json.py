"""JSON for the values that it would otherwise change: keys that are not text, and tuples."""

from collections.abc import Mapping
from typing import Any


def encode(value: Any) -> Any:
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$items": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": [encode(item) for item in value]}
    return value


def decode(value: Any) -> Any:
    match value:
        case {"$items": list(pairs)}:
            return {decode(key): decode(item) for key, item in pairs}
        case {"$tuple": list(items)}:
            return tuple(map(decode, items))
        case dict():
            return {key: decode(item) for key, item in value.items()}
        case list():
            return [decode(item) for item in value]
    return value
