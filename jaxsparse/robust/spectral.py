"""The spectral filter, for rows whose clean covariance is known.

After whitening, bad rows cannot move the mean far without raising the variance in that direction.
So the filter lowers the weight of the rows that stand out along the top eigenvectors, until no
eigenvalue is larger than sampling explains.
"""

import numpy as np
from numpy.typing import ArrayLike

from .averages import averages
from .frame import LEAST_KEPT, supplied_frame
from .histograms import EDGES, Histograms
from .passes import WeightedRows, view
from .result import Estimate
from .table import Table

_DIRECTIONS = 16
_MAX_ROUNDS = 200


def spectral_filter(table: Table, contamination: float, covariance: ArrayLike) -> Estimate:
    count, width = table.usable, table.width
    frame = supplied_frame(table.sample, covariance)
    if count <= width and table.fits(width):
        frame = frame.spanning(table.columns())
    radius = (1 + 2 * contamination) * np.sqrt(width) + np.sqrt(2 * np.log(count)) + 1
    rows = WeightedRows(table, frame, radius)
    least = max(1 - 2 * contamination, LEAST_KEPT) * count
    first_offenders = None
    for rounds in range(_MAX_ROUNDS + 1):
        total, mean, scatter = rows.moments()
        if total == 0:
            problem = f"Every row is over {radius:.1f} standard deviations from the median"
            return Estimate(frame.centre, _advice(problem), False, rows.weights())
        values, vectors = np.linalg.eigh(scatter)
        values, vectors = values[::-1][:_DIRECTIONS], vectors[:, ::-1][:, :_DIRECTIONS]
        offending = values > (1 + np.sqrt(width / total) + 1 / np.sqrt(total)) ** 2
        if not offending.any() or total <= least or rounds == _MAX_ROUNDS:
            break
        vectors = vectors * offending  # zeroed, not dropped: the kernels keep their shapes
        if first_offenders is None:
            first_offenders = vectors
        centre = mean + _to_median(rows, mean, vectors)
        strength = np.sqrt(np.maximum(values - 1, 0) / (values[0] - 1))
        rows.score(view(centre, vectors * strength))
        scores = view(centre, np.empty((frame.width, 0)))
        rows.thin(scores, _soft_cut(rows.histograms(scores), contamination * count / 2))

    estimate = averages(table, frame, rows.weights())[0].mean
    if first_offenders is not None:
        # Bad rows too near to stand out still pull a mean; they pull a median less.
        estimate += frame.displacement(_to_median(rows, mean, first_offenders))
    done = f"Removed {1 - total / count:.1%} of the weight"
    if offending.any():
        problem = f"{done}, and one direction still has {values[0]:.3g} times the given variance"
    elif total < least - contamination * count / 2 - 1:
        problem = f"{done}, far more than contamination={contamination:g} explains"
    else:
        return Estimate(
            estimate, f"{done}; the rest fits the given covariance.", True, rows.weights()
        )
    return Estimate(estimate, _advice(problem), False, rows.weights())


def _advice(problem: str) -> str:
    return (
        f"{problem}. The covariance or the contamination is too small: "
        "leave the covariance out to have it estimated, or raise the contamination."
    )


def _to_median(rows: WeightedRows, start: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The step from `start` to the weighted median along each of some orthonormal vectors."""
    return vectors @ rows.histograms(view(start, vectors)).medians()[:-1]


def _soft_cut(roots: Histograms, weight: float) -> np.ndarray:
    """Factors 1 - τ / max τ for the `weight` that scores highest, given the histogram of √τ."""
    mass = roots.mass
    higher = roots.total[:, None] - roots.cumulative[:, 1:]
    chosen = np.clip((weight - higher) / np.maximum(mass, 1e-30), 0, 1)
    top = EDGES[1:][np.flatnonzero(mass[0])[-1]]
    return 1 - chosen * np.minimum((EDGES[1:] / top) ** 2, 1)
