"""An approximate 95% upper bound on the total variation between two product laws.

G estimates a chi-square distance λ, with a variance of at most V + κλ. The bound solves that for
the largest plausible λ, and then pays for the coordinates too rare to show in G.
"""

import math

import numpy as np

from . import spread
from .hypergeometric import Hypergeometric

_Z_95 = 1.645


def total_variation_bound(
    null: Hypergeometric, ones: np.ndarray, correlation: float, rng: np.random.Generator
) -> float:
    """Bound the distance from the first stream's `ones`, given the laws of all coordinates.

    `correlation` is the sum of squared correlations between coordinates, over ordered pairs.
    """
    (short, short_ones), (long, long_ones) = sorted(
        [(null.first, ones), (null.second, null.totals - ones)], key=lambda stream: stream[0]
    )
    # κ grows with the ratio of the lengths, so a much longer stream would loosen the bound. Keep
    # the number of its rows that promises the best one; the choice does not look at G.
    lengths = [long, *(short << k for k in range((long // short).bit_length() - 1))]
    kept = min(lengths, key=lambda length: _bound(null, short, length, 0.0, correlation))
    if kept < long:
        mixed = (long_ones > 0) & (long_ones < long)
        thinning = Hypergeometric(kept, long - kept, long_ones[mixed])
        long_ones = np.minimum(long_ones, kept)
        long_ones[mixed] = thinning.sample(rng, 1)[0]
    null = Hypergeometric(short, kept, short_ones + long_ones)
    return min(1.0, _bound(null, short, kept, spread.statistic(null, short_ones), correlation))


def _bound(
    null: Hypergeometric, short: int, long: int, statistic: float, correlation: float
) -> float:
    # Correlation widens G's null law by the trace of the squared correlation matrix, and its
    # response to a true difference by at most that matrix's largest eigenvalue.
    variances = spread.term_variances(null[spread.active(null)])
    variance = float(variances.sum()) * (1 + correlation / max(len(variances), 1))
    slope = 2 * (short + long) / short * (1 + math.sqrt(correlation))
    seen, margin = max(statistic, 0), _Z_95**2 * slope / 2
    signal = seen + margin + _Z_95 * math.sqrt(variance + slope * (seen + margin / 2))
    return math.sqrt(signal / short) * (1 + math.sqrt(2 * len(null.totals) / long))
