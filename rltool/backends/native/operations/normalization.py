"""Softmax, layer norm and batch norm, with their gradients."""

from collections.abc import Sequence

from rltool.backends.native.machine import LANES
from rltool.backends.native.operations.arithmetic import exp, log, sqrt
from rltool.backends.native.operations.reductions import amax, comoment, mean, moments, sum_
from rltool.backends.native.operations.registry import ALSO_WRITES, lowers
from rltool.backends.native.tape import Value


def _by_rows(kernel: str, dim: int, *inputs: Value) -> Value | None:
    """The result of a kernel that takes a row at a time, if the rows are long enough for it."""
    x = inputs[0]
    if not x.ndim or dim % x.ndim != x.ndim - 1 or x.shape[-1] < 2 * LANES:
        return None
    columns, out = x.shape[-1], x.tape.temporary(x.shape, x.dtype)
    operands = [each if each.has_strides(out.strides) else each.clone() for each in (out, *inputs)]
    x.tape.emit(
        kernel, *(each.as_strided((x.size // columns, columns), (columns, 1)) for each in operands)
    )
    return out


@lowers
def _softmax(x: Value, dim: int, half_to_float: bool) -> Value:
    if (fused := _by_rows("softmax", dim, x)) is not None:
        return fused
    weights = exp(x - amax(x, dim, True))
    return weights / sum_(weights, dim, True)


@lowers
def _softmax_backward_data(grad: Value, y: Value, dim: int, dtype: object) -> Value:
    if (fused := _by_rows("softmax_backward", dim, grad, y)) is not None:
        return fused
    return y * (grad - sum_(grad * y, dim, True))


@lowers
def _log_softmax(x: Value, dim: int, half_to_float: bool) -> Value:
    if (fused := _by_rows("log_softmax", dim, x)) is not None:
        return fused
    shifted = x - amax(x, dim, True)
    return shifted - log(sum_(exp(shifted), dim, True))


@lowers
def _log_softmax_backward_data(grad: Value, y: Value, dim: int, dtype: object) -> Value:
    if (fused := _by_rows("log_softmax_backward", dim, grad, y)) is not None:
        return fused
    return grad - exp(y) * sum_(grad, dim, True)


@lowers
def native_layer_norm(
    x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value]:
    centre, variance = moments(x, range(-len(shape), 0))
    precision = 1 / sqrt(variance + epsilon)
    y = (x - centre) * precision
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, centre, precision


@lowers
def native_layer_norm_backward(
    grad: Value,
    x: Value,
    shape: Sequence[int],
    centre: Value,
    precision: Value,
    weight: Value | None,
    bias: Value | None,
    wanted: Sequence[bool],
) -> tuple[Value, Value, Value]:
    dims, batch = range(-len(shape), 0), range(x.ndim - len(shape))
    standard = (x - centre) * precision
    inner = grad if weight is None else grad * weight
    alignment = comoment(inner, 0.0, standard, 0.0, dims) / (x.size // centre.size)
    across = (inner - mean(inner, dims, True) - standard * alignment) * precision
    if not batch:
        return across, grad * standard, grad
    return across, comoment(grad, 0.0, standard, 0.0, batch).squeeze(batch), sum_(grad, batch)


def _for_channels(values: Value, x: Value) -> Value:
    """A number for each channel, shaped to broadcast over `x`, whose channels are its axis 1."""
    trailing = x.ndim - 2
    return values.as_strided(
        (1, *values.shape, *[1] * trailing), (0, *values.strides, *[0] * trailing)
    )


def _beside_channels(x: Value) -> list[int]:
    return [0, *range(2, x.ndim)]


@lowers
def native_batch_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> tuple[Value, Value, Value]:
    dims, count = _beside_channels(x), x.size // x.shape[1]
    if training:
        centre, variance = (each.squeeze(dims) for each in moments(x, dims))
        unbiased = variance * float(count) / float(count - 1)
        for running, latest in ((running_mean, centre), (running_variance, unbiased)):
            if running is not None:
                running.assign(running * (1 - momentum) + latest * momentum)
    else:
        assert running_mean is not None and running_variance is not None
        centre, variance = running_mean, running_variance
    precision = 1 / sqrt(variance + epsilon)
    scale = precision if weight is None else precision * weight
    shift = (0.0 if bias is None else bias) - centre * scale
    return x * _for_channels(scale, x) + _for_channels(shift, x), centre, precision


# ATen does not declare that it moves the running statistics.
ALSO_WRITES["native_batch_norm"] = lambda x, weight, bias, mean, variance, training, *_: (
    (mean, variance) if training else ()
)


@lowers
def native_batch_norm_backward(
    grad: Value,
    x: Value,
    weight: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    centre: Value,
    precision: Value,
    training: bool,
    epsilon: float,
    wanted: Sequence[bool],
) -> tuple[Value, Value, Value]:
    dims, count = _beside_channels(x), x.size // x.shape[1]
    if not training:
        assert running_mean is not None and running_variance is not None
        centre, precision = running_mean, 1 / sqrt(running_variance + epsilon)
    scale = precision if weight is None else precision * weight
    for_bias = sum_(grad, dims)
    for_weight = comoment(grad, 0.0, x, _for_channels(centre, x), dims).squeeze(dims) * precision
    if not training:
        return grad * _for_channels(scale, x), for_weight, for_bias
    # What passes through the batch's statistics is a line in `x`, so one pass gives it all.
    slope = for_weight * precision * scale / -count
    offset = for_bias * scale / -count - slope * centre
    through_statistics = x * _for_channels(slope, x) + _for_channels(offset, x)
    return grad * _for_channels(scale, x) + through_statistics, for_weight, for_bias
