"""Random play that keeps to the masks and can be compared, for an env of one agent or several."""

import time
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rltool.arrays import Array, like, to_numpy
from rltool.spaces import ActionCodec


class RandomPlayer:
    """Steps an env that has been reset. Two plays went alike if their traces are equal."""

    def __init__(self, env: Any, seed: int) -> None:
        self.env, self.seed = env, seed
        self.trace: list[int] = []  # a checksum of each step
        self.seconds = 0.0  # inside the env
        self._generator = np.random.default_rng(seed)

    @property
    def steps(self) -> int:
        """Of each copy."""
        return len(self.trace)

    def run(self, steps: int, seconds: float = np.inf) -> list[int]:
        """Plays until `steps` are done in all or the time is up, and returns the trace."""
        deadline = time.monotonic() + seconds
        while self.steps < steps and (not self.steps or time.monotonic() < deadline):
            self.step()
        return self.trace

    def step(self) -> None:
        env = self.env
        observations, masked = env.by_group(env.observation), env.by_group(env.masked)
        actions = [
            like(self._choose(group.actions, seen, has_mask), seen[0])
            for group, seen, has_mask in zip(env.groups, observations, masked, strict=True)
        ]
        started = time.perf_counter()
        result = env.step(env.from_groups(actions))
        self.seconds += time.perf_counter() - started

        checksum = 0
        for step, before in zip(result.groups, observations, strict=True):
            valid = to_numpy(step.valid)
            signals = step.reward, step.terminated, step.truncated
            for part in (*before, *step.next_observation, *signals):
                checksum = zlib.crc32(to_numpy(part)[valid].tobytes(), checksum)
        self.trace.append(checksum)
        self._note(observations, result)

    def _note(self, observations: Sequence[Any], result: Any) -> None:
        """For a subclass: what each group acted on, and the step that came of it."""

    def _choose(self, actions: ActionCodec, observation: tuple[Array, ...], masked: bool) -> Array:
        legal = to_numpy(observation[-1]) if masked else None
        return actions.random(self._generator, len(observation[0]), legal)
