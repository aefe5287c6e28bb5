import numpy as np
import pytest
import torch

from rltool.preprocessors import BoundingRewardScaler, RewardScaler, RunningStandardScaler


@pytest.mark.parametrize("seed", range(5))
def test_statistics_do_not_depend_on_the_batches(seed):
    random = np.random.default_rng(seed)
    values = random.normal([1000, -3], [0.1, 50], (200, 2)).astype(np.float32)
    scaler = RunningStandardScaler(2)
    for batch in np.split(values, np.sort(random.integers(200, size=6))):
        scaler.update(torch.tensor(batch))
    np.testing.assert_allclose(scaler.mean, values.astype(float).mean(0), rtol=1e-6)
    np.testing.assert_allclose(scaler.scale, values.astype(float).std(0), rtol=1e-5)


def test_it_scales_clips_and_inverts_without_moving():
    scaler = RunningStandardScaler(1)
    scaler.update(torch.tensor([[8.0], [12.0]]))
    for _ in range(2):
        assert scaler(torch.tensor([[13.0], [1000.0]])).tolist() == [[1.5], [5]]
    assert scaler.inverse(torch.tensor([[1.5]])).item() == 13


def test_one_row_gives_no_nan():
    scaler = RunningStandardScaler(2)
    scaler.update(torch.tensor([[1000.0, 0.0]]))
    assert scaler(torch.tensor([[1000.0, 1.0]])).tolist() == [[0, 5]]


@pytest.mark.parametrize("parts", [[5], [2, 3], [1, 1, 3]])
def test_the_running_return_starts_again_after_an_end(parts):
    scaler = RewardScaler(1, gamma=0.5)
    rewards = torch.tensor([[2.0], [2.0], [9.0], [2.0], [2.0]])
    ended, valid = torch.tensor([[0], [1], [1], [0], [0]]) > 0, rewards != 9
    for block in zip(*(each.split(parts) for each in (rewards, ended, valid)), strict=True):
        scaler.update(*block)
    assert scaler.scale.item() == pytest.approx(2.549510)  # of the returns 2, 3, 2 and 3


@pytest.mark.parametrize(
    ("rewards", "scale"), [([3, -3, 3, -3], 3), ([8, 8, 8, 8], 2), ([0] * 99 + [-40], 10), ([0], 1)]
)
def test_a_bounded_scale_is_the_deviation_unless_a_return_would_be_too_large(rewards, scale):
    scaler, rewards = BoundingRewardScaler(1, gamma=0), torch.tensor(rewards)[:, None].float()
    for block in rewards.split(3):
        scaler.update(block, block > 99, block < 99)
    assert scaler.scale.item() == pytest.approx(scale)


@pytest.mark.parametrize("kind", [RewardScaler, BoundingRewardScaler])
def test_vanishing_rewards_leave_a_scale_that_later_ones_survive(kind):
    scaler, never = kind(1, 0.9), torch.zeros(4, 1, dtype=torch.bool)
    scaler.update(torch.full((4, 1), 1e-30), never, ~never)
    assert scaler(torch.tensor([0.0, 1.0])).square().isfinite().all()
