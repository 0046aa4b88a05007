"""Which of the groups that stand out are bad rows, and which may be real.

Standing out is not enough: the sevens among digits do, and so does the knee of a curve. A group is
bad only if it lies farther from the rest than a real group of its shape can. No real group is one
point, or a displaced copy of the whole table, so those need only lie outside. A cluster among
clusters, or a tail, may lie far out, and a piece of a curve, which `seams` recognises, anywhere.
A table that is otherwise normal has no real groups.

How far is measured twice. A group's clearance, in its `Outline`, is along its own direction. Its
bulk is the variance that it adds, over that of the rest's widest direction.

No more than the contamination can be bad, so whatever stands out beyond that share is real: it
counts among the rest, and sets a precedent. The limits lie between what real groups and poison
reach in the studies of bench/real_tables.py.
"""

import enum
from typing import NamedTuple

import numpy as np

from .frame import Frame, core_radius
from .groups import Group
from .humps import is_flat, is_lumpy, is_normal
from .passes import Excerpt
from .peeling import Peeled
from .seams import has_seam

# Shapes, by a group's standard deviation over the rest's: along its direction for a point, in some
# column for a cluster, and over all columns for a wide group.
_POINT, _CLUSTER, _WIDE = 0.55, 0.8, 1.4
_COPY = 0.1  # the root mean square of that ratio's logarithm, over the columns
_CHANCE, _COPY_CHANCE = 3.0, 4.0  # standard errors: of such a ratio, and of that mean square
_ALONE = 22.0  # a point lies this many of its own standard deviations away
_TIGHT, _FEWEST_TIGHT = 0.16, 20  # or it is so narrow in every smooth column, with so many rows
_SMOOTH = 0.05  # the most of such a column's variance that is dither
_TRAILING, _TRAILING_IF_WIDE = 1.4, 2.0  # a tail has less clearance than this

_OUTSIDE = 1.1  # the most clearance, and the most bulk, for a point or a copy
_AMONG_CLUSTERS = 20.0  # the most clearance for a cluster among clusters
_BULK, _TAIL_BULK, _ABSURD = 1.5, 12.0, 300.0  # the most for a group, a tail, and anything at all
_TAIL_PULL = 0.5  # the most for a tail's bulk times its share, which bounds its pull on the mean
_CLEARER, _HEAVIER = 2.2, 1.5  # by these factors a real group may outdo the precedents
# Columns that are mostly blank, as at the edge of an image, give real groups this much more bulk
# once all columns are standardised.
_STANDARDISED = 10.0
_FEW_ROWS = 2.0  # chance leaves wider gaps before few rows: for so many, the limits are squared
_SURPLUS = 1.2  # times the contamination: a larger group is real, unless it is certainly bad
_POWER_STEPS = 8
_TINY = 1e-150


class Verdict(enum.Enum):
    """A group is `CERTAINLY_BAD` only for an absurd bulk, or in an otherwise normal table."""

    MAY_BE_REAL = enum.auto()
    BAD = enum.auto()
    CERTAINLY_BAD = enum.auto()


class Judged(NamedTuple):
    """A group, the variance that it has `added` to the standardised core's, and the `verdict`."""

    group: Group
    added: float
    verdict: Verdict


class _Setting(NamedTuple):
    """What a table is like apart from any one group.

    Attributes:
        normal: Whether its core is normal, and no real group stands out.
        lumpy: Whether its core has several humps.
        clearance, added: The precedents: what its real groups reach.
        usable: The number of its usable rows.
        heaviest: The most weight that a group may have to be merely `BAD`.
        scale, dither: Its frame's, the first up to a factor.
    """

    normal: bool
    lumpy: bool
    clearance: float
    added: float
    usable: int
    heaviest: float
    scale: np.ndarray
    dither: np.ndarray


class _Rest:
    """The rows that a group is compared with, as `weights` on the `rows` of the excerpt."""

    def __init__(self, rows: np.ndarray, weights: np.ndarray) -> None:
        self.rows, self.weights = rows, weights
        shares = weights / max(weights.sum(), _TINY)
        self.mean = shares @ rows
        self._offsets = (rows - self.mean) * np.sqrt(shares)[:, None]
        self._squares = self._offsets**2
        self.variance = self._squares.sum(axis=0)

    def widest(self, factors: np.ndarray) -> float:
        """The covariance's top eigenvalue, with each column times its factor."""
        direction = factors * self._offsets[np.argmax(self._squares @ factors**2)]
        for _ in range(_POWER_STEPS):
            direction /= max(np.linalg.norm(direction), _TINY)
            direction = factors * (self._offsets @ (factors * direction) @ self._offsets)
        return max(float(np.linalg.norm(direction)), _TINY)


def judge(peeled: Peeled, excerpt: Excerpt, frame: Frame, contamination: float) -> list[Judged]:
    """Judge each group against all nearer or real rows."""
    groups, core, largest = peeled.groups + peeled.large, peeled.core, peeled.largest
    weights = np.array([group.weight for group in groups])
    squares = np.array([(group.mean - core.mean) ** 2 + group.variance for group in groups])
    distances = squares @ (1 / np.maximum(np.diag(core.scatter), 1))
    added = weights * distances

    def reached(values: np.ndarray) -> float:
        """The highest value that more weight reaches than could be bad."""
        order = np.argsort(-values)
        return float(values[order][np.cumsum(weights[order]) > largest].max(initial=0))

    clearance = reached(np.array([group.outline.clearance for group in groups]))
    taken = np.array([group.excerpt for group in groups])
    kept = np.maximum(excerpt.weights - taken.sum(axis=0), 0)
    setting = _Setting(
        normal=clearance == 0 and is_normal(peeled.histograms) and not is_flat(excerpt.rows, kept),
        lumpy=is_lumpy(peeled.histograms),
        clearance=clearance,
        added=reached(added),
        usable=peeled.usable,
        heaviest=_SURPLUS * contamination * peeled.usable + 1,
        scale=frame.scale / frame.scale.max(),
        dither=0 * frame.scale if frame.dither is None else frame.dither,
    )
    removable = (weights <= largest) & (np.arange(len(groups)) < len(peeled.groups))
    outermost = removable & (distances > reached(distances))

    def verdict(index: int) -> Verdict:
        if not removable[index]:
            return Verdict.MAY_BE_REAL
        apart = outermost & (distances > distances[index])
        apart[index] = True
        rest = _Rest(excerpt.rows, np.maximum(excerpt.weights - apart @ taken, 0))
        return _verdict(groups[index], added[index], rest, setting)

    return [Judged(group, added[index], verdict(index)) for index, group in enumerate(groups)]


def _verdict(group: Group, added: float, rest: _Rest, setting: _Setting) -> Verdict:
    excess = (group.mean - rest.mean) ** 2 + group.variance - rest.variance
    in_own_units, standardised = (
        max(group.weight / setting.usable * excess @ factors**2, 0) / rest.widest(factors)
        for factors in (setting.scale, 1 / np.sqrt(np.maximum(rest.variance, 1)))
    )
    if min(in_own_units, standardised) > _ABSURD:
        return Verdict.CERTAINLY_BAD

    outline, root = group.outline, 1 / (1 + _FEW_ROWS / group.weight)
    clearance = outline.clearance**root
    bulk = max(in_own_units, standardised / _STANDARDISED) ** root
    ratios = np.log((group.variance + _TINY) / (rest.variance + _TINY)) / 2
    error = 1 / np.sqrt(2 * group.weight)  # of each of those, in normal rows
    inside = group.excerpt > 0.5
    point = outline.spread < _POINT and (
        outline.separation > _ALONE * outline.spread
        or _is_tight(rest.rows[inside], rest.variance, setting.dither)
    )
    by_chance = error**2 * (1 + _COPY_CHANCE * np.sqrt(2 / len(ratios)))  # as a chi-square
    copy = np.mean(ratios**2) < _COPY**2 + by_chance and _CHANCE * error < 1
    cluster = setting.lumpy and ratios.min() + _CHANCE * error < np.log(_CLUSTER)
    wide = group.variance.sum() > _WIDE**2 * rest.variance.sum()
    tail = clearance < (_TRAILING_IF_WIDE if wide else _TRAILING)
    if point or copy:
        most_clearance = most_bulk = _OUTSIDE
    else:
        most_clearance = _AMONG_CLUSTERS if cluster else _CLEARER * max(setting.clearance, _OUTSIDE)
        as_tail = min(_TAIL_BULK, _TAIL_PULL * setting.usable / group.weight)
        most_bulk = as_tail if tail else _BULK
    too_far = clearance > most_clearance or (bulk > most_bulk and added > _HEAVIER * setting.added)

    if setting.normal and outline.spread < _WIDE:
        verdict = Verdict.CERTAINLY_BAD
    elif too_far and group.weight <= setting.heaviest:
        verdict = Verdict.BAD
    else:
        return Verdict.MAY_BE_REAL
    piece = not copy and has_seam(rest.rows[inside], rest.rows[(rest.weights > 0.5) & ~inside])
    return Verdict.MAY_BE_REAL if piece else verdict


def _is_tight(rows: np.ndarray, variance: np.ndarray, dither: np.ndarray) -> bool:
    """Whether most of these rows are nearly one point, beside the rest with this `variance`."""
    smooth = dither**2 < _SMOOTH * variance
    if len(rows) < _FEWEST_TIGHT or smooth.sum() < 2:
        return False
    low, high = np.quantile(rows[:, smooth], [0.2, 0.8], axis=0)
    return bool(np.all(high - low < 2 * core_radius(0.6) * _TIGHT * np.sqrt(variance[smooth])))
