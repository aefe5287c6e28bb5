"""What an env reports beside its observation and reward: masks, lives and watched arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltool.arrays import Array, Observation, copy_as, to_numpy
from rltool.envs.adapters.critic_state import POLICY
from rltool.envs.infos import MISSING, InfoEntry, Reading
from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.masks import MaskError

MASK_KEY = "action_mask"
_EMPTY = "allows no action"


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
