"""`robust_mean`: one entry to every method."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxsparse.sources import ReadOptions

from .adaptive import adaptive_filter
from .contamination import checked_contamination
from .cover import cover_learner
from .medians import coordinate_median, geometric_median, sample_mean
from .result import RobustMean
from .spectral import spectral_filter
from .table import Table
from .tukey import tukey_median

# These need neither the contamination nor a covariance.
_CENTRES = {
    "mean": sample_mean,
    "median": coordinate_median,
    "geometric-median": geometric_median,
    "tukey": tukey_median,
}
METHODS = ("filter", *_CENTRES, "cover")


def robust_mean(
    data: Any,
    contamination: float = 0.1,
    *,
    method: str = "filter",
    covariance: ArrayLike | None = None,
    options: ReadOptions | None = None,
    memory: int | None = None,
) -> RobustMean:
    """Estimate the mean of the good rows, when a share of the rows may be anything at all.

    Args:
        data: A matrix with one row per observation, an iterable of such batches, or paths.
            Rows with a NaN, an infinity or a masked value are left out and counted.
        contamination: An upper bound on the share of bad rows, below a half.
        method: "filter", "median" (of each column), "geometric-median", "tukey", "cover" (up to
            four columns) or "mean".
        covariance: For "filter" and "cover": the good rows' variance, a variance per column, or
            their covariance matrix. Give it only for light-tailed data. By default it is
            estimated, and the columns may have any scale, correlation or shape.
        options: How to read a file.
        memory: The bytes that one copy of the data may take; larger data is read repeatedly.
            By default 256 MiB, or enough for an array that is in memory already.

    Example:
        >>> rows = np.random.default_rng(0).normal(5, 2, size=(10_000, 3))
        >>> rows[:1000] = 100
        >>> robust_mean(rows, contamination=0.1).mean.round(1)
        array([5., 5., 5.])
    """
    contamination = checked_contamination(contamination)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    if method in _CENTRES and covariance is not None:
        raise ValueError(f"covariance is for the methods 'filter' and 'cover', got {method!r}")
    table = Table(data, options, memory)
    if method in _CENTRES:
        found = _CENTRES[method](table)
    elif method == "cover":
        found = cover_learner(table, contamination, covariance)
    elif covariance is None:
        found = adaptive_filter(table, contamination)
    else:
        found = spectral_filter(table, contamination, covariance)

    non_finite = table.count - table.usable
    note = f" Rows left out for a missing or infinite value: {non_finite:,}." if non_finite else ""
    kept = table.usable if found.weights is None else found.weights.sum(dtype=np.float64)
    return RobustMean(
        mean=found.mean,
        converged=found.converged,
        explanation=found.explanation + note,
        method=method,
        count=table.count,
        non_finite=non_finite,
        removed=float(1 - kept / table.usable),
        weights=found.weights,
        depth=found.depth,
        names=table.names,
    )
