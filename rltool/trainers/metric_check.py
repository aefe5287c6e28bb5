"""Refuses a metric that the env never gives: before training, or else in its first episodes."""

from collections.abc import Sequence
from typing import Any

from rltool.envs import Episode
from rltool.envs.trials.metric_trial import Sightings, Wanted
from rltool.trainers.hooks import Hook
from rltool.trainers.training import Training

_EPISODES_TO_SHOW = 10


class MetricCheck(Hook):
    """Looks at training episodes, where the env cannot be tried out beforehand."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._confirmed: list[str] = []  # A resumed run does not ask for these again.
        self._sightings: Sightings | None = None

    def on_start(self, training: Training) -> None:
        self._sightings = self._sightings or Sightings(training.env)

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        doubted = {name: key for name, key in self._wanted.items() if name not in self._confirmed}
        if not doubted or (seen := self._sightings) is None:
            return
        seen.note_episodes(episodes)
        if seen.episodes >= _EPISODES_TO_SHOW:
            seen.refuse_missing(doubted, "training")
            self._confirmed += doubted
        else:
            self._confirmed += filter(seen.has, doubted)

    def state_dict(self) -> dict[str, Any]:
        return {"confirmed": list(self._confirmed)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._confirmed = list(state["confirmed"])
