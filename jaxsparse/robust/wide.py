"""The default filter for a table with no more rows than columns.

So few rows say too little about each column's spread or any covariance. Rows are therefore compared
by plain distance, in the columns' own units, which takes only their Gram matrix.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels import pairwise

from .aggregate import most_dropped
from .frame import Frame, most_removed
from .launching import launch
from .reporting import report
from .result import Estimate
from .table import Table

_FEWEST_ROWS = 3
_APART, _ABSURD = 4.0, 1000.0  # times the usual squared distance: doubtful, and certainly bad
_FARTHEST = 1e15  # in units of a typical row's largest entry; squared distances then fit in float32


def wide_filter(table: Table, contamination: float) -> Estimate:
    table.require_rows(_FEWEST_ROWS, "the filter")
    count, rows = table.usable, table.columns()
    centre = np.quantile(rows, 0.5, axis=0, method="lower")
    with np.errstate(over="ignore"):
        rows -= centre
        largest = np.maximum(rows.max(axis=1), -rows.min(axis=1))
        unit = np.quantile(largest, 0.5, method="lower") or largest.max() or 1.0
        rows /= unit
    np.clip(rows, -_FARTHEST, _FARTHEST, out=rows)
    products = rows @ rows.T
    distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    most = most_dropped(contamination, count)
    narrowed = np.minimum(distances, np.finfo(np.float32).max).astype(np.float32)
    bad, suspect = launch(_judge, narrowed, most=most)
    bad = bad & (bad.sum() <= most_removed(contamination, count))
    # Too many far rows hide each other from the tests, but not from the majority.
    to_majority = np.partition(distances, count // 2, axis=1)[:, count // 2]
    suspect = suspect | (to_majority > _APART * np.median(to_majority))
    weights, sterner = table.usable_weights(), table.usable_weights()
    weights[weights > 0], sterner[sterner > 0] = ~bad, ~suspect
    frame = Frame(centre, np.full(table.width, unit))
    uncertain = bad & (to_majority < _ABSURD * np.median(to_majority))
    risk = frame.displacement(rows[uncertain].sum(axis=0) / count)
    return report(table, frame, weights, sterner, contamination, risk)


def _judge(distances: jax.Array, most: int) -> tuple[jax.Array, jax.Array]:
    """The bad rows, and with them the doubtful: unlike workers, real rows do repeat and stray."""
    bad = pairwise.drop_pulling(distances, jnp.zeros(len(distances), bool), most)
    return bad, pairwise.drop_remote(distances, pairwise.drop_twins(distances, bad, most), most)
