"""Finds out which metrics an env gives, and refuses a setting that names another."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import CodeType
from typing import Any

from rltool.envs.steps import Episode
from rltool.envs.tasks.attributes import layers_outward
from rltool.envs.trials.random_play import RandomPlayer
from rltool.errors import UsageError, nearest_names
from rltool.metrics import LENGTH, RETURN, SUCCESS, is_rate, listed, metric_name, printable
from rltool.seeding import global_streams_seeded
from rltool.storage.flat import spell

Wanted = Mapping[str, str]  # The names of metrics, each with the setting that asks for it.

_MOST_STEPS, _MOST_SECONDS = 5000, 3.0


class Sightings:
    """The metrics that an env has shown so far."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.episodes = 0
        self.at_ends: dict[str, int] = {}  # Each has the number of episodes that ended with it.
        self.on_the_way: dict[str, None] = {}

    def note_episodes(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            self.episodes += 1
            for name in map(metric_name, episode.numbers):
                self.at_ends[name] = self.at_ends.get(name, 0) + 1

    def note_step(self, step: Any) -> None:
        """Looks at one copy's running episode, since there may be thousands of copies."""
        self.note_episodes(step.episodes)
        self.on_the_way |= dict.fromkeys(map(metric_name, self._env.latest_numbers(0)))

    def has(self, name: str) -> bool:
        for key in self._env.reduced_metrics:
            if name in (key, metric_name(key)):
                return self._env.reductions.has_seen(key)
        return name in (RETURN, LENGTH) or name in self.at_ends

    @property
    def given(self) -> list[str]:
        """Those of `info`. A sum of nothing is 0, and does not count."""
        unseen = [name for name in self._env.reduced_metrics if not self.has(name)]
        return [name for name in self.at_ends if self._without_agent(name) not in unseen]

    @property
    def only_on_the_way(self) -> list[str]:
        return [name for name in self.on_the_way if name not in self.at_ends]

    def _without_agent(self, name: str) -> str:
        return name.partition("/")[2] or name if self._env.is_team else name

    def refuse_missing(self, wanted: Wanted, play: str) -> None:
        """`play` says where the episodes came from."""
        for name, setting in wanted.items():
            if self.has(name):
                continue
            episodes = f"{self.episodes:,} {'episode' if self.episodes == 1 else 'episodes'}"
            missing = f"the env gave no such number in {episodes} of {play}"
            may_come = is_rate(name) and name not in self.on_the_way
            if not (may_come and _code_mentions_success(self._env)):
                raise UsageError(f"{setting} names {printable(name)}, {self._why(name, missing)}")
            logging.getLogger("rltool").warning(
                "%s names %s, and %s. Until it does, every episode counts as a failure.",
                *(setting, printable(name), missing),
            )

    def _why(self, name: str, missing: str) -> str:
        seen = [*self.given, *self.only_on_the_way]
        asked = spell(self._env.reduced_metrics | {name: "max" if is_rate(name) else "last"})
        if self._env.is_team and name in map(self._without_agent, seen):
            return f"which each agent has for itself.\nFor their mean, set 'env.metrics={asked}'"
        if name in self.only_on_the_way:
            return (
                "which the env gives during its episodes, but not in their last step.\n"
                f"Say how to take it from all steps, as with 'env.metrics={asked}'"
            )
        nearest = nearest_names(name, seen)
        return (
            f"and {missing}. Its metrics are {listed([RETURN, LENGTH, *seen])}.\n"
            + (f"Did you mean {printable(nearest[0])}? " if nearest else "")
            + "If it comes only later, as on a success, train with trainer.check_metrics=false"
        )


class _Survey(RandomPlayer):
    def __init__(self, env: Any, seed: int) -> None:
        super().__init__(env, seed)
        self.sightings = Sightings(env)

    def _note(self, observations: Sequence[Any], result: Any) -> None:
        self.sightings.note_step(result)


def check_metrics(env: Any, wanted: Wanted, play: str = "random play") -> Wanted:
    """Resets the env, and plays at random until it has given them all, or for a few seconds.

    Returns those that remain in doubt, because no episode has ended in that time.
    """
    survey, deadline = _Survey(env, 0), time.monotonic() + _MOST_SECONDS
    seen = survey.sightings
    with global_streams_seeded(survey.seed):
        env.reset(survey.seed)
        while survey.steps < _MOST_STEPS and not all(map(seen.has, wanted)):
            survey.step()
            if time.monotonic() > deadline:
                break
    if not seen.episodes:
        return {name: setting for name, setting in wanted.items() if not seen.has(name)}
    seen.refuse_missing(wanted, play)
    return {}


def wanted_by(metric: str | None, reduced: Iterable[str]) -> dict[str, str]:
    """What `trainer.metric` and `env.metrics` ask of an env's `info`."""
    aimed_at = {} if metric in (None, RETURN, LENGTH) else {str(metric): "trainer.metric"}
    return aimed_at | dict.fromkeys(map(metric_name, reduced), "env.metrics")


def _code_mentions_success(env: Any) -> bool:
    """An env may set `is_success` only on a success, which a beginner never has."""
    with suppress(UsageError):  # Some simulators are out of reach.
        return any(env.for_each_copy(_has_success_in_methods))
    return False


def _has_success_in_methods(env: Any) -> bool:
    classes = (each for layer in layers_outward(env) for each in type(layer).__mro__)
    codes = (
        getattr(member, "__code__", None) for each in classes for member in vars(each).values()
    )
    return SUCCESS in _texts_in(tuple(codes))


def _texts_in(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType):
        yield from _texts_in(constant.co_consts)
    elif isinstance(constant, tuple):
        for part in constant:
            yield from _texts_in(part)
