"""Whole runs with env.curriculum and env.randomize."""

import json
from pathlib import Path

import pytest

from rltool.cli import main
from rltool.envs import EnvSettings, make_env
from rltool.trainers import StepTrainer, train
from tests.agents.kit import small_agent
from tests.envs.adjustable import HERE
from tests.resume.kit import assert_same_run, curves_of, cut_short, summary_of, tiny, words
from tests.trainers.launcher import run_ranks

RISING = {"gap": {"start": 1, "end": 5, "timesteps": 80}}
BOTH = {
    "curriculum": {
        "gap": {"levels": [1, 2, 3, 4, 5, 6], "threshold": 1, "episodes": 5},
        "size": {"start": 1, "end": 9, "timesteps": 100},
    },
    "randomize": {"mass": [2, 3]},
}


def run(folder, name="Ramp", trainer=(), agent=(), **env):
    """It logs after each rollout, which has 20 timesteps unless told otherwise."""
    trainer = {"log_interval": 1, "keep_checkpoints": 9, **dict(trainer)}
    env = {"id": f"{HERE}:{name}", **env}
    return train(tiny(folder, env=env, trainer=trainer, agent=dict(agent)))


def curve(folder, tag):
    return [line[tag] for line in curves_of(folder) if tag in line]


@pytest.mark.parametrize("spread", [{}, {"processes": 2}, {"vectorization": "async"}])
def test_a_schedule_reaches_every_copy(spread, tmp_path):
    size = {"size": {"start": 10, "end": 3, "timesteps": 80}}
    run(tmp_path, curriculum=RISING | size, **spread)
    assert curve(tmp_path, "curriculum/gap") == [1, 2, 3, 4, 5, 5]
    assert curve(tmp_path, "curriculum/size") == [10, 8, 6, 5, 3, 3]
    # The first of a rollout's three or four episodes began in the rollout before.
    played = curve(tmp_path, "episode/return")
    assert played == pytest.approx([1, 5 / 3, 11 / 4, 11 / 3, 14 / 3, 5])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"threshold": 2}, [1, 1, 1, 1, 1, 1, 1, 1]),
        ({"threshold": 1}, [1, 2, 2, 0.5, 0.5, 0.5, 0.5, 0.5]),
        ({"threshold": 1, "episodes": 4}, [1, 1, 2, 2, 2, 0.5, 0.5, 0.5]),
        ({"threshold": 1, "goal": "min"}, [1, 2, 2, 2, 2, 2, 2, 2]),
        ({"threshold": -1, "goal": "min", "metric": "cost"}, [1, 2, 2, 0.5, 0.5, 0.5, 0.5, 0.5]),
    ],
)
def test_levels_count_only_their_own_episodes(rule, expected, tmp_path):
    """In each rollout, each of two copies ends one episode and begins the next."""
    gap = {"levels": [1, 2, 0.5, 9], "episodes": 2} | rule
    run(tmp_path, curriculum={"gap": gap}, agent={"learn_step": 3}, trainer={"timesteps": 48})
    assert curve(tmp_path, "curriculum/gap") == expected
    assert curve(tmp_path, "curriculum/gap/level") == list(map(gap["levels"].index, expected))


@pytest.mark.parametrize("copies", [{}, {"exclusive": True, "num_envs": 1}])
def test_evaluation_is_on_the_final_task_unrandomized(copies, tmp_path, caplog):
    slow = {"gap": {"start": 1, "end": 5, "timesteps": 1e6}}
    summary = run(tmp_path / "run", curriculum=slow, randomize={"mass": [2, 3]}, **copies)
    assert curve(tmp_path / "run", "eval/return") == [5, 5, 5]
    assert curve(tmp_path / "run", "eval/mass") == [1, 1, 1]
    assert (summary["metrics"]["gap"], summary["metrics"]["mass"]) == (5, 1)
    assert set(curve(tmp_path / "run", "episode/return")) == {1}
    for tag in ("info/mass", "randomize/mass"):
        masses = curve(tmp_path / "run", tag)
        assert len(set(masses)) == len(masses) > 5 and min(masses) > 2 and max(masses) < 3
    assert "come only as far as gap=1. The scores are those of the final task, gap=5" in caplog.text

    def evaluated(*more):
        output = tmp_path / "scores.json"
        assert main(["eval", f"checkpoint={tmp_path}/run", f"output={output}", *more]) == 0
        metrics = json.loads(output.read_text())["metrics"]
        output.unlink()
        return metrics["gap"], metrics["mass"]

    assert evaluated() == (5, 1)
    assert evaluated("env.randomize={mass:[4,4]}") == (5, 4)
    assert evaluated("env.curriculum=null") == (7, 1)


def test_evaluation_is_randomized_on_request(tmp_path):
    given = ["env.randomize={mass:[2,3]}", "eval_env.randomize={mass:{choices:[4]}}"]
    assert main(words(tmp_path, f"env={HERE}:Ramp", *given)) == 0
    assert summary_of(tmp_path)["metrics"]["mass"] == 4


def test_a_randomized_copy_is_not_blamed_for_differing_from_evaluation(tmp_path, caplog):
    run(tmp_path, num_envs=1, randomize={"mass": [2, 3]})
    assert not caplog.messages


def test_evaluation_has_the_final_time_limit(tmp_path):
    longer = {"_max_episode_steps": {"start": 2, "end": 9, "timesteps": 80}}
    trainer = {"eval_max_episode_steps": None}
    summary = run(tmp_path, "Endless", trainer, curriculum=longer, max_episode_steps=4)
    assert (summary["metrics"]["length"], summary["capped_episodes"]) == (9, 0)


def test_choices_are_logged_by_how_often_they_are_drawn(tmp_path):
    run(tmp_path, randomize={"floor": {"choices": ["ice", "mud"]}})
    ice, mud = (curve(tmp_path, f"randomize/floor/{each}") for each in ("ice", "mud"))
    assert [sum(pair) for pair in zip(ice, mud, strict=True)] == [1] * 6
    assert 0 < sum(ice) < 6


@pytest.mark.parametrize(
    "copies", [{}, {"processes": 2}, {"vectorization": "async"}, {"exclusive": True, "num_envs": 1}]
)
@pytest.mark.parametrize("rule", [{}, {"threshold": 99}])
def test_a_resumed_run_is_the_unbroken_one(copies, rule, tmp_path, caplog):
    """With the high threshold, the env is saved while it still has its first values."""
    curriculum = BOTH["curriculum"] | {"gap": BOTH["curriculum"]["gap"] | rule}
    run(tmp_path / "whole", "Uneven", **BOTH | {"curriculum": curriculum}, **copies)
    cut_short(tmp_path / "whole", tmp_path / "cut")
    train({"resume": str(tmp_path / "cut")})
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert all("curriculum has come" in message for message in caplog.messages)


def test_a_run_that_is_cut_in_the_middle_of_a_rollout_is_the_unbroken_one(tmp_path, monkeypatch):
    run(tmp_path / "whole", "Uneven", **BOTH)
    monkeypatch.setenv("STOP_AT", "28")
    monkeypatch.setattr("rltool.trainers.stopping._SECONDS_TO_FINISH", 0)
    summary = run(tmp_path / "cut", "Uneven", **BOTH)
    assert summary["status"] == "interrupted" and summary["timesteps"] % 20
    train({"resume": str(tmp_path / "cut")})
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_without_snapshots_a_resumed_run_keeps_its_place(tmp_path):
    run(tmp_path / "whole", curriculum=RISING, snapshots=False)
    cut_short(tmp_path / "whole", tmp_path / "cut")
    train({"resume": str(tmp_path / "cut")})
    assert curve(tmp_path / "cut", "curriculum/gap") == [1, 2, 3, 4, 5, 5]
    assert curve(tmp_path / "cut", "episode/return")[2] == 3


def test_a_team_follows_a_curriculum_and_resumes(tmp_path):
    given = [
        "agent=ippo",
        f"env={HERE}:RampTeam",
        "env.curriculum={gap:{start:1,end:5,timesteps:80}}",
    ]
    assert main(words(tmp_path / "whole", *given)) == 0
    played = curve(tmp_path / "whole", "episode/return")
    assert played == sorted(played) and played[0] < 2 and played[-1] == 5
    assert set(curve(tmp_path / "whole", "eval/return")) == {5}
    cut_short(tmp_path / "whole", tmp_path / "cut")
    train({"resume": str(tmp_path / "cut")})
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_a_step_trainer_changes_the_task_with_its_mode():
    with make_env(EnvSettings(id=f"{HERE}:Ramp", curriculum=RISING)) as env:
        trainer = StepTrainer(env, small_agent("PPO", env), {"timesteps": 100})
        gaps = [step()[0][0, 0] for step in (trainer.train, trainer.eval, trainer.train)]
    assert gaps == [1, 5, 1]


def test_an_env_without_ends_is_warned_of(tmp_path, caplog):
    run(tmp_path, "Endless", curriculum=RISING)
    assert caplog.text.count("act only at a reset") == 1


@pytest.mark.parametrize("copies", [[], ["env.exclusive=true", "env.num_envs=1"]])
def test_a_metric_that_the_env_never_gives_is_refused(copies, tmp_path, capsys):
    given = "env.curriculum={gap:{levels:[1,2],metric:cots,threshold:1}}"
    line = [each for each in words(tmp_path) if not (copies and each == "env.num_envs=2")]
    assert main([*line, f"env={HERE}:Ramp", given, *copies, "trainer.timesteps=1000"]) == 2
    error = capsys.readouterr().err
    assert "env.curriculum.gap.metric" in error and "cost" in error


def test_a_sweep_varies_a_curriculum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = ["env.curriculum={gap:{start:1,end:5,timesteps:80}}", "env.curriculum.gap.end=2,3"]
    assert main([*words(tmp_path)[:-1], "-m", f"env={HERE}:Ramp", *given]) == 0
    summaries = [summary_of(file.parent) for file in Path().rglob("summary.json")]
    assert sorted(each["mean_return"] for each in summaries) == [2, 3]


@pytest.mark.slow
def test_ranks_move_on_together(tmp_path):
    """Each rank's one copy ends an episode in a rollout, and a level needs two."""
    given = ["env.curriculum={gap:{levels:[1,2,3],threshold:1,episodes:2}}", "env.num_envs=1"]
    given += ["agent.learn_step=3", "trainer.timesteps=30", "trainer.log_interval=1"]
    line = words(tmp_path, f"env={HERE}:Ramp", "env.randomize={mass:[2,3]}", *given)
    ends = run_ranks(2, "-m", "rltool", *line)
    assert [end.returncode for end in ends] == [0, 0], ends
    assert curve(tmp_path, "curriculum/gap") == [1, 2, 2, 3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [101, 102, 103])
def test_the_example_is_learned_with_its_curriculum_and_not_without(seed, tmp_path):
    env = f"env={Path(__file__).parents[2]}/examples/curriculum.py:Docking"
    line = ["train", env, f"seed={seed}", "trainer.timesteps=1e5", "trainer.eval_episodes=100"]
    levels = "env.curriculum={distance:{levels:[2,4,8,16,30],threshold:0.8}}"
    assert main([*line, levels, f"run_dir={tmp_path}/with"]) == 0
    assert main([*line, f"run_dir={tmp_path}/without"]) == 0
    assert summary_of(tmp_path / "with")["metrics"]["is_success"] > 0.9
    assert summary_of(tmp_path / "without")["metrics"]["is_success"] < 0.1
