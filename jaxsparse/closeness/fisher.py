"""Fisher's exact test of each coordinate, and the test of the most extreme one.

None of this assumes that coordinates are independent, except the Benjamini-Hochberg correction.
"""

import numpy as np
from scipy import special

from .hypergeometric import TABLE_VARIANCE, Hypergeometric

CORRECTIONS = ("bh", "holm")
_TABLE_FLOOR = 1e-20  # smaller tails feel the edge of a table
_TIE = 1 + 1e-9


def fisher_pvalues(null: Hypergeometric, ones: np.ndarray) -> np.ndarray:
    """Twice the smaller tail of each count in `ones`, capped at 1."""
    pvalues = np.zeros(len(ones))
    narrow = np.flatnonzero(null.variance <= TABLE_VARIANCE)
    laws, law_of, _ = null[narrow].distinct()
    for which, values, probabilities in laws.tables():
        inside = (law_of >= which.start) & (law_of < which.stop)
        coordinates, row = narrow[inside], law_of[inside] - which.start
        column = (ones[coordinates] - values[row, 0]).astype(np.int64)
        listed = (column >= 0) & (column < values.shape[1])
        pvalues[coordinates[listed]] = _doubled_tails(probabilities)[row[listed], column[listed]]
    rest = pvalues < _TABLE_FLOOR
    pvalues[rest] = _saddlepoint(null[rest], ones[rest])
    return pvalues


def extreme_pvalue(null: Hypergeometric, smallest: float) -> float:
    """A union bound on the chance that any coordinate has a p-value this small.

    Rare coordinates cannot reach a small p-value and so cost nothing, unlike under Bonferroni.
    """
    tabulated = (null.variance <= TABLE_VARIANCE) & (smallest >= _TABLE_FLOOR)
    chance = smallest * np.count_nonzero(~tabulated)
    laws, _, copies = null[tabulated].distinct()
    for which, _, probabilities in laws.tables():
        as_small = _doubled_tails(probabilities) <= smallest * _TIE
        chance += copies[which] @ probabilities.sum(axis=1, where=as_small)
    return min(float(chance), 1.0)


def adjust(pvalues: np.ndarray, correction: str) -> np.ndarray:
    """Adjust ascending p-values for the false discovery rate, or by Holm's method."""
    if correction == "holm" or len(pvalues) < 2:
        return np.minimum(np.maximum.accumulate(pvalues * np.arange(len(pvalues), 0, -1)), 1)
    from scipy import stats  # slow to import, and only an alarm needs it

    return stats.false_discovery_control(pvalues)


def _doubled_tails(probabilities: np.ndarray) -> np.ndarray:
    lower = probabilities.cumsum(axis=1)
    upper = probabilities[:, ::-1].cumsum(axis=1)[:, ::-1]
    return np.minimum(2 * np.minimum(lower, upper), 1)


def _saddlepoint(null: Hypergeometric, ones: np.ndarray) -> np.ndarray:
    """Skovgaard's double saddlepoint approximation of the doubled tail, with a half-step offset."""
    centred = null.centred(ones)
    sign = np.sign(centred)
    shift = centred - sign / 2
    rates = np.stack([null.totals, null.rows - null.totals]) / null.rows
    expected = np.concatenate([null.first * rates, null.second * rates])
    change = np.array([1, -1, -1, 1])[:, None] * shift / expected  # relative, in each cell
    logs = np.log1p(change)
    root = np.sqrt(2 * np.maximum(np.sum(expected * ((1 + change) * logs - change), axis=0), 0))
    log_odds = np.abs(logs[0] - logs[1] - logs[2] + logs[3])
    wald = 2 * np.sinh(log_odds / 2) * np.sqrt(null.variance) * np.exp(logs.sum(axis=0) / 2)
    # The formula is 0/0 at the mean, where the p-value is 1 to within the skewness.
    off_centre = (shift * sign > 0) & (root > 1e-3)
    root, wald = np.where(off_centre, root, 1), np.where(off_centre, wald, 1)
    tail = special.ndtr(-(root + np.log(wald / root) / root))
    return np.where(off_centre, np.minimum(2 * tail, 1), 1)
