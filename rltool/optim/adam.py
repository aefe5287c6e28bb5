"""Adam with a clipped gradient, on a flat buffer."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rltool.optim.weights import FlatWeights, trainable


def log_of(beta: float) -> float:
    return math.log(beta) if beta else -math.inf


class Adam(FlatWeights):
    """Kingma and Ba 2014. It matches `torch.optim.AdamW` after `clip_grad_norm_`.

    All that changes is in tensors that are updated in place, so a backend can capture `minimize`.
    Each of `after_step` is called after every step, and may change the weights in place.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        epsilon: float = 1e-8,
        *,
        max_grad_norm: float | None = None,
        betas: Sequence[float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        after_step: Iterable[Callable[[], None]] = (),
    ) -> None:
        super().__init__(trainable(parameters))
        self._epsilon, self._max_grad_norm = epsilon, max_grad_norm
        self._mean_decay, self._square_decay = betas
        self._weight_decay, self._after_step = weight_decay, list(after_step)
        self.learning_rate = self.flat.new_tensor(learning_rate)
        self._steps = self.flat.new_zeros(())
        self._mean, self._square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)

    def minimize(self, loss: Tensor) -> None:
        """One step down the gradient of a scalar loss. It needs no `zero_grad` or `backward`."""
        self.apply(self.gradient_of(loss))

    def gradient_of(self, loss: Tensor) -> Tensor:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in gradients])

    @torch.no_grad()
    def apply(self, gradient: Tensor) -> None:
        """One step, from a gradient that is as flat as the parameters."""
        self._steps += 1
        self._move(slice(None), self._clipped(gradient))
        self._finish_step()

    def _finish_step(self) -> None:
        for hook in self._after_step:
            hook()

    def _clipped(self, gradient: Tensor) -> Tensor:
        if self._max_grad_norm is None:
            return gradient
        norm = torch.linalg.vector_norm(gradient)
        return gradient * (self._max_grad_norm / (norm + 1e-6)).clamp(max=1)

    def _move(self, span: slice, gradient: Tensor) -> None:
        mean, square = self._mean[span], self._square[span]
        mean.lerp_(gradient, 1 - self._mean_decay)
        square.lerp_(gradient * gradient, 1 - self._square_decay)
        first, second = map(self._bias_correction, (self._mean_decay, self._square_decay))
        root = second.sqrt()
        scale = square.sqrt() + self._epsilon * root
        if self._weight_decay:
            self.flat[span].mul_(1 - self.learning_rate * self._weight_decay)
        self.flat[span].sub_(mean / scale * (self.learning_rate * root / first))

    def _bias_correction(self, beta: float) -> Tensor:
        """1 - beta**steps, in the form that keeps float32's precision during the first steps."""
        return -torch.expm1(self._steps * log_of(beta))

    def restart(self) -> None:
        """Forgets the gradients so far."""
        for tensor in (self._steps, self._mean, self._square):
            tensor.zero_()

    def lead(self, follower: Tensor, tau: float) -> None:
        """Moves a flat copy of the weights that share of the way toward them."""
        follower.lerp_(self.flat, tau)

    def state_dict(self) -> dict[str, Tensor]:
        return {
            "learning_rate": self.learning_rate,
            "steps": self._steps,
            "mean": self._mean,
            "square": self._square,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])
