"""A table with a weight and a score on each row, and the passes that a filter makes over it."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsparse import programs
from jaxsparse.alignment import aligned_empty
from jaxsparse.kernels import filtering
from jaxsparse.kernels.filtering import Block, View
from jaxsparse.stream.devices import local_rows, over_local_devices

from .frame import Frame
from .histograms import Histograms
from .launching import launch
from .table import Table, strips

# Squares of anything larger could overflow float32 when a block is added up.
_FARTHEST = 1e15
_EXCERPT_ROWS, _EXCERPT_VALUES = 2**11, 2**16  # an excerpt has whichever is more


class Moments(NamedTuple):
    """The total weight, and the weighted mean and covariance in the frame."""

    total: float
    mean: np.ndarray
    scatter: np.ndarray


class Excerpt(NamedTuple):
    """Evenly spaced `rows` in the frame, on the host, with their first `weights`."""

    rows: np.ndarray
    weights: np.ndarray


@dataclasses.dataclass
class Loss:
    """The weight that a thinning took.

    Attributes:
        total: Its sum.
        sums, squares: Of each column, by that weight.
        excerpt: For each block, the weight that its rows in the excerpt lost.
    """

    total: float
    sums: np.ndarray
    squares: np.ndarray
    excerpt: list[np.ndarray]


def _spread(block: Block, *shared: object, kernel: Callable[..., object]) -> object:
    return over_local_devices(kernel)(block, *shared)


def _launch(kernel: Callable[..., object], block: Block, *shared: View | np.ndarray) -> Any:
    return launch(_spread, block, *shared, kernel=kernel)


def _added(parts: np.ndarray) -> np.ndarray:
    """The sum of the devices' parts."""
    return parts.sum(axis=0, dtype=np.float64)


def _coarse(width: int) -> int:
    """Round up by an eighth at most, so that similar widths share their compiled kernels."""
    return width + -width % 2 ** max(width.bit_length() - 4, 0)


def view(centre: np.ndarray, directions: np.ndarray, score_centre: float = 0.0) -> View:
    """A `View` in the kernels' precision."""
    return View(centre.astype(np.float32), directions.astype(np.float32), np.float32(score_centre))


class WeightedRows:
    """The rows of a table in a frame: on the device if they fit in memory, else read each pass.

    Rows start with the weight 1, or 0 if they are not finite or lie beyond `radius`. `thin` and
    `score` make no pass of their own: they are carried out, in order, during the next one.
    """

    def __init__(self, table: Table, frame: Frame, radius: float = _FARTHEST) -> None:
        self.table, self.frame, self._radius = table, frame, radius
        self._width = _coarse(frame.width)
        self._weights, self._scores = table.per_row(), table.per_row()
        self._near: list[np.ndarray] = []  # each block's first weights, as packed bits
        self._resident: list[tuple[np.ndarray, jax.Array]] | None = None
        self._waiting: list[Callable[[Block], Block]] = []
        # Odd, so that it seldom keeps time with rows that take turns.
        self._stride = table.count // max(_EXCERPT_ROWS, _EXCERPT_VALUES // frame.width) | 1
        self._excerpt: list[Excerpt] = []

    def thin(self, features: View, keep: np.ndarray) -> None:
        """Multiply each weight by the least entry of `keep` among its features' bins."""
        self._waiting.append(self._thinning(features, keep))

    def thin_and_measure(self, features: View, keep: np.ndarray) -> Loss:
        """The same, returning a record that the next pass fills."""
        thinning, width = self._thinning(features, keep), self.frame.width
        loss = Loss(0.0, np.zeros(width), np.zeros(width), [])

        def step(block: Block) -> Block:
            thinned = thinning(block)
            lost = np.subtract(block.weights, thinned.weights)
            sums, squares = _launch(filtering.column_sums, block._replace(weights=lost))
            loss.total += float(lost.sum(dtype=np.float64))
            loss.sums += _added(sums)[:width]
            loss.squares += _added(squares)[:width]
            loss.excerpt.append(lost[:: self._stride].copy())
            return thinned

        self._waiting.append(step)
        return loss

    def score(self, features: View) -> None:
        """Score each row by the length of its projections."""
        wide = self._widened(features, _coarse(np.shape(features.directions)[1]))
        self._waiting.append(
            lambda block: block._replace(scores=_launch(filtering.lengths, block, wide))
        )

    def restart(self) -> None:
        """Undo all thinning."""
        self._waiting = []
        for place, bits in zip(self.table.places(), self._near, strict=False):
            self._weights[place] = np.unpackbits(bits, count=place.stop - place.start)

    def weights(self) -> np.ndarray:
        """One per row. The array is the one that later thinning changes."""
        if self._waiting:
            for _ in self._blocks():
                pass
        return self._weights

    def excerpt(self) -> Excerpt:
        """In float64. It is taken during the first pass."""
        return Excerpt(
            *(np.concatenate(part, dtype=float) for part in zip(*self._excerpt, strict=True))
        )

    def moments(self) -> Moments:
        width = self.frame.width
        total, first, second = 0.0, np.zeros(width), np.zeros((width, width))
        for block in self._blocks():
            sums, products = _launch(filtering.moments, block)
            total += float(np.asarray(block.weights).sum(dtype=np.float64))
            first += _added(sums)[:width]
            second += _added(products)[:width, :width]
        mean = first / (total or 1.0)
        return Moments(total, mean, second / (total or 1.0) - np.outer(mean, mean))

    def pull(self, features: View) -> np.ndarray:
        """The way each feature's far rows lie from the centre, shape (d, features)."""
        force, moment = self._sums(filtering.pull, self._widened(features))
        return moment.T[: self.frame.width] - np.outer(features.centre, force)

    def histograms(self, features: View) -> Histograms:
        return Histograms(*self._sums(filtering.histograms, self._widened(features)))

    def _thinning(self, features: View, keep: np.ndarray) -> Callable[[Block], Block]:
        shared = self._widened(features), keep.astype(np.float32)
        return lambda block: block._replace(weights=_launch(filtering.thin, block, *shared))

    def _widened(self, features: View, count: int | None = None) -> View:
        """With zeros for the blocks' padding, and to make up a `count` of directions."""
        width, given = np.shape(features.directions)
        centre = np.zeros(self._width, np.float32)
        directions = np.zeros((self._width, count or given), np.float32)
        centre[:width], directions[:width, :given] = features.centre, features.directions
        return features._replace(centre=centre, directions=directions)

    def _sums(self, kernel: Callable[..., object], *shared: View | np.ndarray) -> list[np.ndarray]:
        """Each of a kernel's outputs, added up over the table."""
        totals: list[np.ndarray] = []
        for block in self._blocks():
            outputs = jax.tree.leaves(_launch(kernel, block, *shared))
            parts = [_added(output) for output in outputs]
            totals = list(map(np.add, totals, parts)) if totals else parts
        return totals

    def _blocks(self) -> Iterator[Block]:
        for place, rows in self._resident or self._load():
            block = Block(
                rows, self._padded(self._weights[place]), self._padded(self._scores[place])
            )
            for step in self._waiting:
                block = step(block)
            if self._waiting:
                self._weights[place] = block.weights[: len(place)]
                self._scores[place] = block.scores[: len(place)]
            yield block
        self._waiting = []

    def _load(self) -> Iterator[tuple[np.ndarray, jax.Array]]:
        """Yield each block in the order of its ranks, so that shuffling it changes no rounding."""
        fits = 4 * self.table.count * self.frame.width <= self.table.memory
        resident = []
        for place, block in self.table.blocks():
            rows, near = self._buffer(len(block), self._width), np.empty(len(block), bool)
            rows[:, self.frame.width :] = 0
            ranks = self.table.ranks(place)
            order = np.argsort(ranks)
            for strip in strips(block):
                some = order[strip]
                z = self.frame.enter(block.take(some, axis=0), ranks[some])
                with np.errstate(over="ignore"):
                    near[strip] = np.einsum("ij,ij->i", z, z) <= self._radius**2
                    rows[strip, : self.frame.width] = z
            rows[np.flatnonzero(~near)] = 0
            if self._resident is None:  # the first pass
                self._weights[place.start + order] = near
                self._near.append(np.packbits(self._weights[place] > 0))
                spaced = rows[:, : self.frame.width], self._padded(near)
                self._excerpt.append(Excerpt(*(part[:: self._stride].copy() for part in spaced)))
            with programs.own_settings():
                loaded = place.start + order, jax.device_put(rows, local_rows())
            if fits:
                resident.append(loaded)
            yield loaded
        self._resident = resident

    def _buffer(self, used: int, *width: int) -> np.ndarray:
        """Float32 of one length that the devices share evenly, zero after the first `used` rows."""
        length = self.table.block_rows + -self.table.block_rows % local_rows().num_devices
        out = aligned_empty((length, *width), np.dtype(np.float32))
        out[used:] = 0
        return out

    def _padded(self, values: np.ndarray) -> np.ndarray:
        out = self._buffer(len(values))
        out[: len(values)] = values
        return out
