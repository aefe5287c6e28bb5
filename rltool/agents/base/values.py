"""What an on-policy critic predicts for the steps of a rollout, before any learning from them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rltool.agents.base.columns import Columns
from rltool.arrays import like, to_numpy
from rltool.backends import Backend
from rltool.backends.trees import map_arrays
from rltool.memories import RandomMemory
from rltool.memories.buffers import take
from rltool.models.recurrent import carry_size_of, is_recurrent, run_network
from rltool.policy.encoder import Encoder

_SMALLEST_CHUNK, _MOST_CHUNKS = 64, 16  # of the steps that are valued at once, in a rollout


class Predictions(NamedTuple):
    """Each is `[time, rows]`."""

    values: Tensor
    next_values: Tensor  # of where each step really led
    carries: Tensor | None  # what a recurrent critic remembered before each step


def _last_output(output: Tensor, seen: Sequence[Tensor]) -> Tensor:
    return output[:, -1]


class ValuePredictor:
    """`value_in` finds the value in the network's output. `carry` is kept between rollouts.

    With `is_stored`, the policy's own network gave the values as it acted, and the memory has them.
    """

    def __init__(
        self,
        critic: nn.Module,
        encoder: Encoder,
        backend: Backend,
        rows: int,
        is_stored: bool,
        device: torch.device,
        value_in: Callable[[Tensor, Sequence[Tensor]], Tensor] = _last_output,
    ) -> None:
        self._value_in, self._chunk = value_in, _SMALLEST_CHUNK
        self._critic, self._encoder, self._rows, self._is_stored = critic, encoder, rows, is_stored
        self.carry = torch.zeros(rows, carry_size_of(critic), device=device)
        self._compiled_values = backend.compile(self._values)
        self._compiled_step = backend.compile(self._step)

    def of_rollout(self, memory: RandomMemory, columns: Columns) -> Predictions:
        seen = [memory[name] for name in columns.of_critic]
        # The next step's value serves, unless a time limit or the rollout's end came between.
        cut_off = to_numpy(memory["truncated"]).copy()
        cut_off[-1] = True
        entries = np.flatnonzero(cut_off)
        self._chunk = max(_SMALLEST_CHUNK, cut_off.size // _MOST_CHUNKS)
        carries = reached_carries = None
        if is_recurrent(self._critic):
            steps = self._compiled_step.scan(memory["first"], seen)
            values, carries = steps["value"], steps["carry_before"]
            reached_carries = take(steps["carry_after"].flatten(0, 1), entries)  # before any reset
        elif self._is_stored:
            values = memory["value"]
        else:
            values = self.of_states([each.flatten(0, 1) for each in seen]).view(cut_off.shape)
        next_values = values.roll(-1, 0)
        reached = [torch.as_tensor(memory.read(name, entries)) for name in columns.next_of_critic]
        next_values.view(-1).index_copy_(
            0, like(entries, values), self.of_states(reached, reached_carries)
        )
        return Predictions(values, next_values, carries)

    def of_states(self, seen: Sequence[Tensor], carries: Tensor | None = None) -> Tensor:
        """Without `carries`, a recurrent critic takes each as the first of its episode.

        It works in chunks of one size, which a backend captures once and which bound memory use.
        """
        total = len(seen[0])
        if carries is None and is_recurrent(self._critic):
            carries = self.carry.new_zeros(total, self.carry.shape[1])
        size = self._rows if total <= self._rows else self._chunk
        chunks = seen, carries
        if total % size:
            order = np.arange(math.ceil(total / size) * size) % total
            chunks = map_arrays(lambda x: take(x, order), chunks)
        chunks = map_arrays(lambda x: x.reshape(-1, size, *x.shape[1:]), chunks)
        return self._compiled_values.scan(*chunks)["value"].flatten()[:total]

    @torch.no_grad()
    def _values(self, seen: Sequence[Tensor], carry: Tensor | None) -> dict[str, Tensor]:
        first = torch.zeros(1, len(seen[0]), dtype=torch.bool, device=seen[0].device)
        output, _ = run_network(self._critic, self._encoder(seen), first, carry)
        return {"value": self._value_in(output, seen)}

    @torch.no_grad()
    def _step(self, first: Tensor, seen: Sequence[Tensor]) -> dict[str, Tensor]:
        before = self.carry.clone()
        output, after = run_network(self._critic, self._encoder(seen), first[None], before)
        self.carry.copy_(after)
        return {"value": self._value_in(output, seen), "carry_before": before, "carry_after": after}
