"""Snapshots of the first release hold every attribute whole, and a copy in memory of each file."""

import io
import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from rltool.envs.snapshots.handles import exists, is_file, is_map, root_of
from rltool.envs.snapshots.layers import HarmfulRestore


def with_own_handles(saved: Any, own: Any, positions: list[tuple[Any, int]], seen: set[int]) -> Any:
    """`saved`, with the files and maps that the fresh state `own` has at the same places."""
    if is_file(own) and isinstance(saved, io.StringIO):
        if not (own.closed or own.writable()):
            positions.append((own, len(saved.getvalue()[: saved.tell()].encode(own.encoding))))
        return own
    if isinstance(own, np.memmap) and is_map(root_of(own)) and np.array_equal(saved, own):
        return own
    is_path = isinstance(saved, str | PurePath) and type(own) is type(saved)
    if is_path and os.sep in str(own) and exists(own) and not exists(saved):
        raise HarmfulRestore(f"{saved}, which the env was using, is gone")
    if type(saved) is not type(own) or saved is own or id(saved) in seen:
        return saved
    if type(saved) is tuple and len(saved) == len(own):
        pairs = zip(saved, own, strict=True)
        parts = [with_own_handles(part, other, positions, seen) for part, other in pairs]
        return saved if all(a is b for a, b in zip(parts, saved, strict=True)) else tuple(parts)
    for holder, key, other in _children(saved, own):
        seen.add(id(saved))
        holder[key] = with_own_handles(holder[key], other, positions, seen)
    return saved


def _children(saved: Any, own: Any) -> Iterator[tuple[Any, Any, Any]]:
    if isinstance(saved, list):
        yield from ((saved, index, other) for index, other in enumerate(own[: len(saved)]))
    elif isinstance(saved, dict):
        yield from ((saved, key, own[key]) for key in list(saved) if key in own)
    elif isinstance(getattr(saved, "__dict__", None), dict):
        yield from _children(vars(saved), vars(own))
