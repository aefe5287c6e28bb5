import pytest

import rltool
from rltool.config.catalog import PACKAGED, Catalog
from rltool.errors import UsageError
from rltool.experiments.tuning.plan import plan_search
from rltool.experiments.tuning.space import corners, load_space
from tests.extras import TAXI

OFFLINE = ["bc", "iql", "td3_bc"]
ENVS = {
    "amp": f"{PACKAGED.parent}/examples/amp_circle.py:Skater",
    **dict.fromkeys(["crossq", "ddpg", "rpo", "sac", "td3", "tqc", "xqc"], "Pendulum-v1"),
    **dict.fromkeys(OFFLINE, "Pendulum-v1"),
    **dict.fromkeys(["q_learning", "sarsa"], TAXI),
    **dict.fromkeys(["ippo", "mappo"], "mpe2/simple_spread_v4"),
}


def spelled(space):
    return {key: str(dimension) for key, dimension in space.items()}


@pytest.mark.parametrize(
    "agent", sorted(Catalog().options("agent").keys() & Catalog().options("search").keys())
)
def test_an_agent_accepts_the_space_that_it_ships(agent, tmp_path):
    words = [f"agent={agent}", f"env={ENVS.get(agent, 'CartPole-v1')}"]
    if agent in OFFLINE:
        made = rltool.record("random", ENVS[agent], output=tmp_path / "data", episodes=2)
        words.append(f"dataset={made.path}")
    plan = plan_search(words)
    assert plan.space == load_space(agent, {}, Catalog())
    assert len(plan.space) >= 3


def test_an_agent_without_a_space_searches_what_every_agent_has(tmp_path):
    (tmp_path / "agent").mkdir()
    on_a_base = f"{PACKAGED.parent}/examples/own_agent.py:AWR"
    (tmp_path / "agent/fresh.yaml").write_text(f"_target_: {on_a_base}")
    plan = plan_search(["agent=fresh"], [str(tmp_path)])
    assert [*plan.space] == ["agent.learning_rate", "agent.gamma"]


def test_a_users_file_builds_on_the_packaged_one_and_the_command_line_wins(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "search").mkdir()
    (tmp_path / "search/sarsa.yml").write_text(
        "defaults: [sarsa]\nagent:\n  gamma: null\n  learn_step: [1, 2]\nnoise.final_epsilon: [0]"
    )
    changes = {"noise.final_epsilon": "log(1e-3,1e-1)", "model.hidden": "[[8],[8,8]]"}
    assert spelled(load_space("sarsa", changes, Catalog([str(tmp_path)]))) == {
        "agent.learning_rate": "log(0.02,1.0)",
        "agent.learn_step": "[1,2]",
        "noise.final_epsilon": "log(0.001,0.1)",
        "model.hidden": "[[8],[8,8]]",
    }


def test_a_file_that_builds_on_itself_is_refused(tmp_path):
    file = tmp_path / "space.yaml"
    file.write_text(f"defaults: [{file}]")
    with pytest.raises(UsageError, match="builds on itself"):
        load_space(str(file), {}, Catalog())


def test_corners_hold_every_value_and_every_pair_of_components():
    changes = {
        "model": "[mlp,gru]",
        "noise": "[ou,none]",
        "a.b": "int(1,9)",
        "a.c": "[1,'x y',3,4]",
    }
    points = list(corners(load_space(None, changes, Catalog())))
    assert len({(point["model"], point["noise"]) for point in points}) == 4
    assert {point["a.b"] for point in points} >= {"1", "9"}
    assert {point["a.c"] for point in points} == {"1", "'x y'", "3", "4"}


def test_drawn_values_are_rounded_but_stay_apart_and_inside():
    space = load_space(None, {"a": "log(1e-5,0.12399)", "b": "uniform(0.999,0.9999)"}, Catalog())
    assert [space["a"].typed(each) for each in (0.000123456, 0.12398)] == ["0.000123", "0.12399"]
    assert space["b"].typed(0.99912345) == "0.999123"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "nothing to search"),
        ({"seed": "[1,2]"}, "the same for a whole study"),
        ({"a": "0.9"}, "a list of choices"),
        ({"a": "[]"}, "a list of choices"),
        ({"a": "uniform(2,1)"}, "the lower one first"),
        ({"a": "uniform(1,.inf)"}, "two numbers"),
        ({"a": "log(0,1)"}, "above 0"),
        ({"a": "int(1,2.5)"}, "whole numbers"),
    ],
)
def test_a_bad_space_is_refused(changes, cause):
    with pytest.raises(UsageError, match=cause):
        load_space(None, changes, Catalog())
