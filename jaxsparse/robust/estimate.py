"""`robust_mean`: one entry to every method."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from jaxsparse.sources import ReadKeywords, ReadOptions, SourceLike

from .adaptive import adaptive_filter
from .contamination import checked_contamination
from .cover import cover_learner
from .medians import coordinate_median, geometric_median, sample_mean
from .result import Estimate, RobustMean
from .spectral import spectral_filter
from .table import Table
from .tukey import tukey_median
from .wide import wide_filter

# These need neither the contamination nor a covariance.
_CENTRES = {
    "mean": sample_mean,
    "median": coordinate_median,
    "geometric-median": geometric_median,
    "tukey": tukey_median,
}
METHODS = ("filter", *_CENTRES, "cover")
MAX_ORDER = 6144  # of the covariance or the Gram matrix that a filter decomposes within 4 GB


def robust_mean(
    data: SourceLike,
    contamination: float = 0.1,
    *,
    method: str = "filter",
    covariance: ArrayLike | None = None,
    memory: int | None = None,
    **read_options: Unpack[ReadKeywords],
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
            estimated, and the columns may have any scale, correlation or shape. With no more rows
            than columns it cannot be, and rows are compared by distance in the columns' own units.
        memory: The bytes that one copy of the data may take; larger data is read repeatedly.
            By default 256 MiB, or enough for an array that is in memory already.
        **read_options: How to read files, and which columns: see `jaxsparse.sources.ReadOptions`.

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
    table = Table(data, ReadOptions.of(read_options), memory)
    if method in _CENTRES:
        found = _CENTRES[method](table)
    elif method == "cover":
        found = cover_learner(table, contamination, covariance)
    else:
        found = _filter(table, contamination, covariance)

    non_finite = table.count - table.usable
    note = f" Rows left out for a missing or infinite value: {non_finite:,}." if non_finite else ""
    kept = table.usable if found.weights is None else table.total(found.weights)
    return RobustMean(
        mean=found.mean,
        converged=found.converged,
        explanation=found.explanation + note,
        method=method,
        count=table.count,
        non_finite=non_finite,
        removed=float(1 - kept / table.usable),
        doubtful=found.doubtful,
        shift=np.zeros(table.width) if found.shift is None else found.shift,
        weights=found.weights,
        depth=found.depth,
        names=table.names,
        reading=table.reading,
    )


def _filter(table: Table, contamination: float, covariance: ArrayLike | None) -> Estimate:
    if min(table.usable, table.width) > MAX_ORDER:
        raise ValueError(
            f"the filter takes at most {MAX_ORDER:,} columns or at most {MAX_ORDER:,} rows, got "
            f"{table.usable:,} rows of {table.width:,}: use the method 'geometric-median'"
        )
    wide = table.usable <= table.width
    if wide and (covariance is None or table.width > MAX_ORDER):
        table.require_fit(table.width, "a filter of more columns than rows", "geometric-median")
    if covariance is not None:
        return spectral_filter(table, contamination, covariance)
    return (wide_filter if wide else adaptive_filter)(table, contamination)
