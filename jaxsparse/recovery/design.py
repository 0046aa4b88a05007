"""Check, in one pass, that x has what the sparsity test assumes: one law, and no correlation.

Both checks compare counts in 2×2 tables, so they hold for any law and any number of rows, far
into the tail that a correction for 100,000 columns needs.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import special

from jaxsparse import checks
from jaxsparse.laws.law import Law, require
from jaxsparse.printing import printable, reading_lines
from jaxsparse.recovery.rows import dense, matrix, same_width
from jaxsparse.sources import Reading, ReadKeywords, ReadOptions, SourceLike, open_source

_QUANTILES = (0.001, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.999)
_PAIRS = 2**22  # counters for pairs of columns: enough for every pair of 2,048 columns
_TILE = 2**22  # values compared at a time
_TALLEST = 4096  # rows of them, so that a narrow x stays in the cache
_REFERENCE = (2**16, 2**22)  # least and most draws from the law to compare with
_DRAWS_PER_VALUE = 4  # of x, between those
_LISTED_PAIRS = 1000
_FEW_ATOMS = 16
_LEAST_REACH = 4  # columns apart, however many there are
_CACHED_PAIRS, _CACHED_WORDS = 2**15, 2**17  # that are worked on at a time
_STORED_ERROR = 1e-4  # in sds: by which a stored value may miss one of the law's
_NAMED = 8  # columns or pairs in a printed list


@dataclass(frozen=True, eq=False)
class DesignCheck:
    """Which columns of x break the model. Columns are numbered from 0."""

    law: Law
    wrong_law: np.ndarray
    """Columns that do not follow the law."""
    pooled_wrong_law: bool
    """Whether the other columns, taken together, do not follow it."""
    correlated: np.ndarray
    """Columns that are correlated with another."""
    pairs: np.ndarray
    """The most clearly correlated pairs, up to 1,000, clearest first."""
    reach: int
    """Pairs were screened up to this many columns apart."""
    count: int
    dimension: int
    confidence: float
    names: tuple[str, ...] | None = None
    reading: Reading | None = None

    @property
    def passed(self) -> bool:
        """Whether nothing was found. With few rows, little can be."""
        return not (len(self.failed) or self.pooled_wrong_law)

    @property
    def failed(self) -> np.ndarray:
        """The columns that fail either check."""
        return np.union1d(self.wrong_law, self.correlated)

    def __str__(self) -> str:
        def name(column: int) -> str:
            return printable(self.names[column]) if self.names else str(column)

        def some(words: Iterator[str], total: int) -> str:
            return ", ".join(itertools.islice(words, _NAMED)) + ", ..." * (total > _NAMED)

        verdict = "no fault found" if self.passed else "failed"
        lines = [f"{verdict}: {self.count:,} rows of {self.dimension:,} columns against {self.law}"]
        if total := len(self.wrong_law):
            lines.append(f"  wrong law ({total:,}): {some(map(name, self.wrong_law), total)}")
        if self.pooled_wrong_law:
            lines.append("  columns that pass one by one do not follow the law when pooled")
        if total := len(self.correlated):
            pairs = (f"{name(a)} with {name(b)}" for a, b in self.pairs)
            lines.append(f"  correlated ({total:,}): {some(pairs, len(self.pairs))}")
        if self.reach < self.dimension - 1:
            lines.append(f"  columns more than {self.reach:,} apart were not compared")
        return "\n".join([*lines, *reading_lines(self.reading)])


def check_design(
    x: SourceLike, law: Law, *, confidence: float = 0.99, **read_options: Unpack[ReadKeywords]
) -> DesignCheck:
    """Test that every column of x follows `law`, and screen pairs of columns for correlation.

    Args:
        x: A dense or SciPy sparse matrix, a table, a path, or batches of independent rows.
        law: The law stated for each coordinate.
        confidence: The least probability that an x which follows the model passes.
        **read_options: How to read files.
    """
    level = 1 - checks.fraction("confidence", confidence)
    source = open_source(x, ReadOptions.of(read_options), rows=True)
    rng = np.random.default_rng(0x5EED)
    counts, width = None, None
    for batch in map(matrix, source.batches()):
        width = same_width(batch, width)
        counts = counts or _Counts(require("law", law), _cuts(law, rng), width)
        step = min(max(1, _TILE // width // 64) * 64, _TALLEST)
        for start in range(0, batch.shape[0], step):
            counts.add(dense(batch[start : start + step]))
    if counts is None or not counts.rows:
        raise ValueError("x has no rows")
    wrong_law, pooled = _compare_with_law(counts, rng, level / 3)
    correlated, pairs = _correlations(counts, level / 3)
    return DesignCheck(
        law=law,
        wrong_law=np.flatnonzero(wrong_law),
        pooled_wrong_law=pooled,
        correlated=np.flatnonzero(correlated),
        pairs=pairs,
        reach=counts.reach,
        count=counts.rows,
        dimension=len(wrong_law),
        confidence=confidence,
        names=source.channel_names,
        reading=source.reading,
    )


def _cuts(law: Law, rng: np.random.Generator) -> np.ndarray:
    """Return thresholds across the law, the most even split first. None is on a likely value."""
    if not law.sd:
        raise ValueError(f"the law of x must have a positive sd, got {law}")
    if law.atoms:
        values, counts = map(np.array, law.atoms)
    else:
        values, counts = np.unique(law.sample(rng, _REFERENCE[0]), return_counts=True)
    if len(values) < 2:
        raise ValueError(f"{law} is too nearly constant to check x against")
    below = np.cumsum(counts[:-1]) / counts.sum()
    gaps = np.unique([abs(below - quantile).argmin() for quantile in _QUANTILES])
    gaps = gaps[np.argsort(abs(below[gaps] - 0.5))]
    return (values[gaps] + values[gaps + 1]) / 2


class _Counts:
    """How often each column is above each cut, and above the first along with a neighbour."""

    def __init__(self, law: Law, cuts: np.ndarray, width: int) -> None:
        self.law, self.cuts, self.rows = law, cuts, 0
        self.above = np.zeros((len(cuts), width), np.int64)
        self.impossible = np.zeros(width, bool)
        self.reach = min(width - 1, max(_LEAST_REACH, _PAIRS // width))
        # By a block's first lag: entry (i, j) is of column j and the one that lag + i further on.
        step = max(1, _CACHED_PAIRS // width)
        self.together = {
            lag: np.zeros((min(step, self.reach + 1 - lag), width - lag), np.int64)
            for lag in range(1, self.reach + 1, step)
        }

    def add(self, x: np.ndarray) -> None:
        self.rows += len(x)
        if not self._plainly_possible(x):
            self.impossible |= self._impossible(x)
        for place, cut in reversed(list(enumerate(self.cuts))):  # to end with the first
            words = _packed(x > cut)
            self.above[place] += np.bitwise_count(words).sum(0, dtype=np.int32)
        for lag, together in self.together.items():
            ahead, step = (
                _ahead(words, lag, len(together)),
                max(1, _CACHED_WORDS // together.size),
            )
            for some in (np.s_[at : at + step] for at in range(0, len(words), step)):
                both = ahead[some] & words[some, None, :-lag]
                together += np.bitwise_count(both).sum(0, dtype=np.int32)

    def _plainly_possible(self, x: np.ndarray) -> bool:
        """Look at all columns together, which is far quicker than at each."""
        if not self.law.atoms:
            (low, high), least, most = self.law.support, float(x.min()), float(x.max())
            return math.isfinite(most - least) and low <= least and most <= high
        atoms = self.law.atoms[0]
        return len(atoms) <= _FEW_ATOMS and sum(np.count_nonzero(x == a) for a in atoms) == x.size

    @np.errstate(invalid="ignore")
    def _impossible(self, x: np.ndarray) -> np.ndarray:
        """Mark columns with a value that the law never takes, allowing for rounded storage."""
        rounding = 0.0 if x.dtype.kind in "biu" else float(np.spacing(x.dtype.type(1)))
        (low, high), least, most = self.law.support, x.min(0).astype(float), x.max(0).astype(float)
        slack = _STORED_ERROR * self.law.sd + rounding * np.maximum(abs(least), abs(most))
        possible = np.isfinite(slack) & (least >= low - slack) & (most <= high + slack)
        if self.law.atoms:
            atoms = np.array(self.law.atoms[0])
            values = x.astype(float)
            nearest = atoms[np.searchsorted((atoms[1:] + atoms[:-1]) / 2, values)]
            possible &= abs(values - nearest).max(0) <= slack
        return ~possible


def _packed(bits: np.ndarray) -> np.ndarray:
    """Pack each column's rows into words of 64 bits, in some order: shape (words, columns)."""
    words = -(-len(bits) // 64)
    rows = np.zeros((64 * words, bits.shape[1]), np.uint8)
    rows[: len(bits)] = bits
    octets = np.einsum(
        "b...,b->...", rows.reshape(8, words, 8, -1), 1 << np.arange(8, dtype=np.uint8)
    )
    return np.ascontiguousarray(octets.swapaxes(1, 2)).view(np.uint64)[..., 0]


def _ahead(values: np.ndarray, lag: int, lags: int) -> np.ndarray:
    """Return a view whose entry (..., i, j) is that of column j + lag + i, or 0 past the last."""
    padded = np.zeros((*values.shape[:-1], values.shape[-1] - lag + lags - 1), values.dtype)
    padded[..., : values.shape[-1] - lag] = values[..., lag:]
    return sliding_window_view(padded, values.shape[-1] - lag, axis=-1)


def _compare_with_law(
    counts: _Counts, rng: np.random.Generator, level: float
) -> tuple[np.ndarray, bool]:
    """Compare each column, then the pool of those that pass, with draws from the law."""
    size = int(np.clip(_DRAWS_PER_VALUE * counts.rows * counts.above.shape[1], *_REFERENCE))
    if counts.law.atoms:  # how often each value is drawn is itself one draw
        values, chances = map(np.array, counts.law.atoms)
        expected = (values > counts.cuts[:, None]) @ rng.multinomial(size, chances)[:, None]
    else:
        draws = counts.law.sample(rng, size)
        expected = np.array([[np.count_nonzero(draws > cut)] for cut in counts.cuts])

    def differs(above: np.ndarray, rows: int) -> np.ndarray:
        sigmas = table_sigmas(above, rows, above + expected, rows + size)
        return (sigmas > -special.ndtri(level / 2 / above.size)).any(0)

    wrong = differs(counts.above, counts.rows) | counts.impossible
    pool = counts.above[:, ~wrong]
    return wrong, bool(pool.size and differs(pool.sum(1)[:, None], counts.rows * pool.shape[1]))


def _correlations(counts: _Counts, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the correlated columns, and the clearest pairs."""
    ones, correlated = counts.above[0], np.zeros(counts.above.shape[1], bool)
    compared = counts.reach * (2 * len(ones) - counts.reach - 1) // 2
    limit = -special.ndtri(level / 2 / max(1, compared))
    pairs, strengths = np.empty((0, 2), int), np.empty(0)
    rates = ones / counts.rows
    variances = ones * (1 - rates)
    # The likelihood-ratio statistic is at most twice Pearson's, which takes no logarithms.
    bounds = limit**2 / 2 / counts.rows * variances
    for lag, together in counts.together.items():
        other_rates, other_variances = _ahead(np.stack([rates, variances]), lag, len(together))
        near = (together - ones[:-lag] * other_rates) ** 2 > bounds[:-lag] * other_variances
        if not near.any():
            continue
        further, left = np.divmod(np.flatnonzero(near), near.shape[1])
        right = left + lag + further
        sigmas = table_sigmas(together[further, left], ones[left], ones[right], counts.rows)
        if len(found := np.c_[left, right][sigmas > limit]):
            correlated[found] = True
            pairs = np.vstack([pairs, found])
            strengths = np.concatenate([strengths, sigmas[sigmas > limit]])
            clearest = np.argsort(-strengths, kind="stable")[:_LISTED_PAIRS]
            pairs, strengths = pairs[clearest], strengths[clearest]
    return correlated, pairs


def table_sigmas(both: np.ndarray, first: ArrayLike, second: ArrayLike, total: int) -> np.ndarray:
    """Return how far 2×2 tables are from independence, in standard normal deviations.

    This is the root of the likelihood-ratio statistic, after moving `both` one count towards its
    expectation. That makes its normal tail a bound on the tail of Fisher's exact test.
    """
    first, second = np.asarray(first, float), np.asarray(second, float)
    excess = both - first * second / total
    excess = np.sign(excess) * np.maximum(abs(excess) - 1, 0)
    deviance = np.zeros_like(excess)
    for row, row_sign in ((first, 1), (total - first, -1)):
        for column, column_sign in ((second, 1), (total - second, -1)):
            expected = row * column / total
            deviance += special.kl_div(expected + row_sign * column_sign * excess, expected)
    return np.sqrt(2 * np.maximum(deviance, 0))
