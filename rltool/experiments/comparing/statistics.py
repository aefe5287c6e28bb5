"""Statistics for a handful of seeds, after Agarwal et al. (2021), arXiv:2108.13264.

Runs are the last axis of every array.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import stats

_FEWEST_FOR_INTERVAL = 3
_NUMBERS_AT_ONCE = 4_000_000


def interquartile_mean(scores: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean without the lowest and the highest quarter, each rounded down to whole runs."""
    # As scipy.stats.trim_mean, which is several times slower over a bootstrap's many short rows.
    ordered = np.sort(np.moveaxis(scores, axis, -1))
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(-1)


def bootstrap_interval(scores: np.ndarray, resamples: int = 10_000) -> np.ndarray | None:
    """The ends of the interquartile mean's 95% percentile interval."""
    if scores.shape[-1] < _FEWEST_FOR_INTERVAL:
        return None
    result = stats.bootstrap(
        (np.sort(scores),),  # with the fixed seed, the order of the runs then changes nothing
        interquartile_mean,
        n_resamples=resamples,
        batch=max(1, _NUMBERS_AT_ONCE // scores.size),
        axis=-1,
        method="percentile",
        rng=0,
    )
    return np.array(result.confidence_interval)


def contests(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]], baseline_sides: Sequence[int | None] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair: how likely a run of the first is to beat one of the second, and a p-value.

    A tie counts half. The p-values are of Mann and Whitney's two-sided test, adjusted after
    Benjamini and Hochberg, since among many pairs some differ by luck. `baseline_sides` says for
    each pair which side, if any, is a baseline.
    """
    by_shape = defaultdict(list)
    for index, (first, second) in enumerate(pairs):
        by_shape[len(first), len(second)].append(index)
    probabilities, p_values = np.empty((2, len(pairs)))
    for (rows, columns), indices in by_shape.items():
        firsts, seconds = (np.stack([pairs[index][side] for index in indices]) for side in (0, 1))
        test = stats.mannwhitneyu(firsts, seconds, axis=-1, method="asymptotic")
        probabilities[indices] = test.statistic / (rows * columns)
        p_values[indices] = np.nan_to_num(test.pvalue, nan=1.0)  # every score is the same
    for index, side in enumerate(baseline_sides):
        if side is not None:
            p_values[index] = _against_level(pairs[index][1 - side], pairs[index][side].mean())
    return probabilities, stats.false_discovery_control(p_values) if pairs else p_values


def _against_level(scores: np.ndarray, level: float) -> float:
    """Student's test, since no test of ranks can tell five runs from a single number."""
    if len(scores) < 2:
        return 1.0
    if (error := scores.std(ddof=1) / np.sqrt(len(scores))) == 0:
        return float(np.isclose(scores[0], level))
    return float(2 * stats.t.sf(abs(scores.mean() - level) / error, len(scores) - 1))
