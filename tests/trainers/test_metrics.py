"""Metrics in a run: its curves, its best checkpoint, its stop rules, and what it refuses."""

import sys

import gymnasium
import pytest
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rltool.cli import main
from rltool.errors import UsageError
from rltool.metrics import Objective, mean_metrics
from rltool.storage.checkpoints import Checkpoint
from rltool.trainers import SequentialTrainer, train
from tests.agents.kit import small_agent
from tests.envs.fakes import Counter
from tests.resume.kit import assert_same_run, curves_of, cut_short, tiny, words

HERE = "tests.trainers.test_metrics"


class Rare(gymnasium.Env):
    """Of its one-step episodes, every `period`th has `key`."""

    observation_space = action_space = spaces.Discrete(2)
    episodes = 0

    def __init__(self, key="is_success", period=5):
        self.key, self.period = key, period

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.episodes += 1
        return 0, 0.0, True, False, {} if self.episodes % self.period else {self.key: True}


class TooHard(Counter):
    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"is_success": True} if self.count > self.length else {}


class Early(Counter):
    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"bump": 2} if self.count == 1 else {}


class Staged(Rare):
    """Its second episode has the best return, and its third the least cost."""

    STAGES = ((1, 5), (9, 4), (2, 1), (3, 6))

    def step(self, action):
        reward, cost = self.STAGES[min(self.episodes, 3)]
        self.episodes += 1
        return 0, reward, True, False, {"cost": cost}


class Odd(Counter):
    def step(self, action):
        *result, _ = super().step(action)
        info = {"[/b]\x1b[2J\n": 1, "return": -7, "return_std": 8, "día 1": sys.float_info.max}
        return *result, info


def config(folder, name, env=(), **trainer):
    return tiny(folder, env={"id": f"{HERE}:{name}", **dict(env)}, trainer=trainer)


def curve(folder, tag):
    return [line[tag] for line in curves_of(folder) if tag in line]


def best_step(folder):
    return Checkpoint.open(folder / "checkpoints/best.safetensors").description["timesteps"]


def test_a_success_that_is_set_only_when_true_is_a_rate_everywhere(tmp_path):
    summary = train(config(tmp_path, "Rare", eval_episodes=10, log_interval=20))
    assert set(curve(tmp_path, "info/is_success")) == {0.2}
    assert set(curve(tmp_path, "eval/is_success")) == {0.2}
    assert summary["metrics"] == {"return": 0, "length": 1, "is_success": 0.2}
    assert (summary["metric"], summary["metric_goal"]) == ("return", "max")


def test_a_rate_is_zero_and_not_missing_once_it_is_known(tmp_path):
    env = {"kwargs": {"period": 25}}
    summary = train(config(tmp_path, "Rare", env, log_interval=20, eval_interval=0))
    assert curve(tmp_path, "info/is_success") == [0.1, 0, 0.1, 0]
    assert summary["metrics"]["is_success"] == 0


def test_another_flag_that_is_only_ever_true_gets_advice_that_works(tmp_path, caplog):
    env = {"kwargs": {"key": "won"}}
    train(config(tmp_path / "a", "Rare", env))
    assert caplog.text.count("add won:sum to env.metrics") == 1
    train(config(tmp_path / "b", "Rare", env | {"metrics": {"won": "sum"}}, log_interval=20))
    assert set(curve(tmp_path / "b", "info/won")) == {0.2}
    assert caplog.text.count("won:sum") == 1


LEAST_COST = {"metric": "cost", "metric_goal": "min"}


@pytest.mark.parametrize(
    ("objective", "step"), [({}, 40), (LEAST_COST, 60), ({"metric": "cost"}, 120)]
)
def test_the_metric_picks_the_best_checkpoint(objective, step, tmp_path):
    train(config(tmp_path, "Staged", eval_interval=20, **objective))
    assert best_step(tmp_path) == step


@pytest.mark.parametrize(
    ("rule", "step"), [({"target_return": 2}, 60), ({"patience_evals": 2}, 100)]
)
def test_the_metric_meets_the_stop_rules(rule, step, tmp_path):
    summary = train(config(tmp_path, "Staged", eval_interval=20, **LEAST_COST, **rule))
    assert (summary["status"], summary["timesteps"]) == ("stopped", step)


def test_a_resume_with_another_metric_judges_the_weights_that_it_has_anew(tmp_path, caplog):
    first = train(config(tmp_path, "Staged", eval_interval=20, patience_evals=1))
    assert (first["timesteps"], best_step(tmp_path)) == (60, 40)
    second = train({"resume": str(tmp_path), "trainer": LEAST_COST})
    assert (second["timesteps"], best_step(tmp_path), second["metric"]) == (80, 60, "cost")
    assert "was chosen for the highest return" in caplog.text


def test_running_reductions_resume_exactly(tmp_path):
    env = {"id": "tests.envs.fakes:Counter", "kwargs": {"length": 7}, "metrics": {"count": "sum"}}
    train(tiny(tmp_path / "whole", env=env, trainer={"metric": "count"}))
    train({"resume": str(cut_short(tmp_path / "whole", tmp_path / "cut"))})
    assert set(curve(tmp_path / "cut", "info/count")) == {28}
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


def test_the_trial_of_a_metric_leaves_the_run_as_it_was(tmp_path):
    for checks in (True, False):
        train(config(tmp_path / str(checks), "Rare", metric="is_success", check_metrics=checks))
    assert_same_run(tmp_path / "True", tmp_path / "False")


@pytest.fixture
def short_trial(monkeypatch):
    monkeypatch.setattr("rltool.envs.trials.metric_trial._MOST_STEPS", 30)


@pytest.mark.usefixtures("short_trial")
@pytest.mark.parametrize(
    ("name", "env", "metric", "expected"),
    [
        ("Staged", {}, "cots", "trainer.metric names cots.*return, length, cost"),
        ("Staged", {}, "is_success", "trainer.metric names is_success"),
        ("Staged", {"metrics": {"cots": "sum"}}, "return", "env.metrics names cots"),
        ("Staged", {"metrics": {"cost": "avg"}}, "return", "metrics.cost must be one of last, sum"),
        ("Early", {}, "bump", "not in their last step.\n.*'env.metrics={bump:last}'"),
        ("Rare", {"kwargs": {"key": "won", "period": 50}}, "won", "check_metrics=false"),
    ],
)
def test_a_metric_that_is_not_given_is_refused_before_a_run_is_made(
    name, env, metric, expected, tmp_path
):
    with pytest.raises(UsageError, match=expected):
        train(config(tmp_path / "run", name, env, metric=metric))
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("short_trial")
def test_the_ways_out_of_a_refusal_work(tmp_path, caplog):
    summary = train(config(tmp_path / "a", "Early", {"metrics": {"bump": "last"}}, metric="bump"))
    assert summary["metrics"]["bump"] == 2
    env = {"kwargs": {"key": "won", "period": 50}}
    summary = train(config(tmp_path / "b", "Rare", env, metric="won", check_metrics=False))
    assert summary["status"] == "completed"
    assert caplog.text.count("No episode of an evaluation gave won") == 1


@pytest.mark.usefixtures("short_trial")
def test_a_success_that_random_play_never_has_is_not_refused(tmp_path, caplog):
    summary = train(config(tmp_path, "TooHard", metric="is_success"))
    assert summary["metrics"]["is_success"] == 0
    assert set(curve(tmp_path, "info/is_success")) == {0}
    assert "every episode counts as a failure" in caplog.text


@pytest.mark.usefixtures("short_trial")
def test_the_metric_is_asked_of_the_env_that_evaluation_plays(tmp_path):
    rare, staged = ({"eval_env": {"id": f"{HERE}:{name}"}} for name in ("Rare", "Staged"))
    assert train(config(tmp_path / "a", "Rare", **LEAST_COST) | staged)["metrics"]["cost"] == 5
    with pytest.raises(UsageError, match=r"names cost.*on eval_env"):
        train(config(tmp_path / "b", "Staged", **LEAST_COST) | rare)


def test_an_exclusive_env_is_judged_by_its_first_episodes(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(Staged, "__init__", lambda self: made.append(self))
    env = {"exclusive": True, "num_envs": 1}
    with pytest.raises(UsageError, match=r"10 episodes of training.*length, cost"):
        train(config(tmp_path / "a", "Staged", env, metric="cots"))
    assert [each.episodes for each in made] == [10]
    assert train(config(tmp_path / "b", "Staged", env, metric="cost"))["status"] == "completed"


def test_a_trainer_from_python_refuses_a_metric_too():
    env = Counter()
    agent = small_agent("PPO", env)
    with pytest.raises(UsageError, match="Did you mean count"):
        SequentialTrainer(env, agent, {"timesteps": 500, "metric": "cuont"}).train()


def test_odd_keys_stay_text_and_take_no_other_curves_place(tmp_path, capfd):
    assert main(words(tmp_path, f"env={HERE}:Odd")) == 0
    shown = capfd.readouterr().out
    assert "\x1b" not in shown
    assert r"[/b]\x1b[2J\n 1.00 (evaluation 1.00)" in shown
    tags = set(EventAccumulator(str(tmp_path)).Reload().Tags()["scalars"])
    assert {"info/[/b]\x1b[2J\n", "eval/[/b]\x1b[2J\n", "eval/día 1"} <= tags
    last = curves_of(tmp_path)[-1]
    assert (last["eval/return"], last["eval/return_std"]) == (6, 0)
    assert (last["info/return"], last["eval/info/return"], last["eval/info/return_std"]) == (
        -7,
        -7,
        8,
    )


def test_check_lists_the_metrics_that_it_saw(capfd):
    assert main(["check", f"env={HERE}:Rare", "env.exclusive=true", "steps=20"]) == 0
    assert "is_success 0.200, from 4 of the episodes" in capfd.readouterr().out
    assert main(["check", f"env={HERE}:Early", "env.exclusive=true", "steps=20"]) == 0
    assert "bump, in no episode's last step" in capfd.readouterr().out


def test_means_and_what_is_better():
    episodes = [{"is_success": 1.0, "time": 4.0, "big": sys.float_info.max}] * 2 + [{}] * 8
    assert mean_metrics(episodes) == {"is_success": 0.2, "time": 4, "big": sys.float_info.max}
    least = Objective("time", "min")
    assert sorted([3, None, 1], key=least.merit) == [None, 3, 1]
    assert [least.reaches(value, 2) for value in (1, 2, 3, None)] == [True, True, False, False]
    assert Objective.of({"mean_return": 5}) == Objective("return", "max")
