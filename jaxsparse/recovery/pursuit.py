"""Find the support and the weights by pursuit over shortlists.

A round scores every column against the residual, shortlists the best, and picks k of those from
their exact Gram matrix. Matching pursuit reads x once for each weight; this reads it once a round.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsparse import checks
from jaxsparse.printing import reading_lines
from jaxsparse.recovery import columns, subsets
from jaxsparse.recovery.rows import Rows, dense, require_finite
from jaxsparse.sources import Reading, ReadOptions

MAX_K = 256
_SPARE_ROUNDS = 3  # beyond k, in which a round could add one column at a time
_GRAM_BLOCK = 2**16  # values of the shortlist held at a time


@dataclass(frozen=True, eq=False)
class Recovery:
    """The k columns that fit y best, with y ≈ intercept + x[:, support] @ weights."""

    support: np.ndarray
    """Column numbers, from 0, in ascending order. Fewer than k if fewer fit y exactly."""
    weights: np.ndarray
    """The signed least-squares weight of each column of the support."""
    standard_errors: np.ndarray
    """As if the support had been fixed in advance. A column chosen by chance among d of them has
    a weight of about sqrt(2·ln d) standard errors."""
    intercept: float
    residual_sd: float
    """What is left of y. If it is above the noise's sd, w has further weights."""
    count: int
    dimension: int
    passes: int
    """How many times all of x was read."""
    reading: tuple[Reading, ...] = ()
    """What was read of x and of y."""

    def __str__(self) -> str:
        table = zip(self.support, self.weights, self.standard_errors, strict=True)
        return "\n".join(
            [
                f"{len(self.support)} of {self.dimension:,} columns, from {self.count:,} rows "
                f"in {self.passes} pass{'es' * (self.passes > 1)}",
                *(f"  column {i:<8} {weight:>10.4g} ± {error:.2g}" for i, weight, error in table),
                f"  intercept {self.intercept:.4g}, residual sd {self.residual_sd:.4g}",
                *reading_lines(*self.reading),
            ]
        )


def recover(
    x: Any, y: Any = None, *, k: int, y_column: str | int | None = None, **read_options: Any
) -> Recovery:
    """Return the k columns of x that explain y best, with their signed weights.

    Args:
        x: A dense or SciPy sparse matrix, a table, a path, or batches that can be read again.
            Without `y`, batches of (x, y).
        y: The labels, as any source. Its batches need not line up with those of x.
        k: How many columns to choose, up to 256.
        y_column: The column of y, where that is a table.
        **read_options: How to read files. `column` and `channels` describe x alone.

    An array usually takes two passes and batches take four. Up to 64 + 8k columns take one.
    """
    k = checks.whole_number("k", k, 1, MAX_K)
    rows = Rows(x, y, y_column, ReadOptions.of(read_options))
    reader, size = _Reader(rows, k), 64 + 8 * k
    scores = reader.first_scores(size)
    if isinstance(scores, subsets.Gram):
        found, _ = reader.choose(scores, np.arange(reader.width), None)
        return replace(found, reading=rows.reading)
    best = None
    for rounds in itertools.count(1):
        shortlist = np.argpartition(scores, -size)[-size:]
        shortlist = np.sort(shortlist) if best is None else np.union1d(shortlist, best.support)
        gram = reader.gram(shortlist)
        found, perfect = reader.choose(gram, shortlist, best)
        settled = best is not None and np.array_equal(found.support, best.support)
        if perfect or rounds == k + _SPARE_ROUNDS:
            break
        if not reader.correct_spreads(gram, shortlist) and settled:
            break
        best = found
        scores = reader.scores(best)
    return replace(found, passes=reader.passes, reading=rows.reading)


class _Reader:
    """The passes over the rows, and what they have shown about each column."""

    def __init__(self, rows: Rows, k: int) -> None:
        self.rows, self.k, self.passes = rows, k, 0
        self.squares = np.zeros(0)  # of each column about its mean; used only to shortlist
        self.sampled = False

    @property
    def width(self) -> int:
        return self.rows.width or 0

    def first_scores(self, size: int) -> np.ndarray | subsets.Gram:
        """Score each column against y; or, if all fit on a shortlist, return their Gram matrix."""
        self.passes += 1
        batches = iter(self.rows)
        x, y = next(batches)
        batches = itertools.chain([(x, y)], batches)
        if self.width <= size:
            return _gram(batches, np.arange(self.width))
        if not self.rows.repeatable:
            raise ValueError(
                f"with more than {size} columns recover reads x several times, but an iterator "
                "can be read only once: pass a list, a path, or an object with __iter__"
            )
        if self.rows.in_memory and columns.can_sample(x):
            self.squares, self.sampled = columns.sampled_squares(x), True
            return self._scaled(columns.products(x, y - y.mean(dtype=float)))
        count, mean_y = 0, 0.0
        mean, self.squares, products = np.zeros((3, self.width))
        for x, y in batches:  # merged as in Chan, Golub and LeVeque's pairwise update
            (batch_mean, squares), batch_y = columns.spreads(x), y.mean(dtype=float)
            require_finite(squares)
            gap, gap_y, share = batch_mean - mean, batch_y - mean_y, len(y) / (count + len(y))
            self.squares += squares + count * share * gap * gap
            products += columns.products(x, y - batch_y) + count * share * gap * gap_y
            mean, mean_y, count = mean + share * gap, mean_y + share * gap_y, count + len(y)
        # Rounding leaves a constant column a trace of spread.
        self.squares[self.squares < count * (1e-13 * mean) ** 2] = 0
        return self._scaled(products)

    def scores(self, fit: Recovery) -> np.ndarray:
        """Score each column against the residual of `fit`, whose mean is zero."""
        self.passes += 1
        products = np.zeros(self.width)
        for x, y in self.rows:
            fitted = x[:, fit.support].astype(float) @ fit.weights + fit.intercept
            products += columns.products(x, y - fitted)
        return self._scaled(products)

    def gram(self, shortlist: np.ndarray) -> subsets.Gram:
        self.passes += not self.rows.in_memory
        return _gram(iter(self.rows), shortlist)

    def correct_spreads(self, gram: subsets.Gram, shortlist: np.ndarray) -> bool:
        """If sampled spreads let in columns that did not deserve it, measure all of them."""
        flattered = gram.products.diagonal()[:-1] > 3 * self.squares[shortlist]
        if not self.sampled or flattered.mean() < 0.1:
            return False
        self.passes += 1
        self.squares, self.sampled = columns.spreads(next(iter(self.rows))[0])[1], False
        return True

    def choose(
        self, gram: subsets.Gram, shortlist: np.ndarray, previous: Recovery | None
    ) -> tuple[Recovery, bool]:
        """Return the best k columns of the shortlist, and whether they fit y perfectly."""
        if self.k > self.width or gram.count < self.k + 2:
            raise ValueError(
                f"k={self.k} needs at least {self.k} columns and {self.k + 2} rows, "
                f"got {self.width:,} columns and {gram.count:,} rows"
            )
        lengths = np.sqrt(gram.products.diagonal())
        require_finite(lengths[:-1], shortlist)
        if not 0 < lengths[-1] < np.inf:
            raise ValueError(f"the labels are constant or too large, near {gram.mean[-1]:g}")
        lengths[lengths == 0] = np.inf  # a constant column correlates with nothing
        start = [] if previous is None else np.searchsorted(shortlist, previous.support).tolist()
        fit = subsets.best_subset(gram.products / lengths / lengths[:, None], self.k, start)
        order = np.argsort(fit.chosen)
        chosen = np.array(fit.chosen, int)[order]
        weights = fit.weights[order] * lengths[-1] / lengths[chosen]
        sd = lengths[-1] * np.sqrt(fit.unexplained / (gram.count - len(chosen) - 1))
        found = Recovery(
            support=shortlist[chosen],
            weights=weights,
            standard_errors=sd * np.sqrt(fit.inverse.diagonal()[order]) / lengths[chosen],
            intercept=float(gram.mean[-1] - gram.mean[chosen] @ weights),
            residual_sd=float(sd),
            count=gram.count,
            dimension=self.width,
            passes=self.passes,
        )
        return found, fit.unexplained <= subsets.ROUNDING

    def _scaled(self, products: np.ndarray) -> np.ndarray:
        require_finite(products + self.squares)
        return abs(products) / np.sqrt(np.where(self.squares > 0, self.squares, np.inf))


@np.errstate(over="ignore", invalid="ignore")  # `choose` names a column that is not finite
def _gram(batches: Iterator[tuple[Any, np.ndarray]], shortlist: np.ndarray) -> subsets.Gram:
    step = max(1024, _GRAM_BLOCK // len(shortlist))

    def blocks() -> Iterator[np.ndarray]:
        for x, y in batches:
            for start in range(0, len(y), step):
                rows = slice(start, start + step)
                block = np.empty((len(y[rows]), len(shortlist) + 1))
                listed = x[rows] if len(shortlist) == x.shape[1] else x[rows][:, shortlist]
                block[:, :-1], block[:, -1] = dense(listed), y[rows]
                yield block

    return subsets.Gram(blocks())
