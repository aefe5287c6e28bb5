"""The places at which a hook joins the loop."""

import pytest

from rltool.runs import RunDirectory
from rltool.trainers import ParallelTrainer, SequentialTrainer, StepTrainer
from rltool.trainers.hooks import Hook, Stop
from tests.agents.kit import small_agent
from tests.envs.fakes import Counter
from tests.resume.kit import curves_of, summary_of


def hooked(hooks, base=SequentialTrainer, run=None, **settings):
    """Episodes take 3 steps, and the agent learns after every 4."""

    class Hooked(base):
        def _make_hooks(self, watcher):
            return [*super()._make_hooks(watcher), *hooks]

    agent = small_agent("PPO", Counter(), learn_step=4, batch_size=4, epochs=1)
    quiet = {"log_interval": 0, "eval_interval": 0, "checkpoint_interval": 0, "eval_episodes": 1}
    return Hooked(Counter(), agent, quiet | settings, evaluation_env=Counter(), run=run)


class Diary(Hook):
    def __init__(self):
        self.entries = []

    def on_start(self, training):
        self.entries.append("start")

    def after_episodes(self, training, episodes):
        self.entries += [f"episode of {each.score:g}" for each in episodes]

    def after_learning(self, training):
        self.entries.append(f"learned at {training.position}")

    def after_evaluation(self, training):
        self.entries.append(f"evaluated at {training.trackers[0].evaluation.mean_return:g}")

    def on_end(self, training, summary):
        self.entries.append(summary["status"])


class EpisodeLimit(Hook):
    def __init__(self, limit):
        self.limit, self.count = limit, 0

    def after_episodes(self, training, episodes):
        self.count += len(episodes)

    def after_evaluation(self, training):
        training.log({"episodes": self.count})

    def wants_stop(self, training):
        return Stop("there were enough episodes") if self.count >= self.limit else None

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


@pytest.mark.parametrize("base", [SequentialTrainer, ParallelTrainer, StepTrainer])
def test_every_trainer_calls_a_hook_in_the_same_order(base):
    trainer = hooked([diary := Diary()], base, timesteps=8)
    for _ in range(8 if base is StepTrainer else 1):
        trainer.train()
    assert diary.entries == [
        *("start", "episode of 6", "learned at 4", "episode of 6", "learned at 8"),
        *("evaluated at 6", "completed"),
    ]


def test_a_hook_hears_of_a_failed_run():
    trainer = hooked([diary := Diary()], timesteps=8)
    trainer.agents[0].learn = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    assert diary.entries[-1] == "failed"


def test_a_hook_stops_the_run_at_the_next_learning_and_keeps_its_state(tmp_path):
    def train(*hooks):
        with RunDirectory(tmp_path, resume=True) as run:
            return hooked(hooks, run=run, timesteps=400).train()["timesteps"]

    assert train(EpisodeLimit(5)) == 16
    outcome = [summary_of(tmp_path)[key] for key in ("status", "reason", "stop_rule")]
    assert outcome == ["stopped", "there were enough episodes", None]
    assert train(EpisodeLimit(5)) == 16
    assert train(Diary(), EpisodeLimit(8), added := EpisodeLimit(100)) == 24
    assert added.count == 3
    assert [(line["timesteps"], line["episodes"]) for line in curves_of(tmp_path)] == [
        (16, 5),
        (24, 5.5),  # This is the mean of what the two hooks logged.
    ]
