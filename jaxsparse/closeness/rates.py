"""How far apart each coordinate's two rates are. Nothing here depends on their correlation."""

import numpy as np
from scipy import special

from .counts import BitCounts

_BISECTIONS = 64


def rate_bound(a: BitCounts, b: BitCounts, alpha: float) -> float:
    """An upper bound on the largest difference in rates, which fails with chance `alpha` at most.

    It can fail only if the bound of the coordinate that truly differs most does, so the number of
    coordinates costs nothing. Each bound joins two Clopper-Pearson limits by Newcombe's rule,
    which needs half a row more in each stream to hold when they are short.
    """
    (a_below, a_above), (b_below, b_above) = _margins(a, alpha), _margins(b, alpha)
    difference = a.rates - b.rates
    up, down = difference + np.hypot(a_above, b_below), np.hypot(a_below, b_above) - difference
    return min(float(np.maximum(up, down).max()) + 0.5 / a.count + 0.5 / b.count, 1.0)


def excess_scores(a: BitCounts, b: BitCounts, tolerance: float) -> np.ndarray:
    """Normal scores of the evidence that each coordinate's rates differ by more than `tolerance`.

    A score is the root of the likelihood ratio, with half a row moved against it in each stream,
    so that few rows do not overstate it. It is -inf where the rates seen are within the tolerance.
    """
    sign = np.sign(a.rates - b.rates)
    first, second = a.ones - sign / 2, b.ones + sign / 2
    beyond = sign * (first / a.count - second / b.count) > tolerance
    ones, rows = np.stack([first, second])[:, beyond], np.array([[a.count], [b.count]], float)
    offsets = np.outer([0.5, -0.5], sign[beyond] * tolerance)

    # The likeliest pair of rates that are exactly the tolerance apart, by its middle.
    low, high = (np.full(ones.shape[1], end) for end in (tolerance / 2, 1 - tolerance / 2))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        rates = np.clip(middle + offsets, 1e-300, 1 - 1e-16)
        rising = np.sum((ones - rows * rates) / (rates * (1 - rates)), axis=0) > 0
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    surprise = special.kl_div(ones, rows * rates) + special.kl_div(rows - ones, rows * (1 - rates))
    scores = np.full(a.width, -np.inf)
    scores[beyond] = np.sqrt(2 * np.maximum(surprise.sum(axis=0), 0))
    return scores


def _margins(counts: BitCounts, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """How far below and above each rate its one-sided Clopper-Pearson limits lie."""
    ones, which = np.unique(counts.ones.astype(float), return_inverse=True)

    def above(hits: np.ndarray) -> np.ndarray:
        misses = counts.count - hits
        limit = special.betainccinv(hits + 1, np.maximum(misses, 1), alpha)
        return np.where(misses > 0, limit - hits / counts.count, 0)[which]

    return above(counts.count - ones), above(ones)
