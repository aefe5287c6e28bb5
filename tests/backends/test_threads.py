"""Several threads give the results of one, to the bit."""

import multiprocessing
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from gymnasium import spaces

from rltool.backends import make_backend
from rltool.backends.native import encoding, program, splitting
from rltool.backends.threads import using_kernel_threads
from rltool.rollouts import collect_rollouts
from tests.agents.kit import small_agent, weights
from tests.backends.cases import ALONG_AN_AXIS, BINARY, INDEXED, UNARY
from tests.backends.test_operations import random_tensor
from tests.envs.fakes import Echo

pytestmark = pytest.mark.skipif(not program.CAN_SHARE, reason="kernels have one thread here")
LENGTHS = (1, 3, 16, 17, 40, 65, 130, 300)


@pytest.fixture
def cut(monkeypatch):
    """The kernels of the instructions that were cut."""
    kernels = []

    def noted(instruction, threads):
        pieces = splitting.pieces_of(instruction, threads)
        kernels.extend([instruction.kernel] * (len(pieces) > 1))
        return pieces

    monkeypatch.setattr(encoding, "pieces_of", noted)
    return kernels


def compiled(function, threads):
    with using_kernel_threads(threads):
        step = make_backend("native", torch.device("cpu")).compile(function)
        step()
    return step


@pytest.mark.parametrize("seed", range(25))
def test_random_programs(seed, cut, however_small):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rows, depth, columns = (rng.choice(LENGTHS) for _ in range(3))
    shapes = [rows, depth], [depth, columns], [columns], [2, rows, columns]
    state = [random_tensor(rng, shape).requires_grad_() for shape in shapes]
    unary, binary, along, indexed = (
        rng.choice(list(each.values())) for each in (UNARY, BINARY, ALONG_AN_AXIS, INDEXED)
    )
    index = torch.randint(rows, (70,))

    def function():
        a, b, bias, stack = state
        x = binary(unary(torch.addmm(bias, a, b)), stack)
        reduced = along(x[:, :, :40], 1)
        results = [reduced] if isinstance(reduced, torch.Tensor) else list(reduced)
        results += [*indexed(x[0], 0, index), x.sum(-1), x.sum(1)]
        return *results, *torch.autograd.grad(x.sum(), state, materialize_grads=True)

    expected = compiled(function, 1)()
    assert not cut
    actual = compiled(function, rng.choice((2, 3, 5)))()
    assert cut
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("width", "is_cut"), [(32, False), (256, True)])
def test_an_agent_learns_the_same_and_only_a_large_one_shares(width, is_cut, cut):
    results = []
    for threads in (1, 2):
        env = Echo(action_space=spaces.Box(-1, 1, (1,)))
        options = {"model": {"hidden": [width, width]}, "batch_size": 256, "backend": "native"}
        with using_kernel_threads(threads):
            agent = small_agent("SAC", env, **options)
            collect_rollouts(agent, env, 36)
            agent.learn()
        results.append(weights(agent))
    assert torch.equal(*results)
    assert ("multiply_tiles" in cut) == is_cut


def product_of_ones():
    x = torch.ones(64, 64)
    return compiled(lambda: ((x @ x + 1) @ x,), 3)


def always_right(step):
    return all(step()[0].unique().tolist() == [65 * 64] for _ in range(300))


def test_several_callers_share_the_helpers(however_small):
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(always_right, [product_of_ones() for _ in range(3)]))


def test_a_forked_process_does_without_the_helpers_that_it_left_behind(however_small):
    step = product_of_ones()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: exit(not always_right(step)), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_helpers_flush_denormals_too(however_small):
    x = torch.full((4096,), 1e-30)
    step = compiled(lambda: (x * 1e-10,), 2)
    assert not any(step()[0].any() for _ in range(300))
