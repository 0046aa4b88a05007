"""Two things that a stream's buckets can reveal: correlated coordinates, and sorted rows."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from .buckets import chunks, residuals
from .counts import BitCounts

_FEWEST_BUCKETS = 8
_CORRELATION_SIGMAS = 6.0
_SORTED_PVALUE = 1e-6


class Dependence(NamedTuple):
    """What was found beyond doubt. Independent rows and coordinates give (0, False).

    Attributes:
        correlation: The sum of squared correlations over ordered pairs of coordinates.
        sorted_rows: Whether the buckets are more alike than independent rows allow. Dealing
            sorted rows gives every bucket the same mix of them, which hides their correlation.
    """

    correlation: float = 0.0
    sorted_rows: bool = False


def examine(counts: BitCounts) -> Dependence:
    size = min(counts.count, counts.buckets)
    ones = counts.ones
    varying = np.flatnonzero((ones > 0) & (ones < counts.count))
    if size < _FEWEST_BUCKETS or len(varying) < 2:
        return Dependence()
    row_variances = ones / counts.count * (counts.count - ones) / (counts.count - 1)
    gram, scattered, fourth, dispersion = np.zeros((size, size)), 0, 0.0, 0.0
    for columns in chunks(varying):
        deviations = residuals(counts, columns)
        dispersion += np.sum(deviations**2 / row_variances[columns]) / (size - 1)
        deviations -= deviations.mean(axis=0)
        norms = np.linalg.norm(deviations, axis=0)
        unit = deviations[:, norms > 1e-9] / norms[norms > 1e-9]
        gram += unit @ unit.T
        scattered += unit.shape[1]
        fourth += np.sum(np.square(unit**2))
    correlation, standard_error = _squared_correlation(gram, scattered, fourth)

    # Each coordinate adds 1 to the dispersion on average, whatever the correlation. The sum is
    # close to a scaled chi-square, with fewer degrees of freedom the more they move together.
    width = len(varying)
    freedom = (size - 1) * width**2 / (width + max(correlation, 0))
    if special.chdtr(freedom, freedom * dispersion / width) < _SORTED_PVALUE:
        hidden = float(width - dispersion)  # at worst one factor
        return Dependence((math.sqrt(max(correlation, 0)) + hidden) ** 2, sorted_rows=True)
    return Dependence(correlation if correlation > _CORRELATION_SIGMAS * standard_error else 0.0)


def _squared_correlation(gram: np.ndarray, width: int, fourth: float) -> tuple[float, float]:
    """The estimate, and its standard error under shuffling each coordinate's buckets separately.

    `gram` is that of the buckets, over `width` coordinates of unit length whose fourth powers add
    up to `fourth`.
    """
    if width < 2:
        return 0.0, 0.0
    size = len(gram)
    k, pairs, chance = fourth / width, width * (width - 1), 1 / (size - 1)
    fourth_moment = (
        k**2 / size
        + (4 * k**2 + 3 * (1 - k) ** 2) / math.perm(size, 2)
        + (1 - 2 * k) ** 2 * (6 / math.perm(size, 3) + 9 / math.perm(size, 4))
    )
    excess = float(np.sum(gram**2)) - width - pairs * chance
    return excess / (1 - chance), math.sqrt(2 * pairs * (fourth_moment - chance**2)) / (1 - chance)
