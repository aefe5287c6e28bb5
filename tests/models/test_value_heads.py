import pytest
import torch

from rltool.models.value_heads import CategoricalValues, QuantileValues

ATOMS = CategoricalValues(3, -1, 1)


def projected(masses, reward, discount):
    logits = torch.tensor([masses], dtype=torch.float32).log()
    return ATOMS.target(logits, torch.tensor([reward]), torch.tensor([discount])).exp()[0].tolist()


@pytest.mark.parametrize(
    ("masses", "reward", "discount", "expected"),
    [
        ([0, 1, 0], 0.0, 1.0, [0, 1, 0]),
        ([0.2, 0.3, 0.5], 0.0, 1.0, [0.2, 0.3, 0.5]),
        ([0, 1, 0], 0.5, 1.0, [0, 0.5, 0.5]),
        ([0.2, 0.3, 0.5], 7.0, 1.0, [0, 0, 1]),
        ([0.2, 0.3, 0.5], -7.0, 1.0, [1, 0, 0]),
        ([0.2, 0.3, 0.5], -0.25, 0.0, [0.25, 0.75, 0]),
        ([0.5, 0, 0.5], 0.0, 0.5, [0.25, 0.5, 0.25]),
    ],
)
def test_a_categorical_target_lands_on_the_nearest_atoms(masses, reward, discount, expected):
    assert projected(masses, reward, discount) == pytest.approx(expected, abs=1e-6)


def test_a_categorical_target_loses_no_mass():
    torch.manual_seed(0)
    head = CategoricalValues(51, -5, 5)
    target = head.target(torch.randn(500, 51), 4 * torch.randn(500), torch.rand(500).round())
    assert target.exp().sum(-1).tolist() == pytest.approx([1] * 500, abs=1e-5)


def test_the_lowest_critic_is_chosen_by_its_mean_and_taken_whole():
    outputs = torch.tensor([[[0.0, 10.0], [1.0, 1.0]], [[4.0, 4.0], [-3.0, 9.0]]])
    assert QuantileValues(2).least(outputs).tolist() == [[4, 4], [1, 1]]


def test_quantiles_settle_on_those_of_the_targets():
    outputs = torch.zeros(1, 1, 4, requires_grad=True)
    target = torch.linspace(0, 800, 801)[None]
    optimizer = torch.optim.Adam([outputs], lr=5)
    for _ in range(500):
        optimizer.zero_grad()
        QuantileValues(4).losses(outputs, target).sum().backward()
        optimizer.step()
    assert outputs.flatten().tolist() == pytest.approx([100, 300, 500, 700], abs=2)
