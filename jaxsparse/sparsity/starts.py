"""Where the searches start. They are local, so they start from several unlike places."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from jaxsparse.kernels.greedy import greedy_magnitudes
from jaxsparse.sparsity import series
from jaxsparse.sparsity.model import SLACK, SPARE, Candidates, WeightModel
from jaxsparse.sparsity.objective import Problems
from jaxsparse.sparsity.records import matvec
from jaxsparse.sparsity.sample import Channels

_DECAYS = np.array([0.1, 0.5, 0.9])  # of the energies, from one weight to the next
_SIGNED = 3  # weights whose every pattern of signs is tried, for a skewed x
_GRID = np.linspace(0, 1, 41)[1:]  # sizes of weight in the convex relaxation
_MOST_ITERATIONS = 2000  # of its solver
_DUSTY = 4  # times the last weight's energy: so much dust may be whole weights
_MOST_ROUNDED = 64  # whole weights taken from it; any further ones start equal to the last
# Shares of the energy. A weight at zero has the slope of dust and would stay there, so none starts
# below the first; the largest starts no lower than the second; the third has no sign to speak of.
_LEAST_ENERGY, _LEAST_LARGEST, _UNSIGNED_ENERGY = 1e-3, 0.02, 1e-4
_LARGEST_EVENT = 4.0  # times the labels' variance, which few events fix poorly
_SHRUNK = 0.1  # what a rival leaves of the weights that it does without


def first_guesses(
    model: WeightModel, channels: Channels, order: int, slack_range: np.ndarray
) -> tuple[Candidates, Candidates]:
    """Return the greedy top-k magnitudes, and decaying weights that match one more cumulant.

    The second result is the most neutral of them, one for each channel.
    """
    x = model.x.standard_cumulants(order)
    power_sums = channels.power_sums(model.x, order)
    total = np.maximum(power_sums[:, 2:3], _LEAST_ENERGY)
    orders = [n for n in range(4, order + 1, 2) if x[n]] or [2]

    greedy = np.zeros((len(total), model.slots))
    peeled = tuple(orders[: model.slots][::-1])
    greedy[:, : len(peeled)] = greedy_magnitudes(power_sums, peeled) ** 2
    greedy = np.clip(greedy, _LEAST_ENERGY * total, total)
    shapes, half = _DECAYS[:, None] ** np.arange(model.slots), orders[0] / 2
    wanted = np.maximum(power_sums[:, orders[0], None], (_LEAST_LARGEST * total) ** half)
    shapes = shapes * (wanted / (shapes**half @ model.copies))[..., None] ** (1 / half)
    sign = np.where(power_sums[:, 3] < 0, -1.0, 1.0)[:, None, None]

    def built(energies: np.ndarray, signs: np.ndarray, total: np.ndarray) -> Candidates:
        return model.candidates(energies, signs, total[:, 0], slack_range)

    neutral = built(shapes[:, 1:2], sign, total)
    guesses = built(np.concatenate([greedy[:, None], shapes], axis=1), sign, total)
    if not model.x.symmetric:
        bits = np.arange(2**_SIGNED)[:, None] >> np.arange(model.slots) % _SIGNED & 1
        guesses += built(shapes[:, 1:2].repeat(len(bits), axis=1), 1 - 2.0 * bits, total)
    if model.rare_events and len(orders) > 1:
        # With few events their size is known far better than the variance that they add up to.
        ratio = abs(power_sums[:, orders[-1], None] / power_sums[:, orders[-2], None])
        largest = np.fmin(ratio ** (2 / (orders[-1] - orders[-2])), _LARGEST_EVENT)
        alone = largest[..., None] * (np.arange(model.slots) == 0)
        guesses += built(alone, sign, np.maximum(total, largest))
    return guesses, neutral


def relaxed_guess(problems: Problems, near: Candidates, total: np.ndarray) -> Candidates:
    """Fit any fractional numbers of weights on a grid, which is a convex problem, and round them.

    This sees every arrangement at once, signs included. It is linearised about `near`.
    """
    model, order, total = problems.model, problems.white.shape[-1], np.maximum(total, _LEAST_ENERGY)
    sides = [1.0] if model.x.symmetric else [1.0, -1.0]
    grid = np.sqrt(total)[:, None] * np.append(np.outer(sides, _GRID[::-1]), 0)
    found, _ = model.label_series(near.parameters, near.signs, problems.noise_log, False)
    effect = problems.white @ series.product_matrix(found)[:, 1:, 2:]
    effect *= series.of_moments(model.x.standard_cumulants(order))[2:]
    targets = matvec(problems.white, problems.observed - found[:, 1:])
    targets += matvec(effect, model.power_sums(near.parameters, near.signs, order, False)[0])
    columns = effect @ series.powers(grid, order - 2).swapaxes(1, 2)
    masses = np.array(
        [nnls(*each, maxiter=_MOST_ITERATIONS)[0] for each in zip(columns, targets, strict=True)]
    )

    # On each side of zero, each whole weight takes the next unit of count.
    shape = len(total), len(sides), 1, len(_GRID)
    sizes = grid[:, :-1].reshape(shape) ** 2
    counts = masses[:, :-1].reshape(shape) / sizes
    most = min(model.edges[-1], _MOST_ROUNDED)
    ranks = np.arange(most + 1)[:, None]
    taken = np.vecdot(np.clip(ranks - np.cumsum(counts, axis=-1) + counts, 0, counts), sizes)
    energies = np.diff(taken).reshape(len(total), -1)
    ranked = np.argsort(-energies, axis=1, kind="stable")[:, np.minimum(model.edges, most) - 1]
    energies = np.maximum(np.take_along_axis(energies, ranked, 1), _LEAST_ENERGY * total[:, None])
    signs = np.array(sides)[ranked // most]
    slack_range = near.parameters[:, SLACK] + near.parameters[:, SPARE]
    return model.candidates(energies[:, None], signs[:, None], total, slack_range)


def carried_over(model: WeightModel, smaller: WeightModel, candidates: Candidates) -> Candidates:
    """Return candidates of a smaller model in this one, their clouds made into whole weights."""
    energies, signs = smaller.ranked_weights(candidates, model.edges[-1])
    energies = np.add.reduceat(energies, model.edges - model.copies, axis=1) / model.copies
    total = candidates.parameters @ smaller.total
    return _like(model, candidates, energies[:, None], signs[:, None, model.edges - 1], total)


def neighbours(model: WeightModel, candidates: Candidates) -> Candidates:
    """Return the candidates, and those near them that no small step reaches.

    A search never turns dust into a weight, nor does it change a sign.
    """
    energies, total = model.energies(candidates.parameters), candidates.parameters @ model.total
    loose = candidates.parameters[:, model.clouds.start : SLACK].sum(axis=1)
    dusty = loose > np.maximum(_DUSTY * energies[:, -1], _LEAST_ENERGY * total)
    places, found = np.arange(model.slots), candidates
    if dusty.any():  # it becomes one weight, or two, or many
        some, own, loose = candidates.take(dusty), energies[dusty], loose[dusty, None]
        many = loose / (2 * model.slots)
        condensed = np.stack([own, own, np.maximum(own, many)], axis=1)
        condensed[:, :2, -2:] += loose[..., None] * np.array([[0, 1], [0.5, 0.5]])
        new = (places >= model.slots - 2) | (own < many)
        for sign in [1.0] if model.x.symmetric else [1.0, -1.0]:
            found += _like(model, some, condensed, np.where(new, sign, some.signs)[:, None])
    if not model.x.symmetric:  # flip one weight, two neighbours, or all from one on
        first = places[:, None]
        pairs = (places >= first) & (places <= first + 1)
        flips = np.unique(np.vstack([places == first, places >= first, pairs]), axis=0)
        signed = energies[:, np.argmax(flips, axis=1)] > _UNSIGNED_ENERGY * total[:, None]
        rows, kinds = np.nonzero(signed)
        flipped = np.where(flips[kinds], -candidates.signs[rows], candidates.signs[rows])
        found += replace(candidates.take(rows), signs=flipped)
    return found


def denser_rivals(model: WeightModel, best: Candidates, k: int, move: np.ndarray) -> Candidates:
    """Return variants of each fit with a share `move` more of its energy in the tail.

    The tail takes it as dust, as one weight, or as several; or the last head weight splits in
    two or three; or all the smaller weights become equal.
    """
    energies, total = model.energies(best.parameters), (best.parameters @ model.total)[:, None]
    head, moved = model.head_slots(k), move[:, None] * total
    rivals = energies[:, None].repeat(6, axis=1)
    dust, one, several, halves, thirds, equal = rivals.swapaxes(0, 1)
    rivals[:, :3, :head] *= 1 - move[:, None, None]
    dust[:, head:] = np.minimum(energies[:, head:], _SHRUNK * moved)
    one[:, head] += moved[:, 0]
    one[:, head + 1 :] *= _SHRUNK
    several[:, head:] = energies[:, head:].mean(1, keepdims=True) + moved / (model.slots - head)
    for split, stop in (halves, head + 1), (thirds, head + 2):
        split[:, head - 1 : stop] = energies[:, head - 1 : stop].mean(axis=1, keepdims=True)
    kept = (1 - 2 * _SHRUNK) * energies
    equal[:] = np.maximum(kept, (total - kept[:, :1]) / model.edges[-1])
    return _like(model, best, rivals, best.signs[:, None])


def sparser_rivals(model: WeightModel, best: Candidates, k: int) -> Candidates:
    """Return variants of each fit whose head is more even, or whose tail is one weight."""
    energies, head = model.energies(best.parameters), model.head_slots(k)
    tail = best.parameters @ (model.total - model.head(k))
    rivals = energies[:, None].repeat(2, axis=1)
    even, one = rivals.swapaxes(0, 1)
    even[:, :head] += tail[:, None] / 2 / k
    even[:, head:] *= 2 * _SHRUNK
    one[:, head:] *= _SHRUNK
    one[:, head] = np.minimum(tail, energies[:, head - 1])
    return _like(model, best, rivals, best.signs[:, None])


def dusty_rivals(model: WeightModel, best: Candidates) -> Candidates:
    """Return each fit with its small weights made dust, which may as well be noise."""
    energies = model.energies(best.parameters)
    small = energies < _SHRUNK * (best.parameters @ model.gaussian)[:, None]
    return _like(model, best, (energies * ~small)[:, None], best.signs[:, None])


def levelled_rivals(model: WeightModel, best: Candidates, slots: int) -> Candidates:
    """Return variants of each fit for each of the first slots: to lower it, and to raise it.

    A weight is least where those after it equal it, and greatest where those before it do. Equal
    weights have the sign of the largest. The owners count the fits' slots' ends, in that order.
    """
    energies, places = model.energies(best.parameters), np.arange(model.slots)
    slot = np.arange(slots)[:, None]
    level = np.stack([(places >= slot) & (places <= slot + 2), places <= slot], axis=1)
    level = level.reshape(-1, model.slots)
    signs = np.where(level, best.signs[:, level.argmax(axis=1), None], best.signs[:, None])
    rivals = _like(model, best, _levelled(energies, level), signs).renumbered()
    if model.x.symmetric or not slots:
        return rivals
    # Weights of one sign can also meet across one of the other: (a, −b, c) becomes (d, d, −b).
    same = best.signs[:, None] == np.array([[1], [1], [-1], [-1]])
    level = same & (same.cumsum(axis=-1) <= np.array([[2], [3], [2], [3]]))
    across = _like(model, best, _levelled(energies, level), best.signs[:, None])
    rows, end = np.divmod(np.arange(len(across) * 2 * slots), 2 * slots)
    return rivals + across.take(rows).owned_by(across.owner[rows] * 2 * slots + end)


def _levelled(energies: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return a variant for each mask, whose marked weights are equal and keep Σ w⁴."""
    squares = np.vecdot(energies[:, None] ** 2, level) / np.maximum(level.sum(axis=-1), 1)
    return np.where(level, np.sqrt(squares)[..., None], energies[:, None])


def two_levels(model: WeightModel, best: Candidates) -> Candidates:
    """Return every vector of a equal weights and b smaller equal ones that has a fit's p2 and p4.

    The ends of an interval tend to have few distinct weights, and each way of counting them off is
    a local optimum of its own.
    """
    p2, _, p4 = model.power_sums(best.parameters, best.signs, 4, False)[0].T[..., None]
    upper, lower = np.triu_indices(model.slots, 1)
    a, n = model.edges[upper], model.edges[lower]
    spread = np.sqrt(np.maximum(p4 / n - (p2 / n) ** 2, 0))
    high, low = p2 / n + spread * np.sqrt((n - a) / a), p2 / n - spread * np.sqrt(a / (n - a))
    rows, kinds = np.nonzero((low > 0) & (spread > 0))
    slots, levels = np.arange(model.slots), np.s_[rows, kinds, None]
    small = low[levels] * (slots <= lower[kinds, None])
    energies = np.where(slots <= upper[kinds, None], high[levels], small)
    return _like(model, best.take(rows), energies[:, None], best.signs[rows, None])


def _like(
    model: WeightModel,
    candidates: Candidates,
    energies: np.ndarray,
    signs: np.ndarray,
    total: np.ndarray | None = None,
) -> Candidates:
    """Build variants that have the total energy, the noise and the owner of each candidate."""
    total = candidates.parameters @ model.total if total is None else total
    variants = model.candidates(energies, signs, total, candidates.parameters[:, SPARE])
    variants.parameters[:, SLACK:] = candidates.parameters[variants.owner, SLACK:]
    return variants.owned_by(candidates.owner[variants.owner])
