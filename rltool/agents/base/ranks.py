"""Data-parallel training: the processes that `torchrun` starts, and what they share."""

import atexit
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from rltool.arrays import Array
from rltool.backends import Backend
from rltool.backends.eager import as_tensor
from rltool.backends.trees import map_arrays, unstacked
from rltool.errors import UsageError
from rltool.optim import Adam
from rltool.preprocessors import PoolingScaler
from rltool.seeding import derive_seed


class Ranks:
    """The ranks of this job. With one alone, nothing is sent and every total is its own."""

    def __init__(self) -> None:
        self.index, self.count = 0, 1
        if distributed.is_available() and distributed.is_initialized():
            self.index, self.count = distributed.get_rank(), distributed.get_world_size()
        elif {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
            self.index, self.count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

    @property
    def is_first(self) -> bool:
        """Whether this is the one rank that evaluates, writes and prints."""
        return self.index == 0

    def own_seed(self, seed: int) -> int:
        return seed if self.is_first else derive_seed(seed, "rank", self.index)

    def total(self, values: Tensor) -> Tensor:
        return self._reduced(values, "SUM")

    def greatest(self, values: Tensor) -> Tensor:
        return self._reduced(values, "MAX")

    def _reduced(self, values: Tensor, operation: str) -> Tensor:
        if self.count > 1:
            values = values.clone()
            _communicate(distributed.all_reduce, values, getattr(distributed.ReduceOp, operation))
        return values

    def each(self, number: int) -> list[int]:
        """Every rank's number."""
        if self.count == 1:
            return [number]
        numbers = torch.zeros(self.count, dtype=torch.int64)
        numbers[self.index] = number
        return self.total(numbers).tolist()

    def from_first(self, value: Any) -> Any:
        """The first rank's `value`."""
        if self.count == 1:
            return value
        box = [value]
        _communicate(distributed.broadcast_object_list, box, 0)
        return box[0]

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            _communicate(distributed.broadcast, tensor, 0)


class SharedStep:
    """A gradient step in two captured halves, with the mean over ranks between them.

    The metrics and the gradient travel in one message, so every rank sees the same KL divergence
    and decides alike.
    """

    def __init__(
        self,
        ranks: Ranks,
        backend: Backend,
        losses: Callable[[Any], dict[str, Tensor]],
        optimizer: Adam,
    ) -> None:
        self._ranks, self._losses, self._optimizer = ranks, losses, optimizer
        self._compiled_gradient = backend.compile(self._gradient)
        self._compiled_apply = backend.compile(self._apply)

    def scan(self, epoch: Any) -> dict[str, Array]:
        rows = []
        for batch in unstacked(map_arrays(as_tensor, epoch)):
            metrics = self._compiled_gradient(batch)
            gradient = metrics.pop("gradient")
            message = torch.cat([gradient, torch.stack(list(metrics.values()))])
            mean = self._ranks.total(message) / self._ranks.count
            self._compiled_apply(mean[: len(gradient)])
            rows.append(mean[len(gradient) :].tolist())
        return dict(zip(metrics, np.array(rows).T, strict=True))

    def _gradient(self, batch: Any) -> dict[str, Tensor]:
        metrics = self._losses(batch)
        return metrics | {"gradient": self._optimizer.gradient_of(metrics["loss/total"])}

    def _apply(self, gradient: Tensor) -> tuple[Tensor]:
        self._optimizer.apply(gradient)
        return (self._optimizer.learning_rate,)  # a compiled function returns something


def pool_statistics(scalers: Iterable[Any], ranks: Ranks) -> None:
    """Makes those scalers follow the steps of all ranks, so that they stay equal."""
    for scaler in filter(None, scalers):
        if not isinstance(scaler, PoolingScaler):
            raise UsageError(
                f"{type(scaler).__name__} cannot share its statistics between ranks. Derive it "
                "from RunningStandardScaler or RewardScaler, or use preprocessor=standard."
            )
        scaler.total, scaler.greatest = ranks.total, ranks.greatest


def _communicate(operation: Callable[..., Any], *arguments: Any) -> None:
    if not distributed.is_initialized():
        has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
        atexit.register(_leave)
    try:
        operation(*arguments)
    except RuntimeError as error:
        raise UsageError(
            f"Rank {distributed.get_rank()} has lost contact with another rank, whose own output "
            f"says why it stopped.\n{str(error).splitlines()[0]}"
        ) from None


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
