"""Where the searches start. They are local, so they start from several unlike places."""

import numpy as np
from scipy.optimize import nnls

from jaxsparse.kernels.greedy import greedy_magnitudes
from jaxsparse.sparsity import series
from jaxsparse.sparsity.model import DUST, SLACK, SPARE, Candidates, Model
from jaxsparse.sparsity.sample import Sample

_DECAYS = np.array([0.1, 0.5, 0.9])  # of the energies, from one weight to the next
_GRID = np.linspace(0, 1, 41)[1:]


def first_guesses(model: Model, sample: Sample, order: int, slack_range: float) -> Candidates:
    """Return the greedy top-k magnitudes, and decaying weights that match one more cumulant."""
    x = model.x.standard_cumulants(order)
    power_sums = sample.power_sums(model.x, model.noise, order)
    total = max(power_sums[2], 1e-3)
    orders = [n for n in range(4, order + 1, 2) if x[n]] or [2]

    greedy = np.zeros(model.slots)
    peeled = tuple(orders[: model.slots][::-1])
    greedy[: len(peeled)] = np.asarray(greedy_magnitudes(power_sums, peeled)) ** 2
    shapes, half = _DECAYS[:, None] ** np.arange(model.slots), orders[0] / 2
    wanted = max(power_sums[orders[0]], (0.02 * total) ** half)
    shapes *= (wanted / (shapes**half @ model.copies))[:, None] ** (1 / half)
    energies = np.vstack([np.clip(greedy, 1e-3 * total, total), shapes])
    signs = np.full(energies.shape, -1.0 if power_sums[3] < 0 else 1.0)
    if not model.x.symmetric:  # every pattern of the first three signs
        patterns = 1 - 2.0 * (np.arange(8)[:, None] >> np.arange(model.slots) % 3 & 1)
        energies = np.vstack([energies, shapes[[1]].repeat(8, 0)])
        signs = np.vstack([signs, patterns])
    guesses = model.candidates(energies, signs, total, slack_range)
    if model.rare_events and len(orders) > 1:
        # With few events their size is known far better than the variance that they add up to.
        ratio = abs(power_sums[orders[-1]] / power_sums[orders[-2]])
        largest = min(ratio ** (2 / (orders[-1] - orders[-2])), 4)
        alone = largest * (np.arange(model.slots) == 0)[None]
        guesses += model.candidates(alone, signs[:1], max(total, largest), slack_range)
    return guesses


def relaxed_guess(
    model: Model, sample: Sample, near: Candidates, white: np.ndarray, slack_range: float
) -> Candidates:
    """Fit any fractional numbers of weights on a grid, which is a convex problem, and round them.

    This sees every arrangement at once, signs included. It is linearised about `near`.
    """
    order = len(white)
    orders, factorials = np.arange(2, order + 1), series.FACTORIALS[: order + 1]
    total = max(1 - model.noise_variance, 1e-3)
    grid = np.sqrt(total) * (_GRID if model.x.symmetric else np.concatenate([_GRID, -_GRID]))
    moments, _ = model.moments(near, order)
    effect = (white * factorials[1:]) @ series.product_matrix(moments[0])[1:, 2:]
    effect *= model.x.standard_cumulants(order)[2:] / factorials[2:]
    target = white @ (sample.moments[: order + 1] - moments[0] * factorials)[1:]
    target += effect @ model.power_sums(near, order)[0][0]
    columns = effect @ np.append(grid, 0) ** (orders[:, None] - 2)
    masses = nnls(columns, target, maxiter=2000)[0][:-1]

    weights = np.zeros(0)
    for side in (grid > 0, grid < 0):  # each whole weight takes the next unit of count
        values, energies = grid[side][::-1], masses[side][::-1]
        counts = np.cumsum(np.append(0, energies / values**2))
        taken = np.interp(np.arange(model.edges[-1] + 1), counts, np.cumsum(np.append(0, energies)))
        weights = np.append(weights, np.sqrt(np.abs(np.diff(taken))) * np.sign(values.sum()))
    weights = weights[np.argsort(-abs(weights))][model.edges - 1][None]
    signs = np.where(weights < 0, -1.0, 1.0)
    return model.candidates(np.maximum(weights**2, 1e-3 * total), signs, total, slack_range)


def neighbours(model: Model, one: Candidates) -> Candidates:
    """Return the candidate, and those near it that no small step reaches.

    A weight at zero has the same slope as dust, so a search never turns dust into a weight; nor
    does it change a sign.
    """
    parameters, places = one.parameters[0], np.arange(model.slots)
    energies, loose = model.energies(parameters), parameters[model.clouds.start : SLACK].sum()
    total, found = model.total @ parameters, one
    if loose > max(4 * energies[-1], 1e-3 * total):
        condensed = np.tile(energies, (3, 1))
        condensed[:2, -2:] += loose * np.array([[0, 1], [0.5, 0.5]])
        condensed[2] = np.maximum(energies, loose / (2 * model.slots))
        if model.x.symmetric:
            found += _like(model, one, condensed)
        else:
            new = (places >= model.slots - 2) | (energies < loose / (2 * model.slots))
            for sign in (1, -1):
                found += _like(model, one._replace(signs=np.where(new, sign, one.signs)), condensed)
    if not model.x.symmetric:
        first = places[energies > 1e-4 * total, None]
        pairs = (places >= first) & (places <= first + 1)
        flips = np.unique(np.vstack([places == first, places >= first, pairs]), axis=0)
        signs = np.where(flips, -one.signs, one.signs)
        found += Candidates(one.parameters.repeat(len(flips), 0), signs)
    return found


def denser_rivals(model: Model, best: Candidates, k: int, move: float) -> Candidates:
    """Return variants of the fit with a share `move` more of its energy in the tail.

    The tail takes it as dust, as one weight, or as several; or the last head weight splits in
    two or three; or all the smaller weights become equal.
    """
    energies, total = model.energies(best.parameters[0]), model.total @ best.parameters[0]
    head = model.head_slots(k)
    rivals = np.tile(energies, (6, 1))
    rivals[:3, :head] *= 1 - move
    rivals[0, head:] = np.minimum(energies[head:], 0.1 * move * total)
    rivals[1, head] += move * total
    rivals[1, head + 1 :] *= 0.1
    rivals[2, head:] = energies[head:].mean() + move * total / (model.slots - head)
    rivals[3, head - 1 : head + 1] = energies[head - 1 : head + 1].mean()
    rivals[5, head - 1 : head + 2] = energies[head - 1 : head + 2].mean()
    rivals[4] = np.maximum(0.8 * energies, (total - 0.8 * energies[0]) / model.edges[-1])
    return _like(model, best, rivals)


def sparser_rivals(model: Model, best: Candidates, k: int) -> Candidates:
    """Return variants of the fit whose head is more even, or whose tail is one weight."""
    energies, total = model.energies(best.parameters[0]), model.total @ best.parameters[0]
    head = model.head_slots(k)
    tail = total - model.head(k) @ best.parameters[0]
    rivals = np.tile(energies, (2, 1))
    rivals[0, :head] += tail / 2 / k
    rivals[0, head:] *= 0.2
    rivals[1, head:] *= 0.1
    rivals[1, head] = min(tail, energies[head - 1])
    return _like(model, best, rivals)


def two_levels(model: Model, best: Candidates) -> Candidates:
    """Return every vector of a equal weights and b smaller equal ones that has the fit's p2 and p4.

    The ends of an interval tend to have few distinct weights, and each way of counting them off is
    a local optimum of its own.
    """
    p2, _, p4 = model.power_sums(best, 4)[0][0]
    upper, lower = np.triu_indices(model.slots, 1)
    a, n = model.edges[upper], model.edges[lower]
    spread = np.sqrt(np.maximum(p4 / n - (p2 / n) ** 2, 0))
    high, low = p2 / n + spread * np.sqrt((n - a) / a), p2 / n - spread * np.sqrt(a / (n - a))
    slots = np.arange(model.slots)
    energies = np.where(
        slots <= upper[:, None], high[:, None], low[:, None] * (slots <= lower[:, None])
    )
    return _like(model, best, energies[(low > 0) & (spread > 0)])


def _like(model: Model, best: Candidates, energies: np.ndarray) -> Candidates:
    """Build candidates that have the total energy, the signs and the noise of `best`."""
    parameters = best.parameters[0]
    signs = best.signs.repeat(len(energies), 0)
    rivals = model.candidates(energies, signs, model.total @ parameters, parameters[SPARE])
    rivals.parameters[:, DUST + 1 :] = parameters[SLACK:]
    return rivals
