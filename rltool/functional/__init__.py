"""The mathematics, as pure functions of tensors. Sequences are `[time, rows]`."""

from rltool.functional.losses import (
    approximate_kl,
    clipped_surrogate_loss,
    clipped_value_loss,
    expectile_loss,
    explained_variance,
    huber_loss,
    masked_mean,
    quantile_huber_loss,
    squared_error,
    standardize,
    weighted_mean,
)
from rltool.functional.returns import (
    discounted_sums,
    generalized_advantages,
)
from rltool.functional.solvers import conjugate_gradient

__all__ = [
    "approximate_kl",
    "clipped_surrogate_loss",
    "clipped_value_loss",
    "conjugate_gradient",
    "discounted_sums",
    "expectile_loss",
    "explained_variance",
    "generalized_advantages",
    "huber_loss",
    "masked_mean",
    "quantile_huber_loss",
    "squared_error",
    "standardize",
    "weighted_mean",
]
