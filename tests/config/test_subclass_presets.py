"""A subclass of a shipped agent keeps its parent's preset and search space."""

from pathlib import Path

import pytest

from rltool.config.jobs import compose_job
from rltool.experiments.tuning.plan import plan_search

CODE = """
from rltool import agents

class Mixin: ...
class MySAC(Mixin, agents.SAC): ...
class Grandchild(MySAC): ...
class MyDDQN(agents.DDQN): ...
class SAC(agents.TD3): ...
"""
OWN_AGENT = Path(__file__).parents[2] / "examples/own_agent.py"
MINE, PENDULUM = "agent._target_=my.py:MySAC", "env=Pendulum-v1"


@pytest.fixture(autouse=True)
def files(packaged, own):
    Path("my.py").write_text(CODE)
    own["agent/mine"] = "{_target_: 'my.py:MySAC', batch_size: 7}"
    packaged["preset/sac/Pendulum-v1"] = "{agent.gamma: 0.5, agent.batch_size: 9}"
    packaged["preset/dqn/CartPole-v1"] = "seed: 2"
    packaged["preset/ppo/CartPole-v1"] = "seed: 3"
    packaged["preset/ppo/Pendulum-v1"] = "seed: 3"


@pytest.mark.parametrize(
    "typed",
    [
        [MINE],
        ["agent=sac", MINE],
        ["agent=ppo", MINE],
        ["agent=mine"],
        ["agent._target_=my.py:Grandchild"],
        ["agent._target_=rltool.agents.SAC"],
    ],
)
def test_a_subclass_gets_the_preset_and_the_space_of_its_parent(compose, typed):
    job = compose(*typed, PENDULUM)
    assert (job.preset_label, job.config["agent"]["gamma"]) == ("sac/Pendulum-v1", 0.5)
    assert job.config["agent"]["batch_size"] == (7 if typed == ["agent=mine"] else 9)
    assert plan_search([*typed, PENDULUM], ["own"]).space == (
        plan_search(["agent=sac", PENDULUM]).space
    )


@pytest.mark.parametrize(
    ("folder", "typed"), [("MySAC", MINE), ("MySAC", "agent=mine"), ("mine", "agent=mine")]
)
def test_the_users_own_preset_and_space_win(compose, own, folder, typed):
    own[f"preset/{folder}/Pendulum-v1"] = "agent.gamma: 0.25"
    own[f"search/{folder}"] = "agent.gamma: [0.25, 0.75]"
    assert compose(typed, PENDULUM).config["agent"]["gamma"] == 0.25
    assert list(plan_search([typed, PENDULUM], ["own"]).space) == ["agent.gamma"]


def test_only_the_nearest_shipped_class_counts_and_not_a_namesake(compose):
    assert compose("agent._target_=my.py:MyDDQN").preset_label == "none"
    assert compose("agent._target_=my.py:SAC", PENDULUM).preset_label == "none"


def test_a_class_written_on_a_base_gets_none_and_hears_why_if_it_named_an_agent(compose):
    target = f"agent._target_={OWN_AGENT}:AWR"
    assert compose(target).preset_label == "none"
    job = compose("agent=ppo", target)
    assert job.config["seed"] == 0
    assert "# preset: none (ppo/CartPole-v1 is for another class" in job.as_yaml()


def test_several_agents_hear_why_they_get_none(compose):
    job = compose("agents={sac:{},td3:{}}", PENDULUM)
    assert job.preset_label == "none (sac/Pendulum-v1 is for a run of one agent)"


def test_another_class_over_saved_settings_is_told_how_to_get_the_preset(compose):
    Path("saved.yaml").write_text(compose("agent=sac", PENDULUM).as_yaml())
    assert compose_job(["config=saved.yaml"]).preset_label == "none"
    assert "preset=sac/Pendulum-v1 would" in compose("config=saved.yaml", MINE).preset_label
    advised = compose("config=saved.yaml", MINE, "preset=sac/Pendulum-v1")
    assert advised.config["agent"]["gamma"] == 0.5
