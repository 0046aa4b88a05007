"""The best few columns of each shortlist, chosen from its Gram matrix alone.

Forward selection fills a subset, and single swaps then improve it. All channels move together, and
each goes as it would alone. Every column, and y, is scaled to unit length.
"""

from typing import NamedTuple

import numpy as np

from jaxsparse.recovery.gram import NONE, Shortlists

# Shares of a sum of squares below this are rounding: of y, a perfect fit; of a column, collinear.
ROUNDING = 1e-13
_COLLINEAR = 1e-10
_TIE = 1e-9  # gains this close, as of a column and its copy, go to the first and not by rounding


class Subsets(NamedTuple):
    """Least squares on up to k columns for each channel. Where there is `NONE`, the weight is 0."""

    chosen: np.ndarray  # (channels, k): places in the shortlist
    weights: np.ndarray
    inflation: np.ndarray  # of each weight's variance, by the other columns
    unexplained: np.ndarray

    def put(self, channels: np.ndarray, other: "Subsets", better: np.ndarray) -> None:
        """Take the other's subsets, which are for these channels, wherever they are better."""
        for own, new in zip(self, other, strict=True):
            own[channels[better]] = new[better]


class Correlations:
    """Shortlists whose columns are multiplied by `scales`. A scale of 0 takes a column out."""

    def __init__(self, lists: Shortlists, scales: np.ndarray) -> None:
        self._lists, self._scales = lists, scales
        self.with_y = lists.yx * scales / np.sqrt(lists.yy)[:, None]
        self.with_itself = (scales > 0).astype(float)

    def rows(self, channels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the correlations of the chosen columns with all: (channels, chosen, listed)."""
        rows = self._lists.rows(channels, chosen)
        rows *= (self._scales[channels[:, None], chosen] * (chosen != NONE))[..., None]
        rows *= self._scales[channels, None]
        return rows


def best_subsets(table: Correlations, start: np.ndarray) -> Subsets:
    """Fill up each `start`, and also start afresh; swap while that helps; keep the better.

    A perfect fit gets no further columns.
    """
    everyone = np.arange(len(start))
    kept = _swapped(table, everyone, _filled(table, everyone, start))
    if (start != NONE).any():
        chosen = _filled(table, everyone, np.full_like(start, NONE))
        channels = np.flatnonzero((np.sort(chosen) != np.sort(kept.chosen)).any(axis=1))
        if len(channels):
            fresh = _swapped(table, channels, chosen[channels])
            kept.put(channels, fresh, fresh.unexplained < kept.unexplained[channels] - ROUNDING)
    return kept


def _filled(table: Correlations, channels: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Follow each start by the columns that explain most, building a Cholesky factor row by row."""
    if (start != NONE).all():
        return start.copy()
    chosen, each = start.copy(), np.arange(len(channels))
    # Each column's product with the residual, and its squared length outside the chosen span.
    pull, free = table.with_y[channels], table.with_itself[channels]
    factor, unexplained = np.empty((*start.shape, pull.shape[1])), np.ones(len(each))
    for step, given in enumerate(start.T):
        best, gain = _first_best(_gains(pull, free))
        helps = np.minimum(gain, unexplained) > ROUNDING
        new = chosen[:, step] = np.where(given != NONE, given, np.where(helps, best, NONE))
        if (new == NONE).all():
            break
        unit = (new != NONE) / np.sqrt(np.maximum(free[each, new], _COLLINEAR))
        row = table.rows(channels, new[:, None])
        row -= factor[each, :step, new][:, None] @ factor[:, :step]
        row = factor[:, step] = row[:, 0] * unit[:, None]
        explained = pull[each, new] * unit
        pull -= explained[:, None] * row
        free -= row**2
        unexplained -= explained**2
    return chosen


def _swapped(table: Correlations, channels: np.ndarray, chosen: np.ndarray) -> Subsets:
    """Make the best single swap for as long as it helps."""
    best, trial = _fit_and_swap(table, channels, chosen)
    live = np.flatnonzero((trial != chosen).any(axis=1))
    trial = trial[live]
    while len(live):
        found, trial = _fit_and_swap(table, channels[live], trial)
        better = found.unexplained <= best.unexplained[live] - ROUNDING
        best.put(live, found, better)
        better &= (trial != found.chosen).any(axis=1)
        live, trial = live[better], trial[better]
    # An early pick may have stood in for columns that came later.
    needless = (best.weights**2 / best.inflation <= ROUNDING) & (best.chosen != NONE)
    if len(live := np.flatnonzero(needless.any(axis=1))):
        found, _ = _fit_and_swap(table, channels[live], np.where(needless, NONE, best.chosen)[live])
        best.put(live, found, np.ones(len(live), bool))
    return best


def _fit_and_swap(
    table: Correlations, channels: np.ndarray, chosen: np.ndarray
) -> tuple[Subsets, np.ndarray]:
    """Return least squares on these columns, and the columns after the best swap, if one helps."""
    each, present, k = np.arange(len(chosen)), chosen != NONE, chosen.shape[1]
    across, pull = table.rows(channels, chosen), table.with_y[channels]
    among = across[each[:, None], :, chosen] * present[..., None]
    among[:, range(k), range(k)] = 1
    target = pull[each[:, None], chosen] * present
    weights, inverse = np.linalg.solve(among, target[..., None]), np.linalg.inv(among)
    inflation = inverse.diagonal(0, 1, 2)[..., None].copy()
    unexplained = np.maximum(1 - np.vecdot(weights[..., 0], target), 0)

    loadings = inverse @ across
    pull = pull[:, None] - weights.mT @ across
    free = table.with_itself[channels] - np.einsum("cij,cij->cj", across, loadings)
    # Row i has the same, with the i-th chosen column taken out.
    gains = _gains(pull + loadings * (weights / inflation), free[:, None] + loadings**2 / inflation)
    gains -= weights**2 / inflation
    gains[each[:, None], :, chosen] = 0
    best, gain = _first_best(gains.reshape(len(each), -1))
    out, new = np.divmod(best, gains.shape[-1])
    swapped, moves = chosen.copy(), (gain > 0) & (unexplained > ROUNDING) & present.all(axis=1)
    swapped[moves, out[moves]] = new[moves]
    return Subsets(chosen, weights[..., 0], inflation[..., 0], unexplained), swapped


def _gains(pull: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return the share of y that each column would explain, beyond those chosen."""
    return pull**2 / np.where(free > _COLLINEAR, free, np.inf)


def _first_best(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    best = gains.max(axis=1)
    return np.argmax(gains >= (best * (1 - _TIE))[:, None], axis=1), best
