"""Refuses a metric that the env does not give in its first episodes of training."""

from collections.abc import Iterable, Sequence
from typing import Any

from rltool.envs import Episode
from rltool.envs.tasks.rules import Levels
from rltool.envs.trials.metric_trial import Sightings, wanted_by
from rltool.metrics import LENGTH, RETURN
from rltool.trainers.hooks import Hook
from rltool.trainers.training import Training

_EPISODES_TO_SHOW = 10


class MetricCheck(Hook):
    """`wanted` are the metrics that the run's settings name, each with its setting."""

    def __init__(self, training: Training) -> None:
        env, settings = training.env, training.settings
        wanted = wanted_by(settings.metric, env.reduced_metrics)
        for name, rule in (env.task.curriculum if env.task else {}).items():
            if isinstance(rule, Levels) and rule.metric not in (RETURN, LENGTH):
                wanted.setdefault(rule.metric, f"env.curriculum.{name}.metric")
        self.wanted = wanted if settings.check_metrics else {}
        self._confirmed: set[str] = set()  # A resumed run does not ask for these again.
        self._sightings = Sightings(env)

    def confirm(self, names: Iterable[str]) -> None:
        """These need no watching, since the env has given them or was tried out beforehand."""
        self._confirmed.update(names)

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        doubted = {name: key for name, key in self.wanted.items() if name not in self._confirmed}
        if not doubted:
            return
        seen = self._sightings
        seen.note_episodes(episodes)
        if seen.episodes >= _EPISODES_TO_SHOW:
            seen.refuse_missing(doubted, "training")
            self.confirm(doubted)
        else:
            self.confirm(filter(seen.has, doubted))

    def state_dict(self) -> dict[str, Any]:
        return {"confirmed": sorted(self._confirmed)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.confirm(state["confirmed"])
