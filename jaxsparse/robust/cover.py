"""The cover learner: try every Gaussian on a grid, and keep the one that fits the rows best."""

from typing import Any

import jax
import numpy as np

from jaxsparse.kernels import halfspaces

from .adaptive import adaptive_filter
from .frame import most_bad, random_directions, supplied_frame
from .passes import WeightedRows, view
from .result import Estimate
from .table import Table

MAX_COLUMNS = 4
_GRID = np.linspace(-0.5, 0.5, 21)
_SHIFTS = np.linspace(-1, 1, 401, dtype=np.float32)  # all that a grid point can project to
_POINTS = np.linspace(-5, 5, 501, dtype=np.float32)


@jax.jit
def _worst_fits(candidates: jax.Array, directions: jax.Array, cdfs: jax.Array) -> jax.Array:
    shifts, points = jax.numpy.asarray(_SHIFTS), jax.numpy.asarray(_POINTS)
    distances = halfspaces.kolmogorov_distances(cdfs, points, shifts)
    return halfspaces.worst_distances(candidates, directions, shifts, distances)


def cover_learner(table: Table, contamination: float, covariance: Any) -> Estimate:
    width = table.width
    if width > MAX_COLUMNS:
        raise ValueError(
            f"the cover learner takes at most {MAX_COLUMNS} columns, got {width:,}: "
            "its grid grows exponentially, so use the method 'filter'"
        )
    if covariance is None:
        covariance = _filtered_covariance(table, contamination)
    frame = supplied_frame(table.sample, covariance)
    _require_full_rank(covariance, frame.whiten)
    directions = random_directions(width, 32 * 2 ** (width - 1))
    histograms = WeightedRows(table, frame).histograms(view(np.zeros(width), directions))
    points = np.broadcast_to(_POINTS, (len(histograms.mass), len(_POINTS)))
    cdfs = histograms.below(points)[:-1] / max(histograms.total[0], 1)

    grid = np.stack(np.meshgrid(*[_GRID] * width), axis=-1).reshape(-1, width)
    fits = np.asarray(_worst_fits(*(a.astype(np.float32) for a in (grid, directions, cdfs))))
    # Bad rows make many candidates fit equally badly; the median is at the grid's centre.
    tied = np.flatnonzero(fits == fits.min())
    best = grid[tied[np.argmin(np.linalg.norm(grid[tied], axis=1))]]
    story = f"In every direction tried, the best Gaussian's CDF is within {fits.min():.3f} of the rows'."
    # What bad rows, sampling and the grid's step can explain between them.
    fitting = (
        fits.min()
        <= (most_bad(contamination, table.usable) + 2 * table.usable**0.5) / table.usable + 0.02
    )
    if not fitting:
        story += (
            f" That is more than contamination={contamination:g} explains: use the method 'filter'."
        )
    return Estimate(frame.centre + frame.displacement(best), story, bool(fitting))


def _filtered_covariance(table: Table, contamination: float) -> np.ndarray:
    found = adaptive_filter(table, contamination)
    assert found.weights is not None
    scatter = np.zeros((table.width,) * 2)
    for place, block in table.blocks():
        weights = found.weights[place]
        offsets = block[weights > 0] - found.mean
        scatter += (offsets.T * weights[weights > 0]) @ offsets
    return scatter / found.weights.sum(dtype=np.float64)


def _require_full_rank(covariance: Any, whiten: np.ndarray | None) -> None:
    variances = np.diag(covariance) if np.ndim(covariance) == 2 else covariance
    if np.min(variances) == 0 or (whiten is not None and np.abs(whiten).max() > 1e4):
        raise ValueError(
            "the cover learner needs a covariance of full rank, got constant or duplicated "
            "columns: drop them, or use the method 'filter'"
        )
