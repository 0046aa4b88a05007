"""Telling bad rows from a long tail, in one dimension.

Cut a tail into cells that each reach 19% farther from the median than the last. For a normal,
exponential, lognormal, Student or Pareto law the cells hold less and less, and once the decline is
steep it stays so. That gives an envelope, which never falls faster than a Cauchy tail does. A clean
tail stays under it, however skewed or heavy. A group of bad rows rises above it.
"""

from typing import NamedTuple

import numpy as np

from .frame import core_radius
from .histograms import CENTRES, EDGES, Histograms, bin_width, crossing

_GROWTH = 2**0.25
# Cell edges in robust standard deviations. Clean cells can still grow below 1.28.
_LADDER = 1.28 * _GROWTH ** np.arange(76)
# Bad rows in the first cells cannot move the mean far, and a bounded law can still be level there.
_FIRST_TESTED = 2
# So are rows within this many ordinary standard deviations, however narrow the core is. Bad rows
# that inflate the variance themselves lie at least two away.
_HARMLESS = 1.3
# The decline per cell of a skewed tail where bad rows hide it: between exponential and lognormal.
_CONTINUED = 0.65
_RADII = np.geomspace(1e-3, EDGES[-1], 128)
_SIDES = np.array([-1.0, 1.0])


class Tails(NamedTuple):
    """The two tails of each feature. Axes are (feature, side, cell), the lower side first.

    Attributes:
        median: Shape (features,).
        reach: Each cell edge's distance from the median, shape (features, cells + 1).
        mass: The weight in each cell.
        envelope: The most that a clean tail would hold there.
        excess: The weight above the envelope, where that is more than chance explains.
    """

    median: np.ndarray
    reach: np.ndarray
    mass: np.ndarray
    envelope: np.ndarray
    excess: np.ndarray

    @property
    def energy(self) -> np.ndarray:
        """The excess rows' sum of squares on each side, in robust variances."""
        return self.excess @ (_LADDER[:-1] * _LADDER[1:])


def find_tails(histograms: Histograms, core_share: float) -> Tails:
    """Measure features of unit variance against the `core_share` of rows nearest the median."""
    median = histograms.medians()
    middle = median[:, None]
    within = histograms.below(middle + _RADII) - histograms.below(middle - _RADII)
    spread = crossing(within, _RADII, core_share * histograms.total) / core_radius(core_share)
    reach = np.maximum(spread, 2 * bin_width(median))[:, None] * _LADDER
    mass = np.stack([_cells(histograms, middle + side * reach) for side in _SIDES], axis=1)

    # A core that holds little of the variance comes with a heavy tail, whose cells can stay level
    # for long, or with distant bad rows, which stand out by far more than this margin.
    margin = np.where(spread < 0.65, 2.0, 1.0)[:, None, None]
    ceiling = mass + 2 * np.sqrt(mass) + 1.5
    decline = ceiling[..., 1:] / np.maximum(mass[..., :-1], 1e-9)
    decline[mass[..., 1:] < 5] = 0  # the sample has run out, so the tail has ended
    decline = np.clip(np.minimum.accumulate(decline, axis=-1), 1 / _GROWTH, 1)
    # The least of every earlier ceiling, each carried outwards at the decline seen so far.
    fall = np.ones_like(mass)
    fall[..., 2:] = np.cumprod(decline[..., :-1], axis=-1)
    envelope = fall * np.minimum.accumulate((ceiling + (margin - 1) * mass) / fall, axis=-1)

    # One row is enough only where a tenth of a row is the most to expect.
    unlikely = mass > 1.1 * envelope + 3 * np.sqrt(envelope) + 2 * (envelope > 0.1)
    unlikely &= reach[:, None, :-1] > _HARMLESS
    unlikely[..., :_FIRST_TESTED] = False
    return Tails(median, reach, mass, envelope, np.where(unlikely, mass - envelope, 0))


def cut(histograms: Histograms, tails: Tails, feature: int, guilty: np.ndarray) -> np.ndarray:
    """The factor for each bin of a feature that brings its `guilty` sides back to a clean tail.

    From the valley before the excess, a side is thinned to match its mirror image. Removing it all
    would take the good rows there too, and push the mean the other way.
    """
    one = Histograms(histograms.mass[feature : feature + 1])
    median, reach = tails.median[feature], tails.reach[feature]
    first = {side: _valley(tails, feature, side) for side in (0, 1) if guilty[side]}
    low = median - reach[first[0]] if 0 in first else -np.inf
    high = median + reach[first[1]] if 1 in first else np.inf
    centre = median
    for _ in range(3):  # the median of the widest clean window that is centred on it
        half = min(centre - low, high - centre)
        centre = one.locate(one.below(np.array([[centre - half, centre + half]])).mean(axis=1))[0]

    keep = np.ones(len(CENTRES))
    for side, start in first.items():
        mass = tails.mass[feature, side]
        edges = median + _SIDES[side] * reach
        mirrored = _cells(one, np.clip(2 * centre - edges, low, high)[None])[0]
        # The long side of a skewed law has more than its mirror image, already in the first cell.
        skew = np.clip(1 - 1.5 * mirrored[0] / max(mass[0], 1e-30), 0, 1)
        continued = mass[max(start - 1, 0)] * _CONTINUED ** np.arange(1, len(mass) - start + 1)
        allowed = mirrored[start:] + skew * continued
        allowed = np.minimum(allowed, tails.envelope[feature, side, start:])
        outward = _SIDES[side] * (CENTRES - median)
        cell = np.minimum(np.searchsorted(reach[start:], outward), len(allowed)) - 1
        beyond = cell >= 0
        held = np.bincount(cell[beyond], one.mass[0, beyond], len(allowed))
        keep[beyond] = np.minimum(allowed / np.maximum(held, 1e-30), 1)[cell[beyond]]
    return keep


def _valley(tails: Tails, feature: int, side: int) -> int:
    """The last cell before the excess that is still under the envelope."""
    first = np.argmax(tails.excess[feature, side] > 0)
    under = tails.mass[feature, side, :first] <= tails.envelope[feature, side, :first]
    return int(np.flatnonzero(under)[-1])


def _cells(histograms: Histograms, edges: np.ndarray) -> np.ndarray:
    return np.abs(np.diff(histograms.below(edges), axis=1))
