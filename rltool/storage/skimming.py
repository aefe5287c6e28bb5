"""YAML with every value left as text, which reads several times as fast as `read_yaml`."""

from pathlib import Path
from typing import Any

import yaml

from rltool.storage.documents import MAX_DEPTH, SafeLoader, read_text, read_yaml
from rltool.storage.flat import spell

_NULLS = ("null", "~", "")


class _NeedsCare(Exception):
    """An alias or deep nesting, which the careful reader measures."""


def skim_yaml(file: Path) -> dict[str, Any]:
    """Mappings, lists, text and None."""
    try:
        loader = SafeLoader(read_text(file))
        loader.get_event(), loader.get_event()  # the starts of the stream and of the document
        if isinstance(first := loader.get_event(), yaml.MappingStartEvent):
            return dict(_collection(loader.get_event, first, 1))
    except (_NeedsCare, yaml.YAMLError):
        pass
    return dict(_as_text(read_yaml(file)))  # which says what is wrong, if anything is


def _collection(next_event: Any, start: yaml.Event, depth: int) -> Any:
    items = []
    while True:
        if type(event := next_event()) is yaml.ScalarEvent:
            items.append(None if event.value in _NULLS and not event.style else event.value)
        elif isinstance(event, yaml.CollectionEndEvent):
            break
        elif isinstance(event, yaml.AliasEvent) or depth == MAX_DEPTH:
            raise _NeedsCare
        else:
            items.append(_collection(next_event, event, depth + 1))
    if isinstance(start, yaml.SequenceStartEvent):
        return items
    return dict(zip(map(str, items[::2]), items[1::2], strict=True))


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {spell(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return None if value is None else spell(value)
