"""Exact Tukey depth and median in the plane.

This runs on the host in float64: it is all sorting and tests for ties.
"""

from collections.abc import Iterator

import numpy as np

_MAX_CUTS = 400
# In units of the data's spread: how far outside a cut a corner may lie, and when a region is flat.
_SLACK = 1e-13
_FLAT = 1e-9


def planar_depth(rows: np.ndarray, point: np.ndarray) -> tuple[int, np.ndarray]:
    """The fewest rows in a closed halfplane through `point`, and that halfplane's inward normal.

    Rows are sorted by the slope of their line through the point. Division is correctly rounded, so
    rows on one line get the same slope, on either side of the point; their angles would differ.
    """
    x, y = rows[:, 0] - point[0], rows[:, 1] - point[1]
    apart = (x != 0) | (y != 0)
    if not apart.any():
        return len(rows), np.array([1.0, 0.0])
    x, y = x[apart], y[apart]
    with np.errstate(divide="ignore", over="ignore"):
        slopes = np.where(x == 0, np.inf, y / x)
    order = np.argsort(slopes)
    slopes, right = slopes[order], np.where(x == 0, y > 0, x > 0)[order]
    # As a line turns past a row, one on the right leaves its upper side and one on the left enters.
    ends = np.append(np.flatnonzero(slopes[1:] != slopes[:-1]), len(slopes) - 1)
    above = (right.sum() + np.cumsum(np.where(right, -1, 1)))[ends]
    fewer = np.minimum(above, len(slopes) - above)
    best = np.argmin(fewer)
    last = ends[best]
    following = (
        np.arctan(slopes[last + 1]) if last + 1 < len(slopes) else np.arctan(slopes[0]) + np.pi
    )
    angle = (np.arctan(slopes[last]) + following) / 2
    normal = np.array([-np.sin(angle), np.cos(angle)]) * (1 if above[best] == fewer[best] else -1)
    return int(fewer[best]) + len(rows) - len(slopes), normal


def planar_median(rows: np.ndarray) -> np.ndarray:
    """A point of greatest depth, by cutting planes.

    A point deeper than the best so far, k, has at least k + 1 rows beyond it in every direction.
    Each trial point's shallowest direction therefore cuts it off from the region that remains.
    """
    centre = np.quantile(rows, 0.5, axis=0, method="lower")
    spread = np.quantile(np.abs(rows - centre), 0.75, axis=0)
    spread = np.where(spread > 0, spread, np.abs(rows - centre).max(axis=0))
    # A row's own value and powers of two, so that ties and lines in the data survive exactly.
    unit = np.ldexp(1.0, np.frexp(spread)[1])
    rows = np.asfortranarray((rows - centre) / unit)

    best = trial = np.zeros(2)
    most, normal = planar_depth(rows, best)
    # Some point is a third deep, and any such point lies within these bounds.
    (left, bottom), (right, top) = (
        np.quantile(rows, share, axis=0, method=method)
        for share, method in ((0.3, "lower"), (0.7, "higher"))
    )
    region = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
    for _ in range(_MAX_CUTS):
        if most == len(rows):
            break
        limit = np.partition(rows @ normal, -most - 1)[-most - 1]
        region = _clip(region, normal, limit)
        if len(region) == 0:
            break
        previous, trial = trial, _centroid(region)
        depth, normal = planar_depth(rows, trial)
        if depth > most:
            best, most = trial, depth
        elif np.abs(trial - previous).max() < _FLAT or _is_flat(region):
            deeper = [(planar_depth(rows, p)[0], *p) for p in _exact_points(rows, region, trial)]
            if max(deeper)[0] > most:
                most, best = max(deeper)[0], np.array(max(deeper)[1:])
            elif np.abs(trial - previous).max() < _FLAT:
                break
    return centre + unit * best


def _clip(corners: np.ndarray, normal: np.ndarray, limit: float) -> np.ndarray:
    """The part of a convex polygon where normal · z ≤ limit."""
    over = corners @ normal - limit - _SLACK
    kept = []
    for here in range(len(corners)):
        before = here - 1
        if (over[before] > 0) != (over[here] > 0):
            part = over[before] / (over[before] - over[here])
            kept.append(corners[before] + part * (corners[here] - corners[before]))
        if over[here] <= 0:
            kept.append(corners[here])
    return np.array(kept)


def _triangles(corners: np.ndarray) -> np.ndarray:
    """Twice the area of each triangle in the fan from the first corner."""
    x, y = (corners - corners[0]).T
    return np.abs(x[1:-1] * y[2:] - x[2:] * y[1:-1])


def _is_flat(corners: np.ndarray) -> bool:
    return bool(_triangles(corners).sum() <= _FLAT * np.ptp(corners, axis=0).max())


def _ends(corners: np.ndarray) -> np.ndarray:
    along = corners[:, np.argmax(np.ptp(corners, axis=0))]
    return corners[[np.argmin(along), np.argmax(along)]]


def _centroid(corners: np.ndarray) -> np.ndarray:
    if _is_flat(corners):
        return _ends(corners).mean(axis=0)
    areas = _triangles(corners)
    return areas @ (corners[0] + corners[1:-1] + corners[2:]) / (3 * areas.sum())


def _exact_points(rows: np.ndarray, region: np.ndarray, trial: np.ndarray) -> Iterator[np.ndarray]:
    """Points that may lie exactly in a region that has collapsed to a segment or a point.

    Such a region lies on lines through rows, and `trial` misses them by a rounding error.
    """
    yield rows[np.argmin(np.abs(rows - trial).max(axis=1))]
    yield _snap(trial)
    start, end = _ends(region)
    run = end - start
    if np.abs(run).max() > _FLAT:
        aside = np.abs((rows - start) @ np.array([-run[1], run[0]])) / np.linalg.norm(run)
        on_line = rows[aside < 100 * _FLAT]
        if len(on_line) and np.ptp(on_line, axis=0).any():
            first, last = _ends(on_line)
            span = last - first
            yield first + _snap((trial - first) @ span / (span @ span)) * span


def _snap(values: np.ndarray) -> np.ndarray:
    return np.round(values * 2**20) / 2**20
