"""95% intervals for a mean over episodes. SciPy has both, and is only an extra."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
_FIRST_T_QUANTILES = (12.7062, 4.3027, 3.1824, 2.7764, 2.5706)  # The series is too coarse for them.


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's t interval. One value gives none."""
    if len(values) < 2:
        return None
    reach = _t_quantile(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return fmean(values) - reach, fmean(values) + reach


def rate_interval(outcomes: Sequence[float]) -> Interval:
    """Wilson's interval for zeros and ones, which has a width even where all are the same."""
    count, successes = len(outcomes), sum(outcomes)
    middle, total = successes + _Z**2 / 2, count + _Z**2
    reach = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4)
    return max(0.0, (middle - reach) / total), min(1.0, (middle + reach) / total)


def _t_quantile(freedom: int) -> float:
    """The 97.5% point, by Fisher's series in the inverse of the degrees of freedom."""
    if freedom <= len(_FIRST_T_QUANTILES):
        return _FIRST_T_QUANTILES[freedom - 1]
    z = _Z
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
