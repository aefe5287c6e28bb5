import csv
import os

import pytest

from rltool.errors import UsageError
from rltool.experiments.comparing.comparison import compare
from rltool.experiments.comparing.files import write_files
from rltool.experiments.comparing.plots import draw_curves
from rltool.experiments.comparing.tables import sections
from tests.experiments.fake_runs import write_baseline, write_run

A2C = {"_target_": "rltool.agents.A2C"}
LOW_COST = {"metric": "cost", "metric_goal": "min"}


def write_costs(path, costs, **sections):
    """The return is the cost, so that the two goals give opposite orders."""
    for seed, cost in enumerate(costs):
        metrics = {"cost": [100, 2 * cost, cost]}
        write_run(path / str(seed), [0, 0, cost], seed=seed, metrics=metrics, **sections)


def labels(comparison):
    return {each.env: [group.label for group in each.groups] for each in comparison.rankings}


def notes(comparison):
    return " ".join(note for section in sections(comparison) for note in section.notes)


def test_the_runs_own_goal_decides_order_pairs_threshold_and_label(tmp_path):
    write_costs(tmp_path / "a", [8, 9, 10, 11, 12], trainer=LOW_COST)
    write_costs(tmp_path / "b", [40, 41, 42, 43, 44], trainer=LOW_COST, agent=A2C)
    [ranking] = (comparison := compare([tmp_path])).rankings
    [pair] = ranking.pairs
    assert (pair.first.label, pair.probability, pair.verdict) == ("PPO", 1, "A is better")
    assert ranking.threshold == pytest.approx(19)  # and not CartPole's 475
    assert [group.steps_to(19) for group in ranking.groups] == [(300, 5), (None, 0)]
    assert sections(comparison)[0].title == "CartPole-v1, by the lowest cost"
    panel = draw_curves(comparison, "steps").axes[0]
    assert panel.get_ylabel() == "Evaluation cost\n(lower is better)"
    assert panel.lines[0].get_ydata().tolist() == [100, 20, 10]
    assert labels(compare([tmp_path], metric="return")) == {"CartPole-v1": ["A2C", "PPO"]}
    assert labels(compare([tmp_path], metric_goal="max")) == {"CartPole-v1": ["A2C", "PPO"]}


def test_runs_with_different_aims_are_ranked_by_return_and_named(tmp_path):
    write_costs(tmp_path / "a", [1], trainer=LOW_COST)
    write_costs(tmp_path / "b", [2], agent=A2C)
    assert labels(comparison := compare([tmp_path])) == {"CartPole-v1": ["A2C", "PPO"]}
    assert "the lowest cost, the highest return" in notes(comparison)
    assert labels(compare([tmp_path], metric="cost")) == {"CartPole-v1": ["PPO", "A2C"]}
    write_costs(tmp_path / "c", [3], trainer={"metric": "cost"})
    with pytest.raises(UsageError, match="metric_goal=min"):
        compare([tmp_path], metric="cost")


def test_a_goal_that_is_only_a_guess_is_said_to_be(tmp_path):
    write_costs(tmp_path, [1])
    assert "add metric_goal=min" in notes(compare([tmp_path], metric="cost"))
    assert "add metric_goal" not in notes(compare([tmp_path], metric="cost", metric_goal="min"))


def test_a_run_without_the_metric_is_listed_but_no_success_is_a_rate_of_zero(tmp_path):
    write_run(tmp_path / "won", [1], metrics={"cost": [3], "is_success": [0.5]})
    write_run(tmp_path / "never", [1], seed=1, metrics={})
    write_run(tmp_path / "released", [1], seed=2)
    by_cost, by_success = (compare([tmp_path], metric=name) for name in ("cost", "is_success"))
    assert {each.path.name for each in by_cost.left_out} == {"never", "released"}
    assert by_cost.rankings[0].groups[0].missing == 2
    assert [(each.path.name, each.status) for each in by_success.left_out] == [
        ("released", "unscored")
    ]
    assert sorted(by_success.rankings[0].groups[0].scores) == [0, 0.5]
    assert "its own seed for" in notes(compare([tmp_path]))


def test_a_last_value_is_not_ranked_against_a_sum(tmp_path):
    write_costs(tmp_path / "a", [50], trainer=LOW_COST, env={"metrics": {"cost": "sum"}})
    write_baseline(tmp_path / "rule", 7, metrics={"cost": 1})
    comparison = compare([tmp_path])
    assert labels(comparison) == {"CartPole-v1": ["PPO"]}
    assert "env.metrics.cost=sum" in comparison.left_out[0].cause
    [section] = sections(compare([tmp_path], metric="return"))
    assert section.tables[1] == [["#", "mean of", "cost"], ["1", "PPO", "50"], ["2", "random", "-"]]


def test_a_few_metrics_are_shown_and_any_can_be_chosen(tmp_path):
    metrics = {name: [1] for name in [*"abcdef", "zeal", "is_success", "x[0]"]}
    write_run(tmp_path / "run", [1], metrics=metrics, env={"metrics": {"zeal": "sum"}})

    def shown(*patterns):
        return compare([tmp_path], show=patterns or None).rankings[0].shown

    assert shown() == ["is_success", "zeal", "a", "b", "c"]
    assert "other metrics: d, e, f, x[0]." in notes(compare([tmp_path]))
    assert shown("length", "z*", "x[0]") == ["length", "zeal", "x[0]"]
    assert len(shown("all")) == 10
    with pytest.raises(UsageError, match="Did you mean zeal"):
        shown("zeel")
    with pytest.raises(UsageError, match="Did you mean is_success"):
        compare([tmp_path], metric="success")


def test_metrics_reach_the_files_and_their_names_stay_text(tmp_path):
    name = "=cmd|$x$\x1b[2J"
    for seed, value in enumerate([1, 2, 6]):
        write_run(tmp_path / f"runs/{seed}", [1], seed=seed, metrics={name: [value]})
    written = write_files(compare([tmp_path / "runs"]), tmp_path / "report")
    assert {file.name for file in (tmp_path / "report").iterdir()} == {*written}
    assert "curves_metrics.png" in written

    def sheet(file):
        return [*csv.DictReader((tmp_path / "report" / file).read_text().splitlines())]

    assert ("'=cmd|$x$\\x1b[2J", "3.0") in [(r["metric"], r["mean"]) for r in sheet("metrics.csv")]
    assert [row["metrics.=cmd|$x$\\x1b[2J"] for row in sheet("runs.csv")] == ["1.0", "2.0", "6.0"]
    assert r"=cmd\|\$x\$" in (tmp_path / "report/comparison.md").read_text()


def test_a_baseline_is_a_row_and_a_line_where_the_runs_were_scored(tmp_path):
    split = {"env": {"kwargs": {"split": "train"}}, "eval_env": {"kwargs": {"split": "test"}}}
    write_costs(tmp_path / "a", [8, 9, 10, 11, 12], **split)
    write_baseline(tmp_path / "rule", 30, policy="/a/rule.py:rule", kwargs={"split": "test"})
    write_baseline(tmp_path / "close", 9.5, policy="/a/rule.py:close", kwargs={"split": "test"})
    write_baseline(tmp_path / "random", 2, kwargs={"split": "test"})
    write_baseline(tmp_path / "elsewhere", 99, kwargs={"split": "train"})
    comparison = compare([tmp_path])
    assert labels(comparison) == {
        "CartPole-v1 split=test": ["rule.py:rule", "PPO", "rule.py:close", "random"],
        "CartPole-v1 split=train": ["random"],
    }
    assert [(pair.probability, pair.verdict) for pair in comparison.rankings[0].pairs] == [
        (1, "A is better"),
        (0.6, "no clear difference"),
        (1, "A is better"),
    ]
    assert "No trained run" in sections(comparison)[1].notes[0]
    _, *levels = draw_curves(comparison, "steps").axes[0].lines
    assert [line.get_ydata()[0] for line in levels] == [30, 9.5, 2]
    assert len(draw_curves(compare([tmp_path], curve="training"), "steps").axes[0].lines) == 1
    assert len(compare([tmp_path], pool=["env.kwargs"]).rankings) == 2


def test_another_opponent_in_evaluation_is_named(tmp_path):
    write_costs(tmp_path / "a", [1, 2], env={"opponent": "self"})
    write_costs(tmp_path / "b", [1, 2], env={"opponent": "rules.py:strong"})
    assert "env.opponent" not in notes(compare([tmp_path]))  # Both are scored against random.
    write_costs(tmp_path / "c", [1, 2], env={"opponent": "self"}, eval_env={"opponent": "a.py:b"})
    assert "different env.opponent" in notes(compare([tmp_path]))


def test_other_episodes_or_wrappers_are_named(tmp_path):
    write_costs(tmp_path / "a", [1, 2], env={"wrappers": ["Noisy"]}, eval_env={"wrappers": []})
    write_baseline(tmp_path / "alike", 0)
    assert "different" not in notes(compare([tmp_path]))
    write_baseline(tmp_path / "other", 0, episodes=3, wrappers=["Noisy"])
    assert "different episodes" in notes(compare([tmp_path]))
    assert "different env.wrappers" in notes(compare([tmp_path]))


def test_curricula_are_named_briefly_and_count_by_their_final_task(tmp_path):
    write_run(tmp_path / "a", [3], env={"curriculum": {"gap": {"levels": [1, 9], "threshold": 2}}})
    write_run(tmp_path / "b", [2], env={"curriculum": {"gap": {"start": 1, "end": 9}}})
    assert "env.curriculum" not in notes(compare([tmp_path]))
    write_run(tmp_path / "c", [1])
    assert labels(compare([tmp_path]))["CartPole-v1"] == [
        "PPO levels=[1,9] threshold=2",
        "PPO end=9 start=1",
        "PPO curriculum=null",
    ]
    assert "different env.curriculum" in notes(compare([tmp_path]))


def test_edited_code_is_pooled_only_when_asked(tmp_path):
    for age, (name, digest, seed) in enumerate([("z", "old", 0), ("y", "old", 1), ("x", "new", 0)]):
        run = write_run(tmp_path / name, [age], seed=seed, code={"my.py": digest, "same.py": "a"})
        os.utime(run / "config.yaml", (age, age))
    assert labels(apart := compare([tmp_path])) == {"CartPole-v1": ["PPO code=2", "PPO code=1"]}
    assert [len(group.runs) for group in apart.rankings[0].groups] == [1, 2]
    assert "versions of my.py:" in notes(apart) and "pool=code" in notes(apart)
    [group] = (pooled := compare([tmp_path], pool=["code"])).rankings[0].groups
    assert (group.label, len(group.runs)) == ("PPO", 3)
    assert "my.py, which are pooled" in notes(pooled)


@pytest.mark.parametrize("eval_env", ["5", "[id]", "{kwargs: 5, id: [1]}"])
def test_a_damaged_eval_env_stops_no_other_run(tmp_path, eval_env):
    write_run(tmp_path / "good", [1])
    with (write_run(tmp_path / "odd", [1], seed=1) / "config.yaml").open("a") as file:
        file.write(f"eval_env: {eval_env}\n")
    assert labels(compare([tmp_path]))["CartPole-v1"] == ["PPO"]
