"""Exploring by noise on the weights. Fortunato et al. 2018, https://arxiv.org/abs/1706.10295

The sizes of the noise are learned, and belong to the agent. The policy holds the mean weights, so
evaluation and export need to know nothing of this.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rltool.arrays import Array, Observation
from rltool.backends import Backend
from rltool.errors import UsageError
from rltool.noises import Noise
from rltool.policy import Actor, Policy
from rltool.seeding import RandomBlocks

_INITIAL_SPREAD = 0.5  # over the root of a layer's inputs


def _linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


class WeightNoise(nn.Module):
    """Factorized noise on the last `count` linear layers of a network, or of a copy of it."""

    def __init__(self, network: nn.Module, count: int) -> None:
        super().__init__()
        layers = _linear_layers(network)[-count:]
        if len(layers) < count:
            raise UsageError(
                f"agent.noisy_layers={count} needs that many linear layers, and the model has "
                f"{len(layers)}. Lower it; at 0, explore with noise=epsilon_greedy."
            )

        def spreads(layer: nn.Linear, *shape: int) -> Tensor:
            return layer.weight.new_full(shape, _INITIAL_SPREAD / math.sqrt(layer.in_features))

        self.weights = nn.ParameterList(spreads(each, *each.weight.shape) for each in layers)
        self.biases = nn.ParameterList(spreads(each, each.out_features) for each in layers)
        self._sizes = [size for each in layers for size in (each.in_features, each.out_features)]
        self.size = sum(self._sizes)

    @staticmethod
    def draw(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        numbers = generator.standard_normal(shape, np.float32)
        return np.copysign(np.sqrt(np.abs(numbers)), numbers)

    @contextmanager
    def on(self, network: nn.Module, numbers: Tensor) -> Iterator[None]:
        """A scope in which the network has that noise: `[batch, size]`, or `[1, size]` for all."""
        parts = numbers.split(self._sizes, -1)
        layers = _linear_layers(network)[-len(self.weights) :]
        with ExitStack() as hooks:
            for index, layer in enumerate(layers):
                hook = partial(self._added, index, *parts[2 * index : 2 * index + 2])
                hooks.enter_context(layer.register_forward_hook(hook))
            yield

    def _added(
        self,
        index: int,
        before: Tensor,
        after: Tensor,
        _: Any,
        inputs: Sequence[Tensor],
        out: Tensor,
    ) -> Tensor:
        noisy = functional.linear(inputs[0] * before, self.weights[index], self.biases[index])
        return out + noisy * after

    @torch.no_grad()
    def spread(self) -> Tensor:
        """The mean size of the last layer's noise."""
        return self.weights[-1].abs().mean()


class NoisyActor(Actor):
    """Each row acts with noise of its own, drawn afresh at every step."""

    def __init__(
        self,
        policy: Policy,
        backend: Backend,
        rows: int,
        noise: Noise | None,
        extras: Sequence[str],
        weight_noise: WeightNoise,
        generator: np.random.Generator,
    ) -> None:
        super().__init__(policy, backend, rows, noise, extras)
        self._weight_noise = weight_noise
        self._numbers = RandomBlocks(generator, weight_noise.draw, (rows, weight_noise.size))

    def act(
        self, observation: Observation, first: Array, noise: np.ndarray | None = None
    ) -> tuple[Array, ...]:
        return super().act((*observation, self._numbers.next()), first, noise)

    def _act(self, first: Tensor, noise: Tensor, *observation: Tensor) -> tuple[Tensor, ...]:
        with self._weight_noise.on(self._policy.network, observation[-1]):
            return super()._act(first, noise, *observation[:-1])

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"weight_noise": self._numbers.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._numbers.load_state_dict(state["weight_noise"])
