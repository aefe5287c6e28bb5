"""Moves the training env through `env.curriculum`, and logs what `env.randomize` draws.

Both act only once the agents have learned. A signal can cut collecting short at any step, so a
change made elsewhere would make a resumed run differ from an unbroken one.
"""

import logging
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import torch

from rltool.agents.base.ranks import Ranks
from rltool.envs import Episode
from rltool.envs.tasks.rules import Levels, Schedule
from rltool.envs.tasks.task import Task
from rltool.metrics import Objective, episode_metrics, values_of
from rltool.trainers.hooks import Hook
from rltool.trainers.training import Training

_log = logging.getLogger("rltool")

# A schedule moves in this many steps at most, since each is a message to every worker.
_MOVES_OF_A_SCHEDULE = 1000


def task_hooks(training: Training) -> list[Hook]:
    """There are none for an env that was made with neither setting."""
    if (task := training.env.task) is None:
        return []
    hooks: list[Hook] = [_WarningOfNoResets()]
    if task.curriculum:
        hooks.append(Curriculum(task, training.ranks))
    if task.randomize:
        hooks.append(DrawnValues(task))
    return hooks


class _OnSchedule:
    def __init__(self, rule: Schedule) -> None:
        self._rule, self.stage, self.last_stage = rule, 0, _MOVES_OF_A_SCHEDULE

    @property
    def value(self) -> Any:
        start, end = self._rule.start, self._rule.end
        if self.stage == self.last_stage:
            return end
        value = float(start) + (float(end) - float(start)) * self.stage / self.last_stage
        return type(start)(round(value) if isinstance(start, Integral) else value)

    def advance(self, position: int) -> None:
        self.stage = min(self.last_stage, position * self.last_stage // self._rule.timesteps)


class _OnLevels:
    """Under torchrun each rank keeps its share of the episodes, and all move on together."""

    def __init__(self, rule: Levels, ranks: Ranks) -> None:
        self._rule, self.stage, self.last_stage = rule, 0, len(rule.levels) - 1
        self._ranks, self._objective = ranks, Objective(rule.metric, rule.goal)
        self.recent: deque[float] = deque(maxlen=math.ceil(rule.episodes / ranks.count))

    @property
    def value(self) -> Any:
        return self._rule.levels[self.stage]

    def note(self, episodes: Sequence[Mapping[str, float]]) -> None:
        self.recent.extend(values_of(self._rule.metric, episodes))

    def advance(self, position: int) -> None:
        if self.stage == self.last_stage:
            return
        total, count = math.fsum(self.recent), len(self.recent)
        if self._ranks.count > 1:
            own = torch.tensor([total, count], dtype=torch.float64)
            total, count = self._ranks.total(own).tolist()
        if count >= self._rule.episodes:
            self.stage += self._objective.reaches(total / count, self._rule.threshold)


class Curriculum(Hook):
    """Making it puts the env on the first task, which has to happen before the env's first reset.

    A resumed env must begin as the saved one did, or its snapshot would take it for edited.
    """

    def __init__(self, task: Task, ranks: Ranks) -> None:
        self._task = task
        self._courses = {
            name: _OnSchedule(rule) if isinstance(rule, Schedule) else _OnLevels(rule, ranks)
            for name, rule in task.curriculum.items()
        }
        self._ladders = {
            name: each for name, each in self._courses.items() if isinstance(each, _OnLevels)
        }
        self._rows_on_old_level: set[int] = set()
        self._move_env()

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        at_level = []
        for episode in episodes:
            if episode.row in self._rows_on_old_level:
                self._rows_on_old_level.remove(episode.row)
            elif self._ladders:
                at_level.append(episode_metrics(episode.score, episode.length, episode.numbers))
        for ladder in self._ladders.values():
            ladder.note(at_level)

    def after_learning(self, training: Training) -> None:
        training.log(self._curves)
        before = self._stages()
        for course in self._courses.values():
            course.advance(training.position)
        if (stages := self._stages()) == before:
            return
        if any(stages[name] != before[name] for name in self._ladders):
            self._rows_on_old_level = set(range(training.env.num_envs))
            for ladder in self._ladders.values():
                ladder.recent.clear()
        self._move_env()

    def on_end(self, training: Training, summary: Mapping[str, Any]) -> None:
        if summary["status"] not in ("completed", "stopped") or not training.ranks.is_first:
            return
        for name, course in self._courses.items():
            if course.stage < course.last_stage:
                _log.warning(
                    "The curriculum has come only as far as %s=%s. The scores are those of the "
                    "final task, %s=%s.",
                    *(name, _shown(course.value), name),
                    _shown(self._task.curriculum[name].values[-1]),
                )

    def state_dict(self) -> dict[str, Any]:
        return {
            "stages": self._stages(),
            "recent": {name: list(each.recent) for name, each in self._ladders.items()},
            "rows_on_old_level": sorted(self._rows_on_old_level),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, course in self._courses.items():
            course.stage = state["stages"][name]
        for name, ladder in self._ladders.items():
            ladder.recent.clear()
            ladder.recent.extend(state["recent"][name])
        self._rows_on_old_level = set(state["rows_on_old_level"])
        self._move_env()

    def _stages(self) -> dict[str, int]:
        return {name: course.stage for name, course in self._courses.items()}

    def _move_env(self) -> None:
        values = {name: course.value for name, course in self._courses.items()}
        self._task.move_to(values)
        self._curves = {
            f"curriculum/{name}": float(value)
            for name, value in values.items()
            if isinstance(value, Real)
        } | {f"curriculum/{name}/level": each.stage for name, each in self._ladders.items()}


class DrawnValues(Hook):
    """Logs the values of the episodes that have begun since the agents last learned, if running."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._restarted_rows: set[int] = set()

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        self._restarted_rows.update(episode.row for episode in episodes)

    def after_learning(self, training: Training) -> None:
        if self._restarted_rows:
            latest = self._task.latest_values()
            for row in sorted(self._restarted_rows):
                training.log(dict(self._curves(latest[row])))
            self._restarted_rows.clear()

    def _curves(self, drawn: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
        """A choice that is no number has a curve of how often it was drawn."""
        for name, rule in self._task.randomize.items():
            if all(isinstance(value, Real) for value in rule.values):
                yield f"randomize/{name}", float(drawn[name])
            else:
                for choice in map(str, rule.values):
                    yield f"randomize/{name}/{choice}", float(choice == str(drawn[name]))

    def state_dict(self) -> dict[str, Any]:
        return {"restarted_rows": sorted(self._restarted_rows)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._restarted_rows = set(state["restarted_rows"])


class _WarningOfNoResets(Hook):
    """An env whose episodes never end would keep its first values, and nothing would show it."""

    _is_settled = False

    def after_episodes(self, training: Training, episodes: Sequence[Episode]) -> None:
        self._is_settled = True

    def after_learning(self, training: Training) -> None:
        if not self._is_settled and 4 * training.position >= training.length:
            self._is_settled = True
            if training.env.time_limit is None and training.ranks.is_first:
                _log.warning(
                    "No episode has ended in %d steps, and env.curriculum and env.randomize act "
                    "only at a reset. If the env has no end, set env.max_episode_steps.",
                    training.position,
                )

    def state_dict(self) -> dict[str, Any]:
        return {"is_settled": self._is_settled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._is_settled = state["is_settled"]


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
