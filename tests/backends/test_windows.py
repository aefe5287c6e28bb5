"""Native convolution and pooling against eager, on seeded random geometries."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from rltool.backends.native import backend as native
from rltool.backends.threads import using_kernel_threads
from rltool.models import CNN
from tests.backends.agreement import assert_agrees, random_tensor

pytestmark = pytest.mark.usefixtures("without_the_check")

CHANNELS = (1, 2, 3, 4, 7, 8, 16, 17, 32, 40)


def random_images(rng, channels, sides):
    shape = [rng.choice((1, 2, 5, 19)), channels, *sides]
    kind = rng.choice(["any", "first", "last"])
    if kind == "last":
        return torch.randn(shape[0], *sides, channels).movedim(-1, 1)
    return random_tensor(rng, shape) if kind == "any" else torch.randn(shape)


def random_geometry(rng, axes):
    size, stride, padding, dilation = (
        [rng.choice(options) for _ in range(axes)]
        for options in [(1, 2, 3, 3, 5), (1, 1, 2, 3, 4), (0, 0, 1, 2), (1, 1, 1, 2)]
    )
    slack = 3 if axes == 3 else 12
    sides = [d * (k - 1) + 1 + rng.randint(0, slack) for k, d in zip(size, dilation, strict=True)]
    return sides, size, {"stride": stride, "padding": padding, "dilation": dilation}


@pytest.mark.parametrize("case", range(16))
@pytest.mark.parametrize("name", ["conv2d", "conv2d", "conv1d", "conv3d", "conv_transpose2d"])
def test_convolutions(name, case, rng):
    sides, size, options = random_geometry(rng, int(name[-2]))
    groups, inputs, outputs = rng.choice((1, 1, 1, 3)), rng.choice(CHANNELS), rng.choice(CHANNELS)
    shape = [outputs * groups, inputs, *size]
    if "transpose" in name:
        shape[:2] = inputs * groups, outputs
        sides = [side + 4 for side in sides]
        options["output_padding"] = [rng.randrange(stride) for stride in options["stride"]]
    operands = [random_images(rng, inputs * groups, sides), random_tensor(rng, shape)]
    operands += [torch.randn(outputs * groups)] * rng.randint(0, 1)
    after = rng.choice([torch.relu, torch.relu_, torch.positive])
    assert_agrees(lambda *x: after(getattr(F, name)(*x, groups=groups, **options)), *operands)


def test_a_convolution_by_hand():
    image = torch.arange(9.0).view(1, 1, 3, 3)
    weight = torch.tensor([[[[1.0, 0], [0, -2]]]])
    step = native.NativeBackend("a test", strict=True).compile(
        lambda x: (F.conv2d(x, weight, torch.tensor([0.5]), 2, 1),)
    )
    assert step(image)[0].tolist() == [[[[0.5, -3.5], [-11.5, -11.5]]]]


def test_long_sums_and_large_images():
    x, weight = torch.randn(3, 70, 41, 39), torch.randn(24, 70, 3, 3)
    assert_agrees(lambda x, weight: F.conv2d(x, weight, padding=1), x, weight)


@pytest.mark.parametrize("case", range(24))
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_pooling(name, case, rng):
    sides, size, options = random_geometry(rng, 2)
    options["padding"] = [rng.randint(0, k // 2) for k in size]
    options["ceil_mode"] = rng.random() < 0.5
    if name == "avg_pool2d":
        del options["dilation"]
        options["count_include_pad"] = rng.random() < 0.5
        options["divisor_override"] = rng.choice((None, None, 3))
    else:
        options["return_indices"] = rng.random() < 0.3
    x = random_images(rng, rng.choice(CHANNELS), sides)
    assert_agrees(lambda x: getattr(F, name)(x, size, **options), x.round_())  # so, with ties


@pytest.mark.parametrize("sides", [1, (2, 3)])
def test_adaptive_pooling(sides):
    assert_agrees(lambda x: F.adaptive_avg_pool2d(x, sides), torch.randn(3, 5, 8, 9))


def test_second_derivatives():
    def curvature(x, weight):
        (slope,) = torch.autograd.grad(
            F.conv2d(x, weight, None, 2, 1).tanh().sum(), x, create_graph=True
        )
        return slope

    assert_agrees(curvature, torch.randn(3, 4, 9, 8), torch.randn(8, 4, 3, 3) / 6)


def captured(function, *arguments):
    return native.NativeBackend("a test", strict=True).capture(function, arguments)


@pytest.mark.parametrize("is_channels_first", [False, True])
@pytest.mark.parametrize("sides", [(3, 2), (13, 17)])
def test_bytes_are_read_where_they_lie_with_bias_and_relu_fused(is_channels_first, sides):
    layer = torch.nn.Conv2d(3, 16, 3, 2, 1)
    raw = torch.randint(256, (5, 3, *sides) if is_channels_first else (5, *sides, 3)).byte()

    def function(raw):
        pixels = torch.stack(raw.unbind(1), -1) if is_channels_first else raw
        out = layer(pixels.to(torch.float32, copy=True).div_(255).permute(0, 3, 1, 2)).relu_()
        return out, *torch.autograd.grad(out.sum(), [*layer.parameters()])

    program = captured(function, raw)
    program.run_on([raw.numpy()])
    for actual, expected in zip(program.outputs, function(raw), strict=True):
        np.testing.assert_allclose(actual, expected.detach(), rtol=1e-5, atol=1e-5)
    readers = [x.kernel for x in program.instructions if x.inputs[0].buffer.kind == "byte"]
    assert readers == ["convolve", "convolve_for_weights"]
    assert not {"maximum", "div"} & {each.kernel for each in program.instructions}


def test_images_that_change_before_the_gradient_are_not_read_again():
    layer, images = torch.nn.Conv2d(2, 8, 2), torch.ones(1, 2, 4, 4)

    def function():
        out = layer(images / 2)
        images.add_(1)
        return torch.autograd.grad(out.sum(), layer.weight)

    program = captured(function)
    program.run_on([])
    assert (program.outputs[0] == 4.5).all()


def test_threads_change_no_bit(however_small):
    network = CNN(0, 3, [(4, 44, 44)], "light", image_norm="all", motion_frames=4)
    images = torch.rand(37, 44, 44, 4)

    def function(images):
        out = network(F.max_pool2d(images.permute(0, 3, 1, 2), 3, 1, 1))
        return out, *torch.autograd.grad(out.square().sum(), [*network.parameters()])

    results = []
    for threads in (1, 2, 3):
        with using_kernel_threads(threads):
            program = captured(function, images)
        assert program.threads == threads
        program.run_on([images.numpy()])
        results.append(b"".join(each.tobytes() for each in program.outputs))
    assert len(set(results)) == 1
