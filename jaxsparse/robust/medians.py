"""The sample mean, the coordinate median and the geometric median, on tables of any size."""

from collections.abc import Iterator

import numpy as np

from .result import Estimate
from .table import Table, strips, usable_rows

_MAX_STEPS = 300


def sample_mean(table: Table) -> Estimate:
    usable = (block[usable_rows(block)] for _, block in table.blocks())
    centre = next(rows[0] for rows in usable if len(rows)).astype(np.float64)
    total = sum(np.ones(len(offsets)) @ offsets for offsets in _offsets(table, centre))
    return Estimate(
        centre + total / table.usable, "The plain mean: one bad row can move it at will."
    )


def coordinate_median(table: Table) -> Estimate:
    """Exact. Each pass takes as many columns as fit in memory."""
    table.require_fit(1, "the median of one column")
    group = table.memory // (8 * table.usable)
    medians = [
        np.median(table.columns(slice(start, start + group)), axis=0, overwrite_input=True)
        for start in range(0, table.width, group)
    ]
    return Estimate(np.concatenate(medians), "The median of each column by itself.")


def geometric_median(table: Table) -> Estimate:
    """Weiszfeld's iteration, with Vardi and Zhang's step for an iterate that lands on rows."""
    if table.width == 1:
        return coordinate_median(table)
    start = np.median(table.sample, axis=0)
    spread = np.abs(table.sample - start).max(axis=1)
    unit = np.median(spread[spread > 0]) if spread.any() else 1.0
    point = np.zeros(table.width)
    for _ in range(_MAX_STEPS):
        pull, stiffness, coincident = np.zeros(table.width), 0.0, 0
        for offsets in _offsets(table, start):
            with np.errstate(over="ignore"):
                offsets = np.clip(offsets / unit - point, -1e150, 1e150)  # squares stay finite
            distance = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
            inverse = np.divide(1, distance, out=np.zeros(len(distance)), where=distance > 0)
            pull += np.einsum("i,ij->j", inverse, offsets)
            stiffness += inverse.sum()
            coincident += int((distance == 0).sum())
        force = np.linalg.norm(pull)
        step = pull * (1 - coincident / force) / stiffness if force > coincident else 0 * pull
        point += step
        if np.linalg.norm(step) <= 1e-8:
            return Estimate(
                start + unit * point, "The point with the least total distance to the rows."
            )
    story = f"The geometric median was still moving after {_MAX_STEPS} passes."
    return Estimate(start + unit * point, story, converged=False)


def _offsets(table: Table, centre: np.ndarray) -> Iterator[np.ndarray]:
    for _, block in table.blocks():
        finite = block if table.usable == table.count else block[usable_rows(block)]
        yield from (finite[strip] - centre for strip in strips(finite))
