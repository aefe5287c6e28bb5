"""Proportional prioritized replay (Schaul et al., 2016, https://arxiv.org/abs/1511.05952)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rltool.arrays import Array, to_numpy
from rltool.errors import Diverged, UsageError
from rltool.memories.sum_tree import SumTree
from rltool.settings import Fraction, Positive, Settings


@dataclass
class Priorities(Settings):
    """A transition is drawn in proportion to `(|TD error| + epsilon) ** alpha`."""

    section: ClassVar[str] = "memory.priorities"

    alpha: Fraction = 0.6
    """0 draws uniformly, and 1 in proportion to the error."""
    beta: Fraction = 0.4
    """How much of the bias the importance weights undo at the start of the run."""
    final_beta: Fraction = 1.0
    """The same at its end."""
    epsilon: Positive = 1e-6
    """Keeps a transition without error in the draw."""


def as_priorities(given: Any) -> Priorities | None:
    if given is None or given is False:
        return None
    if isinstance(given, Priorities):
        return given
    if given is True or isinstance(given, Mapping):
        return Priorities.of({} if given is True else given)
    raise UsageError(
        f"memory.priorities must be true, false or the settings of Priorities, not {given!r}."
    )


class PrioritySampler:
    """The priorities of one memory's entries. An entry without a transition has mass 0."""

    def __init__(self, settings: Priorities, size: int) -> None:
        self._settings, self._tree = settings, SumTree(size)
        self._largest = 1.0

    def admit(self, index: np.ndarray, valid: np.ndarray) -> None:
        self._tree.set(index, valid * self._largest)

    def draw(
        self, count: int, batch_size: int, generator: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Entries and their weights. A minibatch takes one from each equal slice of the mass."""
        quantiles = (generator.random((count, batch_size)) + np.arange(batch_size)) / batch_size
        index = self._tree.find(quantiles.reshape(-1)).reshape(count, batch_size)
        masses, settings = self._tree.masses.take(index), self._settings
        beta = settings.beta + (settings.final_beta - settings.beta) * progress
        return index, ((masses.min(1, keepdims=True) / masses) ** beta).astype(np.float32)

    def update(self, index: np.ndarray, errors: np.ndarray) -> None:
        masses = (np.abs(errors, dtype=np.float64) + self._settings.epsilon) ** self._settings.alpha
        if not math.isfinite(largest := float(masses.max(initial=0))):
            raise Diverged(
                "Training diverged: a TD error is not finite.\nLower agent.learning_rate."
            )
        self._largest = max(self._largest, largest)
        # An idle step may have taken an entry's place since it was drawn.
        self._tree.set(index, masses * (self._tree.masses.take(index) > 0))

    def state_dict(self, entries: int) -> dict[str, Any]:
        return {"largest": self._largest, "masses": self._tree.masses[:entries]}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        self._largest = state["largest"]
        self._tree.set(np.arange(len(state["masses"])), to_numpy(state["masses"]))
