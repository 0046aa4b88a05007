"""Guards on single labels: outliers and coarse rounding."""

import functools

import numpy as np

from jaxsparse.laws import Law
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import series
from jaxsparse.sparsity.alarm import Alarm, Alarms, alarms_where
from jaxsparse.sparsity.model import sum_series
from jaxsparse.sparsity.sample import Channels, Samples, samples_of

_FRAME_ERROR = 0.05  # in sds: the error of the sample's own mean and sd, as Gaussian noise
_SD_ERRORS = 4  # standard errors by which the sample's sd may fall short
_EQUAL_WEIGHTS = np.array([1, 2, 4, 16, 64])  # the heaviest tails come from some such number
_TAIL_MARGIN = 1.1  # for the numbers in between
_NOISE_HIDES_STEP, _HARMLESS_STEP = 1.5, 0.2  # in sds of the noise, and of the labels
_LONG_GROUP = 64  # labels, which span the bulk of the law
_BULK_QUANTILES = 0.15, 0.85  # of the extremes of shorter groups, which span it too
_CALM_SHARE = 7 / 8  # of the groups, which are taken to hold no glitch
_WIDEST_MARGIN, _LEAST_GAP = 0.2, 0.05  # in half-ranges: from honest labels to a bound, a glitch
_SWAMPED = 30  # a mean this many half-ranges from the bulk: the sums have lost all but the glitch


def reach_of(channels: Channels, signal: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Return how many sds out a label lies with at most this chance, by Markov's inequality.

    `signal` has the series of the heaviest signal that each channel may hold.
    """
    order = signal.shape[-1] - 1
    spare = np.minimum(channels.stated_slack, 1) + _FRAME_ERROR**2 + channels.grid_step**2 / 12
    rest = series.times(series.gaussian(spare, order), _noise_tail(channels, order))
    moments, even = series.to_moments(series.times(signal, rest)), np.arange(2, order + 1, 2)
    reach = np.nanmin((moments[:, even] / chance[:, None]) ** (1 / even), axis=1)
    return reach * (1 + _SD_ERRORS * np.sqrt(moments[:, 4] / channels.count) / 2)


def outliers(channels: Channels, signal: np.ndarray, level: float) -> Alarms:
    """Look for labels that no signal with these series can give."""
    reach = reach_of(channels, signal, level / channels.count)
    sizes = abs(channels.group_extremes - channels.mean[:, None, None])

    def alarm(one: Channels, row: int) -> Alarm:
        group, side = np.unravel_index(sizes[row].argmax(), sizes[row].shape)
        centre, sd = _bulk(one)
        bounds = _rounded_bounds(centre, reach[row] * sd)
        return Alarm(
            "outliers",
            f"The label {one.group_extremes[group, side]:.6g}, {one.place_of(group)}, is further "
            f"out than x and the noise can put one. If it is a glitch, drop such labels with "
            f"bounds=({bounds[0]!r}, {bounds[1]!r}). If many labels lie that far out, the noise "
            "has heavier tails than stated, or the scale of the labels varies.",
            bounds,
        )

    return alarms_where(channels, sizes.max(axis=(1, 2)) > reach * channels.sd, alarm)


def coarse_rounding(channels: Channels, x: Law) -> Alarms:
    def alarm(one: Channels, row: int) -> Alarm:
        return Alarm(
            "rounding",
            f"The labels are rounded to steps of about {one.grid_step * one.sd:.3g}, too coarse "
            f"for noise of sd {channels.noises[row].sd:.3g} to hide. Record them more finely, or "
            "subtract their offset before they are rounded; if they are discrete by nature, state "
            "laws that are.",
        )

    hidden = np.maximum(_NOISE_HIDES_STEP * np.sqrt(channels.most_noise_variance), _HARMLESS_STEP)
    return alarms_where(channels, channels.is_smooth(x) & (channels.grid_step > hidden), alarm)


@functools.lru_cache(maxsize=32)
def heaviest_series(x: Law, order: int) -> np.ndarray:
    """Return about the largest coefficients that w·x can have at ‖w‖ = 1, with a margin."""
    sums = sum_series(x, _EQUAL_WEIGHTS[:, None] ** -0.5, _EQUAL_WEIGHTS[:, None], order)
    heaviest = np.abs([*sums, series.gaussian(1.0, order)]).max(axis=0)
    return heaviest * series.powers(_TAIL_MARGIN, order)


def bounds_without(one: Samples, suspects: np.ndarray) -> tuple[float, float] | None:
    """Return bounds that keep every label of the other groups, if they drop any of a suspect's."""
    if suspects.all():
        return None
    lows, highs = one.group_extremes[~suspects].T
    centre, half = (highs.max() + lows.min()) / 2, (highs.max() - lows.min()) / 2
    gap = abs(one.group_extremes[suspects] - centre).max() - half
    margin = min(gap / 2, _WIDEST_MARGIN * half)
    return _rounded_bounds(centre, half + margin) if gap > _LEAST_GAP * half else None


def _noise_tail(channels: Channels, order: int) -> np.ndarray:
    """Return the noise's series. A recording gets an exponential tail beyond its own extremes."""
    noise, found = channels.noise, abs(channels.noise_series(order))
    if not isinstance(noise, Recorded):
        return found
    recording = next(samples_of(noise.sums)).without_empty_groups()
    furthest = abs(recording.group_extremes - noise.mean).max() / channels.sd
    beyond = series.times(
        series.of_moments(series.powers(furthest, order)),
        series.powers(noise.sd / channels.sd, order),
    )
    return found + beyond * (np.arange(order + 1) > 0) / noise.count


def _bulk(one: Samples) -> tuple[float, float]:
    """Return a mean and an sd of one channel that a few wild labels have not moved."""
    lows, highs = one.group_extremes.T
    sizes, mean, sd = one.group_sizes, float(one.mean), float(one.sd)
    if sizes.mean() >= _LONG_GROUP:
        low, high = lows[sizes >= sizes.mean()].max(), highs[sizes >= sizes.mean()].min()
    else:
        low, high = np.quantile(one.group_extremes, _BULK_QUANTILES)
    middle, half = (low + high) / 2, (high - low) / 2
    if abs(mean - middle) > _SWAMPED * half > 0:
        return middle, half
    calm = np.argsort(one.group_moments[:, 2])[: max(1, int(len(sizes) * _CALM_SHARE))]
    _, shift, square = np.average(one.group_moments[calm, :3], 0, sizes[calm])
    margin = 1 + 1 / np.sqrt(sizes.mean())  # the calmest groups were picked
    return mean + shift * sd, min(np.sqrt(max(square - shift**2, 0)) * margin, 1) * sd


def _rounded_bounds(centre: float, reach: float) -> tuple[float, float]:
    digits = 2 - int(np.floor(np.log10(reach or abs(centre) or 1)))
    unit = 10.0**-digits
    return round(float(centre - reach - unit), digits), round(float(centre + reach + unit), digits)
