"""A head turns a network's `[batch, size]` output into actions.

Randomness is an input: `act` maps noise to a sample, and zero noise to the mode. So one function
explores, evaluates and is captured. `legal` is a discrete env's action mask, or None.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.distributions import Distribution

from rltool.spaces import ActionCodec
from rltool.storage.imports import name_of


class Head(nn.Module, ABC):
    """Turns a network's output and noise into actions. Zero noise gives the best action."""

    def __init__(self, actions: ActionCodec, size: int, noise_size: int | None = None) -> None:
        super().__init__()
        self.actions = actions
        self.size = size  # how many outputs it takes from the network
        self.noise_size = noise_size or size

    @abstractmethod
    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor: ...

    def describe(self) -> dict[str, Any]:
        """Its class, and the arguments that its weights do not tell."""
        return {"_target_": name_of(type(self))}


class StochasticHead(Head):
    """A head whose actions have a distribution, as policy gradients need."""

    noise_steps = 1  # how many steps of an episode share one draw

    @abstractmethod
    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """The noise with which `act` samples from the distribution."""

    @abstractmethod
    def assess(
        self, output: Tensor, action: Tensor, legal: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The action's log-probability and the distribution's entropy, each `[batch]`."""

    @abstractmethod
    def distributions(self, output: Tensor, legal: Tensor | None = None) -> list[Distribution]:
        """The independent parts of the distribution, for mathematics that is not captured."""

    def initial_gains(self) -> list[float]:
        """For each output. Small ones make the first policy nearly uniform."""
        return [0.01] * self.size


class DeterministicHead(Head):
    """One action in [-1, 1], to which exploration noise is added."""

    def __init__(self, actions: ActionCodec) -> None:
        super().__init__(actions, actions.size)

    def forward(self, output: Tensor) -> Tensor:
        return output.tanh()

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        return (self(output) + noise).clamp(-1, 1)
