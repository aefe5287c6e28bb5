"""The attributes that a batched env's curriculum and randomization control, in all its copies."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from rltool.envs.tasks.attributes import assign, holder_of, layers_outward
from rltool.envs.tasks.fitting import Rule, fitted
from rltool.envs.tasks.rules import read_curriculum, read_randomize
from rltool.envs.tasks.wrappers import Setter, TaskWrapper, TeamTaskWrapper
from rltool.errors import UsageError

ForEachCopy = Callable[[Callable[[Any], Any]], list[Any]]

_TIME_LIMITS = ("_max_episode_steps", "max_cycles")  # Gymnasium's and PettingZoo's


class Task:
    """It begins as the curriculum's final task, randomized as its settings say.

    A change reaches each copy at its next reset, so that an episode is played on one task.
    """

    def __init__(
        self,
        for_each_copy: ForEachCopy,
        curriculum: Mapping[str, Any] | None,
        randomize: Mapping[str, Any] | None,
    ) -> None:
        self._for_each_copy = for_each_copy
        self._built = for_each_copy(_built_values)[0]
        self.curriculum = self._fitted(read_curriculum(curriculum))
        self.randomize = self._fitted(read_randomize(randomize))
        self._final = {name: rule.values[-1] for name, rule in self.curriculum.items()}
        self._in_training = self._final
        for_each_copy(partial(_try_out, rules=self.curriculum | self.randomize, final=self._final))
        self.train()

    def move_to(self, values: dict[str, Any]) -> None:
        """Training goes on with these values of the curriculum's attributes."""
        self._in_training = values
        self.train()

    def train(self) -> None:
        self._follow(self._in_training | self.randomize)

    def evaluate(self) -> None:
        """Until `train`, episodes are of the final task, and are not randomized."""
        self._follow(self._final)

    def latest_values(self) -> list[dict[str, Any]]:
        """For each copy, what was set for its running episode."""
        return self._for_each_copy(_latest_values)

    def longest_time_limit(self) -> int | None:
        """If the env's time limit is among the attributes. Evaluation cuts episodes off there."""
        for name in _TIME_LIMITS:
            if rule := self.curriculum.get(name) or self.randomize.get(name):
                return max(self._built[name][0], *rule.values)
        return None

    def check_free(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._built:
                key = "env.curriculum" if name in self.curriculum else "env.randomize"
                raise UsageError(
                    f"{key} sets {name} at every reset, which would undo any other value. Leave "
                    f"{name} out of {key}."
                )

    def _fitted(self, rules: Mapping[str, Rule]) -> dict[str, Any]:
        return {name: fitted(rule, *self._built[name]) for name, rule in rules.items()}

    def _follow(self, plan: Mapping[str, Any]) -> None:
        self._for_each_copy(partial(_set_plan, plan=plan))


# These run where the copy is, which may be a worker.


def _setter_of(env: Any) -> Setter:
    layers = layers_outward(env)
    return next(each for each in layers if isinstance(each, TaskWrapper | TeamTaskWrapper)).setter


def _built_values(env: Any) -> dict[str, tuple[Any, str]]:
    """Each with its name as errors give it."""
    built = _setter_of(env).built.items()
    return {name: (own, f"{type(holder_of(env, name)).__name__}.{name}") for name, own in built}


def _try_out(env: Any, rules: Mapping[str, Any], final: Mapping[str, Any]) -> None:
    """A value that the env refuses is found now, and not when training gets there."""
    for name, own in _setter_of(env).built.items():
        for value in [*rules[name].values, final.get(name, own)]:
            assign(holder_of(env, name), name, value)


def _set_plan(env: Any, plan: Mapping[str, Any]) -> None:
    _setter_of(env).plan = plan


def _latest_values(env: Any) -> dict[str, Any]:
    return _setter_of(env).latest
