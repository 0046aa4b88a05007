"""Coordinates in which float32 is enough: centred and scaled in float64, on the host."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .chance import normal_noise

# Noise of this many lattice steps smooths a discrete column into one hump.
_DITHER = 0.6
# Added to a supplied correlation matrix, so that duplicated columns can be whitened.
_RIDGE = 1e-10
# Directions in which unit rows have less energy than this are float64's rounding.
_FLAT = 1e-11
# The default filter never removes more than this many times the contamination.
_CAP = 1.8
LEAST_KEPT = 0.4  # the share of the rows at which any filter stops


@dataclasses.dataclass(frozen=True)
class Frame:
    """The map z = ((x - centre) / scale + dither * noise) @ whiten @ basis.

    Attributes:
        centre: Shape (d,).
        scale: Positive, shape (d,).
        whiten: A symmetric matrix, or None for the identity.
        dither: The sd of the noise added to each column, or None. It decides which rows look
            odd, and never enters a mean.
        pinned: The columns that are constant except in a share of rows that could all be bad.
        basis: Orthonormal columns that span the rows of a wide table, or None for all axes.
    """

    centre: np.ndarray
    scale: np.ndarray
    whiten: np.ndarray | None = None
    dither: np.ndarray | None = None
    pinned: tuple[int, ...] = ()
    basis: np.ndarray | None = None

    @property
    def width(self) -> int:
        """The number of coordinates in this frame."""
        return len(self.centre) if self.basis is None else self.basis.shape[1]

    def enter(self, rows: np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray:
        """The rows in this frame, in float64. Values that overflow become infinite.

        Given their `ranks` in the table, the rows are dithered.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            z = rows - self.centre
            z /= self.scale
            if self.dither is not None and ranks is not None:
                noisy = np.flatnonzero(self.dither)
                z[:, noisy] += normal_noise(ranks, len(noisy)) * self.dither[noisy]
            z = z if self.whiten is None else z @ self.whiten
            return z if self.basis is None else z @ self.basis

    def displacement(self, z: np.ndarray) -> np.ndarray:
        """A step in this frame, in the data's own units."""
        z = z if self.basis is None else self.basis @ z
        return self.scale * (z if self.whiten is None else np.linalg.solve(self.whiten, z))

    def spanning(self, rows: np.ndarray) -> "Frame":
        """This frame cut down to the span of a few wide rows, found from their Gram matrix."""
        z = self.enter(rows)
        z[~np.isfinite(z).all(axis=1)] = 0
        # At unit length, a far row cannot drown the others in rounding.
        z /= np.maximum(np.abs(z).max(axis=1, keepdims=True), 1e-300)
        z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1)
        values, vectors = np.linalg.eigh(z @ z.T)
        inverse = np.where(values > _FLAT, 1 / np.sqrt(np.maximum(values, _FLAT)), 0)
        return dataclasses.replace(self, basis=z.T @ (vectors * inverse))


def core_share(contamination: float) -> float:
    """The share of rows, nearest the median, from which a spread is estimated."""
    return min(max(1 - 2 * contamination, 0.5), 0.8)


def core_radius(share: float) -> float:
    """The distance from the centre of N(0, 1) that holds `share` of it."""
    return float(ndtri((1 + share) / 2))


def most_bad(contamination: float, count: float) -> float:
    """The most rows that can plausibly be bad, when each is with chance `contamination`."""
    return contamination * count + 3 * np.sqrt(contamination * (1 - contamination) * count)


def largest_bad_group(contamination: float, count: float) -> float:
    """The same for a group that a cut removes: the margin covers the good rows among the bad."""
    return 1.1 * most_bad(contamination, count)


def most_removed(contamination: float, count: float) -> float:
    """The cap on the weight that the default filter removes."""
    return min(_CAP * contamination, 1 - LEAST_KEPT) * count


def supplied_frame(sample: np.ndarray, covariance: ArrayLike) -> Frame:
    """Whiten by a variance, a vector of variances or a matrix; centre at the coordinate median."""
    width = sample.shape[1]
    matrix = np.asarray(covariance, dtype=np.float64)
    if matrix.shape not in ((), (width,), (width, width)):
        raise ValueError(
            f"covariance must be a number, or have the shape ({width},) or ({width}, {width}) "
            f"to match the data, got the shape {matrix.shape}"
        )
    variances = np.diag(matrix) if matrix.ndim == 2 else np.broadcast_to(matrix, (width,))
    if not (np.isfinite(matrix).all() and variances.min() >= 0 and variances.max() > 0):
        raise ValueError(
            "covariance must be finite, with no negative variance and at least one positive, "
            f"got variances from {variances.min():g} to {variances.max():g}"
        )
    centre = _sorted_columns(sample)[:, len(sample) // 2]
    # A column without variance may differ from its median by rounding alone.
    rounding = 1e-12 * np.maximum(np.abs(centre), np.sqrt(variances.max()))
    scale = np.where(variances > 0, np.sqrt(variances), rounding)
    if matrix.ndim < 2 or np.array_equal(matrix, np.diag(variances)):
        return Frame(centre, scale)
    frame = Frame(centre, scale, _whitener(matrix / np.outer(scale, scale)))
    # The median of the whitened rows, unlike that of the columns, obeys their linear relations.
    middle = _sorted_columns(frame.enter(sample))[:, len(sample) // 2]
    return dataclasses.replace(frame, centre=centre + frame.displacement(middle))


def _whitener(correlation: np.ndarray) -> np.ndarray:
    asymmetry = np.abs(correlation - correlation.T).max()
    if asymmetry > 1e-5:
        raise ValueError(f"covariance must be symmetric, got correlations {asymmetry:.3g} apart")
    np.fill_diagonal(correlation, 1.0)
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -1e-6 * values[-1]:
        raise ValueError(
            "covariance must be positive semi-definite, "
            f"got a correlation matrix with the eigenvalue {values[0]:.3g}"
        )
    return vectors / np.sqrt(np.abs(values) + _RIDGE) @ vectors.T


def estimated_frame(sample: np.ndarray, contamination: float) -> Frame:
    """Centre each column at its median, scale it robustly, and dither it if it is discrete."""
    count = len(sample)
    ordered = _sorted_columns(sample)
    centre = ordered[:, count // 2].copy()
    with np.errstate(over="ignore"):
        distance = np.abs(ordered - centre[:, None])
    repeated = ordered[:, 1:] == ordered[:, :-1]
    # A lattice shows as values that repeat, though bad rows alone cannot make half of them do so.
    step = np.zeros(len(centre))
    for column in np.flatnonzero(repeated.mean(axis=1) > 0.5):
        atoms = distance[column, 1:][repeated[column]]
        step[column] = atoms[atoms > 0].min() if atoms.any() else 0.0
    spiked = np.flatnonzero((distance == 0).mean(axis=1) >= 0.5)
    pinned: tuple[int, ...] = ()
    if len(spiked):
        away = np.abs(sample[:, spiked] - centre[spiked])
        step[spiked], suspect = _spike_steps(away, contamination)
        pinned = tuple(spiked[suspect].tolist())
    share = core_share(contamination)
    rank = int(share * (count - 1))
    distance.partition(rank, axis=1)
    spread = distance[:, rank] / core_radius(share)
    dither = np.where(step > 0.02 * spread, _DITHER * step, 0.0)
    scale = np.hypot(spread, dither)
    scale[scale == 0] = 1.0
    return Frame(centre, scale, dither=dither / scale if dither.any() else None, pinned=pinned)


def _spike_steps(away: np.ndarray, contamination: float) -> tuple[np.ndarray, np.ndarray]:
    """For columns that mostly hold one value: a typical step from it, and whether it is pinned.

    `away` is each sampled value's distance from its column's usual value.
    """
    count, moved = len(away), away > 0
    least = np.where(moved.any(axis=0), np.where(moved, away, np.inf).min(axis=0), 1.0)
    allowed = most_bad(contamination, count)
    # Bad rows must not set the step, so the rows that stray most are left out.
    strayed = (np.log(np.maximum(away, least)) - np.log(least) + moved).sum(axis=1)
    trusted = away[np.argsort(strayed)[: max(count - int(allowed), 1)]]
    steps = np.ones(away.shape[1])
    # Steps of one are flags or counts.
    counts = (away == 1).sum(axis=0) >= 0.1 * moved.sum(axis=0)
    for column in np.flatnonzero(~counts):
        sure, values = trusted[:, column], away[moved[:, column], column]
        typical = _lower_median(sure[sure > 0] if sure.any() else values)
        counts[column] = typical == 1
        # Leaving rows out cut off the good values' own tail too: take it back, within reason.
        steps[column] = max(typical, _lower_median(values[values / 30 <= typical]))
    # Other rare values are doubtful, unless too many rows have one for all of them to be bad: then
    # the data is sparse.
    allowed = min(allowed, most_removed(contamination, count))
    doubtful = (moved.sum(axis=0) <= allowed) & ~counts
    return steps, doubtful & (moved[:, doubtful].any(axis=1).sum() <= allowed)


def _lower_median(values: np.ndarray) -> float:
    """Averaging the middle two could overflow."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def _sorted_columns(rows: np.ndarray) -> np.ndarray:
    """Each column in order, as a row."""
    columns = rows.T.copy()
    columns.sort(axis=1)
    return columns
