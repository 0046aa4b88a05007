"""Draws of a sum of many independent variables, each with a short table of outcomes."""

from collections.abc import Iterable

import numpy as np

_SHARED_COPIES = 16
_NEGLIGIBLE = 1e-15


class OutcomeTables:
    """Tables of (outcomes, chances), each of which is the law of so many `copies`.

    Sparse data has many copies of a table, and one multinomial draw serves them all. The other
    variables get a uniform number each. For a rare coordinate that nearly always means its usual
    outcome, which takes no look-up.

    Attributes:
        cells: About how many values one draw of the sum holds in memory.
    """

    def __init__(self, tables: Iterable[tuple[np.ndarray, np.ndarray]], copies: np.ndarray) -> None:
        self._shared: list[tuple[int, np.ndarray, np.ndarray]] = []
        self._usual_sum = 0.0
        unusual: list[float] = []  # each single variable's chance of another outcome
        changes, ends = [np.empty(0)], [np.empty(0)]
        for (outcomes, chances), count in zip(tables, copies, strict=True):
            likeliest = np.argsort(-chances)[: np.count_nonzero(chances > _NEGLIGIBLE)]
            outcomes, chances = outcomes[likeliest], chances[likeliest]
            if count >= _SHARED_COPIES:
                self._shared.append((count, outcomes, chances))
                continue
            self._usual_sum += count * outcomes[0]
            rising = np.cumsum(chances[1:])
            for _ in range(count if len(rising) else 0):
                # Variable i's outcomes divide up the numbers from i, so one search serves them all.
                changes.append(outcomes[1:] - outcomes[0])
                ends.append(len(unusual) + rising)
                unusual.append(rising[-1])
        self._unusual = np.array(unusual)
        self._changes, self._ends = np.concatenate(changes), np.concatenate(ends)
        self.cells = len(unusual) + max((len(chances) for *_, chances in self._shared), default=1)

    def sums(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw the sum `size` times."""
        uniform = rng.random((len(self._unusual), size))
        places = np.flatnonzero(uniform < self._unusual[:, None])
        variables, draws = np.divmod(places, size)
        found = np.searchsorted(self._ends, variables + uniform.ravel()[places])
        total = self._usual_sum + np.bincount(draws, self._changes[found], size)
        for count, outcomes, chances in self._shared:
            total += rng.multinomial(count, chances, size) @ outcomes
        return total
