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


def average(table: Table, frame: Frame, weights: np.ndarray) -> Average:
    """One pass. The frame's centre and scale keep the sums accurate and finite."""
    total, sums, squares = 0.0, np.zeros(table.width), np.zeros(table.width)
    shrink = 0.5 ** table.usable.bit_length()  # exact, and keeps the sums within range
    for place, block in table.blocks():
        for strip in strips(block):
            some = weights[place][strip].astype(np.float64)
            total += some.sum()
            some *= shrink
            with np.errstate(over="ignore", invalid="ignore"):
                offsets = block[strip] - frame.centre
                offsets[some == 0] = 0  # they may be NaN
                sums += some @ offsets
                offsets /= frame.scale
                squares += some @ np.square(offsets, out=offsets)
    count = total or 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        step = sums / (count * shrink)
        variance = np.maximum(squares / (count * shrink) - (step / frame.scale) ** 2, 0)
        return Average(total, frame.centre + step, frame.scale * np.sqrt(variance / count))
