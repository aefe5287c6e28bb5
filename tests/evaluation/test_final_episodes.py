import json
import signal
from pathlib import Path

import pytest
from scipy import stats

from rltool.agents import PPO
from rltool.trainers import Evaluation, SequentialTrainer
from rltool.trainers.evaluation.judging import evaluate
from rltool.trainers.evaluation.run_evaluator import RunEvaluator
from tests.evaluation import judged


def curve(run_dir):
    points = map(json.loads, Path(run_dir, "metrics.jsonl").read_text().splitlines())
    return [point["eval/return"] for point in points if "eval/return" in point]


@pytest.mark.parametrize("source", ["own", "global", "constructor", "counter"])
def test_seeds_baselines_and_eval_all_play_the_same_final_episodes(train, source):
    env = {"kwargs": {"source": source}}
    first = train(env=env, seed=0, run_dir="first", agent={"learn_step": 8})
    second = train(env=env, seed=1, trainer={"timesteps": 8})
    env["id"] = judged.Luck
    others = [
        evaluate("first", episodes=3),
        evaluate("first", episodes=3, deterministic=False),
        evaluate("random", env, episodes=3),
        evaluate(judged.gambler, env, episodes=3),
    ]
    assert [each.returns for each in others] == [first["returns"]] * 4
    assert (second["returns"], second["final_seed"]) == (first["returns"], first["final_seed"])
    assert first["selection"]["return"] == curve("first")[-1] != first["mean_return"]


# Its return climbs, so with the goal min, an early checkpoint is the best.
CLIMBING = {"agent": {"learn_step": 8, "learning_rate": 0.01}}


def test_the_best_checkpoint_is_scored_on_episodes_that_did_not_choose_it(train):
    trainer = {"timesteps": 64, "eval_interval": 8, "metric_goal": "min"}
    summary = train("Dial", trainer=trainer, run_dir="run", **CLIMBING)
    best, last = (evaluate(place, episodes=3).mean_return for place in ("run/best", "run"))
    assert best != pytest.approx(last)
    assert (summary["best_return"], summary["mean_return"]) == pytest.approx((best, last))
    assert summary["best_return"] not in curve("run")


def test_without_a_run_the_best_weights_are_scored_and_the_last_are_kept():
    env = judged.Dial()
    agent = PPO(
        env.observation_space, env.action_space, num_envs=1, backend="eager", **CLIMBING["agent"]
    )
    settings = {"timesteps": 64, "eval_interval": 8, "eval_episodes": 3, "metric_goal": "min"}
    trainer = SequentialTrainer(env, agent, settings, evaluation_env=judged.Dial())
    summary = trainer.train()
    assert summary["best_return"] < summary["mean_return"] == trainer.eval().mean_return


def test_a_run_that_was_stopped_in_its_final_episodes_plays_them_on_resuming(train, monkeypatch):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    whole = train("Dial")
    with monkeypatch.context() as patch:
        patch.setattr(RunEvaluator, "score", interrupted)
        cut = train("Dial", run_dir="run")
    assert (cut["status"], "final_seed" in cut) == ("interrupted", False)
    resumed = train("Dial", run_dir="run", resume="auto")
    assert (resumed["status"], resumed["returns"]) == ("completed", whole["returns"])


@pytest.mark.parametrize("count", [2, 3, 6, 7, 10, 20, 500])
def test_the_interval_is_students(count):
    returns = [float(each**2 % 11) for each in range(count)]
    result = Evaluation(returns, [1] * count, True, 0, 0, 1)
    expected = stats.ttest_1samp(returns, 0).confidence_interval()
    assert result.interval == pytest.approx(tuple(expected), abs=1e-3)


def test_a_success_rate_gets_wilsons_interval_and_one_episode_no_t_interval():
    numbers = [{"is_success": 1.0}] * 2 + [{}] * 8
    result = Evaluation([0.0] * 10, [1] * 10, True, 0, 0, 1, numbers=numbers)
    expected = stats.binomtest(2, 10).proportion_ci(method="wilson")
    assert result.intervals["is_success"] == pytest.approx(tuple(expected))
    assert Evaluation([1.0], [1], True, 0, 0, 1).interval is None


def test_an_episode_that_is_cut_off_has_its_metrics_so_far():
    env = {"id": judged.Luck, "metrics": {"t": "sum"}}
    assert evaluate("random", env, max_episode_steps=2).metrics["t"] == 1 + 2
    assert evaluate("random", env).metrics["t"] == 1 + 2 + 3


def test_a_misspelled_metric_is_named(caplog):
    evaluate("random", {"id": judged.Luck, "metrics": {"tt": "sum"}}, episodes=1)
    assert "env.metrics names tt, which no step's info gave" in caplog.text


def test_a_checkpoint_that_never_succeeds_has_a_success_rate_of_zero(train):
    train("Jackpot", env={"kwargs": {"bonus": 1}}, run_dir="run")
    assert evaluate("run", episodes=1).metrics["is_success"] == 1
    assert evaluate("run", {"kwargs": {"bonus": 0}}, episodes=1).metrics["is_success"] == 0
