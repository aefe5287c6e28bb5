"""The tape of instructions, and the values whose arithmetic writes on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltool.backends.capturing import CaptureError
from rltool.backends.native.views import Buffer, Shape, View, contiguous_strides

STORED_AS = {torch.float32: "float", torch.int64: "int", torch.bool: "byte", torch.uint8: "byte"}

COMPARISONS = {"less", "less_equal", "equal"}
# The elementwise kernels that also exist for integers.
_EXACT = {"add", "sub", "mul", "floor_divide", "maximum", "minimum", "where", *COMPARISONS}
# Every other kernel is elementwise: its operands have one shape, and are visited in any order.
REDUCTIONS = {"sum", "max", "argmax", "comoment"}
BY_ROWS = {"softmax", "log_softmax", "softmax_backward", "log_softmax_backward"}
PRODUCTS = {"multiply", "multiply_tiles", "multiply_dots"}
# These reach beyond their views, by offsets that they read.
INDEXED = {"gather", "scatter"}
# And these by tables; `windows.py` describes them.
CONVOLUTIONS = {"convolve", "convolve_for_weights", "convolve_for_inputs"}
WINDOWS = CONVOLUTIONS | {"pool_max", "pool_sum", "unpool_max", "unpool_sum"}
_NOT_ELEMENTWISE = REDUCTIONS | BY_ROWS | PRODUCTS | INDEXED | WINDOWS


class Instruction(NamedTuple):
    kernel: str
    out: "Value"
    inputs: tuple["Value", ...]
    numbers: tuple[int, ...] = ()

    @property
    def is_elementwise(self) -> bool:
        return self.kernel not in _NOT_ELEMENTWISE


class Tape:
    """Instructions in the order of running, and the tensors whose addresses they hold."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.pinned: list[Any] = []
        self._constants: dict[tuple[str, torch.dtype], Value] = {}

    def emit(
        self, kernel: str, out: "Value", *inputs: "Value", numbers: tuple[int, ...] = ()
    ) -> "Value":
        if 0 not in out.shape:
            self.instructions.append(Instruction(kernel, out, inputs, numbers))
        return out

    def temporary(self, shape: Sequence[int], dtype: torch.dtype, kind: str = "") -> "Value":
        check_dtype(dtype)
        kind = kind or ("int" if dtype == torch.int64 else "float")
        buffer = TapeBuffer(dtype, kind, math.prod(shape), tape=self)
        return Value(buffer, 0, tuple(shape), contiguous_strides(shape))

    def pin(self, tensor: Tensor) -> "Value":
        """A tensor's own memory, which instructions then read and write where it lies."""
        check_dtype(tensor.dtype)
        storage = tensor.untyped_storage()
        self.pinned.append(storage)
        size = storage.nbytes() // tensor.itemsize
        kind, address = STORED_AS[tensor.dtype], storage.data_ptr()
        return view_of(tensor, TapeBuffer(tensor.dtype, kind, size, address, tape=self))

    def literal(self, array: np.ndarray, dtype: torch.dtype) -> "Value":
        """A copy of an array, as it is now."""
        check_dtype(dtype)
        kind, stored = ("int", np.int64) if dtype == torch.int64 else ("float", np.float32)
        with np.errstate(over="ignore"):
            array = np.array(array, stored, order="C")
        self.pinned.append(array)
        buffer = TapeBuffer(dtype, kind, array.size, array.ctypes.data, tape=self)
        return Value(buffer, 0, array.shape, contiguous_strides(array.shape))

    def convert(self, operand: "Operand", dtype: torch.dtype) -> "Value":
        """A value or a number, in a form that kernels can compute on as that dtype."""
        if isinstance(operand, Value):
            return operand.to(dtype)
        key = repr(operand), dtype  # As text, which tells -0.0 from 0.0.
        if key not in self._constants:
            number = np.array(bool(operand) if dtype == torch.bool else operand)
            self._constants[key] = self.literal(number, dtype)
        return self._constants[key]

    def full(self, shape: Sequence[int], fill: "Operand", dtype: torch.dtype) -> "Value":
        return self.convert(fill, dtype).expand(tuple(shape)).clone()


@dataclass(eq=False, slots=True, kw_only=True)
class TapeBuffer(Buffer):
    tape: Tape  # on which operations on its values are written


class Value(View):
    """A view that does arithmetic: each operation adds instructions, and returns a temporary."""

    __slots__ = ()
    buffer: TapeBuffer

    @property
    def tape(self) -> Tape:
        return self.buffer.tape

    @property
    def dtype(self) -> torch.dtype:
        return self.buffer.dtype

    def fill_from(self, source: "Value") -> "Value":
        """Gives their first values to elements of a temporary."""
        return self.tape.emit("copy", self, source.expand(self.shape))

    def assign(self, source: "Value") -> None:
        """Changes the elements' values, as `Tensor.copy_` does."""
        source = source.to(self.dtype)
        self.buffer.overwritten = True
        self.fill_from(source.clone() if source.buffer is self.buffer else source)

    def clone(self) -> "Value":
        return self.tape.temporary(self.shape, self.dtype).fill_from(self)

    def to(self, dtype: torch.dtype) -> "Value":
        if dtype == self.dtype:
            return self.clone() if self.buffer.kind == "byte" else self
        if dtype == torch.bool:
            return self.equals(0).logical_not()
        if dtype == torch.uint8 and self.dtype != torch.bool:
            return self.to(torch.float32).wrapped_to_bytes()
        source = self.clone() if self.buffer.kind == "byte" and dtype == torch.int64 else self
        return self.tape.temporary(self.shape, dtype).fill_from(source)

    def wrapped_to_bytes(self) -> "Value":
        return self.tape.temporary(self.shape, torch.uint8, "byte").fill_from(self).clone()

    def equals(self, other: "Operand") -> "Value":
        return apply("equal", self, other)

    def logical_not(self) -> "Value":
        return self.equals(False)

    def __add__(self, other: "Operand") -> "Value":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Value":
        return apply("sub", other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return apply("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return apply("div", other, self)

    def __neg__(self) -> "Value":
        return self * -1

    def __abs__(self) -> "Value":
        if self.dtype == torch.float32:
            return apply("copysign", self, 1.0)
        return apply("maximum", self, -self) if self.dtype == torch.int64 else self

    def __lt__(self, other: "Operand") -> "Value":
        return apply("less", self, other)

    def __le__(self, other: "Operand") -> "Value":
        return apply("less_equal", self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return apply("less", other, self)

    def __ge__(self, other: "Operand") -> "Value":
        return apply("less_equal", other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Value | float


def apply(kernel: str, *operands: Operand) -> Value:
    """An elementwise kernel's result, with torch's broadcasting and promotion."""
    tape = next(operand.tape for operand in operands if isinstance(operand, Value))
    promoted = operands[1:] if kernel == "where" else operands
    dtype = _promote(promoted) if kernel in _EXACT else torch.float32
    if dtype == torch.bool and kernel == "add":
        kernel = "maximum"
    values = [tape.convert(operand, dtype) for operand in operands]
    shape = broadcast_shape(values)
    out = _temporary_like(values, shape, torch.bool if kernel in COMPARISONS else dtype)
    tape.emit(kernel, out, *(value.expand(shape) for value in values))
    overflows = dtype == torch.uint8 and kernel in ("add", "sub", "mul")
    return out.wrapped_to_bytes() if overflows else out


def channels_last_order(axes: int) -> list[int]:
    return [0, *range(2, axes), 1]


def channels_last(tape: Tape, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Value:
    """A temporary of `[batch, channels, *sides]`, in whose memory the channels run fastest."""
    stored = tape.temporary([shape[dim] for dim in channels_last_order(len(shape))], dtype)
    return stored.permute([0, len(shape) - 1, *range(1, len(shape) - 1)])


def _temporary_like(values: Sequence[Value], shape: Shape, dtype: torch.dtype) -> Value:
    """As in torch, what is computed from channels-last images is channels-last."""
    tape = values[0].tape
    if (
        len(shape) == 4
        and shape[1] > 1
        and any(x.shape == shape and x.strides[1] == 1 for x in values)
    ):
        return channels_last(tape, shape, dtype)
    return tape.temporary(shape, dtype)


def _promote(operands: Sequence[Operand]) -> torch.dtype:
    types = {x.dtype if isinstance(x, Value) else type(x) for x in operands}
    if torch.float32 in types or any(isinstance(x, float) for x in operands):
        return torch.float32
    if torch.int64 in types or (int in types and torch.uint8 not in types):
        return torch.int64
    return torch.uint8 if torch.uint8 in types else torch.bool


def broadcast_shape(values: Sequence[Value]) -> Shape:
    shapes = {value.shape for value in values} - {()}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def view_of(tensor: Tensor, buffer: Buffer) -> Value:
    """The tensor's view of its storage, applied to the buffer that stands for that storage."""
    return Value(buffer, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())


def check_dtype(dtype: torch.dtype) -> None:
    if dtype not in STORED_AS:
        raise CaptureError(f"uses {dtype}, and kernels take only float32, int64, bool and uint8")
