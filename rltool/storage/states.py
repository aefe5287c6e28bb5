"""Checks a saved state before any of it is loaded, so that a misfit changes nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from rltool.errors import UsageError


def check_same_shapes(own: Mapping[str, Any], saved: Mapping[str, Any], problem: str) -> None:
    own_shapes, saved_shapes = _shapes(own), _shapes(saved)
    for name in {**own_shapes, **saved_shapes}:
        here, there = own_shapes.get(name, "missing"), saved_shapes.get(name, "missing")
        if here != there:
            raise UsageError(f"{problem}: {name} is {there} in the file, and {here} here.")


def upgraded(part: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    """`saved` as `part` takes it. Each of its modules may convert what another form of it saved."""
    state = dict(saved)
    pieces = part.named_modules() if isinstance(part, torch.nn.Module) else [("", part)]
    for name, piece in pieces:
        if hasattr(piece, "upgrade_state"):
            piece.upgrade_state(state, f"{name}." if name else "")
    return state


def arrays_in(state: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor and array of a tree, under its dotted name."""
    if isinstance(state, Mapping | list | tuple):
        for key, value in state.items() if isinstance(state, Mapping) else enumerate(state):
            yield from arrays_in(value, f"{name}.{key}" if name else str(key))
    elif isinstance(state, torch.Tensor | np.ndarray):
        yield name, state


def _shapes(state: Mapping[str, Any]) -> dict[str, list[int]]:
    return {name: list(array.shape) for name, array in arrays_in(state)}
