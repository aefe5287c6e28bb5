"""Runs a policy step by step for a fixed number of rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltool.arrays import Array, Observation
from rltool.backends import Backend
from rltool.errors import UsageError
from rltool.models import StochasticHead
from rltool.noises import Noise, SamplingNoise
from rltool.policy.policy import Policy


class Actor:
    """Holds what acting needs beside the policy: the carry, the noise and the compiled call.

    Without `noise` it acts deterministically. `extras` names those of the policy's to pass on.
    """

    def __init__(
        self,
        policy: Policy,
        backend: Backend,
        rows: int,
        noise: Noise | None = None,
        extras: Sequence[str] = (),
    ) -> None:
        self.noise, self.rows = noise, rows
        self._policy, self.extras = policy, extras
        self._carry = policy.initial_carry(rows)
        self._silence = np.zeros((rows, policy.head.noise_size), np.float32)
        self._compiled = backend.compile_flat(self._act)

    def act(
        self, observation: Observation, first: Array, noise: np.ndarray | None = None
    ) -> tuple[Array, ...]:
        """The action and then the extras, as the kind of array given; valid until the next call."""
        noise = self.noise_source()(first) if noise is None else noise
        return self._compiled(first, noise, *observation)

    def noise_source(self) -> Callable[[Array], np.ndarray]:
        """What gives a step's noise, from `first`."""
        return (lambda _: self._silence) if self.noise is None else self.noise.sample

    def noise_ahead(self, steps: int, first: Array) -> np.ndarray:
        """That of so many steps; or of one, where it depends on when episodes begin."""
        if self.noise is None:
            return np.broadcast_to(self._silence, (steps, *self._silence.shape))
        ahead = self.noise.sample_ahead(steps)
        return self.noise.sample(first)[None] if ahead is None else ahead

    def program_for(self, observation: Observation, first: Array) -> Any:
        """The native program that `act` would run on its noise, if that is all that it does."""
        if type(self) is not Actor or not hasattr(self._compiled, "program_for"):
            return None
        return self._compiled.program_for(first, self._silence, *observation)

    def _act(self, first: Tensor, noise: Tensor, *observation: Tensor) -> tuple[Tensor, ...]:
        with torch.no_grad():
            action, carry, extras = self._policy.act(
                observation, self._carry, first, noise, self.extras
            )
            for kept, new in zip(self._carry, carry, strict=True):
                kept.copy_(new)
        return action, *extras.values()

    def state_dict(self) -> dict[str, Any]:
        return {"carry": self._carry, "noise": self.noise and self.noise.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for kept, saved in zip(self._carry, state["carry"], strict=True):
            kept.copy_(saved)
        if self.noise is not None:
            self.noise.load_state_dict(state["noise"])


def sampling_noise(policy: Policy, rows: int, generator: np.random.Generator) -> Noise:
    """The noise with which a stochastic policy samples from its own distribution."""
    if not isinstance(policy.head, StochasticHead):
        raise UsageError(
            "This policy has one action for each observation and no distribution to sample from, "
            "so it can only act deterministically."
        )
    noise = SamplingNoise(policy.head.draw, policy.head.noise_steps)
    noise.start(rows, policy.head.noise_size, generator)
    return noise
