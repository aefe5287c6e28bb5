"""A trial call that refuses what a CUDA graph cannot replay. It needs no GPU."""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from rltool.backends.base import Function
from rltool.backends.capturing import (
    CHANGES_ARGUMENT,
    READS_BACK,
    CaptureError,
    OperationObserver,
    ReadBackGuard,
    Snapshot,
)
from rltool.backends.python_state import python_state_unchanged

_TAKE_INDICES = {"index", "index_put", "index_put_"}
_WRITTEN_UNDECLARED = {"running_mean", "running_var"}  # by batch normalization


def try_call(function: Function, arguments: Sequence[Tensor]) -> tuple[list[Tensor], Snapshot]:
    """The function's state, and what undoes a call. This one is undone already."""
    trial = _Trial(arguments)
    try:
        with python_state_unchanged(function), ReadBackGuard(), trial:
            function(*(argument.detach() for argument in arguments))
    finally:
        trial.snapshot.restore()
    return trial.state, trial.snapshot


class _Trial(OperationObserver):
    """A storage that is no argument, and that no operation made, is state."""

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.state: list[Tensor] = []
        self.snapshot = Snapshot()
        self._arguments = {each.untyped_storage() for each in arguments}
        self._seen: WeakSet[Any] = WeakSet(self._arguments)
        self._unsaved: set[Any] = set()

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        names = (each.name for each in operation._schema.arguments)
        given = dict(zip(names, args, strict=False)) | kwargs
        _refuse_if_unfit(operation, given)
        for parameter in operation._schema.arguments:
            is_written = parameter.alias_info is not None and parameter.alias_info.is_write
            is_written |= parameter.name in _WRITTEN_UNDECLARED
            for tensor in _tensors_in(given.get(parameter.name)):
                self._note(tensor, is_written)
        result = operation(*args, **kwargs)
        self._seen.update(tensor.untyped_storage() for tensor in _tensors_in(result))
        return result

    def _note(self, tensor: Tensor, is_written: bool) -> None:
        storage = tensor.untyped_storage()
        if storage not in self._seen:
            self._seen.add(storage)
            self._unsaved.add(storage)
            self.state.append(tensor)
        if is_written and storage in self._arguments:
            raise CaptureError(CHANGES_ARGUMENT)
        if is_written and storage in self._unsaved:
            self._unsaved.remove(storage)
            self.snapshot.keep(tensor)


def _refuse_if_unfit(operation: Any, given: dict[str, Any]) -> None:
    name, tags = operation.overloadpacket.__name__, operation.tags
    if torch.Tag.data_dependent_output in tags or name == "is_nonzero":
        raise CaptureError(READS_BACK)
    if name in _TAKE_INDICES:
        if any(index.dtype in (torch.bool, torch.uint8) for index in _tensors_in(given["indices"])):
            raise CaptureError("indexes with a mask, so a shape depends on values")
    elif torch.Tag.dynamic_output_shape in tags:
        raise CaptureError(f"uses {operation}, whose shape depends on values")
    if name == "lift_fresh":
        raise CaptureError("makes a tensor from Python's or NumPy's numbers")
    # Recurrent layers and attention count as random, for a dropout that is off in eval mode.
    has_dropout = {"dropout", "dropout_p"} & {each.name for each in operation._schema.arguments}
    is_off = not (given.get("train", True) and (given.get("dropout") or given.get("dropout_p")))
    if torch.Tag.nondeterministic_seeded in tags and not (has_dropout and is_off):
        raise CaptureError("draws random numbers, which it must take as an argument")


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)
