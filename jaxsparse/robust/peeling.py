"""Peeling off every group of rows that stands out, when the clean covariance is unknown.

A large eigenvalue is then no evidence by itself. Each round takes the top eigenvectors as suspects,
turns them towards any group of rows that lies apart, and asks of each projection, and of the
Mahalanobis distance, whether a single hump could have such a tail. Real data is lumpy, so what
comes off need not be bad: `judging` decides that.
"""

import itertools
from typing import NamedTuple

import numpy as np

from jaxsparse.kernels.filtering import View

from .frame import LEAST_KEPT, core_share, largest_bad_group
from .groups import Cut, Group, Outline, outline
from .histograms import CENTRES, Histograms
from .mixtures import find_shoulders
from .passes import Loss, Moments, WeightedRows, view
from .tails import Tails, cut, find_tails

_EIGENVECTORS = 12
_COLUMNS = 3
_TURNS = 4
_MAX_ROUNDS = 50
# Times the contamination: bad rows may come off only after real groups that are clearer.
_DEPTH = 3.5
_SPLITS_TRIED = 4
_SPLIT = 0.66  # of the variance: halving a normal law explains 2/π of it
_WELL_CLEAR = 1.3  # a cut with this clearance costs next to no good rows
_BALANCED = 3.0  # standard errors
_RELATED = 0.25  # the cosine beyond which two projections show much the same rows
_RIDGE = 1e-5  # of the top eigenvalue: about what float32 resolves
_BY_DISTANCE = 4.0  # a cut by distance costs good rows in every direction, so it must be clearer
_FAINTER = 10.0  # an excess this much fainter than a cut's may be the same rows


class Peeled(NamedTuple):
    """What peeling found.

    Attributes:
        groups: Those that came off, in order.
        large: Groups that stand out too, but are too large to be all bad rows, or lie too deep.
        core: The moments of what is left.
        histograms: Those of the core's projections, and last of its distances.
        usable: The number of usable rows.
        largest: The weight of the largest group that could be all bad rows.
    """

    groups: list[Group]
    large: list[Group]
    core: Moments
    histograms: Histograms
    usable: int
    largest: float


class _Suspects(NamedTuple):
    scoring: View
    features: View
    related: np.ndarray  # for each pair of projections


def peel(rows: WeightedRows, contamination: float) -> Peeled:
    """Thin `rows` until nothing stands out, or far more is gone than could be bad."""
    count, width = rows.table.usable, rows.frame.width
    largest = largest_bad_group(contamination, count)
    least = max(1 - _DEPTH * contamination, LEAST_KEPT) * count
    groups: list[Group] = []
    core = rows.moments()
    for rounds in range(_MAX_ROUNDS + 1):
        suspects = _find_suspects(rows, *core)
        histograms = rows.histograms(suspects.features)
        # Any search finds this much in clean rows: it is the spectral filter's margin, in total.
        chance = 2 * np.sqrt(width * core.total) + width
        cuts, large = _find_cuts(histograms, suspects.related, contamination, chance, largest)
        # Cuts may share rows, so their sum is a bound. Those that go too deep must wait.
        sizes = np.cumsum([histograms.mass[feature] @ (1 - keep) for feature, keep in cuts.items()])
        now = dict(itertools.compress(cuts.items(), sizes <= core.total - least))
        if not now or rounds == _MAX_ROUNDS:
            break
        taken = _take(rows, suspects, histograms, now)
        core = rows.moments()
        groups += _groups(taken)
    taken = _take(rows, suspects, histograms, large | cuts | _clearest_split(histograms, largest))
    rows.weights()  # the pass that measures them
    return Peeled(groups, _groups(taken), core, histograms, count, largest)


def _take(
    rows: WeightedRows, suspects: _Suspects, histograms: Histograms, cuts: dict[int, np.ndarray]
) -> list[tuple[Cut, Outline, Loss]]:
    """Thin by each cut in turn, so that no two groups share a row."""
    directions, taken = np.asarray(suspects.features.directions), []
    for feature, factors in cuts.items():
        by_distance = feature == directions.shape[1]
        alone = directions[:, [0 if by_distance else feature]]
        keep = np.ones((2, len(factors)), np.float32)
        keep[int(by_distance)] = factors
        scoring = suspects.scoring if by_distance else None
        one = Cut(scoring, suspects.features._replace(directions=alone), keep)
        loss = rows.thin_and_measure(one.features, keep)
        taken.append((one, outline(histograms.mass[feature], factors), loss))
    return taken


def _groups(taken: list[tuple[Cut, Outline, Loss]]) -> list[Group]:
    groups = []
    for one, shape, loss in taken:
        if loss.total > 0:
            mean = loss.sums / loss.total
            variance = np.maximum(loss.squares / loss.total - mean**2, 0)
            groups.append(
                Group(one, shape, loss.total, mean, variance, np.concatenate(loss.excerpt))
            )
    return groups


def _find_suspects(
    rows: WeightedRows, total: float, mean: np.ndarray, scatter: np.ndarray
) -> _Suspects:
    """Choose projections of unit variance, and score the rows by Mahalanobis distance."""
    width = len(mean)
    values, vectors = np.linalg.eigh(scatter)
    values = np.maximum(values, 0)
    # The ridge keeps out what float32, or a short sample, cannot resolve.
    ridged = values + _RIDGE * max(values[-1], 1) + (2 * width / max(total, 1)) ** 2 * values.mean()
    whiten = vectors / np.sqrt(ridged)
    typical = np.sqrt(np.sum(values / ridged))
    scoring = view(mean, whiten)
    rows.score(scoring)

    # In whitened coordinates: the top eigenvectors, the columns with the most variance for their
    # robust scale, and a place for the direction in which the distance itself grows.
    widest = np.argsort(np.diag(scatter))[-_COLUMNS:]
    axes = np.eye(width)[:, ::-1][:, :_EIGENVECTORS]
    starts = _unit(np.column_stack([axes, (vectors[widest] * np.sqrt(ridged)).T, np.zeros(width)]))
    turned = starts
    for turn in range(_TURNS):
        pulled = _unit(whiten.T @ rows.pull(view(mean, whiten @ turned, typical)))
        turned = pulled[:, :-1]
        if turn == 0:
            starts[:, -1] = turned[:, -1] = pulled[:, -1]
    both = np.column_stack([starts, turned])
    return _Suspects(scoring, view(mean, whiten @ both, typical), np.abs(both.T @ both) > _RELATED)


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)


def _find_cuts(
    histograms: Histograms, related: np.ndarray, contamination: float, chance: float, largest: float
) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
    """Cut along the clearest of each set of related features, since a blurred cut costs good rows.

    Returns the factors for those features' bins, clearest first: those of the groups that could be
    all bad rows, and those of the larger ones.
    """
    tails = find_tails(histograms, core_share(contamination))
    shoulder_energy, shoulder_factors = find_shoulders(histograms, largest)
    clarity = np.maximum(tails.energy.max(axis=1), shoulder_energy)
    distance = len(clarity) - 1
    clarity[distance] /= _BY_DISTANCE

    def factors(feature: int) -> np.ndarray | None:
        if shoulder_energy[feature] > floor:
            return shoulder_factors[feature]
        guilty = tails.energy[feature] > floor
        return _one_group(histograms, tails, feature, guilty) if guilty.any() else None

    floor, order = chance, np.argsort(-clarity).tolist()
    # A thin direction can mix far rows up with the knee of a curve, and the widest one does not.
    clearest, widest = factors(order[0]), factors(0)
    if (
        clearest is not None
        and widest is not None
        and not outline(histograms.mass[order[0]], clearest).isolated
        and outline(histograms.mass[0], widest).clearance > _WELL_CLEAR
    ):
        order.insert(0, order.pop(order.index(0)))
    covered = np.zeros(len(clarity), bool)
    cuts, large = {}, {}
    for feature in order:
        if covered[feature] or (keep := factors(feature)) is None:
            continue
        if shoulder_energy[feature] <= floor and tails.excess[feature].sum(axis=1).max() > largest:
            large[feature] = keep
        else:
            cuts[feature] = keep
            floor = max(floor, clarity[feature] / _FAINTER)  # those wait for the next round
        if feature == distance:  # related to every projection
            break
        covered[:distance] |= related[feature]
        covered[distance] = True
    return cuts, large


def _one_group(
    histograms: Histograms, tails: Tails, feature: int, guilty: np.ndarray
) -> np.ndarray | None:
    """Cut the `guilty` sides. Unless they balance they are two groups, and the fainter waits."""
    keep, offsets = cut(histograms, tails, feature, guilty), CENTRES - tails.median[feature]
    moments = histograms.mass[feature] * (1 - keep) * offsets
    if moments.sum() ** 2 > _BALANCED**2 * (moments @ offsets):
        keep[(offsets > 0) != np.argmax(tails.energy[feature])] = 1
    return keep if histograms.mass[feature] @ (1 - keep) > 0 else None


def _clearest_split(histograms: Histograms, least: float) -> dict[int, np.ndarray]:
    """The cut, if there is one, that parts two isolated groups of more than `least` weight each.

    Each projection is split where that explains most of its variance, as in Otsu's method.
    """
    mass, total = histograms.mass[:-1], max(histograms.total[0], 1)
    below = histograms.cumulative[:-1, 1:]
    both = np.minimum(below, total - below) > least
    explained = (
        both * np.cumsum(mass * CENTRES, axis=1) ** 2 / np.maximum(below * (total - below), 1)
    )
    best, clearest = 0.0, {}
    for feature in np.argsort(-explained.max(axis=1))[:_SPLITS_TRIED].tolist():
        last = np.argmax(explained[feature])
        if explained[feature, last] > _SPLIT:
            keep = 1.0 * ((np.arange(len(CENTRES)) <= last) == (below[feature, last] > total / 2))
            shape = outline(mass[feature], keep)
            if shape.isolated and shape.separation > best:
                best, clearest = shape.separation, {feature: keep}
    return clearest
