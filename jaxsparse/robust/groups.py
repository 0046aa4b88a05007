"""A group of rows that stands out along one feature, and the shape that it has there."""

from typing import NamedTuple

import numpy as np

from jaxsparse.kernels.filtering import View

from .frame import core_radius
from .histograms import Histograms, bin_width

# Between these shares of the way from the rest to a group, a bend in a curve leaves a tenth of the
# group's weight or more. An isolated group leaves less than `_EMPTY` of it.
_GAP = (0.4, 0.6)
_EMPTY = 0.04
# The same for the way to its nearest tenth, for a group that is spread over many scales.
_NEAR_GAP = (0.125, 0.5)
_NEAR_EMPTY = 0.005


class Outline(NamedTuple):
    """A group along its feature. Lengths are in robust standard deviations of the other rows.

    Attributes:
        separation: From the others' median to its own.
        spread: Its own robust standard deviation.
        isolated: Whether the way to it is all but empty.
        clearance: How far its nearest tenth reaches, over how far 99% of the others do.
        two_sided: Whether it lies on both sides of the others. It then has no other shape.
    """

    separation: float
    spread: float
    isolated: bool
    clearance: float
    two_sided: bool


class Cut(NamedTuple):
    """What removes a group, as the arguments of `WeightedRows.score` and `WeightedRows.thin`."""

    scoring: View | None  # None where the feature is a projection
    features: View
    keep: np.ndarray


class Group(NamedTuple):
    """A group of rows.

    Attributes:
        cut: What removes it.
        outline: Its shape along its feature.
        weight, mean, variance: Of its rows that no earlier group took, in the frame's columns.
        excerpt: The weight that it takes from each row of the table's excerpt.
    """

    cut: Cut
    outline: Outline
    weight: float
    mean: np.ndarray
    variance: np.ndarray
    excerpt: np.ndarray


def outline(mass: np.ndarray, keep: np.ndarray) -> Outline:
    """Measure what the factors `keep` take from a histogram, against what they leave."""
    parts = Histograms(np.stack([mass * keep, mass * (1 - keep)]))
    least, low, median, high, most = parts.quantiles(np.array([0.01, 0.1, 0.5, 0.9, 0.99])).T
    spread = np.maximum((high - low) / (2 * core_radius(0.8)), bin_width(median))
    weight, step = float(parts.total[1]), median[1] - median[0]
    if low[1] < median[0] < high[1]:
        return Outline(0.0, float(spread[1] / spread[0]), False, 0.0, two_sided=True)
    near, reach = (np.array([low[1], most[0]] if step > 0 else [high[1], least[0]])) - median[0]

    def share_between(way: float, gap: tuple[float, float]) -> float:
        ends = np.tile(median[0] + way * np.array(gap), (2, 1))
        return float(np.abs(np.diff(parts.below(ends))).sum() / weight)

    return Outline(
        separation=float(abs(step) / spread[0]),
        spread=float(spread[1] / spread[0]),
        isolated=share_between(step, _GAP) < _EMPTY or share_between(near, _NEAR_GAP) < _NEAR_EMPTY,
        clearance=float(abs(near) / max(abs(reach), spread[0])),
        two_sided=False,
    )
