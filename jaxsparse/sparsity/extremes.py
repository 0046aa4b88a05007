"""Guards on single labels: outliers, clipping and coarse rounding."""

import functools

import numpy as np

from jaxsparse.laws import Law
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import series
from jaxsparse.sparsity.alarm import Alarm
from jaxsparse.sparsity.model import Model, kurtosis
from jaxsparse.sparsity.sample import Sample
from jaxsparse.sparsity.series import FACTORIALS


def outliers(model: Model, sample: Sample, signal: np.ndarray, level: float) -> Alarm | None:
    """Compare the extreme labels with Markov's bound from a signal that has this series."""
    order = len(signal) - 1
    # Allow for the error of the sample's own mean and sd, and for a range of noise.
    spare = (model.noise.sd_range[1] / sample.sd) ** 2 - model.noise_variance
    blur = series.gaussian(min(spare, 1) + 0.05**2 + sample.grid_step**2 / 12, order)
    labels = series.times(series.times(signal, blur), _noise_tail(model, order))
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
        f"The label {sample.group_extremes[group, side]:.6g}, {sample.place_of(group)}, is further "
        f"out than x and the noise can put one. If it is a glitch, drop such labels with "
        f"bounds=({bounds[0]!r}, {bounds[1]!r}). If many labels lie that far out, the noise has "
        "heavier tails than stated, or the scale of the labels varies.",
        bounds,
    )


def coarse_rounding(model: Model, sample: Sample) -> Alarm | None:
    step = sample.grid_step * sample.sd
    if not model.smooth or step <= max(1.5 * model.noise.sd_range[1], 0.2 * sample.sd):
        return None
    return Alarm(
        "rounding",
        f"The labels are rounded to steps of about {step:.3g}, too coarse for noise of sd "
        f"{model.noise.sd:.3g} to hide. Record them more finely, or subtract their offset before "
        "they are rounded; if they are discrete by nature, state laws that are.",
    )


def clipping(model: Model, sample: Sample, level: float) -> Alarm | None:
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
        elif 1.75 < kurtosis(noise if noise.continuous else model.x) < 9.5:
            # A true edge is possible, but no pile on it, as under a U-shaped or a spiked density.
            rate = sample.count / (noise.sd if noise.continuous else 0.1 * sample.sd)
        else:
            continue
        crowds = [(j, tops[0] - tops[j - 1]) for j in (4, 8, 16, 32) if j <= len(tops)]
        crowds = [*crowds * noise.gaussian, (int(sample.ties[side]), 0.0)]
        if min((-np.expm1(-rate * (gap + step))) ** (j - 1) for j, gap in crowds) < level / 100:
            return Alarm(
                "clipping",
                f"The labels stop abruptly at the {name} end, {tops[0] * (2 * side - 1):.6g}, "
                "which the stated noise cannot do: they were clipped, or cut by tight bounds. "
                "Record them again with more headroom, or widen the bounds. If that value is a "
                "code for a missing label, drop it with bounds.",
            )
    return None


@functools.lru_cache(maxsize=32)
def heaviest_series(x: Law, order: int) -> np.ndarray:
    """Return about the largest coefficients that w·x can have at ‖w‖ = 1, with a margin."""
    orders = np.arange(order + 1)
    one = x.standard_moments(order) / FACTORIALS[: order + 1]
    sums = [series.power(one * float(n) ** (-orders / 2), n) for n in (1, 2, 4, 16, 64)]
    return np.abs([*sums, series.gaussian(1, order)]).max(axis=0) * 1.1**orders


def bounds_without(sample: Sample, suspects: np.ndarray) -> tuple[float, float] | None:
    """Return bounds that keep every label of the other groups, if they drop any of a suspect's."""
    if suspects.all():
        return None
    lows, highs = sample.group_extremes[~suspects].T
    centre, half = (highs.max() + lows.min()) / 2, (highs.max() - lows.min()) / 2
    gap = abs(sample.group_extremes[suspects] - centre).max() - half
    return _rounded_bounds(centre, half + min(gap / 2, half / 5)) if gap > half / 20 else None


def _noise_tail(model: Model, order: int) -> np.ndarray:
    """Return the noise's series. A recording gets an exponential tail beyond its own extremes."""
    noise, found = model.noise, abs(model.noise_series(order))
    if not isinstance(noise, Recorded):
        return found
    orders = np.arange(order + 1)
    furthest = abs(Sample.of(noise.state).group_extremes - noise.mean).max() / model.sd
    beyond = series.times(
        furthest**orders / FACTORIALS[: order + 1], (noise.sd / model.sd) ** orders
    )
    return found + beyond * (orders > 0) / noise.count


def _bulk(sample: Sample) -> tuple[float, float]:
    """Return a mean and an sd that a few wild labels have not moved."""
    lows, highs = sample.group_extremes.T
    if sample.group_sizes.mean() >= 64:  # then even the tamest groups span the bulk
        full = sample.group_sizes >= sample.group_sizes.mean()
        low, high = lows[full].max(), highs[full].min()
    else:
        low, high = np.quantile(sample.group_extremes, [0.15, 0.85])
    middle, half = (low + high) / 2, (high - low) / 2
    if abs(sample.mean - middle) > 30 * half > 0:  # so large a glitch that the sums lost the rest
        return middle, half
    calm = np.argsort(sample.group_moments[:, 2])[: max(1, len(sample.group_sizes) * 7 // 8)]
    _, mean, square = np.average(sample.group_moments[calm, :3], 0, sample.group_sizes[calm])
    margin = 1 + 1 / np.sqrt(sample.group_sizes.mean())  # the calmest groups were picked
    spread = np.sqrt(max(square - mean**2, 0)) * margin
    return sample.mean + mean * sample.sd, min(spread, 1) * sample.sd


def _rounded_bounds(centre: float, reach: float) -> tuple[float, float]:
    digits = 2 - int(np.floor(np.log10(reach or abs(centre) or 1)))
    unit = 10.0**-digits
    return round(float(centre - reach - unit), digits), round(float(centre + reach + unit), digits)
