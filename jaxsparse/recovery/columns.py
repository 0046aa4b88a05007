"""Sums down the columns of one batch of x, in memory linear in the dimension.

These run in NumPy: its matrix product reads x at memory speed, in either layout, where
XLA would first copy an unaligned array.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from jaxsparse.sources import Batch

_TILE = 2**17  # values converted at a time, so that they stay in the cache
_FLOAT32_ROWS = 4096  # rows added up in x's own precision
_LOWEST_TILE = 32  # rows
_PICKED = 2**20  # values of scattered columns that are copied at a time
_GLANCED_ROWS = 8  # that choose the precision
_SAMPLE_STEP, _FEWEST_SAMPLED = 16, 64  # one row in so many, and at least so many rows
_AGREEMENT = 4  # the factor within which the halves of a sample must agree
_MANY_UNSURE = 1 / 8  # of the columns; past this, reading all is quicker than picking them
_FAR = 100  # a column's size over its range, past which float32 leaves its products few digits


@np.errstate(over="ignore", invalid="ignore")
def least_dtype(x: Batch) -> type[np.floating]:
    """Return the narrowest type for products with x, going by a few of its rows."""
    if sparse.issparse(x):
        return np.float64
    few = x[:: max(1, len(x) // _GLANCED_ROWS)].astype(np.float32, copy=False)
    span = np.ptp(few, axis=0)
    return np.float64 if np.any((span > 0) & (abs(few[0]) > _FAR * span)) else np.float32


@np.errstate(over="ignore", invalid="ignore")  # the caller looks for non-finite sums
def add_products(
    total: np.ndarray, residuals: np.ndarray, x: Batch, least: type[np.floating]
) -> None:
    """Add residuals @ x to `total`. Both have a row for each channel."""
    if sparse.issparse(x):
        total += residuals @ x
        return
    sizes = abs(residuals).max(1, keepdims=True)  # divided out, to stay within float32's range
    dtype = np.result_type(x.dtype if x.dtype.kind in "biuf" else np.float32, least)
    units = (residuals / np.where(sizes, sizes, 1)).astype(dtype)
    if x.dtype == dtype and x.itemsize in x.strides:
        for start in range(0, len(x), _FLOAT32_ROWS):
            rows = slice(start, start + _FLOAT32_ROWS)
            total += units[:, rows] @ x[rows] * sizes
    else:
        for rows, columns in _tiles(x):
            total[:, columns] += units[:, rows] @ x[rows, columns].astype(dtype) * sizes


class Picker:
    """Takes several sets of columns from each batch, and reads the batch only once for that."""

    def __init__(self, sets: np.ndarray) -> None:
        self.union = np.unique(sets)
        self.places = np.searchsorted(self.union, sets)

    def __call__(self, x: Batch) -> Iterator[Batch]:
        if len(self.places) == 1:
            return iter([x[:, self.union[self.places[0]]]])
        picked = x[:, self.union]
        picked = picked.tocsc() if sparse.issparse(x) else np.asfortranarray(picked)
        return (picked[:, places] for places in self.places)


@np.errstate(over="ignore", invalid="ignore")
def spreads(x: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean, and its sum of squares about the mean."""
    count, width = x.shape
    if sparse.issparse(x):
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        mean = np.bincount(x.indices, x.data, width) / count
        zeros = count - np.bincount(x.indices, minlength=width)
        return mean, np.bincount(
            x.indices, (x.data - mean[x.indices]) ** 2, width
        ) + zeros * mean**2
    first, sums, squares = x[0].astype(float), np.zeros(width), np.zeros(width)
    for rows, columns in _tiles(x):
        tile = x[rows, columns].astype(float)
        tile -= first[columns]  # so that a large mean costs no digits
        sums[columns] += np.ones(len(tile)) @ tile
        squares[columns] += np.einsum("ij,ij->j", tile, tile)
    return first + sums / count, np.maximum(squares - sums**2 / count, 0)


def can_sample(x: Batch) -> bool:
    """Whether `sampled_squares` has enough rows to go by."""
    return not sparse.issparse(x) and x.shape[0] >= _FEWEST_SAMPLED * _SAMPLE_STEP


def sampled_squares(x: np.ndarray) -> np.ndarray:
    """Estimate each column's sum of squares about its mean from a sixteenth of the rows.

    The sample is taken in two halves. Where they differ widely, as they do for a column
    of rare events, the column is read in full.
    """
    step = 2 * _SAMPLE_STEP
    halves = x[::step], x[_SAMPLE_STEP + 1 :: step]
    one, other = (spreads(half)[1] * len(x) / (len(half) - 1) for half in halves)
    squares = (one + other) / 2
    unsure = np.flatnonzero(~(np.maximum(one, other) < _AGREEMENT * np.minimum(one, other)))
    if len(unsure) > _MANY_UNSURE * x.shape[1]:
        return spreads(x)[1]
    size = max(1, _PICKED // len(x))
    for start in range(0, len(unsure), size):
        part = unsure[start : start + size]
        squares[part] = spreads(x[:, part])[1]
    return squares


def _tiles(x: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Cut x into pieces that are long along its contiguous axis."""
    by_columns = abs(x.strides[0]) < abs(x.strides[1])
    height = len(x) if by_columns else max(_LOWEST_TILE, _TILE // x.shape[1])
    height = min(height, len(x), _FLOAT32_ROWS)
    width = _TILE // height
    for row in range(0, len(x), height):
        for column in range(0, x.shape[1], width):
            yield slice(row, row + height), slice(column, column + width)
