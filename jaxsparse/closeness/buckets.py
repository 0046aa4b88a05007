"""P-values from the buckets, which hold when coordinates are correlated.

Buckets hold disjoint rows, so they are independent however the coordinates of a row are related.
"""

import math
from collections.abc import Iterator

import numpy as np

from . import monte_carlo
from .counts import BitCounts
from .hypergeometric import Hypergeometric

_CHUNK = 8192  # coordinates at a time, so that wide counts need little more memory


def bucket_pvalues(
    a: BitCounts, b: BitCounts, null: Hypergeometric, rng: np.random.Generator, draws: int
) -> tuple[float, float]:
    """P-values for the sum of squares and for the total, valid for any law of a row.

    With d_j the difference between the means of the streams' j-th buckets, each statistic is the
    sum over j ≠ k of an inner product of d_j and d_k. Swapping a pair of buckets flips the sign
    of d_j, which gives an exact test for streams of equal length.

    Otherwise d_j can be skewed: a short stream that has missed a rare kind of row is low in every
    bucket. So the statistic must then also stand out against the scatter within the longer stream.
    """
    short, long = sorted((a, b), key=lambda counts: counts.count)
    pairs = min(short.count, short.buckets)
    varying = np.flatnonzero((null.totals > 0) & (null.totals < null.rows))
    short_rows, long_rows = _fold(short.bucket_rows, pairs), _fold(long.bucket_rows, pairs)
    between, within = _InnerProducts(pairs), _InnerProducts(min(long.count, long.buckets))
    for columns in chunks(varying):
        totals = null.totals[columns]
        weights = 1 / np.sqrt(totals * (null.rows - totals))
        differences = _fold(short.bucket_ones[:, columns], pairs) / short_rows[:, None]
        differences -= _fold(long.bucket_ones[:, columns], pairs) / long_rows[:, None]
        between.add(differences, weights)
        within.add(residuals(long, columns), weights)

    noise = np.mean(1 / short_rows + 1 / long_rows)  # Cov(d_j) in units of Cov(row)
    pvalues = []
    for paired, scatter in zip(between.matrices(), within.matrices(), strict=True):
        paired = _off_diagonal(paired)
        pvalue = _sign_flip_pvalue(paired, paired.sum(), rng, draws)
        if short.count != long.count:
            size = len(scatter)
            # Residuals add up to zero, which shifts every inner product by the same amount.
            scatter = _off_diagonal(scatter + np.trace(scatter) / (size * (size - 1)))
            scatter *= noise * math.sqrt(pairs * (pairs - 1)) / max(size - 2, 1)
            pvalue = max(pvalue, _sign_flip_pvalue(scatter, paired.sum(), rng, draws))
        pvalues.append(pvalue)
    return pvalues[0], pvalues[1]


class _InnerProducts:
    """Two Gram matrices of a set of vectors that arrive a few coordinates at a time."""

    def __init__(self, vectors: int) -> None:
        self.weighted, self.sums = np.zeros((vectors, vectors)), np.zeros(vectors)

    def add(self, vectors: np.ndarray, weights: np.ndarray) -> None:
        scaled = vectors * weights
        self.weighted += scaled @ scaled.T
        self.sums += vectors.sum(axis=1)

    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """That of the weighted vectors, and that of their sums over the coordinates."""
        # Rows with a fixed number of ones (one-hot codes) cancel, up to rounding.
        sums = np.where(np.abs(self.sums) > 1e-11, self.sums, 0)
        return self.weighted, np.outer(sums, sums)


def _sign_flip_pvalue(
    gram: np.ndarray, observed: float, rng: np.random.Generator, draws: int
) -> float:
    def simulate(count: int) -> np.ndarray:
        signs = 2.0 * rng.integers(0, 2, (count, len(gram)), dtype=np.bool_) - 1
        return np.einsum("dj,dj->d", signs @ gram, signs)

    return monte_carlo.upper_tail(observed, simulate, draws, len(gram))


def residuals(counts: BitCounts, columns: np.ndarray) -> np.ndarray:
    """The deviations of the buckets in use, scaled to have about the covariance of one row."""
    rows, ones = counts.bucket_rows[: counts.count, None], counts.bucket_ones[: counts.count]
    ones = ones[:, columns]
    return (ones - rows * (ones.sum(axis=0) / counts.count)) / np.sqrt(rows)


def _fold(buckets: np.ndarray, size: int) -> np.ndarray:
    """Pool the buckets into `size` of them, for a stream too short to fill them all."""
    if size == len(buckets):
        return buckets
    return np.stack([buckets[start::size].sum(axis=0) for start in range(size)])


def _off_diagonal(matrix: np.ndarray) -> np.ndarray:
    return matrix - np.diag(np.diag(matrix))


def chunks(columns: np.ndarray) -> Iterator[np.ndarray]:
    return (columns[start : start + _CHUNK] for start in range(0, len(columns), _CHUNK))
