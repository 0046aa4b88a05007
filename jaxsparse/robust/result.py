"""What `robust_mean` returns."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxsparse.printing import printable, reading_lines
from jaxsparse.sources import Reading


class Estimate(NamedTuple):
    """What one method found. The fields mean what they do in `RobustMean`."""

    mean: np.ndarray
    explanation: str
    converged: bool = True
    weights: np.ndarray | None = None
    depth: int | None = None
    doubtful: float = 0.0
    shift: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class RobustMean:
    """An estimate of the mean of the good rows.

    Attributes:
        mean: One float64 per column.
        converged: False when the data does not fit what the method assumes, or when `mean` rests
            on a decision about rows that could be real or bad. Read `explanation` then.
        explanation: What happened, and what to try if it went wrong.
        method: The method that ran.
        count: The number of rows read.
        non_finite: How many of them were left out for a NaN, an infinity or a masked value.
        removed: The filter's removed weight, as a share of the other rows; 0 for other methods.
        doubtful: The share of them that the default filter kept although they stand out, because
            they could as well be real: a cluster, say, or the end of a curve.
        shift: What removing those rows too would add to `mean`.
        weights: The filter's weight on each row, from 0 (removed) to 1; None for other methods.
        depth: The Tukey median's depth, an upper bound above two dimensions; otherwise None.
        names: The columns' names, where the source has them.
        reading: What was read of the source, and what was left out.
    """

    mean: np.ndarray
    converged: bool
    explanation: str
    method: str
    count: int
    non_finite: int
    removed: float
    doubtful: float
    shift: np.ndarray
    weights: np.ndarray | None = dataclasses.field(repr=False)
    depth: int | None
    names: tuple[str, ...] | None
    reading: Reading

    def __str__(self) -> str:
        status = "" if self.converged else ", NOT CONVERGED"
        if self.names is None:
            values = np.array2string(self.mean, threshold=64, formatter={"all": "{:.12g}".format})
        else:
            names = list(map(printable, self.names))
            width = max(map(len, names))
            pairs = zip(names, self.mean, strict=True)
            values = "\n".join(f"{name:{width}}  {value:.12g}" for name, value in pairs)
        title = f"Mean of {self.count:,} rows ({self.method}{status}):"
        return "\n".join([title, values, self.explanation, *reading_lines(self.reading)])
