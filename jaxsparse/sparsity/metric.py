"""How far a candidate's moments may lie from the sample's: the covariance, and its whitening.

The covariance comes from a reference candidate and not from the sample, whose high moments are
nearly always too small. The groups can only enlarge it.
"""

import functools

import numpy as np
from scipy.special import chdtri

from jaxsparse.kernels.power_sums import ROUNDING_BIAS
from jaxsparse.laws import laplace, normal
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import series
from jaxsparse.sparsity.model import LOCATION, Candidates, Model, kurtosis
from jaxsparse.sparsity.sample import Sample
from jaxsparse.sparsity.series import FACTORIALS

MOST_ORDERS = 16
FEWEST_ORDERS = 4
_LABELS_PER_ORDER = 4.0  # an order is used once this many labels, in effect, carry its moment
_LABELS_PER_RECORDED_ORDER = 50.0
_MEMORY_LAGS = 8


def highest_order(model: Model, sample: Sample) -> int:
    """Return the highest order that the sums hold and for which the laws give a covariance."""
    return min(sample.order, MOST_ORDERS, model.x.max_order // 2, model.noise.max_order // 2)


def usable_order(model: Model, sample: Sample, reference: Candidates) -> int:
    """Return the highest order whose sample moment is not ruled by labels too rare to be seen."""
    top = highest_order(model, sample)
    signal = _signal(model, sample, reference, 2 * top)
    moments = series.times(signal, model.noise_series(2 * top)) * FACTORIALS[: 2 * top + 1]
    order = _carried_order(moments, sample.count / _LABELS_PER_ORDER, top)
    if isinstance(model.noise, Recorded):
        recorded = model.noise.standard_moments(2 * top)
        order = _carried_order(recorded, model.noise.count / _LABELS_PER_RECORDED_ORDER, order)
    return order


def whitener(
    model: Model, sample: Sample, reference: Candidates, order: int, blur: float
) -> np.ndarray:
    """Return W such that W·(moments 1 to `order` − their expectation) has unit covariance.

    It assumes independent labels. `blur` is the least Gaussian sd to assume in each label.
    """
    # Nearly discrete labels pin some polynomials to zero, where one label in a thousand would then
    # count for everything. So both sides get a little Gaussian noise, analytically.
    blurring = series.gaussian(max(blur**2 - model.own_blur**2, 0), 2 * order)
    signal = series.times(_signal(model, sample, reference, 2 * order), blurring)
    # Moments are taken about the sample's mean, which is not quite the reference's.
    offset = reference.parameters[0, LOCATION] - 1
    signal = series.times(signal, offset ** np.arange(2 * order + 1) / FACTORIALS[: 2 * order + 1])
    moments = series.times(signal, model.noise_series(2 * order)) * FACTORIALS[: 2 * order + 1]
    covariance = series.covariance(moments, order) / sample.count
    covariance += _rounding(model, sample, reference, moments, order)
    if isinstance(model.noise, Recorded):
        through_signal = series.moment_map(signal[: order + 1])[1:, 1:]
        errors = through_signal @ _recording_errors(model.noise, model.noise_variance, order)
        covariance += errors @ errors.T
    return np.linalg.solve(_root(covariance), series.moment_map(blurring[: order + 1])[1:, 1:])


def with_dependence(white: np.ndarray, sample: Sample, symmetric: bool) -> np.ndarray:
    """Widen a whitener wherever the groups vary more than independent labels would."""
    deviations = sample.deviations(len(white)) @ white.T
    if len(deviations) < 4:
        return white
    widened = np.empty_like(white)
    # Under symmetry odd and even orders are uncorrelated, and two small blocks are less noisy.
    for block in (np.s_[0::2], np.s_[1::2]) if symmetric else (np.s_[:],):
        directions, variances = _long_run_variances(deviations[:, block])
        widened[block] = directions.T @ white[block] / np.sqrt(variances)[:, None]
    return widened / np.sqrt(_memory(deviations[:, 0]))


def _memory(means: np.ndarray) -> float:
    """Return Σρ² over lags, if the groups' means are correlated; else 1.

    A filter that rings for longer than a group makes the even orders wander too slowly for the
    groups to show it. For nearly Gaussian labels, this is the factor by which they do.
    """
    lags = min(_MEMORY_LAGS, len(means) // 4)
    products = np.correlate(means, means, "full")[len(means) - 1 :][: lags + 1]
    squares = np.sum((products[1:] / (products[0] + 1e-300)) ** 2)
    if len(means) * squares <= chdtri(lags, 0.03):
        return 1.0
    return 1 + 2 * (squares - lags / len(means))


def _signal(model: Model, sample: Sample, reference: Candidates, order: int) -> np.ndarray:
    """Return the reference's series; where x comes in events, mixed with other sizes of weight.

    By its own covariance, a reference with few weights rules out every event of another size, and
    every candidate whose events can coincide. A wrong one would then never be left.
    """
    own = model.signal_series(reference, order)
    if model.rare_events:
        share = 0.2
    elif kurtosis(model.x) > 2.5 and not model.x.continuous:
        share = min(0.2, 30 / sample.count)
    else:
        return own
    return (1 - share) * own + share * _assorted(model, order)


@functools.lru_cache(maxsize=8)
def _assorted(model: Model, order: int) -> np.ndarray:
    """Return the mean series of one weight and of halving ones, with either sign."""
    total, places = max(1 - model.noise_variance, 0), np.arange(model.slots)
    energies = total * np.array([places == 0, 0.5 ** (places + 1)]).repeat(2, axis=0)
    batch = model.candidates(energies, np.ones_like(energies) * [[1], [-1], [1], [-1]], total, 0)
    return np.mean([model.signal_series(batch.pick(i), order) for i in range(4)], axis=0)


def _long_run_variances(deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the groups' principal directions, and a variance of at least 1 along each."""
    groups, size = deviations.shape
    variances, directions = np.linalg.eigh(deviations.T @ deviations / (groups - 1))
    scores = deviations @ directions
    # Groups shorter than the stream's memory are correlated with their neighbours.
    lag = (scores[1:] * scores[:-1]).sum(axis=0) / ((scores**2).sum(axis=0) + 1e-300)
    lag = np.where(lag > 2 / np.sqrt(groups), np.minimum(lag + 2 / groups, 0.9), 0)
    variances = variances * (1 + lag) / (1 - lag)
    # A variance beyond what chance gives is estimated from few groups, and so needs a margin.
    chance = (1 + np.sqrt(size / groups)) ** 2
    margin = 1 + (3 + 2 * np.sum(variances > chance)) / groups
    return directions, np.maximum(variances * np.where(variances > chance, margin, 1), 1)


def _carried_order(moments: np.ndarray, labels: float, top: int) -> int:
    """The l-th moment rests on a share m_l² / m_2l of the labels."""
    for order in range(FEWEST_ORDERS + 2, top + 1, 2):
        if labels * moments[order] ** 2 < moments[2 * order]:
            return order - 2
    return top


def _rounding(
    model: Model, sample: Sample, reference: Candidates, moments: np.ndarray, order: int
) -> np.ndarray:
    """Return the covariance of errors that more labels do not average away."""
    orders = np.arange(1, order + 1)
    sizes = np.sqrt(moments[orders - orders % 2] * moments[orders + orders % 2])  # about E|y|^l
    largest = model.energies(reference.parameters[0])[0]
    cumulants = abs(model.x.standard_cumulants(order)[1:]) * largest ** (orders / 2)
    # The kernel's bound is for labels that repeat. The errors of varied ones mostly cancel.
    varied = model.own_blur >= 0.1 and max(sample.grid_step, sample.precision) < 1e-4
    bias = ROUNDING_BIAS / (10 if varied else 1) + (sample.precision * orders) ** 2 / 24
    floor = np.diag((bias * sizes) ** 2 + (1e-14 * cumulants) ** 2)
    # Rounding to a grid adds a uniform error. Its variance widens the range of the noise, and its
    # fourth cumulant, −step⁴/120, is allowed for here.
    step = sample.grid_step * model.smooth
    fourth = (
        series.moment_map(moments[: order + 1] / FACTORIALS[: order + 1])[1:, 4] * step**4 / 120
    )
    return floor + np.outer(fourth, fourth)


def _recording_errors(noise: Recorded, variance: float, order: int) -> np.ndarray:
    """Return a square root of the covariance of a recording's moments."""
    recording = Sample.of(noise.state)
    # A recording's tails are usually lighter than its law's, and a short one's far lighter.
    covariance = series.covariance(recording.moments, order)
    for law, share in (normal(1), 1 / 4), (laplace(1), min(300 / recording.count, 1)):
        covariance += share * series.covariance(law.standard_moments(2 * order), order)
    white = with_dependence(np.linalg.inv(_root(covariance / recording.count)), recording, False)
    return np.linalg.inv(white) * np.sqrt(variance) ** np.arange(1, order + 1)[:, None]


def _root(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal()))
