import shutil

import pytest

from rltool.experiments.comparing.comparison import compare
from rltool.experiments.comparing.plots import draw_curves
from rltool.experiments.comparing.tables import sections
from tests.experiments.fake_runs import write_group, write_run

A2C = {"_target_": "rltool.agents.A2C", "gamma": 0.9, "epochs": 1}
LSTM = {"_target_": "rltool.models.LSTM", "size": 8}


def labels(comparison):
    return {each.env: [group.label for group in each.groups] for each in comparison.rankings}


def test_groups_are_named_for_what_sets_them_apart(tmp_path):
    write_group(tmp_path / "a", [40, 41], agent=A2C)
    write_group(tmp_path / "b", [30, 31])
    write_group(tmp_path / "c", [20, 21], agent={"gamma": 0.5})
    write_group(tmp_path / "d", [10, 11], model=LSTM)
    assert labels(compare([tmp_path])) == {
        "CartPole-v1": [
            "A2C",
            "PPO gamma=0.99 model=MLP",
            "PPO gamma=0.5 model=MLP",
            "PPO gamma=0.99 model=LSTM",
        ]
    }


def test_envs_and_budgets_are_pooled_only_when_asked(tmp_path):
    write_group(tmp_path / "a", [4])
    write_group(tmp_path / "b", [3], trainer={"timesteps": 900})
    write_group(tmp_path / "c", [2], env={"id": "Acrobot-v1"})
    write_group(tmp_path / "d", [1], env={"kwargs": {"hard": True}})
    assert labels(compare([tmp_path])) == {
        "Acrobot-v1": ["PPO"],
        "CartPole-v1": ["PPO timesteps=300", "PPO timesteps=900"],
        "CartPole-v1 hard=true": ["PPO"],
    }
    assert labels(compare([tmp_path], pool=["trainer.timesteps"]))["CartPole-v1"] == ["PPO"]
    [section] = sections(compare([tmp_path], pool=["env", "trainer"]))
    assert section.tables[0][1][2:5] == ["1 (4 runs)", "pooled", "2.5"]


def test_every_run_is_counted_once_or_listed(tmp_path):
    write_group(tmp_path / "good", [1, 2])
    write_run(tmp_path / "stopped", [3], seed=2, status="stopped")
    shutil.copytree(tmp_path / "stopped", tmp_path / "twin")
    (tmp_path / "good/loop").symlink_to(tmp_path)
    for seed, status in enumerate([None, "interrupted", "failed"], 3):
        write_run(tmp_path / str(status), [9], seed=seed, status=status)
    write_run(tmp_path / "nan", [float("nan")], seed=6)
    for name in ("config.yaml", "metrics.jsonl", "summary.json"):
        (write_run(tmp_path / name, [9], seed=7) / name).write_text('{"eval/return": [')

    comparison = compare([tmp_path, tmp_path / "good"])
    [group] = comparison.rankings[0].groups
    assert (group.scores.tolist(), group.missing) == ([1, 2, 3], 4)
    assert {each.path.name: each.status for each in comparison.left_out} == {
        "twin": "repeated",
        "None": "unfinished",
        "interrupted": "unfinished",
        "failed": "failed",
        "nan": "failed",
        "config.yaml": "unreadable",
        "metrics.jsonl": "unreadable",
        "summary.json": "unreadable",
    }


def test_runs_that_miss_the_threshold_count_towards_the_median(tmp_path):
    for seed, returns in enumerate([[9, 1, 1], [1, 1, 6], [1, 1, 1]]):
        write_run(tmp_path / str(seed), returns, seed=seed)
    [group] = compare([tmp_path]).rankings[0].groups
    assert [group.steps_to(each) for each in (1, 6, 9)] == [(100, 3), (300, 2), (None, 1)]
    [training] = compare([tmp_path], curve="training").rankings[0].groups
    assert training.steps_to(4) == (None, 1)


def test_threshold_is_given_or_registered_or_most_of_the_gain(tmp_path):
    write_run(tmp_path / "a", [1])
    write_run(tmp_path / "b", [-1200, -200], env={"id": "Pendulum-v1"})

    def thresholds(given):
        return [each.threshold for each in compare([tmp_path], thresholds=given).rankings]

    assert thresholds({}) == [475, -300]
    assert thresholds({"Pendulum-v1": -150}) == [475, -150]
    assert thresholds({None: 7, "Pendulum-v1": -150}) == [7, -150]


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [
        ([1, 2, 3, 4, 5], "A is better"),
        ([1, 2, 3, 4], "too few seeds to tell"),
        ([1, 2, 12, 13, 20], "no clear difference"),
    ],
)
def test_verdict(tmp_path, rival, verdict):
    write_group(tmp_path / "a", [10, 11, 12, 13, 14])
    write_group(tmp_path / "b", rival, agent=A2C)
    assert [pair.verdict for pair in compare([tmp_path]).rankings[0].pairs] == [verdict]


def test_each_env_has_a_panel_and_a_group_keeps_its_colour(tmp_path):
    write_group(tmp_path / "a", [10, 20, 60])
    write_group(tmp_path / "b", [1, 2, 3], agent=A2C)
    write_group(tmp_path / "c", [5], env={"id": "Acrobot-v1"}, agent=A2C)
    panels = {each.get_title(): each for each in draw_curves(compare([tmp_path]), "steps").axes}
    [alone], [ppo, a2c] = panels["Acrobot-v1"].lines, panels["CartPole-v1"].lines
    assert ppo.get_xydata().tolist() == [[100, 0], [200, 15], [300, 30]]
    assert alone.get_color() == a2c.get_color() != ppo.get_color()
    assert [len(panels[env].collections) for env in ("Acrobot-v1", "CartPole-v1")] == [0, 2]


def test_a_long_title_breaks_after_the_envs_file(tmp_path):
    write_run(tmp_path / "run", [1], env={"id": "/a/hidden_velocity.py:HiddenVelocity"})
    panel = draw_curves(compare([tmp_path]), "steps").axes[0]
    assert panel.get_title() == "hidden_velocity.py:\nHiddenVelocity"


def test_a_crowded_panel_shows_the_best_in_different_colours(tmp_path):
    for rank in range(9):
        write_run(tmp_path / f"a{rank}", [rank], agent={"gamma": rank})
        write_run(tmp_path / f"b{rank}", [-rank], agent={"gamma": rank}, env={"id": "Maze"})
    first, legend, second, _ = draw_curves(compare([tmp_path]), "steps").axes
    assert [line.get_ydata()[0] for line in first.lines] == [8, 7, 6, 5, 4, 3, 2]
    assert "best 7 of 9" in legend.get_legend().get_title().get_text()
    assert len({line.get_color() for line in second.lines}) == 7
    assert first.lines[-1].get_color() == second.lines[2].get_color()


def test_a_run_that_ends_early_keeps_its_last_return(tmp_path):
    write_run(tmp_path / "quick", [0, 10], seconds=2)
    write_run(tmp_path / "slow", [0, 20], seed=1, seconds=4)
    [line] = draw_curves(compare([tmp_path]), "seconds").axes[0].lines
    assert line.get_xydata().tolist() == [[2, 5], [4, 15]]


def test_a_single_evaluation_still_shows_its_interval(tmp_path):
    for seed, score in enumerate([1, 4, 10]):
        write_run(tmp_path / str(seed), [score], seed=seed)
    bar = draw_curves(compare([tmp_path]), "steps").axes[0].collections[-1]
    assert bar.get_segments()[0].tolist() == [[100, 1], [100, 10]]


def test_a_users_env_is_the_same_in_any_folder(tmp_path):
    for seed, folder in enumerate(["/a", "/a/b/..", "/c"]):
        write_run(tmp_path / str(seed), [1], seed=seed, env={"id": f"{folder}/my_env.py:MyEnv"})
    assert labels(comparison := compare([tmp_path])) == {"my_env.py:MyEnv": ["PPO"]}
    assert "different folders: /a, /c." in sections(comparison)[0].notes[-1]
