"""Native against eager, on seeded random shapes, strides and values."""

import math

import pytest
import torch
from torch.nn import functional as F

from rltool.backends.native import backend as native
from tests.backends.agreement import assert_agrees, random_tensor
from tests.backends.cases import (
    ALONG_AN_AXIS,
    BINARY,
    INDEXED,
    INTEGERS,
    LOSSES,
    OF_POSITIVES,
    UNARY,
)

pytestmark = pytest.mark.usefixtures("without_the_check")

LENGTHS = (1, 2, 3, 5, 7, 8, 9, 16, 17, 33)
EXTREMES = (0.0, -0.0, 1e-30, 1e-8, 1e-3, 0.35, 1.0, 2.5, 19.0, 21.0, 87.0, 100.0, 1e10, 3e38)


def random_shape(rng):
    return [rng.choice(LENGTHS) for _ in range(rng.randint(1, 3))]


@pytest.mark.parametrize("name", [*UNARY, *OF_POSITIVES])
def test_unary(name, rng):
    for _ in range(4):
        x = random_tensor(rng, random_shape(rng))
        assert_agrees((UNARY | OF_POSITIVES)[name], x if name in UNARY else x.abs_().add_(0.1))


@pytest.mark.parametrize("name", sorted({*UNARY, *OF_POSITIVES} - {"atanh", "gelu", "gelu_tanh"}))
def test_extreme_values(name):
    if name in ("elu", "selu") and not UNARY[name](torch.full([32], -1e-9)).all():
        pytest.skip("this older PyTorch's own loses small values")
    if name == "log1p" and torch.full([32], 3e38).log1p().isinf().any():
        pytest.skip("this older PyTorch's own overflows")
    if name == "erf" and not torch.full([32], 1e-9).erf().all():
        pytest.skip("on ARM, PyTorch's own loses small values")
    x = torch.tensor([*EXTREMES, math.inf, math.nan])
    operation = (UNARY | OF_POSITIVES)[name]
    assert_agrees(operation, torch.cat([x, -x]), gradients=False, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf"])
def test_functions_are_accurate_everywhere(name):
    x = torch.logspace(-12, 1.9, 20_000)
    x, function = torch.cat([x, -x]), getattr(torch, name)
    (y,) = native.NativeBackend("a test", strict=True).compile(lambda x: (function(x),))(x)
    # In float32, PyTorch's own is not this accurate on every CPU.
    torch.testing.assert_close(y, function(x.double()).float(), rtol=1e-6, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", BINARY)
def test_broadcasting(name, rng):
    for _ in range(8):
        shape = random_shape(rng)
        shapes = [[rng.choice((n, n, 1)) for n in shape[rng.randint(0, 1) :]] for _ in range(2)]
        assert_agrees(BINARY[name], *(random_tensor(rng, each) for each in shapes))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("name", LOSSES)
def test_losses(name, reduction, rng):
    shape = random_shape(rng)
    operands = random_tensor(rng, shape), random_tensor(rng, shape)
    assert_agrees(lambda x, y: LOSSES[name](x, y, reduction=reduction), *operands)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("weight", [None, torch.linspace(0.5, 2, 5)])
def test_cross_entropy(weight, reduction, rng):
    loss = torch.nn.CrossEntropyLoss(weight, reduction=reduction)
    assert_agrees(loss, random_tensor(rng, [4, 5]), torch.tensor([4, 0, loss.ignore_index, 4]))


@pytest.mark.parametrize("name", ALONG_AN_AXIS)
def test_along_an_axis(name, rng):
    for _ in range(8):
        x = random_tensor(rng, random_shape(rng))
        dim = rng.randrange(-x.ndim, x.ndim)
        assert_agrees(lambda x, dim=dim: ALONG_AN_AXIS[name](x, dim), x)


@pytest.mark.parametrize("name", ["sum", "amax", "amin", "argmax", "max", "softmax", "logsumexp"])
@pytest.mark.parametrize("dim", [0, 1])
def test_reductions_of_ties_and_non_finite_values(name, dim, rng):
    x = torch.randint(-2, 3, (19, 21)).float()
    x[3, 4], x[5, 20], x[7, 0], x[9] = math.nan, math.inf, -math.inf, -math.inf
    assert_agrees(lambda x: ALONG_AN_AXIS[name](x, dim), x, gradients=False)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm"])
@pytest.mark.parametrize("columns", [32, 51, 101, 5000])
def test_rows_that_are_long_enough_for_the_fused_kernels(name, columns, rng):
    x = random_tensor(rng, [2, 5, columns])
    assert_agrees(lambda x: ALONG_AN_AXIS[name](3 * x + 10, -1), x)
    x[0, 0, 7], x[0, 1, -1], x[0, 2, :9], x[0, 3] = math.nan, math.inf, -math.inf, -math.inf
    assert_agrees(lambda x: ALONG_AN_AXIS[name](x, -1), x, gradients=False)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [[9, 1], [7, 3], [300, 37], [64, 128], [4, 5, 3], [3, 17, 6, 7]])
def test_batch_norm(shape, training, rng):
    mean, variance = torch.randn(shape[1]), torch.rand(shape[1]) + 0.5

    def normalize(x, weight, bias):
        statistics = mean.clone(), variance.clone()
        y = F.batch_norm(x + 5, *statistics, weight, bias, training, momentum=0.3)
        return y.clamp(min=-5), F.batch_norm(x, None, None, training=True), *statistics

    assert_agrees(
        normalize, *(random_tensor(rng, each) for each in (shape, shape[1:2], shape[1:2]))
    )


@pytest.mark.parametrize("name", INDEXED)
def test_indexing(name, rng):
    for _ in range(8):
        x = random_tensor(rng, random_shape(rng))
        dim = rng.randrange(x.ndim)
        index = torch.randint(x.shape[dim], (rng.choice(LENGTHS),))
        assert_agrees(lambda x, index, dim=dim: INDEXED[name](x, dim, index), x, index)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_are_exact(name, rng):
    for bound in (10, 2**30, 2**30):
        a, b = torch.randint(-bound, bound, (2, *random_shape(rng)))
        assert_agrees(INTEGERS[name], a, b, gradients=False, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(12))
def test_products(seed, rng):
    for _ in range(8):
        rows, depth, columns = (rng.choice((*LENGTHS, 4, 6, 13, 64, 130, 300)) for _ in range(3))
        bias = rng.choice([[columns], [rows, 1], [rows, columns], []])
        operands = [random_tensor(rng, shape) for shape in (bias, [rows, depth], [depth, columns])]
        assert_agrees(lambda c, a, b: (torch.addmm(c, a, b), a @ b + c, a @ b[:, 0]), *operands)
        operands[1][0, 0] = math.nan
        assert_agrees(lambda c, a, b: (a @ b + c).relu(), *operands, gradients=False, atol=1e-4)


def test_stacks_of_products(rng):
    for _ in range(8):
        count, rows, depth, columns = (rng.choice(LENGTHS[:8]) for _ in range(4))
        shapes = [count, 1, columns], [count, rows, depth], [count, depth, columns]
        operands = [random_tensor(rng, shape) for shape in shapes]
        assert_agrees(lambda c, a, b: (torch.baddbmm(c, a, b), a @ b, a @ b[0]), *operands)


def test_layer_norm_with_weights(rng):
    operands = [random_tensor(rng, shape) for shape in ([7, 3, 19], [19], [19])]
    assert_agrees(lambda x, weight, bias: F.layer_norm(x, [19], weight, bias), *operands)


def test_weights_that_change_between_many_uses(rng):
    def unrolled(x, weight):
        weight = weight.clone()
        for step in range(12):
            x = (x @ weight.t()).tanh()
            if step == 6:
                weight.neg_()
        return x

    assert_agrees(unrolled, torch.randn(7, 20), torch.randn(20, 20) / 4, gradients=False)


def test_tanh_saturates_exactly():
    x = torch.cat([torch.linspace(5, 10, 10_000), torch.tensor([30, math.inf])])
    (y,) = native.NativeBackend("a test", strict=True).compile(lambda x: (x.tanh(),))(x)
    assert y.max() == y[-2] == y[-1] == 1


def test_long_sums_stay_accurate(rng):
    assert_agrees(
        lambda x: (x.sum(0), x.amax(0)), torch.rand(5000, 150), gradients=False, rtol=1e-6
    )
    assert_agrees(torch.sum, torch.rand(1_000_003) + 1, gradients=False, rtol=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_with_aliases_and_writes(seed, rng):
    """What the passes must not be fooled by: results read twice, overlaps, writes in between."""
    n = rng.choice((3, 8, 11))

    def padded_row(a, b):
        return torch.ops.aten.select_backward(a[0], [n, n], 0, 1) + b

    moves = [
        *(torch.add, torch.sub, torch.mul, torch.minimum, torch.maximum, padded_row, padded_row),
        lambda a, b: (a @ b).tanh(),
        lambda a, b: a @ b / n + a,
        lambda a, b: (a @ b).t() + b,
        lambda a, b: a.t(),
        lambda a, b: a.clone(),
        lambda a, b: a.contiguous(),
        lambda a, b: a.abs().sqrt(),
        lambda a, b: torch.cat([a, b])[1 : n + 1],
        lambda a, b: torch.cat([a, b], 1)[:, 2 : n + 2],
        lambda a, b: torch.stack([a, a, b]).mean(0),
        lambda a, b: a.add_(b.clone()),
        lambda a, b: a.copy_(b * 0.5),
        lambda a, b: a.copy_(a.t() + 1),
        lambda a, b: a.lerp_(b * b, 0.1),
        lambda a, b: (a[1:].copy_(b[:-1].clone()), a)[1],
        lambda a, b: (a[:, 0].zero_(), b)[1],
    ]
    plan = [(rng.choice(moves), rng.randint(1, 3), rng.randint(1, 3)) for _ in range(14)]
    start = torch.rand(3, n, n)

    def make_function(state):
        def function():
            values = list(state)
            for move, left, right in plan:
                values.append(move(values[-left], values[-right]))
            return values[-1], values[-4]

        return function

    actual, expected = ([part.clone() for part in start] for _ in range(2))
    outputs = native.NativeBackend("a test", strict=True).compile(make_function(actual))()
    for a, b in zip([*outputs, *actual], [*make_function(expected)(), *expected], strict=True):
        torch.testing.assert_close(a, b, rtol=1e-3, atol=1e-3 * max(1, float(b.abs().max())))
