"""The generic memory: minibatches of n-step transitions, drawn uniformly or by priority."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltool.arrays import Array, like, to_numpy
from rltool.errors import UsageError
from rltool.memories.buffers import take
from rltool.memories.capacity import format_bytes
from rltool.memories.priorities import Priorities, PrioritySampler, as_priorities
from rltool.memories.ring import Ring
from rltool.memories.sum_tree import SumTree
from rltool.settings import Count, checked

_SUMMARIZED = frozenset(["valid", "terminated", "truncated", "reward"])


class RandomMemory(Ring):
    """Holds the last `memory_size` steps of each env, and samples them at random."""

    history_len = 1

    @checked
    def __init__(
        self,
        memory_size: Count,
        num_envs: Count = 1,
        device: str | torch.device = "cpu",
        n_step: Count = 1,
        priorities: Priorities | bool | None = None,
    ) -> None:
        super().__init__(memory_size, num_envs, device)
        self.n_step, self.priorities = n_step, as_priorities(priorities)
        self._progress = 0.0
        self._forget_priorities()

    def sample(
        self, count: int, batch_size: int, generator: np.random.Generator, gamma: float
    ) -> dict[str, Array]:
        """`count` minibatches, as `[count, batch_size, ...]` NumPy arrays, or tensors off the CPU.

        Each sample spans up to `n_step` steps, whose target is `reward + discount * value(next_*)`.
        With priorities it also has an importance `weight`, and an `index` for `update_priorities`.
        """
        if not len(self):
            raise UsageError("The memory is empty: add steps before sampling it.")
        self._require("reward", "terminated", "truncated")
        if self.priorities is None:
            start, batch = self.draw(count, batch_size, generator), {}
        else:
            start, weight = self._sampler().draw(count, batch_size, generator, self._progress)
            batch = {"weight": weight, "index": start}
        last, batch["reward"], batch["discount"] = self._windows(start, gamma)
        if type(reference := self._entries["valid"]) is not np.ndarray:
            batch = {name: like(array, reference) for name, array in batch.items()}
        return self._gather(start, last) | batch

    @property
    def is_plain(self) -> bool:
        """Whether `draw` and then `transitions_at` do all that `sample` does."""
        return type(self) is RandomMemory and self.n_step == 1 and self.priorities is None

    def draw(self, count: int, batch_size: int, generator: np.random.Generator) -> np.ndarray:
        """The `[count, batch_size]` numbers of entries that hold transitions, drawn uniformly."""
        if not self._allocated:
            self._allocate()
        entries = min(self.steps, self.memory_size) * self.num_envs
        numbers = generator.random((count, batch_size))  # quicker than `integers`
        index = np.multiply(numbers, float(entries), numbers).astype(np.int64)
        if self._idle:
            flat = index.reshape(-1)
            again = (~self._read("valid", flat)).nonzero()[0]
            while len(again):
                flat[again] = generator.random(len(again)) * entries
                again = again[~self._read("valid", flat[again])]
        return index

    def transitions_at(self, index: Tensor, names: Sequence[str], gamma: float) -> list[Tensor]:
        """Those parts of one-step transitions, gathered in a way that a backend can capture."""

        def part(name: str) -> Tensor:
            if name == "discount":
                return torch.where(part("terminated"), 0.0, gamma)
            return self._tensors[name].index_select(0, index)

        return list(map(part, names))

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

    def _windows(self, start: np.ndarray, gamma: float) -> tuple[np.ndarray, ...]:
        """For the window from each entry: its last entry, its reward and its discount."""
        reward_weights, discounts = _powers(gamma, self.n_step)
        if self.n_step == 1:
            reward = self._read("reward", start).astype(np.float32, copy=False)
            return start, reward, discounts.take(self._read("terminated", start))
        rows, size = self.num_envs, self.memory_size * self.num_envs
        window = (start[..., None] + np.arange(0, self.n_step * rows, rows)) % size
        stops = self._read("terminated", window) | self._read("truncated", window)
        stops |= window // rows == (self.steps - 1) % self.memory_size  # the ring's head
        stops[..., -1] = True
        further = stops.argmax(-1)
        last = (start + further * rows) % size
        rewards = self._read("reward", window).astype(np.float32, copy=False)
        reward = np.einsum("...i,...i", rewards, reward_weights.take(further, 0))
        return last, reward, discounts.take(2 * further + self._read("terminated", last))

    def _gather(self, start: np.ndarray, last: np.ndarray) -> dict[str, Array]:
        return {
            name: take(entries, last if name.startswith("next_") else start)
            for name, entries in self._entries.items()
            if name not in _SUMMARIZED
        }

    def _read(self, name: str, index: np.ndarray) -> np.ndarray:
        values = take(self._entries[name], index)
        return values if type(values) is np.ndarray else to_numpy(values)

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
            self._priority_sampler.admit(index, self._read("valid", index))
            self._admitted = self.steps
        return self._priority_sampler


@functools.lru_cache(maxsize=8)
def _powers(gamma: float, n_step: int) -> tuple[np.ndarray, np.ndarray]:
    """Tables whose row `k` is for a window of `k + 1` steps.

    One has the weights of its rewards; the other its discount if it goes on, and if it terminates.
    """
    powers = (float(gamma) ** np.arange(n_step + 1)).astype(np.float32)
    return np.tri(n_step, dtype=np.float32) * powers[:-1], np.outer(powers[1:], [True, False])
