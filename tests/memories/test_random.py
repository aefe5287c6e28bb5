import numpy as np
import pytest
import torch

from rltool.errors import UsageError
from rltool.memories import RandomMemory
from tests.memories.reference import add, assert_same, declare, distinct, played, sample


@pytest.mark.parametrize("earlier_steps", [0, 3, 4, 9])
def test_window_bootstraps_after_a_time_limit_but_not_after_termination(earlier_steps):
    memory = declare(RandomMemory(5, num_envs=2, n_step=3))
    for _ in range(earlier_steps):
        add(memory, reward=50, terminated=True)
    add(memory, observation=[1, 2], reward=1)
    add(memory, reached=8, reward=2, truncated=[True, False], terminated=[False, True])
    add(memory, reached=-1, reward=100)
    batch = sample(memory, gamma=0.5)
    batch["target"] = batch["reward"] + batch["discount"] * batch["next_observation"]
    assert {pair for pair in distinct(batch, "observation", "target") if pair[0]} == {
        (1, 4),
        (2, 2),
    }


def test_windows_stop_at_the_head_of_the_ring():
    memory = declare(RandomMemory(4, n_step=3))
    for step in range(6):
        add(memory, step, step + 1, reward=8)
    assert distinct(sample(memory), "observation", "next_observation", "reward", "discount") == {
        (2, 5, 14, 0.125),
        (3, 6, 14, 0.125),
        (4, 6, 12, 0.25),
        (5, 6, 8, 0.5),
    }


def test_termination_wins_over_truncation():
    memory = declare(RandomMemory(4))
    add(memory, terminated=True, truncated=True)
    assert distinct(sample(memory), "discount") == {(0,)}


def test_mark_truncated_ends_the_windows(device):
    memory = declare(RandomMemory(4, device=device, n_step=3))
    add(memory, 1, 2, reward=1)
    memory.mark_truncated()
    add(memory, 7, 8, reward=100)
    assert (1, 2, 1) in distinct(sample(memory), "observation", "next_observation", "reward")


@pytest.mark.parametrize("n_step", [1, 2])
def test_a_batch_has_the_declared_tensors_contiguous_and_on_the_device(device, n_step):
    memory = declare(RandomMemory(4, 2, device, n_step), shape=(3,))
    memory.create_tensor("reward", dtype=np.float64)
    memory.add({"reward": np.ones(2), "first": np.ones(2, bool)})
    batch = memory.sample(5, 6, np.random.default_rng(0), 0.9)
    batch = {name: torch.as_tensor(array) for name, array in batch.items()}
    assert {name: (array.shape, array.dtype) for name, array in batch.items()} == {
        "observation": ((5, 6, 3), torch.float32),
        "next_observation": ((5, 6, 3), torch.float32),
        "action": ((5, 6, 1), torch.int64),
        "reward": ((5, 6), torch.float32),
        "discount": ((5, 6), torch.float32),
    }
    assert all(array.is_contiguous() and array.device.type == device for array in batch.values())


def test_samples_are_numpy_arrays_on_the_cpu():
    batch = played(RandomMemory(8), 5).sample(1, 2, np.random.default_rng(0), 0.9)
    assert {type(array) for array in batch.values()} == {np.ndarray}


def test_every_next_tensor_comes_from_the_end_of_the_window():
    memory = declare(RandomMemory(4, n_step=2))
    memory.create_tensor("action_mask", dtype=bool)
    memory.create_tensor("next_action_mask", dtype=bool)
    add(memory, 1, action_mask=True, next_action_mask=False)
    add(memory, 2, action_mask=False, next_action_mask=True)
    found = distinct(sample(memory), "observation", "action_mask", "next_action_mask")
    assert found == {(1, True, True), (2, False, True)}


def test_valid_steps_are_equally_likely_and_idle_ones_never_drawn():
    memory = declare(RandomMemory(3, num_envs=2))
    add(memory, [0, 1], terminated=[True, False])
    add(memory, [2, 3], valid=[False, True])
    add(memory, [4, 5])
    counts = np.bincount(sample(memory, 20_000)["observation"].ravel().astype(int))
    assert len(memory) == 5
    assert counts / 20_000 == pytest.approx([0.2, 0.2, 0, 0.2, 0.2, 0.2], rel=0.05)


@pytest.mark.parametrize("earlier_steps", [0, 3, 4])
def test_recency_favours_new_steps_wherever_the_head_is_and_no_env(earlier_steps):
    memory = declare(RandomMemory(4, num_envs=2, recency=1))
    for _ in range(earlier_steps):
        add(memory, [9, 9])
    for step in range(4):
        add(memory, [2 * step, 2 * step + 1])
    counts = np.bincount(sample(memory, 60_000)["observation"].ravel().astype(int))
    assert counts / 30_000 == pytest.approx(np.repeat([0.134, 0.159, 0.207, 0.5], 2), rel=0.05)


def test_recency_never_draws_an_idle_step_and_refuses_priorities():
    memory = declare(RandomMemory(3, recency=2))
    add(memory, [0], terminated=[True])
    add(memory, [1], valid=[False])
    assert not sample(memory)["observation"].any()
    with pytest.raises(UsageError, match=r"Set memory\.recency=0"):
        RandomMemory(3, recency=2, priorities=True)


def test_the_generator_is_the_only_randomness():
    memory = played(RandomMemory(30, 2), 40)
    assert_same(sample(memory, seed=1), sample(memory, seed=1))
    assert (sample(memory, seed=1)["action"] != sample(memory, seed=2)["action"]).any()


def test_tensors_are_copied_in_without_their_graph(device):
    memory = declare(RandomMemory(2, 2, device))
    observation = torch.tensor([1.0, 2.0], device=device, requires_grad=True)
    valid = torch.tensor([True, False], device=device)
    memory.add({"observation": observation, "valid": valid})
    observation.data.zero_()
    assert memory["observation"].tolist() == [[1, 2]]
    assert not memory["observation"].requires_grad
    assert len(memory) == 1


def test_latest_is_oldest_first_across_the_wrap(device):
    memory = declare(RandomMemory(3, 2, device))
    for step in range(4):
        add(memory, [step, -step])
    assert memory.latest("observation", 2).tolist() == [[2, -2], [3, -3]]
    assert memory.latest("observation", 9).tolist() == [[1, -1], [2, -2], [3, -3]]


def test_growing_keeps_the_order_and_the_count(device):
    memory = declare(RandomMemory(3, device=device))
    for step in range(5):
        add(memory, step, valid=step != 3)
    memory.grow(5)
    add(memory, 5)
    assert memory["observation"].tolist() == [[2], [3], [4], [5]]
    assert len(memory) == 3


@pytest.mark.parametrize("priorities", [None, True])
def test_clear_forgets_everything(priorities):
    memory = declare(RandomMemory(4, priorities=priorities))
    for step in range(3):
        add(memory, step, terminated=True, valid=step != 1)
    sample(memory)
    memory.clear()
    add(memory, 9)
    assert len(memory) == 1
    assert distinct(sample(memory), "observation") == {(9,)}


def test_declaring_again_keeps_the_contents_unless_they_differ():
    memory = declare(RandomMemory(4))
    add(memory, 3)
    assert declare(memory)["observation"].tolist() == [[3]]
    with pytest.raises(UsageError, match=r"holds observation as float32 of shape \(\)"):
        declare(memory, shape=(2,))


def test_it_describes_itself_in_one_line():
    memory = declare(RandomMemory(100_000, n_step=3, priorities=True))
    expected = "RandomMemory, 100,000 steps of each env, 3-step returns, prioritized, 4.0 MB"
    assert str(memory) == expected


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda memory: RandomMemory(4, n_step=0), "n_step must be 1 or more"),
        (sample, "The memory is empty"),
        (lambda memory: (add(memory, valid=False), sample(memory)), "The memory is empty"),
        (lambda memory: add(memory, rewrd=1), "no tensor rewrd.*Did you mean reward"),
        (lambda memory: memory.add({"reward": np.ones(3)}), r"reward must be .* shape \(2,\)"),
        (lambda memory: memory.latest("value", 1), "no tensor value"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake(declare(RandomMemory(4, num_envs=2)))
