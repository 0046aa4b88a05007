"""Exact Tukey depth and median in the plane.

This runs on the host in float64: it is all sorting and tests for ties.
"""

from collections.abc import Iterator

import numpy as np

_MAX_CUTS = 400
# In units of the data's spread: how far outside a cut a corner may lie, and when a region is flat.
_SLACK = 1e-13
_FLAT = 1e-9


def planar_depth(rows: np.ndarray, point: np.ndarray, blur: float = 0.0) -> tuple[int, np.ndarray]:
    """The fewest rows in a closed halfplane through `point`, and that halfplane's inward normal.

    Rows are sorted by the slope of their line through the point. Division is correctly rounded, so
    rows on one line get the same slope, on either side of the point; their angles would differ.
    With `blur`, distances and angles that small count as zero.
    """
    x, y = rows[:, 0] - point[0], rows[:, 1] - point[1]
    apart = (np.abs(x) > blur) | (np.abs(y) > blur)
    if not apart.any():
        return len(rows), np.array([1.0, 0.0])
    if not apart.all():
        x, y = x[apart], y[apart]
    with np.errstate(divide="ignore", over="ignore"):
        slopes = y / x
    right = x > 0
    upright = np.flatnonzero(x == 0)
    slopes[upright], right[upright] = np.inf, y[upright] > 0
    order = np.argsort(slopes)
    slopes, right = slopes[order], right[order]
    # As a line turns past a row, one on the right leaves its upper side and one on the left enters.
    above = right.sum() + np.cumsum(1 - 2 * right.astype(np.int8))
    fewer = np.minimum(above, len(slopes) - above)
    angles = np.arctan(slopes)
    gaps = np.diff(angles, append=angles[0] + np.pi)
    fewer[:-1][slopes[1:] == slopes[:-1]] = len(rows)  # a line cannot stop between these
    fewer[gaps < blur] = len(rows)
    best = np.argmin(fewer)
    angle = angles[best] + gaps[best] / 2
    normal = np.array([-np.sin(angle), np.cos(angle)]) * (1 if above[best] == fewer[best] else -1)
    return int(fewer[best]) + len(rows) - len(slopes), normal


def planar_median(rows: np.ndarray) -> np.ndarray:
    """A point of greatest depth. Where no float has that depth, the best float near the way."""
    centre = np.quantile(rows, 0.5, axis=0, method="lower")
    spread = np.quantile(np.abs(rows - centre), 0.75, axis=0)
    spread = np.where(spread > 0, spread, np.abs(rows - centre).max(axis=0))
    # A row's own value and powers of two, so that ties and lines in the data survive exactly.
    unit = np.ldexp(1.0, np.frexp(spread)[1])
    scaled = np.asfortranarray((rows - centre) / unit)
    best, most = centre, -1
    for claimed, trial, region in reversed(list(_ever_deeper(scaled))):
        nearest = rows[np.argmin(np.abs(scaled - trial).max(axis=1))]
        for point in [*(centre + unit * p for p in _exact_points(scaled, region, trial)), nearest]:
            if most >= claimed:
                return best
            depth = planar_depth(rows, point)[0]
            if depth > most:
                best, most = point, depth
    return best


def _ever_deeper(rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each new greatest depth, with its point and the region left, by cutting planes.

    A point deeper than the best so far, k, has at least k + 1 rows beyond it in every direction.
    Each trial point's shallowest direction therefore cuts it off from the region that remains.
    """
    # Some point is a third deep, and any such point lies within these bounds.
    left, bottom = np.quantile(rows, 0.3, axis=0, method="lower")
    right, top = np.quantile(rows, 0.7, axis=0, method="higher")
    region = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
    most = 0
    for _ in range(_MAX_CUTS):
        trial = _centroid(region)
        # In a region without area, a trial is on the lines that bound it only up to rounding.
        depth, normal = planar_depth(rows, trial, _FLAT if _is_flat(region) else 0.0)
        if depth > most:
            most = depth
            yield most, trial, region
        if most == len(rows):
            return
        projected = rows[:, 0] * normal[0] + rows[:, 1] * normal[1]
        smaller = _clip(region, normal, np.partition(projected, -most - 1)[-most - 1])
        if len(smaller) == 0:
            return
        if np.array_equal(smaller, region):
            break
        region = smaller
    yield most + 1, trial, region  # too small to cut, so it may hold a deeper point, such as a row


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
    """`trial`, and points beside it that may lie exactly on lines through the rows."""
    yield trial
    yield _snap(trial)
    start, end = _ends(region)
    run = end - start
    if _is_flat(region) and np.abs(run).max() > _FLAT:
        aside = np.abs((rows - start) @ np.array([-run[1], run[0]])) / np.linalg.norm(run)
        on_line = rows[aside < 100 * _FLAT]
        if len(on_line) and np.ptp(on_line, axis=0).any():
            first, last = _ends(on_line)
            span = last - first
            yield first + _snap((trial - first) @ span / (span @ span)) * span


def _snap(values: np.ndarray) -> np.ndarray:
    return np.round(values * 2**30) / 2**30
