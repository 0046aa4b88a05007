"""The null law of every coordinate.

If two streams share a rate, then given the t ones that they have together, the number X of them
in the first stream is hypergeometric, whatever the rate. Every p-value conditions on t.
"""

import dataclasses
import functools
from collections.abc import Iterator
from math import comb

import numpy as np

# The arrays of one chunk of probability tables have about this many cells.
_TABLE_CELLS = 2**18
# A table has about 24 cells per standard deviation, so wider laws are not tabulated.
TABLE_VARIANCE = 400.0
NUMPY_POPULATION_LIMIT = 10**9


@dataclasses.dataclass(frozen=True)
class Hypergeometric:
    """The laws of X for streams of `first` and `second` rows, one for each entry of `totals`."""

    first: int
    second: int
    totals: np.ndarray  # float64

    def __getitem__(self, index: np.ndarray | slice | tuple) -> "Hypergeometric":
        return dataclasses.replace(self, totals=self.totals[index])

    @property
    def rows(self) -> float:
        return float(self.first + self.second)

    @functools.cached_property
    def mean(self) -> np.ndarray:
        return self.totals * (self.first / self.rows)

    @functools.cached_property
    def variance(self) -> np.ndarray:
        rows = self.rows
        return self.mean * (rows - self.totals) * self.second / (rows * (rows - 1))

    @property
    def low(self) -> np.ndarray:
        return np.maximum(self.totals - self.second, 0)

    @property
    def high(self) -> np.ndarray:
        return np.minimum(self.totals, self.first)

    def centred(self, ones: np.ndarray) -> np.ndarray:
        """X - mean, as the 2×2 table's determinant, which stays accurate when zeros are rare."""
        others = self.totals - ones
        return (ones * (self.second - others) - others * (self.first - ones)) / self.rows

    def distinct(self) -> tuple["Hypergeometric", np.ndarray, np.ndarray]:
        """The distinct laws, the one that each entry has, and how many entries have each."""
        totals, inverse, copies = np.unique(self.totals, return_inverse=True, return_counts=True)
        return dataclasses.replace(self, totals=totals), inverse, copies

    def central_moments(self, order: int) -> list[np.ndarray]:
        """E[(X - mean)^k] for k = 0..order, given at least `order` rows.

        The ratio of neighbouring probabilities gives, for Z = X - mean and any function f,
        E[(c - aZ + Z²) f(Z + 1)] = E[(c + (N - a)Z + Z²) f(Z)]. Put f(Z) = Z^k.
        """
        spread = self.variance * (self.rows - 1)
        slope = self.totals + self.first - 2 * self.mean
        moments = [np.ones_like(spread), np.zeros_like(spread)]
        for k in range(1, order):
            terms = [comb(k, j) * (spread * moments[j] - slope * moments[j + 1]) for j in range(k)]
            terms += [comb(k, j) * moments[j + 2] for j in range(k - 1)]
            moments.append(np.sum(terms, axis=0) / (self.rows - k))
        return moments

    def tables(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield chunks of laws as (which, values of X, their probabilities), a row for each law.

        A row holds consecutive values, and leaves out less than 1e-30 of the probability.
        """
        if not self.totals.size:
            return
        reach = np.ceil(12 * np.sqrt(self.variance) + 40)
        start = np.maximum(np.floor(self.mean) - reach, self.low)
        width = int(np.max(np.minimum(np.ceil(self.mean) + reach, self.high) - start)) + 1
        step = max(_TABLE_CELLS // width, 1)
        for begin in range(0, len(start), step):
            which = slice(begin, begin + step)
            values = start[which, None] + np.arange(width)
            x, t = values[:, :-1], self.totals[which, None]
            # Ratios of neighbours stay accurate where differences of log-factorials would not.
            rising = np.maximum(t - x, 0) * np.maximum(self.first - x, 0)
            logs = np.zeros(values.shape)
            with np.errstate(divide="ignore"):
                logs[:, 1:] = np.log(rising / ((x + 1) * (self.second - t + x + 1))).cumsum(axis=1)
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
            yield which, values, weights / weights.sum(axis=1, keepdims=True)

    def sample(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """Draw X, with the shape (draws, laws)."""
        shape = (draws, len(self.totals))
        if max(self.first, self.second) < NUMPY_POPULATION_LIMIT:
            return rng.hypergeometric(self.first, self.second, self.totals.astype(np.int64), shape)
        # A binomial on the same support, with the same mean and variance. Among so many rows
        # the two laws are either both normal or agree to a part in a thousand.
        trials, excess = self.high - self.low, self.mean - self.low
        centred = rng.binomial(trials.astype(np.int64), excess / trials, shape) - excess
        scale = np.sqrt(self.variance / (excess * (1 - excess / trials)))
        return np.rint(self.mean + scale * centred)
