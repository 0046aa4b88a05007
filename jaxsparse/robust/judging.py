"""Which of the groups that stand out are bad rows, and which may be real.

Standing out is not enough: the sevens among digits do, and so does the knee of a curve. A group is
condemned only if it is unlike anything in the rest of the table. Since no more than the
contamination can be bad, whatever stands out beyond that share is real, and sets a precedent.

Lengths are in the core's standard deviations. A group's energy is the variance that it adds, over
that of the core's widest direction. The thresholds lie between what real groups and poison reach
in the studies of bench/real_tables.py.
"""

from typing import NamedTuple

import numpy as np

from .groups import Group
from .passes import Moments
from .peeling import Peeled

# By what factor a group must outdo the precedent: among clusters or gross groups, and otherwise.
_BEYOND_CLUSTERS, _BEYOND_LUMPS = 3.0, 2.0
_AMPLE_LEAD = 0.6  # a lead in energy that is enough for a hump, whatever the factor
_CLUSTERED = 6.0  # a table has clusters if a real, isolated group lies this far off

# Real humps reach an energy of 0.5, real clusters 1.1, and the tails of curves 1.4.
_ENERGY_OF_A_LONE_HUMP, _ENERGY_OF_A_HUMP, _ENERGY_OF_ANY_SHAPE = 0.33, 0.65, 2.0
_ENERGY_OF_A_CURVE = 5.0  # the end of an exponential, once the rest of its tail is peeled off
# Columns that are mostly blank, as at the edge of an image, give real groups a bulk of up to 30.
# Only where the columns' own units agree is the lower number gross too.
_GROSS, _GROSS_IN_OWN_UNITS = 40.0, 6.0

# Clearances. Values that pile up at a limit have 1; noise in every thin direction has the last.
_AT_THE_EDGE, _CLEAR, _SHELL = 0.9, 1.15, 1.5
# A group's standard deviation.
_COPIES, _NARROW, _LIKE_THE_CORE, _WIDE, _NOISY, _WILD = 0.2, 0.5, 1.6, 2.0, 4.0, 15.0
_HUMP = 3.0  # its own standard deviations from the core; the tail of a curve has about 1.5
_TRAIL = 4.5  # the same, for the outer part of a knee
_FEWEST_FOR_A_SHAPE = 10  # rows
# A bend in a curve leaves some column narrow. Past the first number, a share of them will do.
_WIDE_COLUMNS = (4, 1 / 3)
# The last tenth of a column has about half the sd of the rest, and lies over 1.5 from it.
_CONFINED, _AT_ONE_END, _SURELY = 0.6, 1.2, 3.5  # the last is in standard errors
_ABSURD = 2000.0  # no measured curve has so little noise
_POWER_STEPS = 20


class Judged(NamedTuple):
    """A group with its `energy`, and whether it is `bad`, or even `gross`."""

    group: Group
    energy: float
    bad: bool
    gross: bool


class _Precedent(NamedTuple):
    """What real groups of this table reach. All are 0 if all that stands out could be bad."""

    energy: float
    bulk: float
    separation: float
    isolated_separation: float


def judge(peeled: Peeled, scale: np.ndarray) -> list[Judged]:
    """Judge every group, in the order of peeling. `scale` is the frame's."""
    groups, core = peeled.groups + peeled.large, peeled.core
    if not groups:
        return []
    energies = np.array([_energy(group, core) for group in groups])
    bulks = _bulks(groups, core, 1 / np.sqrt(np.maximum(np.diag(core.scatter), 1)))
    in_own_units = np.minimum(bulks, _bulks(groups, core, scale / scale.max()))
    gross = (bulks > _GROSS) | (in_own_units > _GROSS_IN_OWN_UNITS)
    separations = np.array([group.outline.separation for group in groups])
    isolated = np.array([group.outline.isolated for group in groups])
    weights = np.array([group.added for group in groups])
    measures = energies, bulks, separations, separations * isolated
    real = _Precedent(*(_reached(values, weights, peeled.largest) for values in measures))
    gross &= bulks > _BEYOND_CLUSTERS * real.bulk

    judged = []
    for index, (group, energy) in enumerate(zip(groups, energies.tolist(), strict=True)):
        spared = index >= len(peeled.groups) or _is_end_of_a_curve(group, energy, core)
        bad = not spared and bool(gross[index] or _is_bad(group, energy, real, peeled))
        judged.append(Judged(group, energy, bad, bad and bool(gross[index])))
    return judged


def _is_bad(group: Group, energy: float, real: _Precedent, peeled: Peeled) -> bool:
    shape, core = group.outline, peeled.core
    if _is_copies(group, core) or _is_centred_noise(group, core):
        return True
    if real.isolated_separation >= _CLUSTERED:
        far = shape.isolated and shape.separation > _BEYOND_CLUSTERS * real.isolated_separation
        return far or energy > max(_ENERGY_OF_ANY_SHAPE, _BEYOND_CLUSTERS * real.energy)
    if shape.isolated and shape.separation > _BEYOND_LUMPS * real.separation:
        return True

    tight = group.variance.sum() < _NARROW**2 * np.trace(core.scatter)
    compact = (shape.spread < _WIDE or tight) and not shape.two_sided
    hump = compact and shape.clearance > 1 and shape.separation > _HUMP * shape.spread
    if hump and group.cut.scoring is not None and shape.clearance > _SHELL:
        return True
    if energy <= _BEYOND_LUMPS * real.energy and not (hump and energy > real.energy + _AMPLE_LEAD):
        return False

    alone = compact and shape.spread < _LIKE_THE_CORE and real.energy == 0 and not peeled.lumpy
    spike = shape.spread < _NARROW and shape.weight >= _FEWEST_FOR_A_SHAPE
    return (
        (alone and peeled.misfit < _normal_misfit(core.total))
        or (alone and energy > _ENERGY_OF_A_LONE_HUMP and shape.clearance > _AT_THE_EDGE)
        or (hump and energy > _ENERGY_OF_A_HUMP)
        or (shape.clearance > _CLEAR and (spike or energy > _ENERGY_OF_ANY_SHAPE))
        or _is_scattered(group, core)
    )


def _reached(values: np.ndarray, weights: np.ndarray, largest: float) -> float:
    """The highest value that more than `largest` weight reaches, so that real rows have it."""
    order = np.argsort(-values)
    return float(values[order][np.cumsum(weights[order]) > largest].max(initial=0))


def _normal_misfit(count: float) -> float:
    """The Kolmogorov distance that a search finds in normal rows. Few rows prove nothing."""
    return min(0.005 + 2.3 / np.sqrt(max(count, 1)), 0.06)


def _added_variance(group: Group, core: Moments) -> tuple[np.ndarray, np.ndarray]:
    """What the group adds to each column's variance: by its offset, and by its own spread."""
    share = group.outline.weight / (group.outline.weight + core.total)
    return share * (group.mean - core.mean) ** 2, share * group.variance


def _energy(group: Group, core: Moments) -> float:
    """Each column is in units of its sd with the group in, so no one column can add more than 1."""
    by_offset, by_spread = _added_variance(group, core)
    factors = 1 / np.sqrt(np.maximum(np.diag(core.scatter) + by_offset + by_spread, 1e-12))
    return float(by_offset @ factors**2 / _widest(core, factors))


def _bulks(groups: list[Group], core: Moments, factors: np.ndarray) -> np.ndarray:
    """Energies that no column limits, with each column times its factor.

    A group's own spread counts too, where it passes the core's.
    """
    added = [
        _added_variance(group._replace(variance=group.variance - np.diag(core.scatter)), core)
        for group in groups
    ]
    return np.sum(added, axis=1) @ factors**2 / _widest(core, factors)


def _widest(core: Moments, factors: np.ndarray) -> float:
    """The core's top eigenvalue, with each column times its factor."""
    scatter = core.scatter * np.outer(factors, factors)
    direction = scatter[np.argmax(np.einsum("ij,ij->i", scatter, scatter))]
    for _ in range(_POWER_STEPS):
        direction = scatter @ (direction / max(np.linalg.norm(direction), 1e-150))
    return max(float(np.linalg.norm(direction)), 1e-150)


def _is_copies(group: Group, core: Moments) -> bool:
    """Nearly one row, repeated at the edge of the data or beyond."""
    tight = group.variance.sum() < _COPIES**2 * np.trace(core.scatter)
    return bool(tight and group.outline.spread < _NARROW and group.outline.clearance > 1)


def _is_centred_noise(group: Group, core: Moments) -> bool:
    """Far wider than the core, about the same mean: real or not, it only adds noise."""
    spread = group.variance.sum()
    errors = 3.0 if group.outline.spread > _WILD else 1.5  # of the group's own mean
    centred = group.outline.weight * np.sum((group.mean - core.mean) ** 2) < errors**2 * spread
    return bool(group.outline.two_sided and centred and spread > _NOISY**2 * np.trace(core.scatter))


def _is_end_of_a_curve(group: Group, energy: float, core: Moments) -> bool:
    """Confined to one end of some column, yet drawn out along its feature towards the core."""
    shape, sd = group.outline, np.sqrt(np.abs(np.diag(core.scatter)))
    at_an_end = np.abs(group.mean - core.mean) > max(_AT_ONE_END, _SURELY / shape.weight**0.5) * sd
    confined = at_an_end & (group.variance < (_CONFINED * sd) ** 2)
    adjoining = shape.spread > _NARROW and shape.clearance < _CLEAR and not shape.two_sided
    trailing = shape.spread > _WIDE and 0 < shape.separation < min(_TRAIL * shape.spread, _ABSURD)
    return bool(confined.any() and (adjoining or trailing) and energy < _ENERGY_OF_A_CURVE)


def _is_scattered(group: Group, core: Moments) -> bool:
    """Far wider than the core in many columns at once."""
    variances = np.diag(core.scatter)
    wide = np.count_nonzero(group.variance > _WIDE**2 * variances)
    least, share = _WIDE_COLUMNS
    needed = max(np.clip(len(variances), 2, least), share * len(variances))
    return bool(group.outline.clearance > 1 and wide >= needed)
