"""Counting for the loop: its time, when something is due, and the means since the last log."""

import math
import time
from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, Self

from rltool.envs import Episode


class Clock:
    """Seconds of a run, over all its starts. `train_s` leaves out those that are set aside."""

    def __init__(self) -> None:
        self.aside_s = self._before_s = 0.0
        self._started: float | None = None

    def start(self) -> None:
        self.stop()
        self._started = time.perf_counter()

    def stop(self) -> None:
        self._before_s, self._started = self.elapsed_s, None

    @property
    def elapsed_s(self) -> float:
        running = 0.0 if self._started is None else time.perf_counter() - self._started
        return self._before_s + running

    @property
    def train_s(self) -> float:
        return self.elapsed_s - self.aside_s

    def state_dict(self) -> dict[str, float]:
        return {"elapsed_s": self.elapsed_s, "aside_s": self.aside_s}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self._before_s, self.aside_s = state["elapsed_s"], state["aside_s"]


class Interval:
    """Due when the timesteps cross a multiple of `length`, in strides of any size. 0 is never."""

    def __init__(self, length: int, timesteps: int) -> None:
        self._length, self._checked = length, timesteps

    @classmethod
    def of(cls, length: int | None, usual: float, timesteps: int) -> Self:
        return cls(math.ceil(usual) if length is None else length, timesteps)

    def due(self, timesteps: int) -> bool:
        before, self._checked = self._checked, timesteps
        return bool(self._length) and timesteps // self._length > before // self._length

    @property
    def next_due(self) -> float:
        return (self._checked // self._length + 1) * self._length if self._length else math.inf

    def state_dict(self) -> dict[str, int]:
        return {"checked": self._checked}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._checked = state["checked"]


class Averages:
    _RECENT_EPISODES = 20

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}  # each with its count
        self._recent: deque[float] = deque(maxlen=self._RECENT_EPISODES)

    def add(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if kept := self._sums.get(name):
                kept[0], kept[1] = kept[0] + value, kept[1] + 1
            else:
                self._sums[name] = [value, 1]

    def add_episodes(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            self._recent.append(episode.score)
            self.add({"episode/return": episode.score, "episode/length": episode.length})
            if episode.scores:
                self.add({f"episode/return/{name}": own for name, own in episode.scores.items()})

    def take(self) -> dict[str, float]:
        sums, self._sums = self._sums, {}
        return {name: float(total) / count for name, (total, count) in sums.items()}

    def state_dict(self) -> dict[str, Any]:
        sums = {name: [float(total), count] for name, (total, count) in self._sums.items()}
        return {"sums": sums, "recent": list(self._recent)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums = {name: list(kept) for name, kept in state["sums"].items()}
        self._recent = deque(state["recent"], self._RECENT_EPISODES)

    @property
    def recent_return(self) -> float | None:
        return fmean(self._recent) if self._recent else None
