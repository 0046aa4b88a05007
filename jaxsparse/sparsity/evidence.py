"""From sums to fits that have passed the guards, or to the reasons there are none.

Nothing here depends on k, so every question about the same labels starts from the same fit.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from jaxsparse.laws import Law
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import covariance, guards, intervals, steadiness
from jaxsparse.sparsity.alarm import Alarm, alarms_where
from jaxsparse.sparsity.fit import MomentFit, needs_fine_model, trusted_fit
from jaxsparse.sparsity.model import DUST, SLACK, SPARE, TINY, WeightModel
from jaxsparse.sparsity.question import fewest_labels, require_testable
from jaxsparse.sparsity.records import Records
from jaxsparse.sparsity.result import Cause
from jaxsparse.sparsity.sample import Channels, Samples

_ABSURD_NOISE = 3.0  # times the labels' sd: this far off, the fit would only overflow


class Shortfall(NamedTuple):
    """Why labels that may well follow the model say nothing of the distance."""

    cause: Cause
    message: str
    norm: float = np.nan
    norm_interval: tuple[float, float] = (0.0, np.inf)


Refusals = dict[int, Alarm | Shortfall]  # by the channel's position


@dataclass(frozen=True, eq=False)
class Evidence(Records):
    """Fits that intervals can be built on."""

    fit: MomentFit
    variance_ends: np.ndarray  # (channels, 2): the interval for all but the least stated noise
    may_be_noise: np.ndarray  # w = 0 fits, with noise from higher in the stated range
    shift: np.ndarray  # in sds: how far rounding of the labels may have moved w itself

    def norm(self, most_slack: np.ndarray) -> np.ndarray:
        """Return ‖w‖ at the fit and the ends of its interval, if so much more may be noise."""
        fit, (least, most) = self.fit, self.variance_ends.T
        least = (least - np.minimum(most_slack, fit.weighting.slack_range)) * ~self.may_be_noise
        middle = np.clip(fit.best.parameters @ fit.model.total, least, most)
        sizes = np.sqrt(np.maximum(np.c_[middle, least, most], 0))
        return np.maximum(sizes + np.outer(self.shift, [0, -1, 1]), 0) * fit.unit[:, None]


def alike_channels(samples: Samples, noises: Sequence[Law], x: Law) -> Iterator[Channels]:
    """Split samples, each with its noise, into batches that can be solved together."""
    require_testable(samples.order)
    tops = np.array([covariance.highest_order(x, noise, samples.order) for noise in noises])
    fine, batches = needs_fine_model(samples.count, tops), defaultdict(list)
    for row, noise in enumerate(noises):
        batches[_kind(noise), samples.groups[row], fine[row]].append(row)
    for rows in batches.values():
        yield Channels.of(samples.take(rows).without_empty_groups(), [noises[row] for row in rows])


def weigh(
    channels: Channels, x: Law, error: float, share: float = 1
) -> tuple[Evidence | None, Refusals]:
    """Fit alike channels. `share` is the part of each error level that this look may spend."""
    level, refusals = guards.LEVEL * share, _unfit_to_test(channels, x)

    def left(of: Channels) -> np.ndarray:
        return np.flatnonzero(~np.isin(of.position, list(refusals)))

    if len(channels := channels.take(left(channels))):
        memory = channels.position[steadiness.could_be_memory(channels, last_look=share == 1)]
        for position, alarm in guards.before_fit(channels, x, level).items():
            is_memory = alarm.guard == "drift" and position in memory
            refusals[position] = Shortfall("labels", alarm.message) if is_memory else alarm
    if not len(channels := channels.take(left(channels))):
        return None, refusals

    top = covariance.highest_order(x, channels.noise, channels.order)
    model = WeightModel(x, bool(needs_fine_model(channels.count[0], top)))
    # Whatever else may add variance that is not due to w counts as unknown noise.
    slack_range = (
        channels.stated_slack + rounding_variance(channels, x) + steadiness.wander(channels)
    )
    fit = trusted_fit(model, channels, slack_range)
    refusals |= guards.after_fit(fit, level)
    if not len(fit := _with_central_noise(fit.take(left(channels)))):
        return None, refusals

    slack_range = fit.weighting.slack_range
    silent = _noise_alone_fits(fit, slack_range - fit.channels.stated_slack, level)
    may_be_noise = silent | _noise_alone_fits(fit, slack_range, level)
    evidence = Evidence(fit, _variance_ends(fit, error), may_be_noise, _rounding_shift(fit))
    norms = evidence.norm(slack_range)[silent].tolist()
    for position, (norm, *ends) in zip(fit.channels.position[silent].tolist(), norms, strict=True):
        message = "No signal stands above the noise: w = 0 explains the labels."
        refusals[position] = Shortfall("no signal", message, norm, tuple(ends))
    return None if silent.all() else evidence.take(~silent), refusals


def rounding_variance(channels: Channels, x: Law) -> np.ndarray:
    return (channels.rounding_step(x) ** 2 + channels.precision**2) / 12


def _rounding_shift(fit: MomentFit) -> np.ndarray:
    """Return the size of the rounding error that depends on x, and so is no mere noise.

    Quiet labels of w = (5, 0.4) round to those of (5, 0). That error is a sawtooth of up to half a
    step, and a Gaussian blur of variance v damps it by exp(−2π²·v / step²).
    """
    channels, x = fit.channels, fit.model.x
    step = channels.rounding_step(x)
    if not channels.is_smooth(x):  # the grid may be the labels' own, unless it is of whole numbers
        step = np.minimum(step, channels.whole_step)
    blur = np.maximum(channels.gaussian_variance, fit.fine_variance - step**2 / 4)
    return step / 2 * np.exp(-2 * np.pi**2 * blur / np.maximum(step, TINY) ** 2)


def _kind(noise: Law) -> Hashable:
    """Return what channels that are solved together must have in common."""
    if isinstance(noise, Recorded):
        return id(noise)
    bounded = tuple(map(math.isfinite, noise.support))
    return noise.shape, noise.max_order, noise.gaussian, noise.continuous, noise.sd > 0, bounded


def _unfit_to_test(channels: Channels, x: Law) -> Refusals:
    fewest, refusals = fewest_labels(x, channels.noise), Refusals()
    refusals |= alarms_where(
        channels,
        channels.noise_variance > _ABSURD_NOISE**2,
        lambda one, row: guards.too_much_noise(one, channels.noises[row]),
    )
    for row in np.flatnonzero((channels.count < fewest) | (channels.sd == 0)):
        one = channels.take(row)
        shortfall = Shortfall("labels", f"These laws need {fewest:,} labels, got {one.count:,}.")
        if one.count > 1 and one.sd == 0:
            message = f"The labels are constant: every one is {one.mean:.8g}."
            shortfall = Shortfall("no signal", message)
        refusals[int(one.position)] = shortfall
    return refusals


def _variance_ends(fit: MomentFit, error: float) -> np.ndarray:
    """Return an interval for the labels' variance, less the least noise (the paper's Lemma 4.2)."""
    channels, fewest = fit.channels, covariance.FEWEST_ORDERS
    white = replace(fit.weighting, orders=np.full(len(fit), fewest), top=fewest).whitener_at(
        fit.best
    )
    standard_error = np.linalg.norm(np.linalg.pinv(white)[:, 1], axis=1)
    spread = intervals.critical_value(error, channels) * standard_error
    # The variance's error grows with the variance, so the interval reaches further up than down.
    return np.exp(np.c_[-spread, spread]) - channels.noise_variance[:, None]


def _noise_alone_fits(fit: MomentFit, slack_range: np.ndarray, level: float) -> np.ndarray:
    """Say whether w = 0 fits, if the noise variance may exceed its least by so much."""
    none = np.zeros((len(fit), 1, fit.model.slots))
    nothing = fit.model.candidates(none, none + 1, np.zeros(len(fit)), slack_range)
    nothing.parameters[:, SLACK] = np.minimum(fit.channels.signal_variance, slack_range)
    return fit.problems().misfit(nothing) - fit.misfit < chdtri(2, level)


def _with_central_noise(fit: MomentFit) -> MomentFit:
    """Dust and unknown noise are both Gaussian. Of the equal fits, take the one midway."""
    parameters, slack_range = fit.parameters.copy(), fit.weighting.slack_range[:, None]
    gaussian = parameters @ fit.model.gaussian
    slack = np.minimum(gaussian, slack_range) / 2
    parameters[..., [DUST, SLACK, SPARE]] = np.stack(
        [gaussian - slack, slack, slack_range - slack], -1
    )
    return replace(fit, parameters=parameters)
