"""Random play that keeps to the masks and can be compared, for an env of one agent or several."""

import time
import zlib
from typing import Any

import numpy as np

from rltool.arrays import Array, like, to_numpy
from rltool.envs.steps import Step
from rltool.envs.teams import TeamEnv
from rltool.spaces import ActionCodec


def groups_of(env: Any) -> list[Any]:
    """Things with `observations` and `actions`. An env of one agent is its own only group."""
    return env.groups if isinstance(env, TeamEnv) else [env]


class RandomPlayer:
    """Steps an env that has been reset. Two plays went alike if their traces are equal."""

    def __init__(self, env: Any, seed: int) -> None:
        self.env, self.seed = env, seed
        self.trace: list[int] = []  # a checksum of each step
        self.seconds = 0.0  # inside the env
        self._generator = np.random.default_rng(seed)
        self._groups, self._is_team = groups_of(env), isinstance(env, TeamEnv)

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
        observations, masked = self._each(self.env.observation), self._each(self.env.masked)
        actions = [
            like(self._choose(group.actions, seen, has_mask), seen[0])
            for group, seen, has_mask in zip(self._groups, observations, masked, strict=True)
        ]
        started = time.perf_counter()
        result = self.env.step(actions if self._is_team else actions[0])
        self.seconds += time.perf_counter() - started

        checksum, steps = 0, result.groups if self._is_team else [result]
        for step, before in zip(steps, observations, strict=True):
            valid = to_numpy(step.valid)
            signals = step.reward, step.terminated, step.truncated
            for part in (*before, *step.next_observation, *signals):
                checksum = zlib.crc32(to_numpy(part)[valid].tobytes(), checksum)
        self.trace.append(checksum)
        self._note(observations, steps, result)

    def _note(self, observations: list[Any], steps: list[Step], result: Any) -> None:
        """For a subclass: what each group acted on, what each got, and the env's whole result."""

    def _each(self, value: Any) -> Any:
        return value if self._is_team else [value]

    def _choose(self, actions: ActionCodec, observation: tuple[Array, ...], masked: bool) -> Array:
        legal = to_numpy(observation[-1]) if masked else None
        return actions.random(self._generator, len(observation[0]), legal)
