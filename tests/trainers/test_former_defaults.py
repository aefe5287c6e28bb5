"""`resume=auto` takes a stored batch size for a former default only where it was one."""

import pytest

from rltool.trainers.setup.former_defaults import as_meant_for


@pytest.mark.parametrize(
    ("agent", "stored", "meant"),
    [
        ("PPO", 64, 64),
        ("MAPPO", 64, 64),
        ("TRPO", 128, 128),
        ("PPO", 128, None),
        ("SAC", 64, None),
        ("DQN", 64, None),
    ],
)
def test_a_batch_size_that_was_typed_is_not_taken_for_a_default(agent, stored, meant):
    ours = {"agent": {"_target_": f"rltool.agents.{agent}"}}
    theirs = {"agent": ours["agent"] | {"batch_size": stored}}
    alone = as_meant_for(theirs | {"trainer": {}}, ours)
    among = as_meant_for({"agents": {"a": theirs}, "trainer": {}}, {"agents": {"a": ours}})
    assert alone["agent"].get("batch_size") == meant
    assert among["agents"]["a"]["agent"].get("batch_size") == meant
