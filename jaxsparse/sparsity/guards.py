"""Checks of the model's assumptions. A guard that fires makes the verdict `misfit`.

Each takes `level`, about the chance that it fires on labels that do follow the model.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxsparse.laws import Law
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import metric, series
from jaxsparse.sparsity.fit import Fit
from jaxsparse.sparsity.model import Candidates, Model
from jaxsparse.sparsity.sample import Sample
from jaxsparse.sparsity.series import FACTORIALS

_TAIL_ORDER = 64
_UNSTEADY = 1000  # times the variance among the groups that independent labels would give
_MATERIAL_DRIFT = 1e-3  # of the signal's variance; less than this only widens the interval
_LONG_GROUP = 256


class Alarm(NamedTuple):
    """Which guard fired, what it saw, and what to try."""

    guard: str
    message: str
    bounds: tuple[float, float] | None = None


def before_fit(model: Model, sample: Sample, level: float) -> Alarm | None:
    """Run the guards that need no fit, and whose faults would ruin one."""
    order = min(_TAIL_ORDER, model.x.max_order, model.noise.max_order)
    signal = _heaviest_series(model.x, order) * max(1 - model.noise_variance, 0) ** (
        np.arange(order + 1) / 2
    )
    return (
        _outliers(model, sample, signal, level)
        or _coarse_rounding(model, sample)
        or _clipping(model, sample, level)
        or _trend(model, sample, level)
    )


def after_fit(fit: Fit, level: float) -> Alarm | None:
    """Check that the stream is steady, and that some w explains it."""
    model, sample = fit.model, fit.sample
    if alarm := _unsteady(fit):
        return alarm
    if fit.misfit <= special.chdtri(fit.freedom, level):
        return None
    if model.noise_variance > 1:
        return too_much_noise(model.noise, sample)
    return Alarm(
        "fit",
        f"No weights explain the labels' moments under x = {model.x} and noise = {model.noise} "
        f"(chi-square {fit.misfit:.3g} on {fit.freedom} degrees of freedom). The response may be "
        "nonlinear, or a law misstated: try a range for the noise sd, or a recording of the noise.",
    )


def too_much_noise(noise: Law, sample: Sample) -> Alarm:
    return Alarm(
        "noise",
        f"The labels' sd is {sample.sd:.4g}, less than that of the stated noise ({noise.sd:.4g}). "
        "Check the noise and its units.",
    )


def beyond_candidates(fit: Fit, batch: Candidates, level: float) -> Alarm | None:
    """Look for labels too extreme for any of these candidates."""
    order = min(_TAIL_ORDER // 2, fit.model.x.max_order, fit.model.noise.max_order)
    signals = [fit.model.signal_series(batch.pick(i), order) for i in range(len(batch.signs))]
    return _outliers(fit.model, fit.sample, np.abs(signals).max(axis=0), level)


def wander(sample: Sample) -> float:
    """Return the variance that slow changes of level and gain add to the labels.

    It would pass for many small weights, so the range of the noise is widened by it.
    """
    groups, total = len(sample.group_sizes), 0.0
    for values, variance in _levels_and_gains(sample):
        scatter = sample.group_sizes @ values**2
        if groups > 1 and scatter > variance * special.chdtri(groups - 1, 0.01):
            total += (scatter - variance * (groups - 1)) / sample.count
    return total


def _outliers(model: Model, sample: Sample, signal: np.ndarray, level: float) -> Alarm | None:
    """Compare the extreme labels with Markov's bound from a signal that has this series."""
    order = len(signal) - 1
    # Allow for the error of the sample's own mean and sd, and for a range of noise.
    spare = (model.noise.sd_range[1] / sample.sd) ** 2 - model.noise_variance
    blur = series.gaussian(min(spare, 1) + 0.05**2 + sample.grid_step**2 / 12, order)
    labels = series.times(series.times(signal, blur), abs(model.noise_series(order)))
    moments, even = labels * FACTORIALS[: order + 1], np.arange(2, order + 1, 2)
    reach = np.nanmin((moments[even] * sample.count / level) ** (1 / even))
    reach *= 1 + 2 * np.sqrt(moments[4] / sample.count)
    sizes = abs(sample.group_extremes - sample.mean) / sample.sd
    if sizes.max() <= reach:
        return None
    group, side = np.unravel_index(sizes.argmax(), sizes.shape)
    centre, sd = _bulk(sample)
    bounds = _rounded_bounds(centre, reach * sd)
    return Alarm(
        "outliers",
        f"The label {sample.group_extremes[group, side]:.6g}, {_place(sample, group)}, is further "
        f"out than x and the noise can put one. If it is a glitch, drop such labels with "
        f"bounds=({bounds[0]!r}, {bounds[1]!r}); otherwise the noise has heavier tails than stated.",
        bounds,
    )


def _coarse_rounding(model: Model, sample: Sample) -> Alarm | None:
    step = sample.grid_step * sample.sd
    if not model.smooth or step <= max(1.5 * model.noise.sd_range[1], 0.2 * sample.sd):
        return None
    return Alarm(
        "rounding",
        f"The labels are rounded to steps of about {step:.3g}, too coarse for noise of sd "
        f"{model.noise.sd:.3g} to hide. Record them more finely, or subtract their offset before "
        "they are rounded; if they are discrete by nature, state laws that are.",
    )


def _clipping(model: Model, sample: Sample, level: float) -> Alarm | None:
    """Look for an edge in the labels' law that the noise would have blurred.

    Where a tail thins at a rate of at most r, its j greatest labels fall within a gap g with
    probability at most (1 − exp(−r·g))^(j−1). The groups' extremes are such labels, or sparser.
    """
    noise = model.noise
    if not model.smooth:
        return None
    for side, name in enumerate(("low", "high")):
        tops = np.sort(sample.group_extremes[:, side] * (2 * side - 1))[::-1]
        step = max(sample.grid_step * sample.sd, max(sample.precision, 1e-14) * abs(tops[0]))
        if noise.sd and np.isinf(noise.support[side]) and not isinstance(noise, Recorded):
            rate = (np.sqrt(2 * np.log(sample.count)) + 1) / noise.sd
        else:  # a true edge is possible, but not an atom on it
            rate = sample.count / (noise.sd if noise.continuous else 0.1 * sample.sd)
        crowds = [(j, tops[0] - tops[j - 1]) for j in (4, 8, 16, 32) if j <= len(tops)]
        crowds = [*crowds * noise.gaussian, (int(sample.ties[side]), 0.0)]
        if min((-np.expm1(-rate * (gap + step))) ** (j - 1) for j, gap in crowds) < level / 100:
            return Alarm(
                "clipping",
                f"The labels stop abruptly at the {name} end, {tops[0] * (2 * side - 1):.6g}, "
                "which the stated noise cannot do: they were clipped, or cut by tight bounds. "
                "Record them again with more headroom, or widen the bounds.",
            )
    return None


def _trend(model: Model, sample: Sample, level: float) -> Alarm | None:
    """Test how much of the groups' scatter lies in the slowest cosines."""
    groups, weights = len(sample.group_sizes), np.sqrt(sample.group_sizes)
    if groups < 16:
        return None
    # Short groups are correlated by any long filter, so they need a stronger and slower trend.
    long = sample.count >= _LONG_GROUP * groups
    counts, level = (np.array([1, 2, 4, 8]), level / 10) if long else (np.array([1, 2]), level**2.5)
    cosines = np.cos(np.pi * (np.arange(groups)[:, None] + 0.5) * np.arange(9) / groups)
    basis = np.linalg.qr(cosines * weights[:, None])[0][:, 1:]
    for (values, _), name in zip(_levels_and_gains(sample), ("mean", "spread"), strict=True):
        slow = np.cumsum(((values * weights) @ basis) ** 2)[counts - 1]
        share = np.minimum(slow / (sample.group_sizes @ values**2 + 1e-300), 1)
        chance = special.betainc((groups - 1 - counts) / 2, counts / 2, 1 - share)
        if np.any((chance < level) & _is_material(model, slow / sample.count)):
            return _drift_alarm(sample, values, name)
    return None


def _unsteady(fit: Fit) -> Alarm | None:
    """Look for groups that differ far more than serial dependence would explain."""
    sample = fit.sample
    white = metric.whitener(fit.model, sample, fit.best, fit.order, fit.blur)
    scores, sizes, _ = np.linalg.svd(sample.deviations(fit.order) @ white.T, full_matrices=False)
    if sizes[0] ** 2 <= _UNSTEADY * len(scores):
        return None
    shares = scores[:, 0] ** 2
    if np.sum(shares**2) > 1 / 6:  # a few groups make up most of it
        return Alarm(
            "outliers",
            f"The labels {_place(sample, int(shares.argmax()))} are unlike the rest of the stream: "
            "a glitch or a burst. Leave that stretch out, or drop its labels with bounds.",
        )
    for (values, _), name in zip(_levels_and_gains(sample), ("mean", "spread"), strict=True):
        if _is_material(fit.model, sample.group_sizes @ values**2 / sample.count):
            return _drift_alarm(sample, values, name)
    return None


def _drift_alarm(sample: Sample, values: np.ndarray, name: str) -> Alarm:
    return Alarm(
        "drift",
        f"The labels' {name} moves along the stream, over about {np.ptp(values):.2g} of their sd; "
        f"it is highest {_place(sample, int(values.argmax()))}. Remove the trend, or test a shorter "
        "stretch. (If the stream has a memory this long, it needs more labels.)",
    )


def _levels_and_gains(sample: Sample) -> list[tuple[np.ndarray, float]]:
    """Return each group's change of mean and of sd, and their variances for one label."""
    gains = (sample.group_moments[:, 2] - 1) / 2
    return [(sample.group_moments[:, 1], 1.0), (gains, max(sample.moments[4] - 1, 0) / 4)]


def _is_material(model: Model, variance: np.ndarray) -> np.ndarray:
    return variance > _MATERIAL_DRIFT * max(1 - model.noise_variance, 0.01)


def _bulk(sample: Sample) -> tuple[float, float]:
    """Return a mean and an sd that a few wild labels have not moved."""
    low, high = np.median(sample.group_extremes, axis=0)
    middle, half = (low + high) / 2, (high - low) / 2
    if abs(sample.mean - middle) > 30 * half:  # a glitch so large that the sums lost the rest
        return middle, max(half, np.std(np.sort(sample.group_extremes.ravel())[4:-4]))
    calm = np.argsort(sample.group_moments[:, 2])[: max(1, len(sample.group_sizes) * 7 // 8)]
    _, mean, square = np.average(sample.group_moments[calm, :3], 0, sample.group_sizes[calm])
    margin = 1 + 1 / np.sqrt(sample.group_sizes.mean())  # the calmest groups were picked
    spread = np.sqrt(max(square - mean**2, 0)) * margin
    return sample.mean + mean * sample.sd, min(spread, 1) * sample.sd


def _rounded_bounds(centre: float, reach: float) -> tuple[float, float]:
    digits = 2 - int(np.floor(np.log10(reach or abs(centre) or 1)))
    unit = 10.0**-digits
    return round(float(centre - reach - unit), digits), round(float(centre + reach + unit), digits)


def _place(sample: Sample, group: int | np.integer) -> str:
    start, stop = sample.group_spans[group]
    return f"between positions {start:,} and {stop:,}"


@functools.lru_cache(maxsize=32)
def _heaviest_series(x: Law, order: int) -> np.ndarray:
    """Return about the largest coefficients that w·x can have at ‖w‖ = 1, with a margin."""
    orders = np.arange(order + 1)
    one = x.standard_moments(order) / FACTORIALS[: order + 1]
    sums = [series.power(one * float(n) ** (-orders / 2), n) for n in (1, 2, 4, 16, 64)]
    return np.abs([*sums, series.gaussian(1, order)]).max(axis=0) * 1.1**orders
