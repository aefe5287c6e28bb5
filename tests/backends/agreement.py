"""Comparing an operation and its gradients, natively and in PyTorch."""

import numpy as np
import torch

from rltool.backends.native import backend as native


def random_tensor(rng, shape):
    """Its axes lie in any order, and some have gaps."""
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice((1, 1, 1, 2)) for _ in shape]
    whole = torch.randn([shape[dim] * steps[dim] + rng.randint(0, 1) for dim in order])
    whole = whole.permute(np.argsort(order).tolist())
    return whole[tuple(slice(0, n * step, step) for n, step in zip(shape, steps, strict=True))]


def assert_agrees(operation, *state, gradients=True, rtol=2e-5, atol=2e-5):
    """The operands are state, not arguments, so that kernels meet their strides."""

    def function():
        leaves = [x.detach().requires_grad_(gradients and x.is_floating_point()) for x in state]
        results = operation(*leaves)
        results = [results] if isinstance(results, torch.Tensor) else list(results)
        if smooth := [y for y in results if y.requires_grad]:
            weights = [torch.linspace(-1, 2, y.numel()).view(y.shape) for y in smooth]
            wanted = [x for x in leaves if x.requires_grad]
            results += torch.autograd.grad(smooth, wanted, weights, materialize_grads=True)
        return tuple(results)

    step = native.NativeBackend("a test", strict=True).compile(function)
    step()
    for x in state:
        if gradients and x.is_floating_point():
            x.mul_(0.9)
    for actual, expected in zip(step(), function(), strict=True):
        scale = max(1, float(expected.detach().float().abs().max())) if gradients else 1
        torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol * scale, equal_nan=True)
