"""Each channel's best-fitting candidate, by the iterated generalised method of moments."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from jaxsparse.sparsity import covariance, dependence, starts
from jaxsparse.sparsity.model import Candidates, WeightModel
from jaxsparse.sparsity.objective import Problems
from jaxsparse.sparsity.records import Records, least_of_each
from jaxsparse.sparsity.sample import Channels
from jaxsparse.sparsity.search import Found, minimise

# Detail in the labels' law that is finer than one of these, in sds, is not relied on.
BLURS = (0.15, 0.3, 0.5)
_FINE_MODEL_LABELS = 10**7  # from here on, or above the usual order, the fine model is fitted
_COARSE_WEIGHTS = 4  # so few may give the labels a true edge, or a lattice
_POOR_FIT = 0.1  # the p-value below which a coarser blur is tried
_GOOD_FIT = 2 / 3  # the misfit for each degree of freedom at which that blur is taken
_WIDER_BLUR = 1.25  # a blur is worth trying if it is this many times the labels' own noise

# The first stage takes few orders, blurred, as if from few labels. That misfit is smooth, and its
# covariance needs no good reference.
_ROUGH_ORDER, _ROUGH_BLUR, _ROUGH_LABELS = 8, 0.45, 90_000
_OPTIMA = 4  # local optima kept for each channel
_SIGN_ROUNDS, _COVARIANCE_ROUNDS = 3, 4  # at most
_REAL_GAIN, _REAL_SHARE = 1.0, 0.1  # a round that changes the misfit by less is the last
_CLOSE_FACTOR, _CLOSE_MISFIT = 3, 10  # an optimum within 3 · best + 10 may yet become the best


class Effort(NamedTuple):
    steps: int
    tolerance: float  # in misfit


_ROUGH, _SEARCH, POLISH = Effort(5, 0.5), Effort(12, 0.1), Effort(15, 0.03)


@dataclass(frozen=True, eq=False)
class Weighting(Records):
    """How each channel's moments are weighed, whichever candidate gives their covariance."""

    model: WeightModel
    channels: Channels
    slack_range: np.ndarray  # how far the noise variance may exceed its least value
    blur: np.ndarray
    orders: np.ndarray
    trusted_orders: np.ndarray
    top: int

    @classmethod
    def of(
        cls,
        model: WeightModel,
        channels: Channels,
        slack_range: np.ndarray,
        blur: np.ndarray,
        reference: Candidates,
        top: int,
    ) -> "Weighting":
        """Use the orders up to `top` that the labels carry, if `reference` is the truth."""
        top = covariance.highest_order(model.x, channels.noise, top)
        orders, trusted = covariance.usable_orders(model, channels, reference, top)
        return cls(model, channels, slack_range, blur, orders, trusted, top)

    def independent_at(self, reference: Candidates) -> np.ndarray:
        """Return the whiteners that hold if these are the truths, and labels are independent."""
        return covariance.whitener(
            self.model, self.channels, reference, self.orders, self.blur, self.top
        )

    def whitener_at(self, reference: Candidates) -> np.ndarray:
        symmetric = self.model.x.symmetric and self.channels.noise.symmetric
        white = self.independent_at(reference)
        return dependence.widened(white, self.channels, self.orders, symmetric)

    def problems(self, white: np.ndarray, orthogonal_to: np.ndarray | None = None) -> Problems:
        return Problems.of(self.model, self.channels, white, self.slack_range, orthogonal_to)


@dataclass(frozen=True, eq=False)
class MomentFit(Records):
    """Each channel's local optima, best first, and the whitener that ranks them."""

    weighting: Weighting
    white: np.ndarray
    parameters: np.ndarray  # (channels, optima, parameters)
    signs: np.ndarray
    misfits: np.ndarray

    def __len__(self) -> int:
        return len(self.white)

    @property
    def model(self) -> WeightModel:
        return self.weighting.model

    @property
    def channels(self) -> Channels:
        return self.weighting.channels

    @property
    def best(self) -> Candidates:
        return Candidates(self.parameters[:, 0], self.signs[:, 0], np.arange(len(self)))

    @property
    def misfit(self) -> np.ndarray:
        return self.misfits[:, 0]

    @property
    def freedom(self) -> np.ndarray:
        """The degrees of freedom of the misfit, at most: the mean and variance always fit."""
        return self.weighting.orders - 2

    @property
    def unit(self) -> np.ndarray:
        """The size, in the user's units, of a weight of energy 1."""
        return self.channels.sd / self.model.x.sd

    @property
    def fine_variance(self) -> np.ndarray:
        """What the best candidate gives to noise and to small weights, which blur the labels."""
        return 1 - self.best.parameters @ self.model.head(_COARSE_WEIGHTS)

    def optima(self, chosen: np.ndarray) -> Candidates:
        """Return the optima that a mask of the shape of `misfits` picks, each once."""
        chosen = chosen & (np.diff(self.misfits, prepend=-1) > 0)
        return Candidates(self.parameters[chosen], self.signs[chosen], np.nonzero(chosen)[0])

    def problems(self) -> Problems:
        return self.weighting.problems(self.white)


def needs_fine_model(count: np.ndarray, top: int | np.ndarray) -> np.ndarray:
    return (count >= _FINE_MODEL_LABELS) | (top > covariance.USUAL_ORDER)


def fit_moments(
    model: WeightModel, channels: Channels, slack_range: np.ndarray, blur: float = BLURS[0]
) -> MomentFit:
    """Fit the model to each channel, with noise variance up to `slack_range` above the least."""
    blurs, top = np.ones(len(channels)), min(channels.order, _ROUGH_ORDER)
    top = covariance.highest_order(model.x, channels.noise, top)
    guesses, neutral = starts.first_guesses(model, channels, top, slack_range)
    rough = Weighting.of(model, channels, slack_range, _ROUGH_BLUR * blurs, neutral, top)
    rough = replace(rough, orders=rough.trusted_orders)
    discount = np.sqrt(np.minimum(_ROUGH_LABELS / channels.count, 1))[:, None, None]
    found = minimise(rough.problems(rough.independent_at(neutral) * discount), guesses, *_ROUGH)
    best = found.candidates.take(least_of_each(found.misfit, guesses.owner)[:, 0])
    weighting = Weighting.of(model, channels, slack_range, blur * blurs, best, channels.order)
    return _refined(weighting, weighting.whitener_at(best), found.candidates, best)


def trusted_fit(model: WeightModel, channels: Channels, slack_range: np.ndarray) -> MomentFit:
    """Fit at the finest blur at which the model holds comfortably; failing that, at the finest.

    Real instruments are never quite linear. With little noise the labels show it, and an interval
    that leant on such detail would be narrow and wrong.
    """
    fit = fit_moments(model, channels, slack_range)
    poor = fit.misfit > chdtri(fit.freedom, _POOR_FIT)
    for blur in BLURS[1:]:
        rows = np.flatnonzero(poor & (blur**2 > _WIDER_BLUR**2 * channels.gaussian_variance))
        if len(rows):
            coarser = fit_moments(model, channels.take(rows), slack_range[rows], blur)
            good = coarser.misfit <= _GOOD_FIT * coarser.freedom
            fit, poor[rows[good]] = fit.put(rows[good], coarser.take(good)), False
    return fit


def with_head(fit: MomentFit, k: int) -> MomentFit:
    """Return the fit in a model whose k largest weights are free."""
    if k <= fit.model.head_size:
        return fit
    model = WeightModel(fit.model.x, fit.model.fine, k)
    candidates = starts.carried_over(model, fit.model, fit.optima(np.isfinite(fit.misfits)))
    best = starts.carried_over(model, fit.model, fit.best)
    candidates += starts.neighbours(model, best).take(np.s_[len(best) :])
    return _refined(replace(fit.weighting, model=model), fit.white, candidates, best)


def _refined(
    weighting: Weighting, white: np.ndarray, candidates: Candidates, near: Candidates
) -> MomentFit:
    """Search from these starts and a relaxed guess, and then update the covariance until stable."""
    model, problems = weighting.model, weighting.problems(white)
    candidates += starts.relaxed_guess(problems, near, weighting.channels.signal_variance)
    fit = _ranked(weighting, white, minimise(problems, candidates, *_SEARCH))

    rows = np.arange(len(fit))
    for _ in range(0 if model.x.symmetric else _SIGN_ROUNDS):
        part = fit.take(rows)
        candidates = starts.neighbours(model, part.best) + part.optima(np.arange(_OPTIMA) > 0)
        better = _ranked(
            part.weighting, part.white, minimise(part.problems(), candidates, *_SEARCH)
        )
        fit, rows = fit.put(rows, better), rows[better.misfit < part.misfit - _REAL_GAIN]
        if not len(rows):
            break

    rows = np.arange(len(fit))
    for _ in range(_COVARIANCE_ROUNDS):
        part = fit.take(rows)
        white = part.weighting.whitener_at(part.best)
        close = part.optima(part.misfits < _CLOSE_FACTOR * part.misfits[:, :1] + _CLOSE_MISFIT)
        found = minimise(part.weighting.problems(white), close, *POLISH)
        better = _ranked(part.weighting, white, found)
        moving = abs(better.misfit - part.misfit) > _REAL_GAIN + _REAL_SHARE * better.misfit
        fit, rows = fit.put(rows, better), rows[moving]
        if not len(rows):
            break
    return fit


def _ranked(weighting: Weighting, white: np.ndarray, found: Found) -> MomentFit:
    best = found.take(least_of_each(found.misfit, found.candidates.owner, _OPTIMA))
    return MomentFit(
        weighting, white, best.candidates.parameters, best.candidates.signs, best.misfit
    )
