"""Differences spread over many coordinates: tests of their squares and of their total.

The formulas take the coordinates to be independent; `buckets` makes up for correlation.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from . import monte_carlo
from .hypergeometric import TABLE_VARIANCE, Hypergeometric
from .outcomes import OutcomeTables

_GAMMA_COORDINATES = 100
_GAMMA_SKEWNESS = 0.5


def active(null: Hypergeometric) -> np.ndarray:
    """The coordinates whose term can vary: those with at least two ones and two zeros."""
    return (null.totals >= 2) & (null.totals <= null.rows - 2)


def terms(null: Hypergeometric, ones: np.ndarray) -> np.ndarray:
    """g = m₁m₂N·U / (t(N - t)), where U is the unbiased estimate of (p - q)²."""
    square, linear = _coefficients(null)
    centred = null.centred(ones)
    return square * (centred**2 - null.variance) + linear * centred


def statistic(null: Hypergeometric, ones: np.ndarray) -> float:
    """G, the sum of the active coordinates' terms."""
    varying = active(null)
    return float(terms(null[varying], ones[varying]).sum())


def _coefficients(null: Hypergeometric) -> tuple[np.ndarray, np.ndarray]:
    """Write g as square·(Z² - E[Z²]) + linear·Z, where Z = X - E[X]."""
    first, second, rows, totals = float(null.first), float(null.second), null.rows, null.totals
    scale = first * second * rows / (totals * (rows - totals))
    linear = (1 - 2 * totals / rows) * (1 / (second * (second - 1)) - 1 / (first * (first - 1)))
    return scale * _pair_weight(null), scale * linear


def _pair_weight(null: Hypergeometric) -> float:
    first, second = null.first, null.second
    return 1 / (first * (first - 1)) + 1 / (second * (second - 1)) + 2 / (first * second)


def term_variances(null: Hypergeometric) -> np.ndarray:
    """The exact variance of each g under equality. Its mean is 0."""
    rows, totals = null.rows, null.totals
    sizes = float(null.first * null.second) ** 2 * rows / ((rows - 1) * (rows - 2) * (rows - 3))
    return 2 * _pair_weight(null) * sizes * (1 - 1 / totals) * (1 - 1 / (rows - totals))


def term_third_moments(null: Hypergeometric) -> np.ndarray:
    """The exact third moment of each g under equality."""
    square, linear = _coefficients(null)
    _, _, m2, m3, m4, m5, m6 = null.central_moments(6)
    return (
        square**3 * (m6 - 3 * m4 * m2 + 2 * m2**3)
        + 3 * square**2 * linear * (m5 - 2 * m3 * m2)
        + 3 * square * linear**2 * (m4 - m2**2)
        + linear**3 * m3
    )


def sum_pvalue(
    null: Hypergeometric, observed: float, rng: np.random.Generator, draws: int
) -> float:
    """The upper tail of G = Σg over the active coordinates, whose laws are `null`."""
    if not null.totals.size:
        return 1.0
    # With few rows G keeps to a coarse lattice, which a smooth law would miss.
    if len(null.totals) >= _GAMMA_COORDINATES and null.rows >= 8:
        sd = math.sqrt(term_variances(null).sum())
        skewness = max(term_third_moments(null).sum() / sd**3, 1e-4)
        if skewness <= _GAMMA_SKEWNESS:
            shape = 4 / skewness**2
            shifted = shape + observed / sd * math.sqrt(shape)
            return float(special.gammaincc(shape, max(shifted, 0)))
    return _resampled_pvalue(null, observed, rng, draws)


def _resampled_pvalue(
    null: Hypergeometric, observed: float, rng: np.random.Generator, draws: int
) -> float:
    laws, law_of, copies = null.distinct()
    tabulated = laws.variance <= TABLE_VARIANCE
    wide = null[~tabulated[law_of]]
    narrow = OutcomeTables(_outcomes(laws[tabulated]), copies[tabulated])

    def simulate(size: int) -> np.ndarray:
        return terms(wide, wide.sample(rng, size)).sum(axis=1) + narrow.sums(rng, size)

    return monte_carlo.upper_tail(observed, simulate, draws, len(wide.totals) + narrow.cells)


def _outcomes(laws: Hypergeometric) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each law's values of g, and their probabilities."""
    for which, values, probabilities in laws.tables():
        yield from zip(terms(laws[which, None], values), probabilities, strict=True)


def total_pvalue(null: Hypergeometric, ones: np.ndarray) -> float:
    """The doubled binomial tail of all the first stream's ones among all ones."""
    hits, trials = float(ones.sum()), float(null.totals.sum())
    if 2 * trials > null.rows * len(ones):  # the binomial is tight for the rarer symbol only
        hits, trials = float((null.first - ones).sum()), float((null.rows - null.totals).sum())
    share = null.first / null.rows
    upper = special.betainc(hits, trials - hits + 1, share) if hits else 1.0
    lower = special.betaincc(hits + 1, trials - hits, share) if hits < trials else 1.0
    return min(2 * float(min(upper, lower)), 1.0)
