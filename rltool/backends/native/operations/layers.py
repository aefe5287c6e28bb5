"""The layers of `torch.nn`: activations and losses, with their gradients."""

import math

from rltool.backends.native.operations.arithmetic import (
    clamp,
    erf,
    exp,
    expm1,
    log1p,
    maximum,
    minimum,
    scaled,
    sigmoid,
    tanh,
    where,
)
from rltool.backends.native.operations.movement import gather, index, scatter
from rltool.backends.native.operations.reductions import mean, sum_
from rltool.backends.native.operations.registry import lowers
from rltool.backends.native.tape import Value, apply

# ATen's codes for a loss's reduction.
_NONE, _MEAN = 0, 1
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


@lowers
def tanh_backward(grad: Value, y: Value) -> Value:
    return apply("tanh_backward", grad, y)


@lowers
def sigmoid_backward(grad: Value, y: Value) -> Value:
    return apply("sigmoid_backward", grad, y)


@lowers
def relu(x: Value) -> Value:
    return maximum(x, 0)


@lowers
def threshold_backward(grad: Value, x: Value, threshold: float) -> Value:
    return apply("threshold_backward", grad, x, threshold)


@lowers
def leaky_relu(x: Value, slope: float = 0.01) -> Value:
    return where(x > 0, x, x * slope)


@lowers
def leaky_relu_backward(grad: Value, x: Value, slope: float, is_result: bool) -> Value:
    return where(x > 0, grad, grad * slope)


@lowers
def hardtanh(x: Value, low: float = -1, high: float = 1) -> Value:
    return clamp(x, low, high)


@lowers
def hardtanh_backward(grad: Value, x: Value, low: float, high: float) -> Value:
    return where((x <= low) + (x >= high), 0.0, grad)


@lowers
def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    return where(x > 0, scaled(x, scale), scaled(expm1(scaled(x, input_scale)), alpha * scale))


@lowers
def elu_backward(
    grad: Value, alpha: float, scale: float, input_scale: float, is_result: bool, x: Value
) -> Value:
    slope = x + alpha * scale if is_result else scaled(exp(scaled(x, input_scale)), alpha * scale)
    return grad * where(x <= 0, scaled(slope, input_scale), float(scale))


@lowers
def silu(x: Value) -> Value:
    return x * sigmoid(x)


@lowers
def silu_backward(grad: Value, x: Value) -> Value:
    gate = sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


def _gelu_gate(x: Value, approximate: str) -> Value:
    """Twice the normal distribution function, less 1."""
    if approximate == "tanh":
        return tanh((x * x * x * _GELU_CUBIC + x) * _GELU_SCALE)
    return erf(x * math.sqrt(0.5))


@lowers
def gelu(x: Value, approximate: str = "none") -> Value:
    return x * (_gelu_gate(x, approximate) * 0.5 + 0.5)


@lowers
def gelu_backward(grad: Value, x: Value, approximate: str = "none") -> Value:
    gate, square = _gelu_gate(x, approximate), x * x
    if approximate == "tanh":
        slope = (1 - gate * gate) * (square * (3 * _GELU_CUBIC) + 1)
    else:
        slope = exp(square * -0.5)
    return grad * (x * slope * (_GELU_SCALE / 2) + (gate * 0.5 + 0.5))


@lowers
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    z = scaled(x, beta)
    return where(z > threshold, x, scaled(log1p(exp(z)), 1 / beta))


@lowers
def softplus_backward(grad: Value, x: Value, beta: float, threshold: float) -> Value:
    z = scaled(x, beta)
    return where(z > threshold, grad, grad * sigmoid(z))


@lowers
def log_sigmoid_forward(x: Value) -> tuple[Value, Value]:
    decay = exp(-abs(x))
    return minimum(x, 0) - log1p(decay), decay


@lowers
def log_sigmoid_backward(grad: Value, x: Value, decay: Value) -> Value:
    return grad * where(x < 0, 1.0, decay) / (1 + decay)


def _reduced(losses: Value, reduction: int) -> Value:
    return losses if reduction == _NONE else mean(losses) if reduction == _MEAN else sum_(losses)


def _chained(grad: Value, slopes: Value, reduction: int, factor: float = 1) -> Value:
    return slopes * scaled(grad, factor / slopes.size if reduction == _MEAN else factor)


@lowers
def mse_loss(x: Value, target: Value, reduction: int = _MEAN) -> Value:
    error = x - target
    return _reduced(error * error, reduction)


@lowers
def mse_loss_backward(grad: Value, x: Value, target: Value, reduction: int) -> Value:
    return _chained(grad, x - target, reduction, 2)


@lowers
def huber_loss(x: Value, target: Value, reduction: int = _MEAN, delta: float = 1.0) -> Value:
    distance = abs(x - target)
    inner = minimum(distance, delta)
    return _reduced(inner * (distance - inner * 0.5), reduction)


@lowers
def huber_loss_backward(
    grad: Value, x: Value, target: Value, reduction: int, delta: float
) -> Value:
    return _chained(grad, clamp(x - target, -delta, delta), reduction)


@lowers
def smooth_l1_loss(x: Value, target: Value, reduction: int = _MEAN, beta: float = 1.0) -> Value:
    if beta == 0:
        return _reduced(abs(x - target), reduction)
    return scaled(huber_loss(x, target, reduction, beta), 1 / beta)


@lowers
def smooth_l1_loss_backward(
    grad: Value, x: Value, target: Value, reduction: int, beta: float
) -> Value:
    return _chained(grad, clamp((x - target) / beta, -1, 1), reduction)


@lowers
def binary_cross_entropy_with_logits(
    x: Value,
    target: Value,
    weight: Value | None = None,
    positive_weight: Value | None = None,
    reduction: int = _MEAN,
) -> Value:
    log_prob, _ = log_sigmoid_forward(x)
    if positive_weight is not None:
        log_prob = log_prob * ((positive_weight - 1) * target + 1)
    losses = (1 - target) * x - log_prob
    return _reduced(losses if weight is None else losses * weight, reduction)


def _class_weights(target: Value, weight: Value | None, ignored: int) -> tuple[Value, Value]:
    """Each sample's class and its weight, on a last axis. An ignored sample weighs nothing."""
    counts = target.unsqueeze(-1).equals(ignored).logical_not()
    classes = where(counts, target.unsqueeze(-1), 0)
    return classes, where(counts, 1.0 if weight is None else index(weight, [classes]), 0.0)


@lowers
def nll_loss_forward(
    x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> tuple[Value, Value]:
    classes, weights = _class_weights(target, weight, ignored)
    losses = where(weights, -gather(x, -1, classes) * weights, 0.0)
    if reduction == _NONE:
        return losses.select(-1, 0), x.tape.convert(0.0, x.dtype)
    total = sum_(weights)
    return sum_(losses) / total if reduction == _MEAN else sum_(losses), total


@lowers
def nll_loss_backward(
    grad: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    total: Value,
) -> Value:
    classes, weights = _class_weights(target, weight, ignored)
    slopes = -weights * (grad / total if reduction == _MEAN else grad).unsqueeze(-1)
    return scatter(x.tape.full(x.shape, 0, x.dtype), -1, classes, where(weights, slopes, 0.0))
