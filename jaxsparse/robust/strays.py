"""Rows with a rare value in a column that is otherwise constant.

Such a column has no spread to measure the value by. It may be a flag or a rare payment, or else a
sentinel such as -9999, which unlike a payment is always much the same.
"""

from typing import NamedTuple

import numpy as np

from .frame import Frame
from .table import Table

_MANY_COLUMNS = 3  # real rare values seldom come so many to a row
_DWARFING = 4.0  # times the variance of the widest ordinary column
_SENTINEL = 0.9  # the least that the squared mean of such values is of their mean square


class Strays(NamedTuple):
    """The positions of the rows that are `bad`, and of `every` one that strays."""

    bad: np.ndarray
    every: np.ndarray


def find_strays(table: Table, frame: Frame, weights: np.ndarray, variances: np.ndarray) -> Strays:
    """Judge the rows that still have weight. `variances` are the columns', in the frame."""
    pinned = list(frame.pinned)
    if not pinned:
        return Strays(np.empty(0, int), np.empty(0, int))
    places, steps = [], []
    for place, block in table.blocks():
        differs = (block[:, pinned] != frame.centre[pinned]).any(axis=1) & (weights[place] > 0)
        places.append(place.start + np.flatnonzero(differs))
        steps.append(block[differs][:, pinned] - frame.centre[pinned])
    every, step = np.concatenate(places), np.concatenate(steps) / frame.scale[pinned]
    own = frame.scale[pinned] * np.sqrt(weights[every] @ step**2 / table.usable / _DWARFING)
    dwarfing = own > np.delete(frame.scale * np.sqrt(np.abs(variances)), pinned).max(initial=0)
    sentinel = step.sum(axis=0) ** 2 >= _SENTINEL * (step != 0).sum(axis=0) * (step**2).sum(axis=0)
    bad = step[:, dwarfing & sentinel].any(axis=1) | (
        np.count_nonzero(step, axis=1) >= _MANY_COLUMNS
    )
    return Strays(every[bad], every)
