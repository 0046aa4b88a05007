"""What the core of a table looks like, from the histograms of its projections."""

import numpy as np
from scipy.special import ndtr

from .histograms import CENTRES, EDGES, Histograms

# A dip is this share of its rim, less so many standard errors; a rim holds this much weight.
_DIP, _DIP_ERRORS, _RIM = 0.8, 4.0, 0.03
_DIP_EDGES = np.linspace(-3, 3, 16)  # in standard deviations
# The Kolmogorov distance that a search finds in normal rows: the first, plus the second over the
# rows' root. Few rows prove nothing, so it is at most the third.
_MISFIT, _MISFIT_BY_CHANCE, _MOST_MISFIT = 0.005, 2.3, 0.14
_FLAT = 2.1  # a kurtosis between that of a uniform law, and of a normal one that lost a tail
_CONSTANT = 0.1  # the standard deviation below which a projection shows only the ridge


def is_lumpy(histograms: Histograms) -> bool:
    """Whether a cell of some projection holds clearly less than a cell on either side of it."""
    cells = np.diff(histograms.below(np.tile(_DIP_EDGES, (len(histograms.mass), 1))))[:-1]
    left = np.maximum.accumulate(cells, axis=1)
    right = np.maximum.accumulate(cells[:, ::-1], axis=1)[:, ::-1]
    rim = np.minimum(left, right)
    low = cells + _DIP_ERRORS * np.sqrt(rim) < _DIP * rim
    return bool(np.any(low & (rim > _RIM * histograms.total[0])))


def is_flat(rows: np.ndarray, weights: np.ndarray) -> bool:
    """Whether most columns are flat, as dates are. In few rows `is_normal` cannot tell."""
    shares = weights / max(weights.sum(), 1)
    squares = (rows - shares @ rows) ** 2
    second, fourth = shares @ squares, shares @ squares**2
    return bool(2 * np.sum(fourth < _FLAT * second**2) > np.sum(second > 0))


def is_normal(histograms: Histograms) -> bool:
    """Whether every projection fits a normal law."""
    total = max(histograms.total[0], 1)
    sd = np.sqrt(histograms.mass[:-1] @ CENTRES**2 / total)
    varies = sd > _CONSTANT
    normal = ndtr(EDGES / sd[varies, None])
    misfit = np.abs(histograms.cumulative[:-1][varies] / total - normal).max(initial=0)
    return bool(misfit < min(_MISFIT + _MISFIT_BY_CHANCE / np.sqrt(total), _MOST_MISFIT))
