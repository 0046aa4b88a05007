"""The distance from k-sparse, the k largest magnitudes and the noise sd, each with its interval.

Point estimates are all read off the one fit that does not depend on k. So they never rise with k,
and they are the same by every route.
"""

from dataclasses import dataclass

import numpy as np

from jaxsparse.sparsity import intervals, starts, steadiness
from jaxsparse.sparsity.evidence import Evidence
from jaxsparse.sparsity.fit import MomentFit, with_head
from jaxsparse.sparsity.intervals import Ends
from jaxsparse.sparsity.model import TINY, Candidates, WeightModel
from jaxsparse.sparsity.objective import Energies
from jaxsparse.sparsity.records import Records, least_of_each

LOWER, UPPER, _NOISE = range(3)  # the first ends of each channel; the magnitudes' follow in pairs
# An interval wider than this holds sparse and dense vectors alike. Where in it the best fit lies is
# then chance, and no point estimate is given.
WIDEST_ESTIMATE = 0.4
_LEVEL_STARTS = 4  # of the vectors with two sizes of weight, those that fit best
# Denser rivals move 0.7 / count^(1/4) of the energy, as far as the fourth cumulant lets them.
_MOVE, _MOST_MOVED = 0.7, 0.2
_NEGLIGIBLE = 1e-10  # a squared distance that is 0 but for rounding


@dataclass(frozen=True, eq=False)
class Estimates(Records):
    """What the labels say for one k. Sizes are in the user's units."""

    fit: MomentFit  # in a model whose k largest weights are free
    lower: Ends  # of the distance
    upper: Ends
    unseen: np.ndarray  # energy of dust that the upper end counts, beyond its candidate's
    tilt: np.ndarray  # the angle by which rounding of the labels may have turned w
    distance: np.ndarray
    interval: np.ndarray
    magnitudes: np.ndarray
    magnitude_intervals: np.ndarray
    norm: np.ndarray  # (channels, 3): the estimate, and the ends of its interval
    most_gaussian: np.ndarray  # the most that the noise variance may exceed its least stated value
    noise_sd_interval: np.ndarray
    may_be_noise: np.ndarray
    converged: np.ndarray

    @property
    def distance_converged(self) -> np.ndarray:
        return self.lower.found.converged & self.upper.found.converged

    def ends(self) -> Candidates:
        """Return the candidates at both ends of the distance's interval."""
        return self.lower.found.candidates.renumbered() + self.upper.found.candidates.renumbered()


def estimates_for(evidence: Evidence, k: int, error: float, magnitudes: bool = True) -> Estimates:
    """Return the estimates. Leaving out the magnitudes' intervals changes nothing else."""
    fit, base = with_head(evidence.fit, k), evidence.fit
    model, channels = fit.model, fit.channels
    # A block's weights are bounded by their neighbours', so the slot after the head may be needed.
    slots = (model.head_slots(k) + (model.copies.max() > 1)) * magnitudes
    goals = _goals(model, k, slots, evidence.may_be_noise)
    each = len(goals.ceiling) // len(fit)
    guesses, levelled = _rivals(fit, k, each), starts.levelled_rivals(model, fit.best, slots)
    of_magnitudes = np.flatnonzero(np.arange(len(goals.ceiling)) % each > _NOISE)
    guesses += levelled.owned_by(of_magnitudes[levelled.owner])
    ends = intervals.find_ends(fit, goals, error, guesses, thorough=_NOISE + 1)
    values = abs(ends.found.value.reshape(len(fit), each))
    lower, upper = (ends.take(np.s_[side::each]) for side in (LOWER, UPPER))

    energies, _ = base.model.ranked_weights(base.best, k)
    total = base.best.parameters @ base.model.total
    share = np.maximum(1 - energies.sum(axis=1) / np.maximum(total, TINY), 0)
    unseen = steadiness.unseen_wander(channels, error)
    upper_total = upper.found.candidates.parameters @ model.total + TINY
    shares = np.where(evidence.may_be_noise[:, None], [0, 1], values[:, :2])
    shares[:, UPPER] = (shares[:, UPPER] * upper_total + unseen) / (upper_total + unseen)
    fitted = np.sqrt(share * (share > _NEGLIGIBLE))
    tilt = np.arcsin(np.minimum(evidence.shift / np.sqrt(total + TINY), 1))
    interval = _holding(turned(np.sqrt(shares), np.outer(tilt, [-1, 1])), fitted)
    supported = np.ptp(interval, axis=1) <= WIDEST_ESTIMATE

    sizes = np.sqrt(energies) * fit.unit[:, None]
    size_ends = np.broadcast_to([0, np.inf], (*sizes.shape, 2))
    if magnitudes:
        pairs = values[:, _NOISE + 1 :].reshape(len(fit), slots, 2)
        size_ends = np.sqrt(_by_rank(model, pairs, k)) + np.outer(evidence.shift, [-1, 1])[:, None]
        size_ends = np.maximum(size_ends, 0) * fit.unit[:, None, None]
        size_ends[evidence.may_be_noise, :, LOWER] = 0
    size_ends = _holding(size_ends, sizes)

    most_gaussian = np.minimum(values[:, _NOISE], np.maximum(evidence.variance_ends[:, UPPER], 0))
    stated = np.array([noise.sd_range for noise in channels.noises])
    allowed = np.sqrt(channels.noise_variance + most_gaussian) * channels.sd
    norm = evidence.norm(most_gaussian)
    norm[evidence.may_be_noise, 0] = np.nan
    return Estimates(
        fit=fit,
        lower=lower,
        upper=upper,
        unseen=unseen,
        tilt=tilt,
        distance=np.where(supported, fitted, np.nan),
        interval=interval,
        magnitudes=np.where(supported[:, None] | (size_ends[..., LOWER] > 0), sizes, np.nan),
        magnitude_intervals=size_ends,
        norm=norm,
        most_gaussian=most_gaussian,
        noise_sd_interval=np.c_[stated[:, 0], np.clip(allowed, *stated.T)],
        may_be_noise=evidence.may_be_noise,
        converged=np.logical_and.reduce(ends.found.converged.reshape(-1, each), axis=1),
    )


def turned(distance: float | np.ndarray, angle: np.ndarray) -> np.ndarray:
    """A distance is the sine of the angle to the nearest sparse vector. Add to that angle."""
    return np.sin(np.clip(np.arcsin(np.minimum(distance, 1)) + angle, 0, np.pi / 2))


def _goals(model: WeightModel, k: int, slots: int, may_be_noise: np.ndarray) -> Energies:
    """Return each channel's goals: the squared distance, the Gaussian variance, the energies."""
    tail, signs = model.total - model.head(k), np.array([[-1], [1]])
    energies = (signs * model.stairs.T[:slots, None]).reshape(-1, model.size)
    coefficients = np.vstack([signs * tail, model.gaussian, energies])
    ceilings = np.tile([0, 1, np.inf, *[0, np.inf] * slots], (len(may_be_noise), 1))
    ceilings[may_be_noise, :2] = -np.inf  # w = 0 has no distance, so that there is none to seek
    relative = np.tile(np.arange(len(coefficients)) <= UPPER, len(ceilings))
    return Energies(ceilings.ravel(), model, np.tile(coefficients, (len(ceilings), 1)), relative)


def _rivals(fit: MomentFit, k: int, each: int) -> Candidates:
    """Return starts for the ends of the distance and the noise, owned by those ends."""
    model, best = fit.model, fit.best
    move = np.minimum(_MOST_MOVED, _MOVE * fit.channels.count**-0.25)
    sparser, denser = (
        starts.sparser_rivals(model, best, k),
        starts.denser_rivals(model, best, k, move),
    )
    rivals = sparser.owned_by(sparser.owner * each + LOWER)
    rivals += denser.owned_by(denser.owner * each + UPPER)
    rivals += (dusty := starts.dusty_rivals(model, best)).owned_by(dusty.owner * each + _NOISE)
    if len(levels := starts.two_levels(model, best)):
        misfits = fit.problems().misfit(levels)
        levels = levels.take(np.unique(least_of_each(misfits, levels.owner, _LEVEL_STARTS)))
        heads = levels.parameters @ model.head(k), best.parameters[levels.owner] @ model.head(k)
        rivals += levels.owned_by(levels.owner * each + np.where(np.less(*heads), UPPER, LOWER))
    return rivals


def _by_rank(model: WeightModel, pairs: np.ndarray, k: int) -> np.ndarray:
    """Turn the ends for each slot's energy into ends for each of the k largest weights'."""
    # No weight exceeds the one before it, so what is allowed of one is known of its neighbours.
    lows = np.minimum.accumulate(pairs[..., LOWER], axis=1)
    highs = np.maximum.accumulate(pairs[:, ::-1, UPPER], axis=1)[:, ::-1]
    slot = np.searchsorted(model.edges, np.arange(1, k + 1))
    in_block = model.copies[slot] > 1
    return np.stack([lows[:, slot + in_block], highs[:, slot - in_block]], axis=-1)


def _holding(ends: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Stretch intervals to hold their estimates, which a smaller model may have given."""
    return np.stack([np.minimum(ends[..., LOWER], value), np.maximum(ends[..., UPPER], value)], -1)
