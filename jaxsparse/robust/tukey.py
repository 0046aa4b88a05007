"""Tukey depth and the Tukey median: exact up to two columns, by a search above."""

from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from jaxsparse.kernels import halfspaces
from jaxsparse.sources import ReadKeywords, ReadOptions, SourceLike

from .chance import random_directions
from .frame import core_radius
from .launching import launch
from .medians import geometric_median
from .planar import planar_depth, planar_median
from .result import Estimate
from .table import Table

MAX_COLUMNS = 6144  # the search decomposes a matrix of columns by columns, within 4 GB
_FARTHEST = 1e15  # squares stay finite in float32
_FLAT = 1e-6  # a spread this small, against the columns' own, is rounding


def tukey_depth(
    point: ArrayLike,
    data: SourceLike,
    *,
    memory: int | None = None,
    **read_options: Unpack[ReadKeywords],
) -> int | np.ndarray:
    """The fewest rows of `data` in any closed halfspace that contains `point`.

    With one or two columns the count is exact, duplicates and collinear rows included. With more
    it is an upper bound: the count in the emptiest halfspace that a search finds.

    Args:
        point: One point of shape (d,), or several of shape (m, d).
        data: As for `robust_mean`. It must fit in `memory`. Non-finite rows are left out.
        memory, **read_options: As for `robust_mean`.

    Returns:
        A count for one point, or an array of m counts.

    Example:
        >>> tukey_depth([1, 1], [[0, 0], [0, 2], [2, 0], [2, 2]])
        2
    """
    table = Table(data, ReadOptions.of(read_options), memory)
    points = np.asarray(point, dtype=np.float64)
    if points.ndim > 2 or np.atleast_1d(points).shape[-1] != table.width:
        raise ValueError(
            f"point must have the shape ({table.width},) or (m, {table.width}) to match the data, "
            f"got {points.shape}; the point comes first, then the data"
        )
    if not np.isfinite(points).all():
        raise ValueError(f"point must be finite, got {points[~np.isfinite(points)][0]}")
    _require_size(table, "Tukey depth")
    depths = _depths(table, table.columns(), np.atleast_2d(points))
    return depths if points.ndim == 2 else int(depths[0])


def tukey_median(table: Table) -> Estimate:
    _require_size(table, "the Tukey median")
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


def _require_size(table: Table, what: str) -> None:
    if table.width > MAX_COLUMNS:
        raise ValueError(f"{what} takes at most {MAX_COLUMNS:,} columns, got {table.width:,}")
    table.require_fit(table.width, what)


def _depths(table: Table, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    if table.width == 1:
        ordered, values = np.sort(rows[:, 0]), points[:, 0]
        at_most = np.searchsorted(ordered, values, side="right")
        return np.minimum(at_most, len(rows) - np.searchsorted(ordered, values))
    if table.width == 2:
        return np.array([planar_depth(rows, point)[0] for point in points], dtype=int)
    space = _whiten(table.sample)
    white = space.enter(rows)
    return np.array([_search_depth(space, white, rows, point) for point in points], dtype=int)


class _Space(NamedTuple):
    """A robust map to roughly white coordinates. Depth does not change under such a map.

    Attributes:
        centre: Shape (d,).
        whiten: Shape (d, r), for the r directions in which the rows vary.
        unwhiten: Shape (r, d).
        flat: The other directions, shape (d, d - r), as from constant or duplicated columns.
    """

    centre: np.ndarray
    whiten: np.ndarray
    unwhiten: np.ndarray
    flat: np.ndarray

    def enter(self, rows: np.ndarray) -> np.ndarray:
        return _narrow(_rays(rows, self.centre) @ self.whiten)


def _whiten(sample: np.ndarray) -> _Space:
    """The new axes are eigenvectors of normalised differences; bad rows show in the first few."""
    centre = np.median(sample, axis=0)
    scale = np.quantile(np.abs(sample - centre), 0.8, axis=0)
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    scaled = np.clip(_rays(sample, centre) * inverse, -_FARTHEST, _FARTHEST)
    steps = scaled - np.roll(scaled, 1, axis=0)
    steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-300)
    axes = np.linalg.eigh(steps.T @ steps)[1][:, ::-1]
    along = scaled @ axes
    middle = np.median(along, axis=0)
    spread = np.quantile(np.abs(along - middle), 0.8, axis=0) / core_radius(0.8)
    varies = spread > _FLAT
    inward = inverse[:, None] * axes
    return _Space(
        centre + scale * (axes @ middle),
        inward[:, varies] / spread[varies],
        (scale[:, None] * axes * spread).T[varies],
        inward[:, ~varies],
    )


def _search_depth(space: _Space, white: np.ndarray, rows: np.ndarray, point: np.ndarray) -> int:
    """Every count is made in float64, so the bound does not rest on the search's rounding."""
    offsets = _rays(rows, point)
    aside = offsets @ space.flat
    halves = [offsets >= 0, offsets <= 0, aside >= -_FLAT, aside <= _FLAT]
    if white.shape[1]:
        place, starts = space.enter(point), _starts(white.shape[1], 56)
        outward = place.astype(np.float64) if place.any() else starts[:, 0]
        directions = _narrow(np.column_stack([starts, outward / np.linalg.norm(outward)]))
        found = launch(halfspaces.shallow_directions, white, place, directions)
        halves.append(offsets @ (space.whiten @ found) >= 0)
    return min(int(half.sum(axis=0).min(initial=len(rows))) for half in halves)


def _search_median(table: Table, rows: np.ndarray) -> np.ndarray:
    space = _whiten(table.sample)
    white = space.enter(rows)
    if white.shape[1] == 0:
        return space.centre
    middle = geometric_median(Table(white, None, None)).mean
    starts = _narrow(_starts(white.shape[1], 16))
    point = launch(halfspaces.deep_point, _narrow(white - middle), starts)
    return space.centre + (middle + point) @ space.unwhiten


def _rays(rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Offsets, shortened where products would overflow. Depth depends on their direction alone."""
    offsets = rows - origin
    return offsets / np.maximum(np.abs(offsets).max(axis=-1, keepdims=True) / 1e280, 1)


def _starts(width: int, random: int) -> np.ndarray:
    """The leading axes and some random directions, each both ways."""
    half = np.column_stack([np.eye(width)[:, : halfspaces.KEPT], random_directions(width, random)])
    return np.column_stack([half, -half])


def _narrow(values: np.ndarray) -> np.ndarray:
    return np.clip(values, -_FARTHEST, _FARTHEST).astype(np.float32)
