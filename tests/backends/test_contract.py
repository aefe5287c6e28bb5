"""What callers may rely on, whichever backend runs."""

import copy

import numpy as np
import pytest
import torch

from rltool.backends import make_backend
from rltool.errors import UsageError

CPU = torch.device("cpu")


@pytest.fixture(params=["eager", "native"])
def backend(request):
    return make_backend(request.param, CPU)


class Accumulator:
    def __init__(self, backend):
        self.total, self.rate = torch.zeros(3), torch.tensor(1.0)
        self.step = backend.compile(self.add)

    def add(self, x):
        self.total += self.rate * x
        return (self.total,)


def test_outputs_are_of_the_first_arguments_kind(backend):
    step = backend.compile(lambda a, b: (a + b,))
    array, tensor = np.ones(2, np.float32), torch.ones(2, requires_grad=True)
    for first, second in [(array, tensor), (tensor, array), (array, array), (tensor, tensor)]:
        for (result,) in (step(first, second), step.scan(first[None], second[None])):
            assert type(result) is type(first)
            assert not getattr(result, "requires_grad", False)
            assert result.reshape(-1).tolist() == [2, 2]


def test_a_dict_keeps_its_names_and_order(backend):
    step = backend.compile(lambda x: {"sum": x.sum(), "twice": 2 * x})
    step(torch.ones(2)).clear()
    assert list(step(torch.ones(2))) == list(step.scan(torch.ones(3, 2))) == ["sum", "twice"]


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_, np.uint8])
def test_each_dtype_passes_through(backend, dtype):
    step, x = backend.compile(lambda x: (x, x.float())), np.array([[0, 1, 200]] * 2).astype(dtype)
    for same, floats in (step(x), step.scan(x)):
        np.testing.assert_array_equal(same, x, strict=True)
        np.testing.assert_array_equal(floats, x.astype(np.float32), strict=True)


def test_arguments_may_be_strided_or_read_only(backend):
    step = backend.compile(lambda x: (x * 2,))
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    for view in (x.T, x[::-1, ::2], np.broadcast_to(x[0], (4, 6)), torch.from_numpy(x).t()):
        np.testing.assert_array_equal(step(view)[0], view * 2)
        np.testing.assert_array_equal(step.scan(view)[0], view * 2)


def test_each_shape_and_dtype_gets_its_own_capture(backend):
    step = backend.compile(lambda *xs: (sum(x.sum() for x in xs),))
    for _ in range(2):
        assert step(torch.ones(3))[0] == 3
        assert step(torch.ones(1))[0] == 1
        assert step(torch.ones(0, 2).sum(0))[0] == 0
        assert step(torch.ones(3), torch.ones(2))[0] == 5
        assert step(torch.ones(3, dtype=torch.int64))[0].dtype == torch.int64


def test_the_first_call_updates_state_once(backend):
    accumulator = Accumulator(backend)
    accumulator.step(torch.ones(3))
    assert accumulator.total.tolist() == [1, 1, 1]


def test_state_changed_between_calls_is_seen(backend):
    accumulator = Accumulator(backend)
    accumulator.step(torch.ones(3))
    accumulator.rate.fill_(10)
    accumulator.total[0] = -10
    assert accumulator.step(torch.ones(3))[0].tolist() == [0, 11, 11]


def test_state_that_moves_in_memory_is_followed(backend):
    accumulator = Accumulator(backend)
    accumulator.step(torch.ones(3))
    accumulator.total.share_memory_()
    accumulator.step(torch.ones(3))
    accumulator.rate.data = torch.tensor(5.0)
    accumulator.step.scan(torch.ones(2, 3))
    assert accumulator.total.tolist() == [12, 12, 12]


def test_a_numpy_array_can_be_state(backend):
    offset = np.zeros(2, np.float32)
    step = backend.compile(lambda x: (x + torch.from_numpy(offset),))
    step(torch.ones(2))
    offset += 1
    assert step(torch.ones(2))[0].tolist() == [2, 2]


def test_a_tensor_made_inside_starts_afresh_each_call(backend):
    step = backend.compile(lambda x: (torch.tensor([1.0, 2.0]).add_(x),))
    assert step.scan(torch.ones(3, 2))[0].tolist() == [[2, 3]] * 3


def test_a_deep_copy_has_its_own_state(backend):
    original = Accumulator(backend)
    original.step(torch.ones(3))
    twin = copy.deepcopy(original)
    twin.step(torch.ones(3))
    assert (original.total[0], twin.total[0]) == (1, 2)


@pytest.mark.parametrize("length", [1, 4])
def test_scan_runs_in_order_and_returns_fresh_arrays(backend, length):
    step, ones = Accumulator(backend).step, np.ones((length, 3), np.float32)
    (first,), (second,) = step.scan(ones), step.scan(ones)
    np.testing.assert_array_equal(first, ones.cumsum(0))
    np.testing.assert_array_equal(second, length + ones.cumsum(0))


@pytest.mark.parametrize("lengths", [(2, 3), (0, 0)])
def test_scan_needs_one_length(backend, lengths):
    with pytest.raises(ValueError, match="leading axis"):
        backend.compile(lambda a, b: (a + b,)).scan(*map(torch.ones, lengths))


def test_an_output_can_be_the_next_argument(backend):
    step, pair = backend.compile(lambda a, b: (b + 0, a + b)), (torch.zeros(1), torch.ones(1))
    for _ in range(10):
        pair = step(*pair)
    assert pair[0] == 55


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_a_history_of_frames(backend, dtype):
    history = torch.zeros(2, 3, 5, dtype=dtype)

    def push(frame, first):
        kept = history[:, 1:] * ~first[:, None, None]
        history.copy_(torch.cat([kept, frame[:, None]], 1))
        return (history[:, :, 0] / 1,)

    step = backend.compile(push)
    for value, first in [(7, True), (255, False), (9, True)]:
        (seen,) = step(torch.full((2, 5), value, dtype=dtype), torch.tensor([False, first]))
    assert seen.tolist() == [[7, 255, 9], [0, 0, 9]]


@pytest.mark.parametrize("bad", [-4, 3, 2**40])
@pytest.mark.parametrize(
    "pick",
    [
        lambda x, i: x.gather(0, i),
        lambda x, i: x.index_select(0, i),
        lambda x, i: x[i],
        lambda x, i: x.scatter(0, i, 1.0),
    ],
)
def test_an_index_out_of_range_raises(backend, pick, bad):
    step, x = backend.compile(lambda x, i: (pick(x, i),)), torch.ones(3)
    step(x, torch.tensor([2]))
    with pytest.raises((IndexError, RuntimeError)):
        step(x, torch.tensor([bad]))
    with pytest.raises((IndexError, RuntimeError)):
        step.scan(x.expand(2, 3), torch.tensor([[0], [bad]]))


def test_the_functions_own_error_comes_through(backend):
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        backend.compile(lambda x: (x @ x,))(torch.ones(2, 3))


def test_inference_mode_around_the_first_call(backend):
    layer = torch.nn.Linear(3, 2)
    step, x = backend.compile(lambda x: (layer(x.t()).t().reshape(-1),)), torch.rand(3, 4)
    with torch.inference_mode():
        step(torch.zeros(3, 4))
    torch.testing.assert_close(step(x)[0], layer(x.t()).t().reshape(-1))


def test_the_callers_arithmetic_keeps_its_denormals(backend):
    backend.compile(lambda x: (x + 1,))(torch.ones(1))
    assert np.float32(1e-38) / np.float32(100) > 0


def test_choosing_a_backend():
    assert make_backend("auto", CPU).name == "native"
    assert make_backend("auto", torch.device("mps")).name == "eager"
    blocked = make_backend("auto", CPU, "it has convolutions")
    assert (blocked.name, blocked.reason) == ("eager", "it has convolutions")
    with pytest.raises(UsageError, match="it has convolutions"):
        make_backend("native", CPU, "it has convolutions")
    with pytest.raises(UsageError, match="Did you mean native"):
        make_backend("nativ", CPU)
