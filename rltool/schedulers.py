"""How the learning rate changes over a run."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from rltool.errors import UsageError
from rltool.settings import Count, Fraction, Positive, checked

__all__ = ["Constant", "Cosine", "KLAdaptive", "Linear", "Scheduler", "Settling", "TorchScheduler"]


class Scheduler:
    """Keeps `rate`, which the agent reads. A subclass changes it in `advance` or `observe`."""

    def start(self, rate: float) -> None:
        self.initial_rate = self.rate = rate

    def advance(self, timesteps: int, budget: int | None) -> None:
        """Called before each `learn`, with the timesteps learned from and the run's total."""

    def observe(self, metrics: Mapping[str, float]) -> None:
        """Called after each epoch, with its mean metrics, such as `loss/total` and `policy/kl`."""

    def state_dict(self) -> dict[str, Any]:
        return {"rate": self.rate}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rate = state["rate"]


class Constant(Scheduler):
    """The rate stays as set."""


class Linear(Scheduler):
    """Falls to `final_factor` times the rate over `timesteps`, by default the whole run."""

    @checked
    def __init__(self, final_factor: Fraction = 0.0, timesteps: Count | None = None) -> None:
        self._final_factor, self._timesteps = final_factor, timesteps

    def advance(self, timesteps: int, budget: int | None) -> None:
        if (length := self._timesteps or budget) is None:
            name = type(self).__name__
            raise UsageError(f"Outside a trainer, {name} needs its length: {name}(timesteps=...).")
        left = self._share_left(min(timesteps / length, 1))
        self.rate = self.initial_rate * (self._final_factor + (1 - self._final_factor) * left)

    def _share_left(self, progress: float) -> float:
        return 1 - progress


class Cosine(Linear):
    """As `Linear`, along half a cosine."""

    def _share_left(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


class Settling(Linear):
    """Stays as set for the share `hold` of the run, and then falls to 0 in a straight line.

    The policy so ends on about its best. In a loop that has no budget, or goes on past it, the rate
    is as set.
    """

    @checked
    def __init__(self, hold: Fraction = 0.5) -> None:
        super().__init__()
        self._hold = hold

    def advance(self, timesteps: int, budget: int | None) -> None:
        self.rate = self.initial_rate
        if budget is not None and timesteps < budget:
            super().advance(timesteps, budget)

    def _share_left(self, progress: float) -> float:
        return 1.0 if progress <= self._hold else (1 - progress) / (1 - self._hold)


class KLAdaptive(Scheduler):
    """Lowers the rate above twice `kl_threshold` and raises it below half, as skrl defines it."""

    @checked
    def __init__(
        self,
        kl_threshold: Positive = 0.008,
        factor: Positive = 1.5,
        min_rate: Positive = 1e-6,
        max_rate: Positive = 1e-2,
    ) -> None:
        if factor <= 1:
            raise UsageError(f"scheduler.factor must be above 1, not {factor}.")
        if min_rate > max_rate:
            raise UsageError(f"scheduler.min_rate ({min_rate}) is above max_rate ({max_rate}).")
        self._threshold, self._factor = kl_threshold, factor
        self._min_rate, self._max_rate = min_rate, max_rate

    def observe(self, metrics: Mapping[str, float]) -> None:
        if (divergence := metrics.get("policy/kl")) is None:  # while only a critic learns
            return
        if divergence > 2 * self._threshold:
            self.rate = max(self.rate / self._factor, self._min_rate)
        elif divergence < self._threshold / 2:
            self.rate = min(self.rate * self._factor, self._max_rate)


class TorchScheduler(Scheduler):
    """Follows a `torch.optim.lr_scheduler` class, which takes one step for each `learn`.

    `make` builds it from an optimizer. `ReduceLROnPlateau` watches the loss.
    """

    def __init__(self, make: Callable[[torch.optim.Optimizer], Any]) -> None:
        self._make = make

    def start(self, rate: float) -> None:
        # A stand-in that holds the rate. It has momentum because the cyclic classes insist on it.
        self._optimizer = torch.optim.SGD([torch.zeros(1)], lr=rate, momentum=0.9)
        try:
            self._scheduler = self._make(self._optimizer)
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise UsageError(f"The scheduler refuses its settings: {error}") from None
        self._optimizer.step()  # torch warns of a scheduler that steps before its optimizer
        self._loss: float | None = None
        self.initial_rate, self.rate = rate, self._optimizer.param_groups[0]["lr"]

    def advance(self, timesteps: int, budget: int | None) -> None:
        if self._loss is None:
            return
        if isinstance(self._scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            self._scheduler.step(self._loss)
        else:
            try:
                self._scheduler.step()
            except (ValueError, ZeroDivisionError) as error:
                raise UsageError(f"The scheduler cannot take another step: {error}") from None
        self.rate = self._optimizer.param_groups[0]["lr"]

    def observe(self, metrics: Mapping[str, float]) -> None:
        self._loss = metrics["loss/total"]

    def state_dict(self) -> dict[str, Any]:
        progress = _progress_of(self._scheduler.state_dict())
        return {"rate": self.rate, "loss": self._loss, "scheduler": progress}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rate = self._optimizer.param_groups[0]["lr"] = state["rate"]
        self._loss = state["loss"]
        self._scheduler.load_state_dict(_merged(self._scheduler.state_dict(), state["scheduler"]))


def _progress_of(state: dict[str, Any]) -> dict[str, Any]:
    """The numbers in a torch scheduler's state. The rest is settings, which JSON may not hold."""
    numbers = {key: value for key, value in state.items() if isinstance(value, int | float)}
    return numbers | {"_schedulers": [_progress_of(part) for part in state.get("_schedulers", [])]}


def _merged(state: dict[str, Any], progress: dict[str, Any]) -> dict[str, Any]:
    parts = zip(state.get("_schedulers", []), progress["_schedulers"], strict=True)
    return state | progress | {"_schedulers": [_merged(*part) for part in parts]}
