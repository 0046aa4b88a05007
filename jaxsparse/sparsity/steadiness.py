"""Guards on the order of the stream: trends, bursts and slow wander."""

import numpy as np
from scipy import special

from jaxsparse.sparsity import extremes, metric
from jaxsparse.sparsity.alarm import Alarm
from jaxsparse.sparsity.fit import Fit
from jaxsparse.sparsity.model import Model
from jaxsparse.sparsity.sample import Sample

_UNSTEADY = 1000  # times the variance among the groups that independent labels would give
_MATERIAL_DRIFT = 1e-3  # of the signal's variance; less than this only widens the interval
_NAMES = ("mean", "spread")
_SHORT_GROUP, _LONG_GROUP = 8, 256


def trend(model: Model, sample: Sample, level: float) -> Alarm | None:
    """Test how much of the groups' scatter lies in the slowest cosines."""
    groups = len(sample.group_sizes)
    if groups < 16:
        return None
    # Short groups are correlated by any long filter, so they need a stronger and slower trend.
    long = sample.count >= _LONG_GROUP * groups
    counts = np.array([1, 2, 4, 8] if long else [1, 2])
    level = level / 10 if long or could_be_memory(sample, last_look=True) else level**2.5
    for (values, _), name in zip(_levels_and_gains(sample), _NAMES, strict=True):
        slow = np.cumsum(_spectrum(sample, values))[counts - 1]
        share = np.minimum(slow / (sample.group_sizes @ values**2 + 1e-300), 1)
        chance = special.betainc((groups - 1 - counts) / 2, counts / 2, 1 - share)
        if np.any((chance < level) & _is_material(model, slow / sample.count)):
            return _drift_alarm(sample, values, name)
    return None


def could_be_memory(sample: Sample, *, last_look: bool) -> bool:
    """Say whether the stream is too short to call a trend a fault, and not a filter's memory."""
    return sample.count < (_SHORT_GROUP if last_look else _LONG_GROUP) * len(sample.group_sizes)


def unsteadiness(fit: Fit) -> Alarm | None:
    """Look for groups that differ far more than serial dependence would explain."""
    sample = fit.sample
    white = metric.whitener(fit.model, sample, fit.best, fit.order, fit.blur)
    scores, sizes, _ = np.linalg.svd(sample.deviations(fit.order) @ white.T, full_matrices=False)
    if sizes[0] ** 2 <= _UNSTEADY * len(scores):
        return None
    shares = scores[:, 0] ** 2
    changes = _levels_and_gains(sample)
    scatters = [sample.group_sizes @ values**2 for values, _ in changes]
    # If it is spread over many groups and level or gain explains it, only its size counts.
    moving = [
        scatter > 3 * len(scores) * variance
        for scatter, (_, variance) in zip(scatters, changes, strict=True)
    ]
    if np.sum(shares**2) > 1 / 6 or not any(moving):
        bounds = extremes.bounds_without(sample, shares >= shares.max() / 10)
        remedy = (
            f"Drop the wild labels with bounds={bounds}" if bounds else "Leave that stretch out"
        )
        return Alarm(
            "outliers",
            f"The labels {sample.place_of(int(shares.argmax()))} are unlike the rest: "
            f"a glitch or a burst. {remedy}.",
            bounds,
        )
    for (values, _), name, scatter, moves in zip(changes, _NAMES, scatters, moving, strict=True):
        if moves and _is_material(fit.model, scatter / sample.count):
            return _drift_alarm(sample, values, name)
    return None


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


def unseen_wander(sample: Sample, error: float) -> float:
    """Return how much slow variance the stream may have missed by being too short.

    A filter's long, weak tail moves the level so slowly that one stream shows only a few draws of
    it. Those can fall well below its true share, which would make w look sparser than it is.
    """
    if len(sample.group_sizes) < 16:
        return 0.0
    powers = _spectrum(sample, sample.group_moments[:, 1])
    if powers[:4].sum() < special.chdtri(4, 0.01):
        return 0.0
    excess = np.maximum(powers - 2, 0)
    draws = max(excess.sum() ** 2 / np.sum(excess**2), 3)
    return excess.sum() / sample.count * (draws / special.chdtri(draws, 1 - error) - 1)


def _spectrum(sample: Sample, values: np.ndarray) -> np.ndarray:
    """Split the groups' scatter in `values` among cosines, slowest first."""
    groups, weights = len(values), np.sqrt(sample.group_sizes)
    places = (np.arange(groups)[:, None] + 0.5) / groups
    cosines = np.cos(np.pi * places * np.arange(groups // 2 + 1))
    return ((values * weights) @ np.linalg.qr(cosines * weights[:, None])[0][:, 1:]) ** 2


def _drift_alarm(sample: Sample, values: np.ndarray, name: str) -> Alarm:
    return Alarm(
        "drift",
        f"The labels' {name} moves along the stream, over about {np.ptp(values):.2g} of their sd; "
        f"it is highest {sample.place_of(int(values.argmax()))}. Remove the trend, or test a "
        "shorter stretch. (If the stream has a memory this long, it needs more labels.)",
    )


def _levels_and_gains(sample: Sample) -> list[tuple[np.ndarray, float]]:
    """Return each group's change of mean and of sd, and their variances for one label."""
    gains = (sample.group_moments[:, 2] - 1) / 2
    return [(sample.group_moments[:, 1], 1.0), (gains, max(sample.moments[4] - 1, 0) / 4)]


def _is_material(model: Model, variance: np.ndarray) -> np.ndarray:
    return variance > _MATERIAL_DRIFT * max(1 - model.noise_variance, 0.01)
