"""The generic memory: a ring of steps, with the samplers that its settings choose."""

from typing import Annotated, Any

import numpy as np
import torch

from rltool.arrays import Array, like, to_numpy
from rltool.errors import UsageError
from rltool.memories.capacity import format_bytes
from rltool.memories.draw import Draw
from rltool.memories.priorities import Priorities, PrioritySampler, as_priorities
from rltool.memories.ring import Ring
from rltool.memories.samplers import over_several_steps, random_entries
from rltool.memories.sum_tree import SumTree
from rltool.settings import Count, Range, checked

# Beyond that, a minibatch is mostly copies of the last few steps.
Recency = Annotated[float, Range("from 0 to 4", lambda value: 0 <= value <= 4)]

_SUMMARIZED = frozenset(["valid", "terminated", "truncated", "reward"])


class RandomMemory(Ring):
    """Holds the last `memory_size` steps of each env, and samples them at random.

    A `recency` above 0 favours new steps: at 1, half the draws are from the newest quarter.
    """

    history_len = 1
    is_saved = True  # whether a run's checkpoints hold it

    @checked
    def __init__(
        self,
        memory_size: Count,
        num_envs: Count = 1,
        device: str | torch.device = "cpu",
        n_step: Count = 1,
        priorities: Priorities | bool | None = None,
        *,
        recency: Recency = 0.0,
    ) -> None:
        super().__init__(memory_size, num_envs, device)
        self.n_step, self.priorities = n_step, as_priorities(priorities)
        if recency and self.priorities is not None:
            raise UsageError(
                "memory.priorities and memory.recency each decide how likely a step is drawn. "
                "Set memory.recency=0, or leave the priorities out."
            )
        self.recency, self._progress = recency, 0.0
        self._forget_priorities()

    def sample(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> dict[str, Array]:
        """`count` minibatches, as `[count, batch_size, ...]` NumPy arrays, or tensors off the CPU.

        Each sample spans up to `n_step` steps, whose target is `reward + discount * value(next_*)`.
        With priorities it also has an importance `weight`, and an `index` for `update_priorities`.
        """
        draw = self._draw(count, batch_size, generator, gamma)
        stored = [name for name in self._formats if name not in _SUMMARIZED]
        batch = draw.gather([*stored, "reward", "discount", *draw.worked_out])
        if self.priorities is not None:
            batch["index"] = draw.entries
        return {name: like(array, self._entries["valid"]) for name, array in batch.items()}

    def draw(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> Draw:
        """What `sample` would give, with the gathering left to a gradient step where it can be."""
        if type(self).sample is RandomMemory.sample:
            return self._draw(count, batch_size, generator, gamma)
        return Draw.of_columns(self.sample(count, batch_size, generator, gamma))

    def _draw(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> Draw:
        draw = self._choose(count, batch_size, generator, gamma)
        return draw if self.n_step == 1 else over_several_steps(draw, self, self.n_step)

    def _choose(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> Draw:
        """Single steps, as they are stored."""
        if not len(self):
            raise UsageError("The memory is empty: add steps before sampling it.")
        self._require("reward", "terminated", "truncated")
        if self.priorities is None:
            entries = random_entries(self, count, batch_size, generator, self.recency)
            return Draw(entries, None, {}, self, gamma)
        entries, weight = self._sampler().draw(count, batch_size, generator, self._progress)
        return Draw(entries, None, {"weight": weight}, self, gamma)

    def update_priorities(self, index: Array, errors: Array) -> None:
        """Takes a sample's `index` and its absolute TD errors. Without priorities: no effect."""
        if self.priorities is None:
            return
        index, errors = to_numpy(index).reshape(-1), to_numpy(errors).reshape(-1)
        if len(index) != len(errors):
            raise UsageError(f"Give one error for each index, not {len(errors)} for {len(index)}.")
        # Negative ones are huge when read without their sign.
        if (index.astype(np.uint64) >= self.filled * self.num_envs).any():
            raise UsageError("An index is outside the memory. Pass the index that sample gave.")
        self._sampler().update(index, errors)

    def advance(self, progress: float) -> None:
        """Anneals the priorities' beta, by the run's progress from 0 to 1."""
        self._progress = min(max(float(progress), 0.0), 1.0)

    def use_env(self, env: Any) -> None:
        """A collector shows it the env that fills it, for a sampler that needs the env's rules."""

    def latest_as_learned(self, name: str, steps: int) -> torch.Tensor:
        """`latest`, for scalers: with the values that samples will have, where those differ."""
        return self.latest(name, steps)

    def clear(self) -> None:
        super().clear()
        self._forget_priorities()

    def grow(self, memory_size: int) -> None:
        if self.priorities is not None and memory_size > self.memory_size:
            raise UsageError("A prioritized memory cannot grow. Make it with a larger size.")
        super().grow(memory_size)

    @property
    def nbytes(self) -> int:
        trees = self.memory_size * self.num_envs * SumTree.BYTES_PER_ENTRY if self.priorities else 0
        return super().nbytes + trees

    def __str__(self) -> str:
        parts = [type(self).__name__, self._extent()]
        if self.n_step > 1:
            parts.append(f"{self.n_step}-step returns")
        if self.recency:
            parts.append("favouring recent steps")
        if self.priorities is not None:
            parts.append("prioritized")
        return ", ".join([*parts, format_bytes(self.nbytes)])

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"progress": self._progress}
        if self.priorities is not None:
            state["priorities"] = self._sampler().state_dict(self.filled * self.num_envs)
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Steps that were saved without priorities count as new."""
        super().load_state_dict(state)
        self._progress = state["progress"]
        self._forget_priorities()
        if self.priorities is not None and "priorities" in state:
            self._admitted = self.steps
            self._sampler().load_state_dict(state["priorities"])

    def _extent(self) -> str:
        return f"{self.memory_size:,} steps of each env"

    def _forget_priorities(self) -> None:
        self._priority_sampler: PrioritySampler | None = None
        self._admitted = 0

    def _sampler(self) -> PrioritySampler:
        """Steps get their first priority here, many at a time, which keeps `add` cheap."""
        if self._priority_sampler is None:
            assert self.priorities is not None
            self._require()
            size = self.memory_size * self.num_envs
            self._priority_sampler = PrioritySampler(self.priorities, size)
        if self._admitted < self.steps:
            index = self._latest_entries(self.steps - self._admitted).reshape(-1)
            self._priority_sampler.admit(index, to_numpy(self.read("valid", index)))
            self._admitted = self.steps
        return self._priority_sampler
