"""Robust policy optimization's noise. Rahman and Xue 2022, https://arxiv.org/abs/2212.07536"""

from dataclasses import dataclass

import numpy as np

from rltool.models import Head
from rltool.settings import NonNegative, Settings


@dataclass(kw_only=True)
class MeanNoiseSettings(Settings):
    """`OnPolicyAgent` applies the noise for any algorithm whose settings derive from these."""

    mean_noise: NonNegative = 0.0
    """RPO: the bound of uniform noise on the policy's mean, during updates only."""


def draw_mean_noise(
    bound: float, head: Head, shape: tuple[int, ...], generator: np.random.Generator
) -> np.ndarray:
    """For all of the head's inputs, of which the means come first."""
    noise, means = np.zeros((*shape, head.size), np.float32), head.actions.size
    noise[..., :means] = generator.uniform(-bound, bound, (*shape, means))
    return noise
