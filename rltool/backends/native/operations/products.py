"""Matrix products. Each becomes `multiply`: out = bias + a @ b, then a ReLU if its number is 1."""

import torch

from rltool.backends.capturing import CaptureError
from rltool.backends.native.operations.arithmetic import scaled
from rltool.backends.native.operations.reductions import sum_
from rltool.backends.native.operations.registry import LOWERINGS, lowers
from rltool.backends.native.tape import Value


def _multiply(a: Value, b: Value, bias: Value | None = None) -> Value:
    """Of two matrices, or of two equally long stacks of them."""
    if a.dtype != torch.float32:
        raise CaptureError("multiplies matrices of integers")
    tape = a.tape
    out = tape.temporary((*a.shape[:-1], b.shape[-1]), torch.float32)
    bias = tape.convert(0.0 if bias is None else bias, torch.float32).expand(out.shape)
    if a.ndim == 2:
        return tape.emit("multiply", out, bias, a, b, numbers=(0,))
    for index in range(a.shape[0]):
        tape.emit("multiply", *(x.select(0, index) for x in (out, bias, a, b)), numbers=(0,))
    return out


@lowers
def addmm(bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    if beta == 0:  # Even a NaN in the bias is then ignored.
        return scaled(_multiply(a, b), alpha)
    return _multiply(scaled(a, alpha), b, scaled(bias, beta))


@lowers
def addmv(bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    return addmm(bias, b.unsqueeze(0), a.t(), beta, alpha).squeeze([0])


@lowers
def mv(a: Value, b: Value) -> Value:
    return _multiply(b.unsqueeze(0), a.t()).squeeze([0])


@lowers
def dot(a: Value, b: Value) -> Value:
    return sum_(a * b)


LOWERINGS.update(mm=_multiply, bmm=_multiply, baddbmm=addmm)
