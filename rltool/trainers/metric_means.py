"""The means of training episodes' metrics: since the last log, and over the latest few."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from rltool.envs import Episode
from rltool.metrics import is_outcome, is_rate, mean_metrics, metric_name, training_tag, values_of

_RECENT_EPISODES = 20


class MetricMeans:
    """Of the numbers in `info`. A rate among `expected` is 0 until the env first gives it."""

    def __init__(self, expected: Iterable[str]) -> None:
        self._rates = list(filter(is_rate, expected))
        self._episodes = 0
        self._sums: dict[str, list[float]] = {}  # Each is kept with its count.
        self._recent: deque[dict[str, float]] = deque(maxlen=_RECENT_EPISODES)

    def add(self, episode: Episode) -> None:
        self._episodes += 1
        self._recent.append(episode.numbers)
        for key, value in episode.numbers.items():
            if kept := self._sums.get(key):
                kept[0], kept[1] = kept[0] + value, kept[1] + 1
            else:
                self._sums[key] = [value, 1]
                if is_rate(key) and key not in self._rates:
                    self._rates.append(key)

    @property
    def rates(self) -> list[str]:
        """Those that the env is known to give."""
        return self._rates

    @property
    def recent(self) -> dict[str, float]:
        means = mean_metrics(self._recent, self._rates)
        return {metric_name(key): mean for key, mean in means.items()}

    def partial_flags(self) -> list[str]:
        """The keys that are 1 or missing, whose mean of 1 says nothing about how often."""
        keys = dict.fromkeys(key for each in self._recent for key in each)
        keys.pop("TimeLimit.truncated", None)  # Old Gym's wrapper sets it, and not the user.
        values = {key: values_of(key, self._recent) for key in keys}
        return [
            key
            for key, seen in values.items()
            if 1 < len(seen) < len(self._recent) and set(seen) == {1} and not is_outcome(key)
        ]

    def take(self) -> dict[str, float]:
        """The next point of each curve."""
        sums, episodes = self._sums, self._episodes
        self._sums, self._episodes = {}, 0
        means = {key: total / count for key, (total, count) in sums.items()}
        if episodes:
            means |= {key: sums[key][0] / episodes if key in sums else 0.0 for key in self._rates}
        return {training_tag(metric_name(key)): mean for key, mean in means.items()}

    def state_dict(self) -> dict[str, Any]:
        sums = {key: list(kept) for key, kept in self._sums.items()}
        state = {"rates": list(self._rates), "episodes": self._episodes}
        return state | {"sums": sums, "recent": list(self._recent)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rates = list(dict.fromkeys([*state["rates"], *self._rates]))
        self._sums = {key: list(kept) for key, kept in state["sums"].items()}
        self._episodes, self._recent = state["episodes"], deque(state["recent"], _RECENT_EPISODES)
