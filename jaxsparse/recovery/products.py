"""Two ways to answer a search's questions about x, each shared by the channels of y.

`FromPasses` reads x for each round of questions. `FromGram` reads it once, into the Gram matrix
of all its columns. Their answers differ only by rounding, so the choice affects only the time.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxsparse.recovery import columns
from jaxsparse.recovery.gram import Gram, RunningMean, Shortlists
from jaxsparse.recovery.rows import Rows, dense, require_finite
from jaxsparse.sources import Batch

_WIDEST_GRAM = 2048  # columns, whose Gram matrix takes 32 MiB
_GRAM_ROWS = 1024  # at a time: enough for the product to run at full speed
_GROUP_VALUES = 2**24  # that the channels of one `FromPasses` may hold
_CACHED_VALUES = 2**17  # in each array of the channels that one `FromGram` search takes
_CONSTANT = 1e-13  # of its mean: the spread that rounding may leave a constant column

# Rough costs, in multiplications of a large matrix product, that decide between the two.
_VALUE_COST = 300  # to gather, widen and centre one value of x
_READ_COST = 100  # to read one value of a cached binary file
_ENTRY_COST = 200  # to add a batch's product to one entry of a Gram matrix
_BATCH_COST = 4e6  # of Python, for one batch of one Gram matrix
_USUAL_ROUNDS = 2


class Predictors(NamedTuple):
    """For each of several channels, y ≈ intercept + x[:, support] @ weights."""

    support: np.ndarray  # (channels, k), ascending; any `NONE` come last, and weigh 0
    weights: np.ndarray
    intercept: np.ndarray


class FromGram:
    """Answers for any channels from one pass."""

    passes = 1

    def __init__(self, rows: Rows) -> None:
        self.gram = Gram(rows.width, rows.channels)
        for x, y in _blocks(rows):
            self.gram.add(dense(x), y)
        self.squares = self.gram.xx.diagonal()

    def first_products(self, channels: np.ndarray) -> np.ndarray:
        """Return each channel's centred products with every column."""
        return self.gram.yx[channels]

    def products(self, channels: np.ndarray, fits: Predictors) -> np.ndarray:
        """Return the products of each channel's residual with every column."""
        return self.gram.yx[channels] - (fits.weights[:, None] @ self.gram.xx[fits.support])[:, 0]

    def shortlists(self, channels: np.ndarray, listed: np.ndarray) -> Shortlists:
        """Return the Gram matrix of each channel's listed columns."""
        return Shortlists.within(self.gram, channels, listed)


class FromPasses:
    """The same answers, from one pass for each question to a group of channels."""

    def __init__(self, rows: Rows, measure: bool) -> None:
        """With `measure`, a first pass also finds `squares`."""
        self.rows, self.measure, self.passes = rows, measure, 0
        self.dtype: type[np.floating] = np.float64  # of products, until a batch has been seen

    @functools.cached_property
    def squares(self) -> np.ndarray:
        """Each column's sum of squares about its mean. Unless measured, it costs a pass."""
        self.passes += 1
        return columns.spreads(self.rows.array)[1]

    def first_products(self, channels: np.ndarray) -> np.ndarray:
        self.passes += 1
        of_x, of_y = RunningMean(self.rows.width), RunningMean(len(channels))
        squares, products = np.zeros(self.rows.width), np.zeros((len(channels), self.rows.width))
        for x, labels in self.rows:
            if not of_y.count:
                self.dtype = columns.least_dtype(x)
            y = of_y.centred(labels[:, channels])
            columns.add_products(products, y[:-1].T, x, self.dtype)
            if not self.measure:  # x is one batch
                return products
            mean, own_squares = columns.spreads(x)
            require_finite(own_squares)
            gap = of_x.merge(len(labels), mean)
            squares += own_squares + gap**2
            for row, gap_y in zip(products, y[-1], strict=True):
                row += gap_y * gap
        self.squares = np.where(squares < of_x.count * (_CONSTANT * of_x.mean) ** 2, 0, squares)
        return products

    def products(self, channels: np.ndarray, fits: Predictors) -> np.ndarray:
        self.passes += 1
        products = np.zeros((len(channels), self.rows.width))
        supports = columns.Picker(np.maximum(fits.support, 0))
        for x, y in self.rows:
            residuals = y.T[channels] - fits.intercept[:, None]
            for residual, weights, picked in zip(residuals, fits.weights, supports(x), strict=True):
                residual -= picked.astype(float) @ weights
            if self.rows.array is not None:  # a large mean of x would magnify what rounding left
                residuals -= residuals.mean(axis=1, keepdims=True)
            columns.add_products(products, residuals, x, self.dtype)
        return products

    def shortlists(self, channels: np.ndarray, listed: np.ndarray) -> Shortlists:
        self.passes += self.rows.array is None  # a few columns of an array are not a pass
        grams, picker = [Gram(len(own), 1) for own in listed], columns.Picker(np.maximum(listed, 0))
        for x, y in _blocks(self.rows):
            for channel, gram, picked in zip(channels, grams, picker(x), strict=True):
                gram.add(dense(picked), y[:, channel, None])
        return Shortlists.of(grams)


Products = FromGram | FromPasses


def quicker_way(rows: Rows, k: int, size: int, measure: bool) -> tuple[Products, int]:
    """Return the quicker way to shortlists of this size, and how many channels it takes at once."""
    widest = max(size, _WIDEST_GRAM)
    if rows.width > widest and not rows.repeatable:
        raise ValueError(
            f"with more than {widest:,} columns recover reads x several times, but an iterator or "
            "a pipe can be read only once: pass a list, a path, or an object with __iter__"
        )

    height = min(rows.height, _GRAM_ROWS)

    def cost(width: int) -> float:
        return height * width * (width + _VALUE_COST) + _ENTRY_COST * width**2 + _BATCH_COST

    by_passes = _USUAL_ROUNDS * rows.channels * cost(size)
    if rows.array is None:  # each round reads the stream twice
        by_passes += (2 * _USUAL_ROUNDS - 1) * height * rows.width * _READ_COST
    if rows.width <= widest and (cost(rows.width) < by_passes or not rows.repeatable):
        return FromGram(rows), max(1, _CACHED_VALUES // (k * rows.width))
    return FromPasses(rows, measure), max(1, _GROUP_VALUES // (rows.width + rows.height + size**2))


def _blocks(rows: Rows) -> Iterator[tuple[Batch, np.ndarray]]:
    for x, y in rows:
        for start in range(0, len(y), _GRAM_ROWS):
            yield x[start : start + _GRAM_ROWS], y[start : start + _GRAM_ROWS]
