"""What cannot be captured, and the check that follows a capture."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn

from rltool.backends import make_backend
from rltool.backends.native import backend as native
from rltool.backends.native.operations import LOWERINGS
from rltool.errors import UsageError
from rltool.optim import Adam

CPU = torch.device("cpu")

UNCAPTURABLE = {
    "sort": (lambda x: x.sort().values, "aten.sort"),
    "random": (torch.rand_like, "aten.rand_like"),
    "item": (lambda x: x * x.sum().item(), "back into Python"),
    "branch": (lambda x: x if x.sum() > 0 else -x, "back into Python"),
    "tolist": (lambda x: x * x.tolist()[0], "back into Python"),
    "numpy": (lambda x: torch.from_numpy(np.sin(x.numpy())), "back into Python"),
    "mask": (lambda x: x[x > 1], "mask"),
    "float64": (lambda x: x.double().exp().float(), "float64"),
    "argument": (lambda x: x.mul_(1), "arguments in place"),
    "out": (lambda x: torch.add(x, x, out=torch.empty_like(x)), "out="),
}


def counting(operation):
    calls = torch.zeros(())
    return calls, lambda x: (calls.add_(1), operation(x))


@pytest.mark.parametrize("name", UNCAPTURABLE)
def test_auto_falls_back_with_one_line(name, caplog):
    (operation, cause), x = UNCAPTURABLE[name], torch.tensor([3.0, 1.0, 2.0])
    backend = make_backend("auto", CPU)
    calls, function = counting(operation)
    step = backend.compile(function)
    torch.manual_seed(0)
    actual = step(x)[1]
    torch.manual_seed(0)
    torch.testing.assert_close(actual, operation(x))
    step.scan(x.repeat(2, 2))
    assert calls == 3
    assert backend.name == "eager"
    assert cause in backend.reason
    (line,) = [record.message for record in caplog.records if record.name == "rltool"]
    assert cause in line and "\n" not in line


@pytest.mark.parametrize("name", UNCAPTURABLE)
def test_native_by_name_refuses_and_leaves_the_state(name):
    operation, cause = UNCAPTURABLE[name]
    calls, function = counting(operation)
    with pytest.raises(UsageError, match=cause):
        make_backend("native", CPU).compile(function)(torch.tensor([3.0, 1.0, 2.0]))
    assert calls == 0


def test_other_functions_stay_native():
    backend = make_backend("auto", CPU)
    backend.compile(lambda x: (x + 1,))(torch.ones(2))
    backend.compile(lambda x: (x.sort().values,))(torch.ones(2))
    assert backend.name == "native+eager"


def test_kernels_that_do_not_build_are_no_obstacle(monkeypatch):
    monkeypatch.setattr(native, "_load_once", lambda: ImportError("Numba needs NumPy 2.2"))
    backend = make_backend("auto", CPU)
    assert backend.compile(lambda x: (x + 1,))(torch.ones(1))[0] == 2
    assert (backend.name, "Numba needs" in backend.reason) == ("eager", True)


@pytest.mark.parametrize(
    ("asked", "has_units", "width", "runs"),
    [
        ("auto", False, 300, "native"),
        ("auto", True, 64, "native"),
        ("auto", True, 300, "eager"),
        ("native", True, 300, "native"),
    ],
)
def test_large_products_are_left_to_apples_matrix_units(monkeypatch, asked, has_units, width, runs):
    monkeypatch.setattr(native, "_HAS_MATRIX_UNITS", has_units)
    backend = make_backend(asked, CPU)
    backend.compile(lambda x: (x @ x,))(torch.ones(width, width))
    assert backend.name == runs


def test_python_side_state_is_noticed():
    counter = itertools.count()
    with pytest.raises(UsageError, match="other than tensors"):
        make_backend("native", CPU).compile(lambda x: (x + next(counter),))(torch.ones(2))


def test_a_wrong_gradient_is_noticed(monkeypatch):
    """Adam's first step hides a gradient's size, so only its moments show this."""
    monkeypatch.setitem(LOWERINGS, "tanh_backward", lambda grad, y: grad * (1 - y * y) * 1.01)
    torch.manual_seed(0)
    layer = nn.Linear(4, 4)
    optimizer = Adam(layer.parameters(), 1e-3)

    def learn(x):
        optimizer.minimize(layer(x).tanh().sum())
        return ()

    with pytest.raises(UsageError, match="other results"):
        make_backend("native", CPU).compile(learn)(torch.randn(8, 4))


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("seed", range(6))
def test_near_ties_and_kinks_raise_no_alarm(seed, rows):
    """Sums of the same terms in other orders differ only in their rounding."""
    torch.manual_seed(seed)
    terms = torch.randn(50)
    weight = torch.stack([terms[torch.randperm(50)] for _ in range(4)])

    def decide(x):
        sums = x @ weight.t()
        return sums.argmax(-1), sums[:, 0] > sums[:, 1], (sums - sums.roll(1, -1)).relu().sign()

    make_backend("native", CPU).compile(decide)(torch.randn(rows, 1).expand(rows, 50))


@pytest.mark.parametrize("seed", range(6))
def test_adams_first_step_on_rounding_errors_raises_no_alarm(seed):
    """A shift of all logits changes nothing, so its gradient is zero but for rounding."""
    torch.manual_seed(seed)
    shift, logits = nn.Parameter(torch.zeros(())), torch.randn(30, 7)
    optimizer = Adam([shift], 0.1, epsilon=1e-8)

    def learn(weights):
        optimizer.minimize(((logits + shift).log_softmax(-1) * weights).sum())
        return ()

    make_backend("native", CPU).compile(learn)(torch.randn(30, 7))
