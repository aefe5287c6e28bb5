from pathlib import Path

import pytest

from rltool import load_policy
from rltool.errors import UsageError
from rltool.trainers import train as train_config
from rltool.trainers.evaluation.judging import evaluate
from tests.evaluation import judged

ENVS = judged.__name__
STEADY = {"kwargs": {"source": "none", "bonus": 1.0}, "wrappers": [f"{ENVS}.Doubled"]}


@pytest.mark.parametrize(
    ("eval_env", "expected"),
    [({"kwargs": {"bonus": 5.0}}, 30), ({"wrappers": []}, 3), ({"id": f"{ENVS}:Seven"}, 42)],
)
def test_it_changes_every_evaluation_and_nothing_else(train, eval_env, expected):
    summary = train(env=STEADY, eval_env=eval_env, run_dir="run")
    assert summary["mean_return"] == summary["selection"]["return"] == expected
    assert evaluate("run", episodes=1).mean_return == expected
    assert evaluate("run", episodes=1, eval_env=None).mean_return == 6
    assert '"episode/return": 6.0' in Path("run/metrics.jsonl").read_text()


def test_eval_says_which_env_it_played(train, rltool_eval):
    train(env=STEADY, eval_env={"kwargs": {"bonus": 5.0}}, run_dir="run")
    assert "with the run's eval_env.kwargs.bonus=5.0." in rltool_eval("checkpoint=run")[1]
    for words, mean in [("env.kwargs.bonus=2", "12.0"), ("eval_env=null", "6.00")]:
        status, text = rltool_eval("checkpoint=run", words)
        assert (status, f"Mean return {mean}" in text, "eval_env" in text) == (0, True, False)


def test_naming_the_env_of_training_brings_its_arguments_back(train):
    train(env=STEADY, eval_env={"id": f"{ENVS}:Seven"}, run_dir="run")
    assert evaluate("run", f"{ENVS}:Luck", episodes=1).mean_return == 6


@pytest.mark.parametrize(
    ("name", "env", "eval_env", "problem"),
    [
        ("Luck", {}, {"id": f"{ENVS}:Wide"}, r"Box\(1\).*\n.*Box\(2\)"),
        ("Dial", {}, {"kwargs": {"reach": 2}}, r"In eval_env.*from \[-2"),
        ("Luck", {}, {"kwargs": {"bonsu": 2}}, "In eval_env.*bonsu"),
        ("Luck", {}, {"wrapers": []}, "In eval_env.*wrappers"),
        ("Luck", {}, {"num_envs": 2}, "Leave out eval_env.num_envs"),
        ("Luck", {}, {"clip_rewards": True}, "would change nothing"),
        ("Luck", {}, {"exclusive": True}, "env.exclusive=true in its place"),
        ("Luck", {"exclusive": True}, {"kwargs": {"bonus": 1}}, "eval_env.exclusive=false"),
    ],
)
def test_what_cannot_work_is_refused_before_training(train, name, env, eval_env, problem):
    with pytest.raises(UsageError, match=problem):
        train(name, env=env, eval_env=eval_env, run_dir="run")
    assert not Path("run").exists()


def test_an_exclusive_env_can_be_on_either_side(train, monkeypatch):
    made = []
    build = judged.Seven.__init__
    monkeypatch.setattr(judged.Seven, "__init__", lambda env: made.append(1) or build(env))
    monkeypatch.setattr(judged.Luck, "open_copies", [])
    assert train(eval_env={"id": f"{ENVS}:Seven", "exclusive": True})["mean_return"] == 21
    train("Seven", env={"exclusive": True}, eval_env={"id": f"{ENVS}:Luck", "exclusive": False})
    assert (len(made), judged.Luck.open_copies) == (2, [])


def test_code_in_someone_elses_eval_env_needs_trust(train, monkeypatch, tmp_path):
    eval_env = {"wrappers": [f"{ENVS}.Doubled"]}
    summary = train(env={"id": "CartPole-v1"}, eval_env=eval_env, run_dir="run")
    monkeypatch.setenv("RLTOOL_STATE_DIR", str(tmp_path / "someone else"))
    with pytest.raises(UsageError, match=r"Doubled.*\n.*trust=true"):
        evaluate("run")
    assert evaluate("run", episodes=3, trust=True).returns == summary["returns"]
    assert evaluate("run", episodes=3, eval_env=None).mean_return * 2 == summary["mean_return"]


def test_a_loaded_policy_plays_an_env_in_any_form(train):
    returns, policy = train("Dial", run_dir="run")["returns"], load_policy("run")
    for env in (f"{ENVS}:Dial", judged.Dial, lambda: judged.Dial(), judged.Dial()):
        assert evaluate(policy, env, episodes=3).returns == returns
    with pytest.raises(UsageError, match="Only a run knows its env"):
        evaluate(policy)


def test_a_loaded_policy_brings_the_bounds_that_its_env_lacks(train):
    env = {"kwargs": {"reach": float("inf")}, "action_bounds": [-2, 2]}
    returns = train("Dial", env=env, run_dir="run")["returns"]
    assert evaluate(load_policy("run"), judged.Dial(float("inf")), episodes=3).returns == returns


def test_evaluation_plays_the_final_task_unless_eval_env_sets_another(train):
    climb = {"bonus": {"start": 0, "end": 10, "timesteps": 1000}}
    env = {"kwargs": {"source": "none"}, "curriculum": climb}
    assert train(env=env, run_dir="run")["mean_return"] == 30
    assert evaluate("run").mean_return == 30
    assert evaluate("random", env | {"id": judged.Luck}).mean_return == 30
    harder = {"kwargs": {"bonus": 20}}
    with pytest.raises(UsageError, match=r"(?s)In eval_env.*eval_env\.curriculum\.bonus=null"):
        train(env=env, eval_env=harder)
    assert train(env=env, eval_env=harder | {"curriculum": {"bonus": None}})["mean_return"] == 60


def test_only_eval_env_randomizes_evaluation(train):
    draws = {"randomize": {"bonus": [1, 2]}}
    env = {"kwargs": {"source": "none"}, **draws}
    assert train(env=env)["returns"] == [0, 0, 0]
    first, second = (train(env=env, eval_env=draws, seed=seed)["returns"] for seed in (0, 1))
    assert (len(set(first)), min(first) >= 3, second) == (3, True, first)
    assert evaluate("random", env | {"id": judged.Luck}, episodes=3).returns == first


def test_resuming_keeps_eval_env_and_refuses_another(train):
    train(env=STEADY, eval_env={"wrappers": []}, run_dir="run")
    longer = {"resume": "run", "trainer": {"timesteps": 32}}
    with pytest.raises(UsageError, match=r"eval_env\.kwargs\.bonus is null there"):
        train_config(longer | {"eval_env": {"kwargs": {"bonus": 2}}})
    assert train_config(longer)["mean_return"] == 3
