"""Watch a function run once in PyTorch, and lower each of its operations onto a tape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rltool.backends.base import Function, names_of, values_of
from rltool.backends.capturing import (
    CHANGES_ARGUMENT,
    READS_BACK,
    CaptureError,
    OperationObserver,
    ReadBackGuard,
    Snapshot,
)
from rltool.backends.native.operations import LOWERINGS
from rltool.backends.native.operations.registry import ALSO_WRITES, IN_PLACE_LOWERINGS
from rltool.backends.native.tape import Tape, Value, check_dtype, view_of
from rltool.backends.native.views import Buffer
from rltool.backends.python_state import python_state_unchanged

# Operations whose results depend on no tensor's values, and those that leave theirs undefined.
_FACTORIES = {
    *("zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "scalar_tensor"),
    *("new_zeros", "new_ones", "new_full", "arange", "linspace", "eye"),
}
_UNINITIALIZED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_TAKE_EMPTY_TENSORS = {"cat", "native_batch_norm_backward"}
# Views that ATen does not declare as such.
_VIEWS = {
    *("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"),
    *("squeeze_", "unsqueeze_", "t_", "transpose_", "detach_"),
}


@dataclass
class Recording:
    """`arguments` and `outputs` are the tensors that the tape reads and fills on each run."""

    tape: Tape
    arguments: Sequence[Tensor]
    outputs: list[Tensor]
    names: tuple[str, ...] | None
    state: list[Tensor]
    snapshot: Snapshot


def record(function: Function, arguments: Sequence[Tensor]) -> Recording:
    """Calls the function, and puts back the state that it changed."""
    recorder = _Recorder(arguments)
    try:
        with python_state_unchanged(function), ReadBackGuard(), recorder:
            returned = function(*(argument.detach() for argument in arguments))
    finally:
        recorder.snapshot.restore()
    outputs = []
    for tensor in values_of(returned):
        outputs.append(torch.zeros(tensor.shape, dtype=tensor.dtype))
        value = recorder.value_of(tensor)
        recorder.tape.pin(outputs[-1]).assign(value)
    names = names_of(returned)
    return Recording(recorder.tape, arguments, outputs, names, recorder.state, recorder.snapshot)


class _Recorder(OperationObserver):
    """A buffer stands for each storage. One that no recorded operation made is state."""

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.tape, self.snapshot = Tape(), Snapshot()
        self.state: list[Tensor] = []
        # Weak, so that torch frees what it has finished with.
        self._buffers: WeakKeyDictionary[Any, Buffer] = WeakKeyDictionary()
        for argument in arguments:
            self._buffers[argument.untyped_storage()] = self.tape.pin(argument).buffer
        self._arguments = set(self._buffers.values())

    def value_of(self, tensor: Tensor) -> Value:
        if not tensor.is_cpu or tensor.layout != torch.strided:
            raise CaptureError("uses a tensor that is sparse or not on the CPU")
        storage = tensor.untyped_storage()
        if (buffer := self._buffers.get(storage)) is None:
            buffer = self._buffers[storage] = self.tape.pin(tensor).buffer
            self.state.append(tensor)
        if buffer.dtype != tensor.dtype:
            raise CaptureError("views a tensor as another dtype")
        return view_of(tensor, buffer)

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = operation.overloadpacket.__name__
        if operation.namespace == "aten" and name.removesuffix("_") in LOWERINGS:
            return self._compute(name, operation, args, kwargs)
        if name in _FACTORIES or name in _UNINITIALIZED:
            return self._create(operation(*args, **kwargs), name in _UNINITIALIZED)
        # Both torch.tensor and from_numpy come this way, but the latter's memory may be state.
        if name == "lift_fresh" and args[0].untyped_storage().resizable():
            return self._create(operation(*args, **kwargs), False)
        with self:
            result = operation.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if operation.is_view or name in _VIEWS:
            self.value_of(args[0])
            return operation(*args, **kwargs)
        if name in ("_local_scalar_dense", "equal", "is_nonzero"):
            raise CaptureError(READS_BACK)
        raise CaptureError(f"uses {operation}, which has no native kernel")

    def _create(self, tensor: Tensor, uninitialized: bool) -> Tensor:
        check_dtype(tensor.dtype)
        if tensor.untyped_storage() in self._buffers:
            raise CaptureError("uses an operation's out= argument")
        if tensor.numel():
            array = tensor.numpy(force=True)
            first = 0 if uninitialized else array.flat[0].item()
            if uninitialized or array.min() == array.max():
                value = self.tape.convert(first, tensor.dtype)
            else:
                value = self.tape.literal(array, tensor.dtype)
            self._define(tensor, value, set())
        return tensor

    def _compute(self, name: str, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        in_place = name.endswith("_")
        if operation._schema.is_mutable and not in_place:
            raise CaptureError("uses an operation's out= argument")
        inputs: list[Value] = []
        values = self._translated(args, inputs)
        options = {key: self._translated(option, inputs) for key, option in kwargs.items()}
        undeclared = ALSO_WRITES[name](*args) if name in ALSO_WRITES else ()
        for written in args[:1] if in_place else undeclared:
            if written is not None:
                self._prepare_to_write(written, self.value_of(written).buffer)
        result = operation(*args, **kwargs)
        tensors = result if isinstance(result, tuple) else (result,)
        if not any(tensor is not None and tensor.numel() for tensor in tensors):
            return result
        if name not in _TAKE_EMPTY_TENSORS and any(0 in value.shape for value in inputs):
            raise CaptureError(f"applies {operation} to an empty tensor")

        try:
            if name in IN_PLACE_LOWERINGS:
                IN_PLACE_LOWERINGS[name](*values, **options)
                return result
            lowered = LOWERINGS[name.removesuffix("_")](*values, **options)
            # A temporary that changes as a whole gets a new buffer, which passes can rewrite.
            if in_place and not (values[0].buffer.is_temporary and values[0].is_whole):
                values[0].assign(lowered)
            else:
                self._define_all(tensors, lowered, {value.buffer for value in inputs})
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            # ATen has many overloads of each name, and a lowering fits only the usual ones.
            raise CaptureError(f"uses a form of {operation} that has no native kernel") from error
        return result

    def _translated(self, argument: Any, found: list[Value]) -> Any:
        if isinstance(argument, Tensor):
            found.append(self.value_of(argument))
            return found[-1]
        if isinstance(argument, list | tuple):
            return [self._translated(item, found) for item in argument]
        return argument

    def _prepare_to_write(self, tensor: Tensor, buffer: Buffer) -> None:
        if buffer in self._arguments:
            raise CaptureError(CHANGES_ARGUMENT)
        if not buffer.is_temporary and not buffer.overwritten:
            self.snapshot.keep(tensor)
            buffer.overwritten = True

    def _define_all(self, tensors: Sequence[Tensor], lowered: Any, taken: set[Buffer]) -> None:
        values = lowered if isinstance(lowered, tuple) else (lowered,)
        for tensor, value in zip(tensors, values, strict=True):
            # None is a gradient that nobody wants. Batch norm in eval mode has empty statistics.
            if tensor is not None and tensor.numel():
                self._define(tensor, value, taken)

    def _define(self, tensor: Tensor, value: Value, taken: set[Buffer]) -> None:
        """Gives a new tensor a buffer of its own, laid out as torch laid out its storage."""
        value, storage = value.to(tensor.dtype), tensor.untyped_storage()
        size = storage.nbytes() // tensor.itemsize
        buffer = value.buffer
        if not (
            buffer.is_temporary
            and buffer not in taken
            and (buffer.size, value.offset) == (size, tensor.storage_offset())
            and value.shape == tensor.shape
            and value.has_strides(tensor.stride())
        ):
            buffer = self.tape.temporary([size], tensor.dtype).buffer
            view_of(tensor, buffer).fill_from(value)
        taken.add(buffer)
        self._buffers[storage] = buffer
