"""The covariance of the sample's moments for independent labels, and the matrix that whitens it.

It comes from a reference candidate and not from the sample, whose high moments are nearly always
too small. Functions here take one reference for each channel given.
"""

import numpy as np

from jaxsparse.laws import Law, laplace, normal
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import dependence, series
from jaxsparse.sparsity.model import LOCATION, Candidates, WeightModel, kurtosis
from jaxsparse.sparsity.sample import Channels, samples_of

FEWEST_ORDERS = 4
USUAL_ORDER = 16  # what `accumulate` keeps by default; up to it, float64 can factor the covariance
# Moment l rests on a share m_l² / m_2l of the labels. With this many labels in effect it is about
# normal, as the guards need.
_LABELS_TO_TRUST = 4.0
# The fit goes further. Labels too rare to have been seen leave a moment short by less than its
# standard error, and one that was seen shows in its group, which widens that direction.
_LABELS_TO_USE = 0.01
# But not for a skewed x with few values. Its weights' signs can be chosen to fit the rarest
# labels, and the interval for eight equal weights then missed one time in six.
_LABELS_TO_USE_IF_SIGNED = 2.0
# Nor for a short stream, whose few extreme labels would be overfitted: not at all below the first
# count, and not past the usual order below the second.
_SOME_LABELS, _MANY_LABELS = 1000, 10_000
_LABELS_PER_RECORDED_ORDER = 50.0  # a recording has no law to vouch for its tails
_RIDGE = 100  # roundings of each variance, so that rounding cannot pass for information
_TABULATED_ERROR = 1e-10  # of moments that were integrated numerically
# Of a cumulant, left in the moment that is computed from it. With this much the misfit is smooth to
# well within the tolerance of the searches, which would otherwise stall and report no width.
_CANCELLATION = 1e-13
_OFFSET = 0.2  # in sds: about the most by which a candidate's mean differs from the sample's
# The share of other sizes of weight in the reference's law: see `_signal`.
_ASSORTED_SHARE, _ASSORTED_LABELS, _LUMPY_KURTOSIS = 0.2, 30, 2.5
# A recording's tails are usually lighter than its law's, and a short one's far lighter. So its
# covariance gets a share of a Gaussian's, and so many labels' worth of a Laplace law's.
_RECORDED_GAUSSIAN_SHARE, _RECORDED_LAPLACE_LABELS = 0.25, 300


def highest_order(x: Law, noise: Law, order: int) -> int:
    """Return the highest order that sums of this order hold, and for which the laws give errors."""
    return min(order, x.max_order // 2, noise.max_order // 2)


def usable_orders(
    model: WeightModel, channels: Channels, reference: Candidates, top: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the highest order that the fit uses, and the highest whose error is about normal."""
    signal = _signal(model, channels, reference, 2 * top, np.float64)
    moments = series.to_moments(series.times(signal, channels.noise_series(2 * top)))
    if isinstance(noise := channels.noise, Recorded):
        recorded = noise.standard_moments(2 * top)[None]
        top = _carried_order(recorded, np.array([noise.count / _LABELS_PER_RECORDED_ORDER]), top)[0]
    signed = model.x.atoms is not None and not model.x.symmetric
    fewest = _LABELS_TO_USE_IF_SIGNED if signed else _LABELS_TO_USE
    trusted = _carried_order(moments, channels.count / _LABELS_TO_TRUST, top)
    used = _carried_order(moments, channels.count / fewest, top)
    used = np.where(channels.count < _MANY_LABELS, np.minimum(used, USUAL_ORDER), used)
    short = channels.count < _SOME_LABELS
    trusted = np.where(short, np.minimum(trusted, USUAL_ORDER), trusted)
    return np.where(short, trusted, np.maximum(used, trusted)), trusted


def whitener(
    model: WeightModel,
    channels: Channels,
    reference: Candidates,
    orders: np.ndarray,
    blur: np.ndarray,
    top: int,
) -> np.ndarray:
    """Return W such that W·(moments 1 to `top` − their expectation) has unit covariance.

    W is lower triangular, and its rows past each channel's order are zero. `blur` is the least
    Gaussian sd to assume in each label.
    """
    # The covariance of 32 powers has a condition number of 1e17. Where NumPy's long double is no
    # wider than float64, the ridge is larger, and the last orders add little.
    real: type[np.floating] = np.longdouble if top > USUAL_ORDER else np.float64
    # Nearly discrete labels pin some polynomials to zero, where one label in a thousand would then
    # count for everything. So both sides get a little Gaussian noise, analytically.
    added = np.maximum(blur**2 - channels.gaussian_variance, 0).astype(real)
    blurring = series.gaussian(added, 2 * top)
    signal = series.times(_signal(model, channels, reference, 2 * top, real), blurring)
    # Moments are taken about the sample's mean, which is not quite the reference's.
    offset = (reference.parameters[:, LOCATION] - 1).astype(real)
    signal = series.times(signal, series.of_moments(series.powers(offset, 2 * top)))
    moments = series.to_moments(series.times(signal, channels.noise_series(2 * top, real)))
    covariance = series.covariance(moments, top) / channels.count[:, None, None]
    covariance += _rounding(model, channels, reference, moments.astype(float), top)
    if isinstance(noise := channels.noise, Recorded):
        sizes = series.powers(np.sqrt(channels.noise_variance), top)[:, 1:, None]
        through_signal = series.moment_map(signal[:, : top + 1])[:, 1:, 1:]
        errors = through_signal @ (sizes * _recording_errors(noise, top))
        covariance += errors @ errors.swapaxes(1, 2)
    white = _whitened(covariance, series.moment_map(blurring[:, : top + 1])[:, 1:, 1:])
    return white * (np.arange(top) < orders[:, None])[..., None]


def _signal(
    model: WeightModel,
    channels: Channels,
    reference: Candidates,
    order: int,
    real: type[np.floating],
) -> np.ndarray:
    """Return the reference's series; where x comes in events, mixed with other sizes of weight.

    By its own covariance, a reference with few weights rules out every event of another size, and
    every candidate whose events can coincide. A wrong one would then never be left.
    """
    own = model.signal_series(reference, order, real)
    if model.rare_events:
        share = np.full(len(own), _ASSORTED_SHARE)
    elif kurtosis(model.x) > _LUMPY_KURTOSIS and not model.x.continuous:
        share = np.minimum(_ASSORTED_SHARE, _ASSORTED_LABELS / channels.count)
    else:
        return own
    places = np.arange(model.slots)  # one weight, and halving ones, with either sign
    energies = np.array([places == 0, 0.5 ** (places + 1)]).repeat(2, axis=0)[None]
    kinds = model.candidates(energies, np.array([[1.0], [-1], [1], [-1]]), np.ones(1), np.zeros(1))
    sizes = series.powers(np.sqrt(channels.signal_variance).astype(real), order)
    return own + share[:, None] * (model.signal_series(kinds, order, real).mean(0) * sizes - own)


def _carried_order(moments: np.ndarray, labels: np.ndarray, top: int) -> np.ndarray:
    """Return the order below the first even one that less than one of so many labels carries."""
    orders = np.arange(FEWEST_ORDERS + 2, top + 1, 2)
    short = labels[:, None] * moments[:, orders] ** 2 < moments[:, 2 * orders]
    return np.min(np.where(short, orders - 2, top), axis=1, initial=top)


def _rounding(
    model: WeightModel, channels: Channels, reference: Candidates, moments: np.ndarray, top: int
) -> np.ndarray:
    """Return the covariance of errors that more labels do not average away."""
    orders = np.arange(1, top + 1)
    below, above = moments[:, orders - orders % 2], moments[:, orders + orders % 2]
    sizes = model.copies @ series.powers(np.sqrt(model.energies(reference.parameters)), top)
    cumulants = abs(model.x.standard_cumulants(top)) * sizes
    # An offset of the mean carries each order's error into the next, whose own cumulant may be 0.
    cumulants = np.maximum(cumulants[:, 1:], _OFFSET * orders * cumulants[:, :-1])
    bias = channels.bias[:, None] * np.maximum(orders / USUAL_ORDER, 1)
    bias += (channels.precision[:, None] * orders) ** 2 / 24  # of the labels' own dtype
    bias += _TABULATED_ERROR * (not (model.x.exact and channels.noise.exact))
    floor = bias**2 * below * above + (_CANCELLATION * cumulants) ** 2  # below·above ≈ (E|y|^l)²
    # Rounding to a grid adds a uniform error. Its variance widens the range of the noise, and its
    # fourth cumulant, −step⁴/120, is allowed for here.
    fourth = series.moment_map(series.of_moments(moments[:, : top + 1]))[:, 1:, 4]
    fourth = fourth * channels.rounding_step(model.x)[:, None] ** 4 / 120
    return floor[..., None] * np.eye(top) + fourth[..., None] * fourth[:, None]


def _recording_errors(noise: Recorded, top: int) -> np.ndarray:
    """Return a square root of the covariance of a recording's standard moments."""
    recording = next(samples_of(noise.sums)).without_empty_groups()
    covariance = series.covariance(recording.moments, top)
    for law, share in (
        (normal(1), _RECORDED_GAUSSIAN_SHARE),
        (laplace(1), min(_RECORDED_LAPLACE_LABELS / noise.count, 1)),
    ):
        covariance += share * series.covariance(law.standard_moments(2 * top), top)
    white = _whitened(covariance / noise.count, np.eye(top)[None])
    return np.linalg.inv(dependence.widened(white, recording, np.array([top]), False)[0])


def _whitened(covariance: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return L⁻¹·matrix, where L is the covariance's Cholesky factor.

    LAPACK has no long double, and fails a whole batch for one pivot. Here an order whose pivot is
    lost to rounding gets no weight, nor do those after it.
    """
    size = covariance.shape[-1]
    rows = np.concatenate([covariance, np.broadcast_to(matrix, covariance.shape)], axis=-1)
    ridge = _RIDGE * np.finfo(rows.dtype).eps * np.einsum("bii->bi", covariance)
    sound = np.ones(len(rows), bool)
    for j in range(size):
        row = rows[:, j, j : size + j + 1]
        row -= (rows[:, None, :j, j] @ rows[:, :j, j : size + j + 1])[:, 0]
        pivot = row[:, 0] + ridge[:, j]
        sound &= pivot > ridge[:, j] / 2
        row /= np.sqrt(np.where(sound, pivot, np.inf))[:, None]
    return rows[..., size:].astype(float)
