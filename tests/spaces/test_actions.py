import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout
from tests.envs.fakes import assert_belongs
from tests.spaces.random_spaces import CONTINUOUS, DISCRETE, random_space


def codec_of(space):
    return ActionCodec(Layout.of(space, "action"))


def extreme_and_random_actions(codec, seed):
    rng = np.random.default_rng(seed)
    parts = []
    if not codec.discrete:
        ends = np.outer([-50, -1, 1, 50], np.ones(codec.amounts.size))
        parts.append(np.vstack([ends, rng.uniform(-1, 1, (2, codec.amounts.size))]))
    if not codec.continuous:
        counts = np.array(codec.counts)
        parts.append(
            np.vstack([0 * counts, counts - 1, rng.integers(counts, size=(4, len(counts)))])
        )
    return np.vstack([np.hstack(parts).astype(codec.dtype), codec.random(rng, 2)])


@pytest.mark.parametrize(
    "kinds", [CONTINUOUS, DISCRETE, CONTINUOUS + DISCRETE], ids=["continuous", "discrete", "mixed"]
)
def test_any_decoded_action_belongs_to_its_space(kinds):
    for seed in range(150):
        space = random_space(seed, kinds)
        codec = codec_of(space)
        actions = extreme_and_random_actions(codec, seed)
        for action in codec.decode_rows(actions):
            assert_belongs(action, space)
        tensors = codec.decode(torch.from_numpy(actions))
        for array, tensor in zip(codec.decode(actions), tensors, strict=True):
            np.testing.assert_allclose(tensor.numpy(), array, atol=1e-4)
            assert (tensor.shape, tensor.numpy().dtype) == (array.shape, array.dtype)
            assert not np.shares_memory(array, actions)


@pytest.mark.parametrize(
    ("space", "actions", "decoded"),
    [
        (spaces.Discrete(3, start=-1), [[0], [1], [2]], [-1, 0, 1]),
        (spaces.MultiDiscrete([[2, 3]], start=[[10, -1]]), [[1, 0]], [[[11, -1]]]),
        (
            spaces.Box(np.float32([0, -100]), np.float32([1, 300])),
            [[-1, -1], [0, 0], [1, 0.5], [2, -2]],
            [[0, -100], [0.5, 100], [1, 200], [1, -100]],
        ),
        (spaces.Box(0, 2, (), np.int64), [[-0.4], [-0.3], [0.3], [0.4]], [0, 1, 1, 2]),
        (spaces.Box(0, np.inf, ()), [[-3], [40]], [0, 40]),
        (spaces.Box(-3.4e38, 3.4e38, ()), [[-3], [0.5]], [-3, 0.5]),
    ],
)
def test_actions_are_shifted_and_stretched(space, actions, decoded):
    codec = codec_of(space)
    assert codec.decode_batch(np.array(actions, codec.dtype)).tolist() == decoded


def test_infinite_and_huge_bounds_are_listed():
    parts = {
        "bounded": spaces.Box(-1e6, 1e6),
        "finfo": spaces.Box(-1, np.finfo(np.float32).max),
        "half": spaces.Box(-65504, 0, dtype=np.float16),
        "infinite": spaces.Box(np.float32([0, -np.inf]), np.float32([1, 1])),
        "mujoco": spaces.Box(-1e10, 1e10),
    }
    codec = codec_of(spaces.Dict(parts))
    assert codec.unbounded == [f'action["{key}"]' for key in list(parts)[1:]]
    bounded = codec.with_bounds(-3, 5)
    assert bounded.unbounded == codec_of(spaces.Discrete(2)).unbounded == []
    lows = bounded.decode(np.full((1, 6), -1, np.float32))
    assert [low.tolist() for low in lows] == [[[-1e6]], [[-1]], [[-3]], [[0, -3]], [[-3]]]


@pytest.mark.parametrize("bounds", [(-1, 1), (0, 1e30)])
def test_supplied_bounds_must_leave_a_finite_range(bounds):
    with pytest.raises(UsageError, match="leaves action no finite range"):
        codec_of(spaces.Box(2, np.inf)).with_bounds(*bounds)


def test_too_many_choices_are_refused():
    with pytest.raises(UsageError, match="1,000,000,000 values to choose among"):
        codec_of(spaces.Discrete(10**9))


PAIR = spaces.MultiDiscrete([2, 3])
NESTED = spaces.Tuple([spaces.Dict(b=spaces.Discrete(3), a=spaces.Discrete(1)), spaces.Discrete(2)])


@pytest.mark.parametrize(
    ("space", "mask", "parsed"),
    [
        (spaces.Discrete(3), [1, 0, 1], [[1, 0, 1]] * 2),
        (spaces.Discrete(2), [[1, 0], [0, 1]], [[1, 0], [0, 1]]),
        (spaces.Discrete(2), torch.tensor([[1.0, 0], [0, 1]]), [[1, 0], [0, 1]]),
        (PAIR, (np.int8([0, 1]), np.int8([1, 1, 0])), [[0, 1, 1, 1, 0]] * 2),
        (PAIR, [([0, 1], [1, 1, 0]), ([1, 0], [0, 0, 1])], [[0, 1, 1, 1, 0], [1, 0, 0, 0, 1]]),
        (PAIR, (np.eye(2), np.eye(3)[:2]), [[1, 0, 1, 0, 0], [0, 1, 0, 1, 0]]),
        (spaces.MultiDiscrete([[2], [1]]), (([0, 1],), ([1],)), [[0, 1, 1]] * 2),
        (spaces.MultiBinary(2), [1, 0, 1, 1], [[1, 0, 1, 1]] * 2),
        (spaces.MultiBinary(2), np.array([[1, 0], [1, 1]]), [[1, 0, 1, 1]] * 2),
        (NESTED, ({"b": [0, 0, 1], "a": [1]}, [1, 0]), [[1, 0, 0, 1, 1, 0]] * 2),
    ],
)
def test_every_form_of_mask_becomes_flat_rows(space, mask, parsed):
    result = codec_of(space).parse_mask(mask, 2)
    assert (result.tolist(), result.dtype) == (parsed, bool)


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (PAIR, [1, 1, 1, 1], r"has shape \(4,\), but MultiDiscrete\(\[2, 3\]\) calls for \(5,\)"),
        (PAIR, ([1, 1, 1], [1, 1]), r"has parts of shapes \(3,\), \(2,\)"),
        (PAIR, [1, 1, 0, 0, 0], "mask allows no action"),
        (PAIR, [[1, 1, 1, 1, 1], [0, 0, 1, 1, 1]], "of row 1 allows no action"),
        (PAIR, np.ones((3, 5)), "3 action masks for 2"),
        (PAIR, {"a": [1, 1]}, r"has the keys \['a'\]"),
        (PAIR, [1, [1, 1]], "mixes numbers and arrays"),
        (spaces.Discrete(4), [[1, 1], [1, 1]], "has parts of shapes"),
        (spaces.Discrete(3), [0, 1, 2], "must hold only True or 1"),
        (spaces.Discrete(1), "yes", "must hold only True or 1"),
        (spaces.MultiBinary(3), [1, 1, 1], r"calls for \(6,\)"),
        (spaces.Box(0, 1), [1], "needs discrete actions"),
    ],
)
def test_a_wrong_mask_is_explained(space, mask, message):
    with pytest.raises(UsageError, match=message):
        codec_of(space).parse_mask(mask, 2)
