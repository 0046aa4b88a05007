"""Centred cross-products of columns of x, with each other and with the channels of y."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

NONE = -1  # fills up a row of column numbers, or of places in a shortlist


class RunningMean:
    """The means of columns over batches, merged by Chan, Golub and LeVeque's pairwise update."""

    def __init__(self, width: int) -> None:
        self.count, self.mean = 0, np.zeros(width)

    def merge(self, count: int, mean: np.ndarray) -> np.ndarray:
        """Take in a batch. Return the row whose products the two parts' own centred sums lack."""
        gap, share = mean - self.mean, count / (self.count + count)
        row = gap * np.sqrt(self.count * share)
        self.count, self.mean = self.count + count, self.mean + gap * share
        return row

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Take in a batch, and return it about its own mean, with the row of `merge` below."""
        block = np.empty_like(values, float, shape=(len(values) + 1, values.shape[1]))
        rows, first = block[:-1], values[0].astype(float)
        rows[:] = values
        rows -= first  # a constant column becomes exactly zero
        mean = np.ones(len(rows)) @ rows / len(rows)
        rows -= mean
        block[-1] = self.merge(len(rows), first + mean)
        return block


class Gram:
    """Sums of products about the means.

    Products of one channel with another are not needed, and would grow as their number squared.
    """

    def __init__(self, width: int, channels: int) -> None:
        self.x, self.y = RunningMean(width), RunningMean(channels)
        self.xx = np.zeros((width, width))
        self.yx, self.yy = np.zeros((channels, width)), np.zeros(channels)

    @np.errstate(over="ignore", invalid="ignore")  # the search names a column that is not finite
    def add(self, x: np.ndarray, y: np.ndarray) -> None:
        """Add rows of x, and their labels with a column for each channel."""
        x, y = self.x.centred(x), self.y.centred(y)
        self.xx += x.T @ x
        self.yx += y.T @ x
        self.yy += np.einsum("ij,ij->j", y, y)


@dataclass(frozen=True)
class Shortlists:
    """For each of several channels, the centred products among y and some columns of x."""

    count: int
    xx: np.ndarray  # one Gram matrix that all share, or several stacked
    starts: np.ndarray  # (channels, listed): where each column's row starts in the flat `xx`
    places: np.ndarray  # and its place in such a row
    yx: np.ndarray
    yy: np.ndarray
    mean_x: np.ndarray
    mean_y: np.ndarray

    @classmethod
    def within(cls, gram: Gram, channels: np.ndarray, listed: np.ndarray) -> Self:
        """Return these channels' lists of columns, out of the Gram matrix of all columns."""
        places = np.maximum(listed, 0)
        own = gram.yx[channels[:, None], places], gram.yy[channels]
        means = gram.x.mean[places], gram.y.mean[channels]
        return cls(gram.x.count, gram.xx, places * len(gram.xx), places, *own, *means)

    @classmethod
    def of(cls, grams: Sequence[Gram]) -> Self:
        """Return the lists of channels that each have a Gram matrix of their own."""
        parts = ((g.xx, g.yx[0], g.yy[0], g.x.mean, g.y.mean[0]) for g in grams)
        xx, yx, *rest = map(np.array, zip(*parts, strict=True))
        rows = np.arange(yx.size).reshape(yx.shape)
        return cls(grams[0].x.count, xx, rows * yx.shape[1], rows % yx.shape[1], yx, *rest)

    def squares(self) -> np.ndarray:
        return self.xx.take(self.starts + self.places)

    def rows(self, channels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the products of each channel's chosen columns with all that it lists."""
        starts = self.starts[channels[:, None], chosen]
        return self.xx.take(starts[..., None] + self.places[channels, None])
