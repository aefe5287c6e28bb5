"""What an env reports beside its observation and reward: masks, lives, metrics, watched arrays."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rltool.arrays import Array, Observation, all_finite, copy_as, like, to_numpy
from rltool.envs.adapters.critic_state import POLICY
from rltool.envs.infos import MISSING, InfoEntry, Reading, by_key
from rltool.envs.reductions import NamedNumbers, Reductions
from rltool.envs.steps import RawStep, Readings, Step
from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.masks import MaskError
from rltool.spaces.values import not_finite

MASK_KEY = "action_mask"
_EMPTY = "allows no action"


class Signals:
    """Those that one env is asked for, or turns out to give, and what they add to its steps."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self.watched: dict[str, Watched] = {}
        self.lives: Lives | None = None
        self.masks: Masks | None = None
        self._reductions: Reductions | None = None
        self._numbers: NamedNumbers | None = None
        self.entries: list[InfoEntry] = []  # what is read from each info, as of the last `start`
        self.suspects_masks = False  # the reset gave none, and the first step may

    @property
    def is_needed(self) -> bool:
        """Whether the next step has to pass through here."""
        return self.masks is not None or bool(self.entries) or self.suspects_masks

    def feed(self, reductions: Reductions | None) -> None:
        """From the next `start` on, they get the numbers of each step."""
        self._reductions = reductions
        self._numbers = NamedNumbers(tuple(reductions.kinds)) if reductions else None

    def required_keys(self) -> list[str]:
        entries = filter(None, [*self.watched.values(), self.lives, self._numbers])
        return [key for entry in entries for key in entry.keys]

    def read(self, info: Mapping[str, Any]) -> Readings:
        """Adapters call it before the env can write into what it gave."""
        return {entry: entry.read(info, self._rows) for entry in self.entries}

    def start(
        self, masks: "Masks | None", observation: Observation, info: Mapping[str, Any], when: str
    ) -> Observation:
        """Takes a reset's result, and returns its observation with any mask appended."""
        self.entries = list(self.watched.values())
        if self._numbers:
            self.entries.append(self._numbers)
        if self.lives:
            self.entries.append(self.lives)
            self.lives.start(self.lives.read(info, self._rows))
        is_masked = masks is not None and (masks.in_observation or info.get(MASK_KEY) is not None)
        self.masks = masks if is_masked else None
        self.suspects_masks = masks is not None and not is_masked
        if self.masks is None:
            return observation
        if self.masks.in_observation:
            reading = self.masks.read_observation(observation)
        else:
            self.entries.append(self.masks)
            reading = self.masks.read(info, self._rows)
        return (*observation, like(self.masks.take(reading, (), when), observation[0]))

    def warn_of_late_masks(self, info: Any) -> None:
        """Looks at the first step only, so that the others pay nothing for it."""
        self.suspects_masks = False
        if MASK_KEY in by_key(info):
            logging.getLogger("rltool").warning(
                'The env gives info["action_mask"] from step but not from reset, so its masks are '
                "ignored. Return one from reset too."
            )

    def complete(self, step: Step, raw: RawStep, when: str) -> tuple[Observation, Step]:
        """What to act on next, and the step, with masks, lost lives and watched arrays in them."""
        stepped, ended, idle = raw.stepped, list(raw.ended), raw.idle_rows
        observation, reached = raw.observation, raw.next_observation
        reward, terminated, extras = step.reward, step.terminated, {}
        for name, entry in self.watched.items():
            if entry not in stepped:
                raise UsageError(f"Call watch({name!r}, ...) before reset.")
            if not all_finite(values := entry.take(stepped[entry], idle, when)):
                raise not_finite(values, f'info["{name}"]').at(when)
            extras[name] = like(values, reward)
        if lives := self.lives:
            lost = lives.lost(stepped[lives], raw.restarted.get(lives), ended, idle, when)
            terminated = terminated | like(lost, terminated)
        if self.masks:
            observation, reached = self.masks.appended(raw, ended, when)
        if self._reductions and self._numbers:
            has_acted = np.ones(self._rows, bool)
            has_acted[list(idle)] = False
            self._reductions.add(stepped[self._numbers].values.T, has_acted)
            for episode in step.episodes:
                self._reductions.finish(episode.row, episode.numbers)
        counts = step.valid, step.timesteps, step.episodes
        return observation, Step(reached, reward, terminated, step.truncated, *counts, extras)


class Watched(InfoEntry):
    """An array of numbers that every step's `info` must hold."""

    def __init__(self, keys: tuple[str, ...], shape: tuple[int, ...]) -> None:
        super().__init__(keys, shape, np.float32)

    def _convert(self, value: Any, batch: tuple[int, ...]) -> Array:
        try:
            values = copy_as(value, np.float32)
        except (TypeError, ValueError):
            raise ValueError("is not an array of numbers") from None
        if values.shape != (expected := (*batch, *self.shape)):
            raise ValueError(f"has shape {tuple(values.shape)}, not {expected}")
        return values

    def take(self, reading: Reading, idle: Sequence[int], when: str) -> Array:
        if rows := reading.faults.keys() - idle:
            raise UsageError(
                f'info["{self.keys[0]}"] of env {min(rows)} {when} {reading.faults[min(rows)]}.\n'
                f"{self._advice()}"
            )
        if idle:
            reading.values[idle] = 0
        return reading.values

    def _advice(self) -> str:
        return f"The agent needs it from every step, as numbers of shape {self.shape}."


class Lives(Watched):
    """Finds the steps that lose a life. Unless `required`, an env may report no lives at all."""

    def __init__(self, required: bool) -> None:
        super().__init__(("lives", "ale.lives"), ())
        self._required = required

    def start(self, reading: Reading) -> None:
        self.counts = _known(reading)

    def lost(
        self,
        stepped: Reading,
        restarted: Reading | None,
        ended: list[int],
        idle: Sequence[int],
        when: str,
    ) -> np.ndarray:
        lives = _known(stepped)
        if self._required:
            self.take(stepped, idle, when)
        # Some games show no lives for a few frames before they end, and that end is enough.
        lost = (lives < self.counts) & (lives > 0)
        if ended:
            lives[ended] = np.nan if restarted is None else _known(restarted)[ended]
        self.counts = lives
        return lost

    def _advice(self) -> str:
        return (
            'env.terminal_on_life_loss needs a number in info["lives"] or info["ale.lives"] '
            "at every step. Report one, or leave the setting out."
        )


def _known(lives: Reading) -> np.ndarray:
    """With NaN where the env did not say, which no comparison takes for a loss."""
    values = to_numpy(lives.values).copy()
    values[list(lives.faults)] = np.nan
    return values


class Masks(InfoEntry):
    def __init__(
        self, actions: ActionCodec, observations: Layout, critic_only: bool = False
    ) -> None:
        self._format, self._observations = actions.mask_format, observations
        super().__init__((MASK_KEY,), (self._format.width,), bool)
        self._under = (POLICY,) * critic_only
        path = (*self._under, MASK_KEY)
        self.in_observation = any(leaf.path[: len(path)] == path for leaf in observations.leaves)

    def _convert(self, value: Any, batch: tuple[int, ...]) -> np.ndarray:
        if getattr(value, "shape", None) == (*batch, 0) or (type(value) is list and not value):
            raise MaskError(_EMPTY)
        return self._format.flatten(value, batch)

    def read_observation(self, observation: Observation) -> Reading:
        nested = self._observations.nest(observation)
        return self.read(nested[POLICY] if self._under else nested, len(observation[0]))

    def appended(
        self, raw: RawStep, ended: list[int], when: str
    ) -> tuple[Observation, Observation]:
        """The step's `observation` and `next_observation`, each with its mask."""
        observation, reached, inside = raw.observation, raw.next_observation, self.in_observation
        reading = self.read_observation(reached) if inside else raw.stepped[self]
        allowed = self.take(reading, ended, when)
        completed = (*reached, like(allowed, raw.reward))
        if observation is reached:
            return completed, completed
        fresh = self.read_observation(observation) if inside else raw.restarted[self]
        reading = Reading(allowed, {}).with_rows(fresh, ended)
        allowed = self.take(reading, (), f"after the reset {when}")
        return (*observation, like(allowed, raw.reward)), completed

    def take(self, reading: Reading, ended: Sequence[int], when: str) -> np.ndarray:
        """The masks, checked. Nothing is chosen in the `ended` rows, so those may lack one."""
        masks = reading.values
        faults = dict.fromkeys(self._format.rows_without_action(masks), _EMPTY) | reading.faults
        for row in sorted(faults):
            if row not in ended or faults[row] not in (MISSING, _EMPTY):
                raise UsageError(
                    f"The action mask of env {row} {when} {faults[row]}.\nEvery state that is "
                    "acted on needs a mask that allows an action. env.action_masks=false "
                    "ignores masks."
                )
            masks[row] = True
        return masks
