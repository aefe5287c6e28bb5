"""Compare one call of a program with one call of its function.

The two round differently, and an argmax, a ReLU or Adam's first step can make much of that. So a
difference counts only if it is far larger than those that disturbing PyTorch's roundings causes.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltool.backends.base import Function, values_of
from rltool.backends.capturing import CaptureError, OperationObserver
from rltool.backends.native.operations.registry import ALSO_WRITES
from rltool.backends.native.program import Program
from rltool.backends.native.recorder import Recording

Results = list[np.ndarray]

# Shares of a result's length: of how much the call changed it, and of the result itself.
_CHANGE_TOLERANCE, _VALUE_TOLERANCE = 1e-4, 1e-6
_JITTER = 1e-5
_JITTER_SEEDS = 4
_JITTER_MARGIN = 4
_ROUNDING = {
    *("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "add", "sub", "rsub", "lerp"),
    *("sum", "mean", "var", "std", "logsumexp", "native_layer_norm", "native_layer_norm_backward"),
    *("convolution", "convolution_backward", "avg_pool2d", "avg_pool2d_backward"),
    *("var_mean", "native_batch_norm", "native_batch_norm_backward"),
    *("_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"),
    *("exp", "expm1", "log", "log1p", "pow", "tanh", "sigmoid", "softplus", "elu", "silu", "gelu"),
    *("tanh_backward", "sigmoid_backward", "silu_backward", "gelu_backward"),
}


def check(program: Program, function: Function, recording: Recording) -> None:
    """Raises CaptureError if they differ. The state is left as it was."""
    snapshot = recording.snapshot
    live, saved = ([each.numpy() for each in part] for part in (snapshot.live, snapshot.saved))

    def results_of(call: Callable[[], Results]) -> Results:
        try:
            return [array.copy() for array in (*call(), *live)]
        finally:
            snapshot.restore()

    def run_natively() -> Results:
        program.run_on([argument.numpy() for argument in recording.arguments])
        return program.outputs

    def run_eagerly(mode: AbstractContextManager[Any] | None = None) -> Results:
        with mode or nullcontext():
            outputs = function(*(argument.detach() for argument in recording.arguments))
        return [tensor.numpy(force=True) for tensor in values_of(outputs)]

    actual, expected = results_of(run_natively), results_of(run_eagerly)
    if [x.shape for x in actual] != [x.shape for x in expected]:
        raise CaptureError("returns other shapes when it is called again")
    before = [*map(np.zeros_like, program.outputs), *saved]
    change, value = _distances(expected, before), np.array([*map(_length, expected)])
    allowed = _CHANGE_TOLERANCE * _finite(change) + _VALUE_TOLERANCE * _finite(value)
    errors = _distances(actual, expected)
    if (errors <= allowed).all():
        return
    if (_distances(results_of(run_eagerly), expected) > allowed).any():
        raise CaptureError("depends on something other than tensors: two equal calls differ")
    explained = np.zeros(len(errors), bool)
    for seed in range(_JITTER_SEEDS):
        # Of two opposite disturbances, one tips a near-tie the other way.
        for size in (_JITTER, -_JITTER):
            jittered = results_of(partial(run_eagerly, _Jitter(seed, size)))
            spread = _finite(_distances(jittered, expected))
            explained |= errors <= allowed + _JITTER_MARGIN * spread
            if explained.all():
                return
    raise CaptureError("gives other results natively than in PyTorch")


def _finite(distances: np.ndarray) -> np.ndarray:
    return np.nan_to_num(distances, posinf=0)


def _length(array: np.ndarray) -> float:
    """Euclidean, and not finite unless every element is finite."""
    flat = array.reshape(-1)
    return float(np.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64, casting="unsafe")))


def _distances(these: Results, those: Any) -> np.ndarray:
    return np.array([_distance(a, b) for a, b in zip(these, those, strict=True)])


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    """Euclidean, and infinite if only one of a pair of elements is finite."""
    differs = a != b  # most of a large table does not
    a, b = a[differs], b[differs]
    if (np.isfinite(a) != np.isfinite(b)).any():
        return np.inf
    with np.errstate(invalid="ignore"):
        difference = np.subtract(a, b, dtype=np.float64)[np.isfinite(a)]
    # Kernels flush denormal numbers to zero.
    difference[abs(difference) < np.finfo(np.float32).tiny] = 0
    return float(np.sqrt(np.square(difference).sum()))


class _Jitter(OperationObserver):
    """Disturbs the operands and results of operations that kernels round in their own way."""

    def __init__(self, seed: int, size: float) -> None:
        super().__init__()
        self._generator, self._size = torch.Generator().manual_seed(seed), size

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (name := operation.overloadpacket.__name__) not in _ROUNDING:
            return operation(*args, **(kwargs or {}))
        written = ALSO_WRITES[name](*args) if name in ALSO_WRITES else ()
        operands = [x if any(x is each for each in written) else self._disturbed(x) for x in args]
        return self._disturbed(operation(*operands, **(kwargs or {})))

    def _disturbed(self, x: Any) -> Any:
        if not isinstance(x, Tensor) or not x.is_floating_point():
            return x
        # In place, since a minibatch of images is large.
        noise = torch.empty_like(x).normal_(generator=self._generator)
        return noise.mul_(self._size).add_(1).mul_(x)
