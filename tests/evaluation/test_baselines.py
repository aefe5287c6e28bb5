import json
from pathlib import Path

import numpy as np
import pytest

from rltool.errors import UsageError
from rltool.trainers.evaluation.judging import evaluate
from tests.envs.team_fakes import Team, Turns
from tests.evaluation import judged

ENVS = judged.__name__


def test_a_rule_sees_and_plays_the_envs_own_numbers():
    clocks = []

    def rule(observation):
        clocks.append(float(observation["=clock"]))
        return {"supplier": 2, "amount": 0.1}

    assert evaluate(rule, judged.Shop, episodes=1).returns == [0.2 + 0.2 + 0.2]
    assert clocks == [1.7e9, 1.7e9 + 1 / 3, 1.7e9 + 2 / 3]


@pytest.mark.parametrize(
    ("action", "problem"),
    [
        (None, "The env's actions are"),
        ({"supplier": 1}, "The env's actions are"),
        ({"supplier": 1, "amount": 1, "more": 1}, "The env's actions are"),
        ({"supplier": 0, "amount": 1}, r'action\["supplier"\] must be from 1 to 3'),
        ({"supplier": 1.5, "amount": 1}, "whole numbers"),
        ({"supplier": 1, "amount": 77.001}, r'action\["amount"\] must be from'),
        ({"supplier": 1, "amount": np.nan}, "finite"),
        ({"supplier": 1, "amount": [1, 2]}, "shape"),
    ],
)
def test_a_bad_action_is_named_with_its_step(action, problem):
    def rule(observation):
        return action if observation['a,"b"'][0] == 2 else {"supplier": 1, "amount": 1}

    with pytest.raises(UsageError, match=f"rule returned .* at step 2 of episode 0.\n.*{problem}"):
        evaluate(rule, judged.Shop)


def test_a_rules_exception_is_named_and_leaves_nothing_behind():
    def rule(observation):
        raise OSError("no database")

    with pytest.raises(OSError, match="Raised by the rule rule at step 0 of episode 0"):
        evaluate(rule, judged.Luck, run_dir="run", trace="steps.csv")
    assert not list(Path().iterdir())


def test_baselines_keep_to_masks():
    assert evaluate("random", judged.Masked).lengths == [3] * 20
    assert evaluate(lambda _, action_mask: action_mask.argmax(), judged.Masked).lengths == [3] * 20
    with pytest.raises(UsageError, match=r"step 1 .*\nThe action mask forbids 0"):
        evaluate(judged.zero, judged.Masked)


def test_random_play_covers_a_mixed_space_and_needs_bounds():
    result = evaluate("random", judged.Shop, episodes=300)
    assert result.interval[0] < 3 * 2 * 38.5 < result.interval[1]
    endless = {"id": judged.Dial, "kwargs": {"reach": np.inf}}
    with pytest.raises(UsageError, match=r"env\.action_bounds"):
        evaluate("random", endless)
    assert evaluate("random", endless | {"action_bounds": [5, 6]}).mean_return > 15


def test_each_agent_of_a_team_gets_its_own_rule_and_is_asked_only_while_it_plays():
    asked = []

    class Counting:
        def reset(self):
            self.count = 0

        def __call__(self, observation, agent):
            self.count += 1
            asked.append((agent, self.count))
            return {"a": 0, "b": self.count - 1}[agent]

    def team():
        return Team(a=judged.Luck("none", 1.0), b=judged.Masked("none", 2.0))

    assert evaluate(Counting, team, episodes=2).agent_returns == {"a": 3, "b": 6}
    assert asked == [(agent, count) for count in (1, 2, 3) for agent in "ab"] * 2


def test_in_a_game_of_turns_only_the_mover_is_asked():
    def rule(observation):
        return np.flatnonzero(observation["action_mask"])[0]

    for policy in (rule, "random"):
        assert evaluate(policy, Turns, episodes=2).agent_returns == {"x": 1, "o": -1}


def test_a_baselines_run_has_the_final_episodes_of_a_trained_one(train, rltool_eval):
    trained = train(trainer={"eval_episodes": 10}, eval_env={"kwargs": {"bonus": 1}}, seed=3)
    words = f"policy={ENVS}:zero", f"env={ENVS}:Luck", "env.kwargs.bonus=1", "run_dir=rule"
    status, text = rltool_eval(*words, "tags=[a,b]", "output=result.json")
    assert (status, "The 95% interval of the mean is" in text) == (0, True)
    summary, result = (
        json.loads(Path(x).read_text()) for x in ("rule/summary.json", "result.json")
    )
    for key in ("returns", "metrics", "interval"):
        assert summary[key] == result[key] == trained[key]
    assert (summary["baseline"], summary["final_seed"]) == (f"{ENVS}:zero", trained["final_seed"])
    status, text = rltool_eval(*words)
    assert (status, "holds another run" in text) == (2, True)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("policy=random", "env=CartPole-v1"),
        ("policy=randon env=CartPole-v1", "random or rule.py:function"),
        ("policy=rule.py env=CartPole-v1", "policy=rule.py:rule"),
        ("policy=rule.py:rule env=CartPole-v1", "There is no file"),
        ("policy=random checkpoint=run", "Leave one of them out"),
        ("policy=random env=CartPole-v1 deterministic=true", "cannot be deterministic"),
        ("policy=random env=CartPole-v1 note=hello", "Add run_dir="),
        ("policy=random env=CartPole-v1 trust=true", "for opening a checkpoint"),
        ("policy=random env=CartPole-v1 run_dir=a output=a/summary.json", "its own file"),
        ("policy=operator:add env=CartPole-v1", "A rule gets the observation"),
        ("policy=math:pi env=CartPole-v1", "is a float"),
    ],
)
def test_mistakes_are_refused(rltool_eval, words, problem):
    status, text = rltool_eval(*words.split())
    assert (status, problem in text) == (2, True), text


@pytest.mark.parametrize(("words", "kind"), [((), "last step"), (["env.metrics.time=sum"], "sum")])
def test_eval_says_what_a_metric_is_of_an_episode(rltool_eval, words, kind):
    _, text = rltool_eval("policy=random", "env=tests.evaluation.judged:Shop", "episodes=1", *words)
    [row] = [line.strip() for line in text.splitlines() if line.startswith("  time ")]
    assert row.endswith(f"  {kind}")


def test_a_kept_baseline_is_not_randomized_where_runs_would_not_be(rltool_eval):
    words = ("policy=random", "env=Pendulum-v1", "episodes=1", "max_episode_steps=2", "run_dir=run")
    status, text = rltool_eval(*words, "env.randomize={g:[1,2]}")
    assert (status, "write eval_env.randomize" in text) == (2, True)
    assert rltool_eval(*words, "eval_env.randomize={g:[1,2]}")[0] == 0
