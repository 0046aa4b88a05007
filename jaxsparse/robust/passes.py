"""A table with a weight and a score on each row, and the passes that a filter makes over it."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxsparse.alignment import aligned_empty
from jaxsparse.kernels import filtering
from jaxsparse.kernels.filtering import Block, View
from jaxsparse.stream.devices import local_rows, over_local_devices

from .frame import Frame
from .histograms import Histograms
from .table import Table, strips

# Squares of anything larger could overflow float32 when a block is added up.
_FARTHEST = 1e15


@functools.cache
def _compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(over_local_devices(kernel))


def _added(parts: jax.Array) -> np.ndarray:
    """The sum of the devices' parts."""
    return np.asarray(parts).sum(axis=0, dtype=np.float64)


def view(centre: np.ndarray, directions: np.ndarray, score_centre: float = 0.0) -> View:
    """A `View` in the kernels' precision."""
    return View(centre.astype(np.float32), directions.astype(np.float32), np.float32(score_centre))


class WeightedRows:
    """The rows of a table in a frame: on the device if they fit in memory, else read each pass.

    Rows start with the weight 1, or 0 if they are not finite or lie beyond `radius`. `thin` and
    `score` make no pass of their own: they are carried out during the next one.

    Attributes:
        weights: One per row, up to date after every pass.
    """

    def __init__(self, table: Table, frame: Frame, radius: float = _FARTHEST) -> None:
        self.table, self.frame, self._radius = table, frame, radius
        self.weights, self._scores = table.per_row(), table.per_row()
        self._resident: list[tuple[slice, jax.Array]] | None = None
        self._thinning: tuple[View, np.ndarray] | None = None
        self._scoring: View | None = None

    def thin(self, features: View, keep: np.ndarray) -> None:
        """Multiply each weight by the least entry of `keep` among its features' bins."""
        self._thinning = features, keep.astype(np.float32)

    def score(self, features: View) -> None:
        """Score each row by the length of its projections."""
        self._scoring = features

    def moments(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The total weight, and the weighted mean and covariance in the frame."""
        total, first, second = 0.0, np.zeros(self.table.width), np.zeros((self.table.width,) * 2)
        for block in self._blocks():
            sums, products = _compiled(filtering.moments)(block)
            total += float(np.asarray(block.weights).sum(dtype=np.float64))
            first += _added(sums)
            second += _added(products)
        mean = first / (total or 1.0)
        return total, mean, second / (total or 1.0) - np.outer(mean, mean)

    def pull(self, features: View) -> np.ndarray:
        """The way each feature's far rows lie from the centre, shape (d, features)."""
        out = np.zeros((self.table.width, np.shape(features.directions)[1] + 1))
        for block in self._blocks():
            force, moment = _compiled(filtering.pull)(block, features)
            out += _added(moment).T - np.outer(features.centre, _added(force))
        return out

    def histograms(self, features: View) -> Histograms:
        mass = np.zeros((np.shape(features.directions)[1] + 1, filtering.BINS))
        for block in self._blocks():
            mass += _added(_compiled(filtering.histograms)(block, features))
        return Histograms(mass)

    def mean(self) -> tuple[np.ndarray, float]:
        """The weighted mean in the data's own units, computed in float64.

        Rows that differ in a pinned column lose their weight first; that loss is returned too.
        """
        centre, pinned = self.frame.centre, list(self.frame.pinned)
        total, lost, sums = 0.0, 0.0, np.zeros(self.table.width)
        for place, block in self.table.blocks():
            weights = self.weights[place]
            strays = (block[:, pinned] != centre[pinned]).any(axis=1)
            lost += float(weights[strays].sum())
            weights[strays] = 0
            total += float(weights.sum(dtype=np.float64))
            for strip in strips(block):
                with np.errstate(over="ignore"):
                    offsets = block[strip] - centre
                offsets[weights[strip] == 0] = 0  # they may be NaN
                sums += weights[strip] @ offsets
        return centre + sums / (total or 1.0), lost

    def _blocks(self) -> Iterator[Block]:
        for place, rows in self._resident or self._load():
            block = Block(
                rows, self._padded(self.weights[place]), self._padded(self._scores[place])
            )
            length = place.stop - place.start
            if self._thinning:
                block = block._replace(weights=_compiled(filtering.thin)(block, *self._thinning))
                self.weights[place] = np.asarray(block.weights)[:length]
            if self._scoring:
                block = block._replace(scores=_compiled(filtering.lengths)(block, self._scoring))
                self._scores[place] = np.asarray(block.scores)[:length]
            yield block
        self._thinning = self._scoring = None

    def _load(self) -> Iterator[tuple[slice, jax.Array]]:
        fits = 4 * self.table.count * self.table.width <= self.table.memory
        resident = []
        for place, block in self.table.blocks():
            rows = self._buffer(len(block), block.shape[1])
            for strip in strips(block):
                z = self.frame.enter(block[strip], seed=place.start + strip.start)
                with np.errstate(over="ignore"):
                    near = np.einsum("ij,ij->i", z, z) <= self._radius**2
                z[~near] = 0
                rows[strip] = z
                if self._resident is None:  # the first pass
                    self.weights[place][strip] = near
            loaded = place, jax.device_put(rows, local_rows())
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

    def _padded(self, values: np.ndarray) -> Any:
        out = self._buffer(len(values))
        out[: len(values)] = values
        return out
