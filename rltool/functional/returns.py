"""Returns and advantages."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rltool.functional.losses import check_same_shape


def discounted_sums(terms: Tensor, discounts: Tensor) -> Tensor:
    """Solves `sums[t] = terms[t] + discounts[t] * sums[t + 1]`, with nothing after the end.

    Each pass doubles the number of terms that every sum covers, so it takes log2(time) passes
    instead of one for each step.
    """
    check_same_shape(terms, discounts)
    result, span = terms.clone(), 1
    sums, factors = _in_numpy(result, discounts)
    while span < len(terms):
        sums[:-span] += factors[: len(terms) - span] * sums[span:]
        factors = factors[:-span] * factors[span:]
        span *= 2
    return result


def _in_numpy(*tensors: Tensor) -> Sequence[Any]:
    """Views, where NumPy can do the same work: on small arrays it takes a fraction of the time."""
    is_plain = all(x.is_cpu and x.dtype == torch.float32 and not x.requires_grad for x in tensors)
    is_watched = torch.overrides.has_torch_function(tensors)  # by a capture
    return [each.numpy() for each in tensors] if is_plain and not is_watched else tensors


def generalized_advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """Schulman et al. 2015, "High-Dimensional Continuous Control Using GAE".

    `next_values` are of the observations that the steps really led to. A time limit ends the sum
    as termination does, but the state that it cut off still has its value.
    """
    check_same_shape(rewards, values, next_values, terminated, truncated)
    errors = rewards + gamma * torch.where(terminated, 0.0, next_values) - values
    return discounted_sums(errors, gamma * gae_lambda * ~(terminated | truncated))


def project_onto_atoms(returns: Tensor, masses: Tensor, low: float, high: float) -> Tensor:
    """Moves `[batch, N]` masses at those returns onto N evenly spaced atoms from `low` to `high`.

    Each mass is shared between its two neighbours by nearness, or lands on the end that it is past.
    """
    check_same_shape(returns, masses)
    last = masses.shape[-1] - 1
    position = ((returns - low) * (last / (high - low))).clamp(0, last)
    below = position.floor().clamp(max=last - 1)
    upward, index = masses * (position - below), below.long()
    projected = torch.zeros_like(masses).scatter_add(-1, index, masses - upward)
    return projected.scatter_add(-1, index + 1, upward)


def without_largest(values: Tensor, count: int) -> Tensor:
    """Each row less its `count` largest values, in no order. For a few, that beats sorting."""
    for _ in range(count):
        largest = values.argmax(-1, keepdim=True)
        values = values.scatter(-1, largest, values[..., -1:])[..., :-1]
    return values
