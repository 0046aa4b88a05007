"""Tukey depth and the Tukey median: exact up to two columns, by a search above."""

from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxsparse.kernels import halfspaces
from jaxsparse.sources import ReadOptions

from .frame import core_radius, random_directions
from .medians import geometric_median
from .planar import planar_depth, planar_median
from .result import Estimate
from .table import Table

_shallow_directions = jax.jit(halfspaces.shallow_directions)
_deep_point = jax.jit(halfspaces.deep_point)


def tukey_depth(
    point: ArrayLike,
    data: Any,
    *,
    options: ReadOptions | None = None,
    memory: int | None = None,
) -> int | np.ndarray:
    """The fewest rows of `data` in any closed halfspace that contains `point`.

    With one or two columns the count is exact, duplicates and collinear rows included. With more
    it is an upper bound: the count in the emptiest halfspace that a search finds.

    Args:
        point: One point of shape (d,), or several of shape (m, d).
        data: As for `robust_mean`. It must fit in `memory`. Non-finite rows are left out.
        options: How to read a file.
        memory: As for `robust_mean`.

    Returns:
        A count for one point, or an array of m counts.

    Example:
        >>> tukey_depth([1, 1], [[0, 0], [0, 2], [2, 0], [2, 2]])
        2
    """
    table = Table(data, options, memory)
    points = np.asarray(point, dtype=np.float64)
    if points.ndim > 2 or np.atleast_1d(points).shape[-1] != table.width:
        raise ValueError(
            f"point must have the shape ({table.width},) or (m, {table.width}) to match the data, "
            f"got {points.shape}; the point comes first, then the data"
        )
    if not np.isfinite(points).all():
        raise ValueError(f"point must be finite, got {points[~np.isfinite(points)][0]}")
    table.require_fit(table.width, "Tukey depth")
    depths = _depths(table, table.columns(), np.atleast_2d(points))
    return depths if points.ndim == 2 else int(depths[0])


def tukey_median(table: Table) -> Estimate:
    table.require_fit(table.width, "the Tukey median")
    rows = table.columns()
    if table.width <= 2:
        point = np.median(rows, axis=0) if table.width == 1 else planar_median(rows)
        bound = ""
    else:
        point = _search_median(table, rows)
        bound = "at most "
    depth = int(_depths(table, rows, point[None])[0])
    story = f"The emptiest halfspace through this point holds {bound}{depth:,} rows."
    return Estimate(point, story, depth=depth)


def _depths(table: Table, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    if table.width == 1:
        ordered, values = np.sort(rows[:, 0]), points[:, 0]
        at_most = np.searchsorted(ordered, values, side="right")
        return np.minimum(at_most, len(rows) - np.searchsorted(ordered, values))
    if table.width == 2:
        return np.array([planar_depth(rows, point)[0] for point in points], dtype=int)
    centre = np.median(table.sample, axis=0)
    whiten, _ = _whitener(table.sample - centre)
    white = jax.device_put(_narrow((rows - centre) @ whiten))
    starts = _starts(table.width, 56)
    depths = np.empty(len(points), dtype=int)
    for index, point in enumerate(points):
        place = _narrow((point - centre) @ whiten)
        outward = place.astype(np.float64) if place.any() else starts[:, 0]
        directions = np.column_stack([starts, outward / np.linalg.norm(outward)])
        found = np.asarray(_shallow_directions(white, place, _narrow(directions)))
        # Counted again in float64, so that the bound does not rest on the search's rounding.
        depths[index] = ((rows - point) @ (whiten @ found) >= 0).sum(axis=0).min()
    return depths


def _search_median(table: Table, rows: np.ndarray) -> np.ndarray:
    start = np.median(table.sample, axis=0)
    whiten, unwhiten = _whitener(table.sample - start)
    white = _narrow((rows - start) @ whiten)
    middle = geometric_median(Table(white, None, None)).mean
    point = np.asarray(_deep_point(_narrow(white - middle), _narrow(_starts(table.width, 16))))
    return start + (middle + point) @ unwhiten


def _whitener(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A robust map to roughly white coordinates, and its inverse; depth does not change under it.

    The new axes are the eigenvectors of the normalised residuals, leading ones first: bad rows
    that pull one way show there. An axis along which nothing varies stays fixed.
    """
    scale = _spreads(offsets)
    scaled = _narrow(offsets / np.where(scale > 0, scale, 1.0)).astype(np.float64)
    signs = scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
    axes = np.linalg.eigh(signs.T @ signs)[1][:, ::-1]
    spread = _spreads(scaled @ axes)
    whiten = axes / np.outer(np.where(scale > 0, scale, 1.0), np.maximum(spread, 1e-5))
    return whiten, axes.T * np.outer(spread, scale)


def _spreads(offsets: np.ndarray) -> np.ndarray:
    """Each column's median distance from 0 as a normal sd, or its mean distance if that is 0."""
    distance = np.abs(offsets)
    median = np.median(distance, axis=0) / core_radius(0.5)
    return np.where(median > 0, median, distance.mean(axis=0))


def _starts(width: int, random: int) -> np.ndarray:
    """The leading axes and some random directions, each both ways."""
    half = np.column_stack([np.eye(width)[:, : halfspaces.KEPT], random_directions(width, random)])
    return np.column_stack([half, -half])


def _narrow(values: np.ndarray) -> np.ndarray:
    return np.clip(values, -1e15, 1e15).astype(np.float32)
