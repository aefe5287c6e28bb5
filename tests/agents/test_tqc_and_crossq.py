"""What is particular to the two. `test_against_sb3.py` checks their updates."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool import agents
from rltool.errors import UsageError
from rltool.functional.returns import without_largest
from rltool.models.modes import batch_norms
from tests.agents.kit import small_agent, train
from tests.policy.test_export import assert_file_acts_as

ACTIONS = spaces.Box(-1, 1, (1,))


def test_only_as_many_tied_values_are_dropped_as_were_asked_for():
    values = torch.tensor([[7.0, 1, 7, 7, 2], [0, 1, 2, 3, 4], [5, 5, 5, 5, 5]])
    assert without_largest(values, 2).sort().values.tolist() == [[1, 2, 7], [0, 1, 2], [5, 5, 5]]
    assert torch.equal(without_largest(values, 0), values)


def test_batch_renormalization_is_exported_with_its_statistics(tmp_path):
    env = gymnasium.make("Pendulum-v1")
    agent = train(small_agent("CrossQ", env), env, 60)
    assert_file_acts_as(agent.policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize("name", ["CrossQ", "XQC"])
@pytest.mark.parametrize("sees_state", [False, True])
def test_critics_are_normalized_on_images_too(name, sees_state):
    seen = spaces.Dict(policy=spaces.Box(0, 255, (8, 8, 3), np.uint8), critic=ACTIONS)
    agent = getattr(agents, name)(
        seen, ACTIONS, asymmetric_critic=sees_state, memory={"memory_size": 10}
    )
    assert all(map(batch_norms, agent.critics))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("TQC", {"critic_head": "scalar"}, "give quantiles"),
        ("TQC", {"value_range": [0, 1]}, "value_range"),
        ("TQC", {"atoms": 2}, "leaves none of a critic's 2 quantiles"),
        ("CrossQ", {"tau": 0.1}, "no setting agent.tau"),
        ("CrossQ", {"critic_model": {"norm": "layer"}}, "these critics have none"),
    ],
)
def test_what_makes_no_sense_for_them_is_refused(name, options, message):
    with pytest.raises(UsageError, match=message):
        small_agent(name, gymnasium.make("Pendulum-v1"), **options)
