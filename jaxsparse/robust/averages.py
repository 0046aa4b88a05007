"""Weighted means of a table, in float64 and in the data's own units."""

from typing import NamedTuple

import numpy as np

from .frame import Frame
from .table import Table, strips


class Average(NamedTuple):
    """The `total` weight, and each column's weighted `mean` and its `standard_error`."""

    total: float
    mean: np.ndarray
    standard_error: np.ndarray


def averages(table: Table, frame: Frame, *weightings: np.ndarray) -> list[Average]:
    """One for each `per_row` array, in one pass. The frame keeps the sums accurate and finite."""
    totals = np.zeros((len(weightings), 1))
    sums, squares = np.zeros((2, len(weightings), table.width))
    shrink = 0.5 ** table.usable.bit_length()  # exact, and keeps the sums within range
    for place, block in table.blocks():
        weights = np.array([weighting[place] for weighting in weightings], np.float64)
        totals += weights.sum(axis=1, keepdims=True)
        weights *= shrink
        with np.errstate(over="ignore", invalid="ignore"):
            for strip in strips(block):
                offsets = block[strip] - frame.centre
                sums += _weighted_sums(weights[:, strip], offsets)
                offsets /= frame.scale
                squares += _weighted_sums(weights[:, strip], np.square(offsets, out=offsets))
    counts = np.where(totals > 0, totals, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = sums / (counts * shrink)
        variances = np.maximum(squares / (counts * shrink) - (steps / frame.scale) ** 2, 0)
        errors = frame.scale * np.sqrt(variances / counts)
        return list(map(Average, totals[:, 0].tolist(), frame.centre + steps, errors))


def _weighted_sums(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A row without weight adds nothing, even if it is not finite."""
    sums = weights @ rows
    if np.isnan(sums).any():
        return np.array([some[some > 0] @ rows[some > 0] for some in weights])
    return sums
