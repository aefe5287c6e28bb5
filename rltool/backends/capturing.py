"""What the backends that capture share: watching a trial call, and undoing it."""

import gc
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rltool.backends.base import Function

READS_BACK = "reads a tensor's value back into Python"
CHANGES_ARGUMENT = "changes one of its arguments in place"


class CaptureError(Exception):
    """Why a function cannot be captured, as a clause that follows the function's name."""


@contextmanager
def garbage_collector_paused() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def name_of(function: Function) -> str:
    return getattr(innermost(function), "__qualname__", "a function")


def innermost(function: Function) -> Function:
    """The author's own, under any decorators and `functools.partial`."""
    function = inspect.unwrap(function)
    return getattr(function, "func", function)


class OperationObserver(TorchDispatchMode):
    """Sees ATen's operations, those of backward passes included."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or else torch imports Dynamo, which takes over a second.


class ReadBackGuard(TorchFunctionMode):
    """Catches the ways of reading values that are no ATen operation."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (Tensor.tolist, Tensor.numpy, Tensor.__array__):
            raise CaptureError(READS_BACK)
        return function(*args, **(kwargs or {}))


class Snapshot:
    """Whole storages, as they were before the function first wrote to them."""

    def __init__(self) -> None:
        self.live: list[Tensor] = []
        self.saved: list[Tensor] = []

    def keep(self, tensor: Tensor) -> None:
        # Through a tensor of its own, so that autograd does not count the restoring as a change.
        whole = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        self.live.append(whole.set_(tensor.untyped_storage()))
        self.saved.append(whole.clone())

    def restore(self) -> None:
        for live, saved in zip(self.live, self.saved, strict=True):
            live.copy_(saved)


class Addresses:
    """Where a function's state lay when it was captured."""

    def __init__(self, state: Sequence[Tensor]) -> None:
        self._state, self._addresses = state, list(map(Tensor.data_ptr, state))

    def have_moved(self) -> bool:
        """As `share_memory_` and setting `.data` move them."""
        return list(map(Tensor.data_ptr, self._state)) != self._addresses
