"""Find the support and the weights by pursuit over shortlists.

A round scores every column against the residual, shortlists the best, and picks k of those from
their exact Gram matrix. Matching pursuit reads x once for each weight; this reads it once a round.
Each channel of y has its own search. They advance together, so that one pass serves them all.
"""

from collections.abc import Iterator
from typing import Self, Unpack

import numpy as np

from jaxsparse import checks
from jaxsparse.recovery import columns, subsets
from jaxsparse.recovery.gram import NONE, Shortlists
from jaxsparse.recovery.products import Predictors, Products, quicker_way
from jaxsparse.recovery.results import ChannelRecoveries, Recovery
from jaxsparse.recovery.rows import Rows, YColumn, require_finite
from jaxsparse.sources import ReadKeywords, ReadOptions, SourceLike

MAX_K = 256
_SPARE_ROUNDS = 3  # beyond k, in which a round could add one column at a time
_LISTED, _LISTED_PER_WEIGHT = 64, 8  # columns in a shortlist
_FLATTERED, _MANY_FLATTERED = 3, 0.1  # times its sampled squares; a share of a shortlist
_TIE = 1e-4  # scores this close may be equal but for rounding, as whole numbers often make them


def recover(
    x: SourceLike,
    y: SourceLike | None = None,
    *,
    k: int,
    y_column: YColumn = None,
    **read_options: Unpack[ReadKeywords],
) -> Recovery | ChannelRecoveries[Recovery]:
    """Return the k columns of x that explain y best, with their signed weights.

    Args:
        x: A dense or SciPy sparse matrix, a table, a path, or batches.
            Without `y`, batches of (x, y).
        y: The labels, as any source. Its batches need not line up with those of x. Axes after
            the first are channels, which get a result each and share the passes over x.
        k: How many columns to choose, up to 256.
        y_column: The column of y, where that is a table. A list or a pattern, such as "*",
            gives channels.
        **read_options: How to read files. `column` and `channels` describe x alone.

    A wide array usually takes two passes, and wide batches take four. A narrow x takes one, and
    with up to 2,048 columns it may be an iterator.

    >>> x = np.random.default_rng(0).standard_normal((50, 200))
    >>> recover(x, x[:, [3, 5]] - x[:, [7, 9]], k=2).support.tolist()
    [[3, 7], [5, 9]]
    """
    k = checks.whole_number("k", k, 1, MAX_K)
    rows, size = Rows(x, y, y_column, ReadOptions.of(read_options)), _shortlist_size(k)
    sampled = None
    if rows.width > size and rows.array is not None and columns.can_sample(rows.array):
        sampled = columns.sampled_squares(rows.array)
    way, group = quicker_way(rows, k, size, measure=sampled is None)
    searches = [
        _Search(rows, way, np.arange(first, min(first + group, rows.channels)), k, sampled).run()
        for first in range(0, rows.channels, group)
    ]
    return rows.results([found for search in searches for found in search.results()])


def _shortlist_size(k: int) -> int:
    return _LISTED + _LISTED_PER_WEIGHT * k


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """Mark each row's highest scores. Of those that tie for last, the first are taken."""
    last = np.partition(scores, -count)[:, -count, None]
    clear = scores > last * (1 + _TIE)
    tied = (scores >= last * (1 - _TIE)) & ~clear
    room = count - np.count_nonzero(clear, axis=1, keepdims=True)
    return clear | (tied & (tied.cumsum(axis=1, dtype=np.int32) <= room))


class _Search:
    """The rounds of a group of channels. Each sees nothing of the others."""

    def __init__(
        self, rows: Rows, way: Products, channels: np.ndarray, k: int, sampled: np.ndarray | None
    ) -> None:
        self.rows, self.way, self.channels = rows, way, channels
        self.k, self.size, shape = k, _shortlist_size(k), (len(channels), k)
        self.sampled = sampled  # estimates of the columns' `squares`
        self.trusts_sample = np.full(len(channels), sampled is not None)
        self.fits = Predictors(np.full(shape, NONE), np.zeros(shape), np.zeros(len(channels)))
        self.errors, self.sds, self.count = np.zeros(shape), np.zeros(len(channels)), 0

    def run(self) -> Self:
        """Advance round by round, until every channel's choice is settled or perfect."""
        live, products = np.arange(len(self.channels)), self.way.first_products(self.channels)
        for round_ in range(1, self.k + _SPARE_ROUNDS + 1):
            before, listed = self.fits.support[live], self._listed(live, products)
            lists = self.way.shortlists(self.channels[live], listed)
            perfect = self._choose(live, listed, lists)
            settled = (self.fits.support[live] == before).all(axis=1) & (round_ > 1)
            settled &= ~self._lose_trust(live, listed, lists)
            live = live[~(perfect | settled)]
            if not len(live) or self.rows.width <= self.size or round_ == self.k + _SPARE_ROUNDS:
                break
            fits = Predictors(*(field[live] for field in self.fits))
            products = self.way.products(self.channels[live], fits)
        return self

    def results(self) -> Iterator[Recovery]:
        sizes, reading = (self.fits.support != NONE).sum(axis=1).tolist(), self.rows.reading
        for row, size in enumerate(sizes):
            yield Recovery(
                support=self.fits.support[row, :size],
                weights=self.fits.weights[row, :size],
                standard_errors=self.errors[row, :size],
                intercept=float(self.fits.intercept[row]),
                residual_sd=float(self.sds[row]),
                count=self.count,
                dimension=self.rows.width,
                passes=self.way.passes,
                reading=reading,
            )

    def _listed(self, live: np.ndarray, products: np.ndarray) -> np.ndarray:
        """Return each support so far, and the columns that correlate best with its residual."""
        if self.rows.width <= self.size:
            return np.tile(np.arange(self.rows.width), (len(live), 1))
        scores, trusts = abs(products), self.trusts_sample[live]
        for own, sampled in (trusts, self.sampled), (~trusts, None):
            if own.any():
                require_finite(squares := self.way.squares if sampled is None else sampled)
                lengths = np.sqrt(np.where(squares > 0, squares, np.inf))
                np.divide(scores, lengths, out=scores, where=own[:, None])
        require_finite(scores.max(axis=0))
        marked, support = _highest(scores, self.size), self.fits.support[live]
        marked[np.nonzero(support != NONE)[0], support[support != NONE]] = True
        sizes = np.count_nonzero(marked, axis=1, keepdims=True)
        listed = np.full((len(live), sizes.max()), NONE)
        listed[np.arange(sizes.max()) < sizes] = np.flatnonzero(marked) % self.rows.width
        return listed

    def _lose_trust(self, live: np.ndarray, listed: np.ndarray, lists: Shortlists) -> np.ndarray:
        """Where sampled spreads let in columns that did not deserve it, go by measured ones."""
        lost = self.trusts_sample[live]
        if self.sampled is not None:
            flattered = lists.squares() > _FLATTERED * self.sampled[listed]
            lost &= flattered.mean(axis=1, where=listed != NONE) >= _MANY_FLATTERED
        self.trusts_sample[live[lost]] = False
        return lost

    def _choose(self, live: np.ndarray, listed: np.ndarray, lists: Shortlists) -> np.ndarray:
        """Fit the best k columns of each shortlist, and say which fits are perfect."""
        self.count, squares = lists.count, lists.squares()
        self._check(live, listed, lists)
        # A constant column correlates with nothing.
        scales = 1 / np.sqrt(np.where((squares > 0) & (listed != NONE), squares, np.inf))
        support = self.fits.support[live]
        start = np.where(support == NONE, NONE, (listed[:, None] == support[..., None]).argmax(2))
        best = subsets.best_subsets(subsets.Correlations(lists, scales), start)

        each = np.arange(len(live))[:, None]
        ascending = each, np.argsort(best.chosen % (listed.shape[1] + 1))  # with `NONE` last
        chosen, length = best.chosen[ascending], np.sqrt(lists.yy)
        weights = best.weights[ascending] * length[:, None] * scales[each, chosen]
        sds = length * np.sqrt(best.unexplained / (self.count - 1 - (chosen != NONE).sum(axis=1)))
        self.fits.support[live] = np.where(chosen == NONE, NONE, listed[each, chosen])
        self.fits.weights[live], self.sds[live] = weights, sds
        self.fits.intercept[live] = lists.mean_y - np.vecdot(lists.mean_x[each, chosen], weights)
        self.errors[live] = sds[:, None] * np.sqrt(best.inflation[ascending]) * scales[each, chosen]
        return best.unexplained <= subsets.ROUNDING

    def _check(self, live: np.ndarray, listed: np.ndarray, lists: Shortlists) -> None:
        if self.k > self.rows.width or lists.count < self.k + 2:
            raise ValueError(
                f"k={self.k} needs at least {self.k} columns and {self.k + 2} rows, "
                f"got {self.rows.width:,} columns and {lists.count:,} rows"
            )
        require_finite(lists.squares()[listed != NONE], listed[listed != NONE])
        for row in np.flatnonzero(~((lists.yy > 0) & np.isfinite(lists.yy))):
            raise ValueError(
                f"the labels{self.rows.in_channel(self.channels[live[row]])} are constant or too "
                f"large, near {lists.mean_y[row]:g}"
            )
