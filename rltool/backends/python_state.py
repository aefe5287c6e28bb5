"""Notices a user's module that changes its Python attributes in a call, which no replay does."""

import copy
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from rltool.backends.base import Function
from rltool.backends.capturing import CaptureError, innermost

_CONTAINERS = (dict, list, set, deque, np.ndarray)
_SIMPLE = (int, float, complex, str, bytes, np.generic)
_OPAQUE = (Tensor, nn.Module, type, ModuleType, FunctionType)


@contextmanager
def python_state_unchanged(function: Function) -> Iterator[None]:
    """A scope for one trial call. Any change is undone, and then raised as a CaptureError."""
    kept: dict[nn.Module, list[_Kept]] = {}
    thread = threading.get_ident()  # other agents may be learning meanwhile

    def keep(called: nn.Module, _: Any = None) -> None:
        for module in called.modules() if threading.get_ident() == thread else ():
            if module not in kept and not type(module).__module__.startswith(("rltool.", "torch.")):
                kept[module] = list(_state_of(module))

    # A head's methods run without being called as a module, so the function's owner is asked too.
    for part in getattr(getattr(innermost(function), "__self__", None), "__dict__", {}).values():
        if isinstance(part, nn.Module):
            keep(part)
    try:
        with register_module_forward_pre_hook(keep):
            yield
    finally:
        changed = [name for states in kept.values() for each in states if (name := each.undo())]
    if changed:
        raise CaptureError(f"changes {changed[0]} in Python, which a replay would not do")


class _Kept:
    """A container with a shallow copy of it. With `holds_attributes`, its keys name attributes."""

    def __init__(self, name: str, live: Any, holds_attributes: bool = False) -> None:
        self._name, self._live, self._holds_attributes = name, live, holds_attributes
        self._saved = self._contents()

    def undo(self) -> str | None:
        """The name of what had changed, if anything."""
        live, saved = self._contents(), self._saved
        if isinstance(saved, dict):
            keys = [key for key in live | saved if not _is_same(live.get(key), saved.get(key))]
            for key in keys:
                self._put_back(key)
            if keys and self._holds_attributes:
                return f"{self._name}.{keys[0]}"
            return self._name if keys else None
        if isinstance(saved, np.ndarray):
            if live.tobytes() == saved.tobytes():
                return None
            self._live[...] = saved
        else:
            if len(live) == len(saved) and all(map(_is_same, live, saved)):
                return None
            self._live.clear()
            (self._live.update if isinstance(saved, set) else self._live.extend)(saved)
        return self._name

    def _contents(self) -> Any:
        live = vars(self._live) if isinstance(self._live, type) else self._live
        return dict(live) if hasattr(live, "keys") else copy.copy(live)

    def _put_back(self, key: Any) -> None:
        if isinstance(self._live, type):
            if key in self._saved:
                setattr(self._live, key, self._saved[key])
            else:
                delattr(self._live, key)
        elif key in self._saved:
            self._live[key] = self._saved[key]
        else:
            del self._live[key]


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and isinstance(one, _SIMPLE) and one == other)


def _state_of(module: nn.Module) -> Iterator[_Kept]:
    name, seen = type(module).__name__, set[int]()
    for attributes in (vars(module), module._buffers, type(module)):
        yield _Kept(name, attributes, holds_attributes=True)
    for key in vars(module).keys() - vars(nn.Module()).keys():
        yield from _containers_in(vars(module)[key], f"{name}.{key}", seen)


def _containers_in(value: Any, name: str, seen: set[int]) -> Iterator[_Kept]:
    """Also those inside a user's plain objects, such as a schedule."""
    if id(value) in seen or isinstance(value, _OPAQUE):
        return
    seen.add(id(value))
    if isinstance(value, _CONTAINERS):
        yield _Kept(name, value)
    if isinstance(value, dict | list | tuple | deque):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers_in(item, name, seen)
    elif hasattr(value, "__dict__") and not type(value).__module__.startswith(
        ("rltool.", "logging")
    ):
        yield from _containers_in(vars(value), name, seen)
