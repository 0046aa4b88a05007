"""The filter for rows whose clean covariance is unknown.

A large eigenvalue is then no evidence by itself. Each round takes the top eigenvectors as suspects,
turns them towards any group of rows that lies apart, and asks of each projection, and of the
Mahalanobis distance, whether a clean law could have such a tail. Only the excess is removed.
"""

from typing import NamedTuple

import numpy as np

from jaxsparse.kernels.filtering import View

from .frame import core_share, estimated_frame, most_bad
from .histograms import Histograms
from .mixtures import find_shoulders
from .passes import WeightedRows, view
from .result import Estimate
from .table import Table
from .tails import cut, find_tails

_EIGENVECTORS = 12
_COLUMNS = 3
_TURNS = 4
_MAX_ROUNDS = 50
_MIN_ROWS = 10


class _Suspects(NamedTuple):
    features: View
    related: np.ndarray  # which pairs of projections show much the same rows


def adaptive_filter(table: Table, contamination: float) -> Estimate:
    count, width = table.usable, table.width
    if count < max(_MIN_ROWS, width + 1):
        raise ValueError(
            f"estimating the covariance of {width:,} columns needs at least "
            f"{max(_MIN_ROWS, width + 1):,} finite rows, got {count:,}: "
            "supply the covariance, or use the method 'geometric-median'"
        )
    rows = WeightedRows(table, estimated_frame(table.sample, contamination))
    # A group larger than this cannot be all bad rows. The margin covers the good rows among them.
    largest = 1.1 * most_bad(contamination, count)
    least = max(1 - 1.8 * contamination, 0.4) * count
    problem = ""
    for rounds in range(_MAX_ROUNDS + 1):
        total, mean, scatter = rows.moments()
        suspects = _find_suspects(rows, total, mean, scatter)
        histograms = rows.histograms(suspects.features)
        # Any search finds this much in clean rows: it is the spectral filter's margin, in total.
        chance = 2 * np.sqrt(width * total) + width
        cuts, apart = _find_cuts(histograms, suspects.related, contamination, chance, largest)
        if not cuts:
            apart = max(apart, _largest_group(histograms))
            if apart > largest:
                problem = f"About {apart / count:.0%} of the rows lie apart, and were kept"
            break
        # Cuts may share rows, so their sum is a bound. Those past the budget must wait.
        keep, left = np.ones_like(histograms.mass), total - least
        for feature, factors in cuts.items():
            left -= histograms.mass[feature] @ (1 - factors)
            if left >= 0:
                keep[feature] = factors
        if keep.min() == 1 or rounds == _MAX_ROUNDS:
            problem = "More rows still stand out"
            break
        rows.thin(suspects.features, keep)

    estimate, strays = rows.mean()
    story = f"Removed {1 - (total - strays) / count:.1%} of the weight"
    if problem or total < least:
        story += (
            f". {problem or 'That is a large share'}. This is more than "
            f"contamination={contamination:g} allows: raise it if those rows are bad."
        )
    elif strays > 0.1 * (count - total):
        pinned = [table.names[c] if table.names else c for c in rows.frame.pinned]
        story += (
            f", {strays / count:.1%} only for rare values in the otherwise constant columns "
            f"{pinned}. If those values are real, lower the contamination below their share."
        )
    else:
        return Estimate(estimate, f"{story}; nothing else stands out.", True, rows.weights)
    return Estimate(estimate, story, False, rows.weights)


def _find_suspects(
    rows: WeightedRows, total: float, mean: np.ndarray, scatter: np.ndarray
) -> _Suspects:
    """Choose projections of unit variance, and score the rows by Mahalanobis distance."""
    width = len(mean)
    values, vectors = np.linalg.eigh(scatter)
    values = np.maximum(values, 0)
    # The ridge keeps out what float32, or a short sample, cannot resolve.
    ridged = values + 1e-5 * max(values[-1], 1) + (2 * width / max(total, 1)) ** 2 * values.mean()
    whiten = vectors / np.sqrt(ridged)
    typical = np.sqrt(np.sum(values / ridged))
    rows.score(view(mean, whiten))

    # In whitened coordinates: the top eigenvectors, the columns with the most variance for their
    # robust scale, and a place for the direction in which the distance itself grows.
    widest = np.argsort(np.diag(scatter))[-_COLUMNS:]
    axes = np.eye(width)[:, ::-1][:, :_EIGENVECTORS]
    starts = _unit(np.column_stack([axes, (vectors[widest] * np.sqrt(ridged)).T, np.zeros(width)]))
    turned = starts
    for turn in range(_TURNS):
        pulled = _unit(whiten.T @ rows.pull(view(mean, whiten @ turned, typical)))
        turned = pulled[:, :-1]
        if turn == 0:
            starts[:, -1] = turned[:, -1] = pulled[:, -1]
    both = np.column_stack([starts, turned])
    return _Suspects(view(mean, whiten @ both, typical), np.abs(both.T @ both) > 0.25)


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)


def _find_cuts(
    histograms: Histograms, related: np.ndarray, contamination: float, chance: float, largest: float
) -> tuple[dict[int, np.ndarray], float]:
    """Cut along the clearest of each set of related features, since a blurred cut costs good rows.

    Returns the factors for those features' bins, clearest first, and the size of any group that is
    too large to cut.
    """
    tails = find_tails(histograms, core_share(contamination))
    shoulder_energy, shoulder_factors = find_shoulders(histograms, largest)
    clarity = np.maximum(tails.energy.max(axis=1), shoulder_energy)
    distance = len(clarity) - 1
    clarity[distance] /= 4  # a cut by distance costs good rows in every direction, not in one
    covered = np.zeros(len(clarity), bool)
    cuts, apart, floor = {}, 0.0, chance
    for feature in np.argsort(-clarity).tolist():
        guilty, shoulder = tails.energy[feature] > floor, shoulder_energy[feature] > floor
        if covered[feature] or not (shoulder or guilty.any()):
            continue
        size = tails.excess[feature, guilty].sum()
        if size > largest:
            apart = max(apart, size)
        else:
            cuts[feature] = (
                shoulder_factors[feature] if shoulder else cut(histograms, tails, feature, guilty)
            )
            # Far fainter excesses may be these same rows: they wait for the next round.
            floor = max(floor, clarity[feature] / 10)
        if feature == distance:  # related to every projection
            break
        covered[:distance] |= related[feature]
        covered[distance] = True
    return cuts, apart


def _largest_group(histograms: Histograms) -> float:
    """The most weight beyond a deep valley, judged from the nearest half of the rows alone."""
    tails = find_tails(histograms, 0.5)
    return float((tails.excess * (tails.mass > 3 * tails.envelope))[:-1].sum(axis=(1, 2)).max())
