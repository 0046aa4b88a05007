"""Guards on the order of the stream: trends, bursts, slow wander and line codes."""

import numpy as np
from scipy import special

from jaxsparse.laws import Law
from jaxsparse.sparsity import extremes
from jaxsparse.sparsity.alarm import Alarm, Alarms, alarms_where
from jaxsparse.sparsity.fit import MomentFit
from jaxsparse.sparsity.sample import Channels, Samples

_NAMES = ("mean", "spread")
_FEWEST_GROUPS = 16  # in which a spectrum can be told
_SHORT_GROUP, _LONG_GROUP = 8, 256  # labels: shorter than most filters, and longer
_COSINES = np.array([1, 2, 4, 8])  # how many of the slowest are tested together
_TREND_TESTS = 10  # the level is shared among the numbers of cosines, for the mean and the spread
_MEMORY_EXPONENT = 2.5  # of the level, in groups so short that a filter's memory makes trends
_UNSTEADY = 1000  # times the variance among the groups that independent labels would give
_BURST_GROUPS = 6  # scatter that so few groups hold, in effect, is a burst
_SUSPECT_SHARE = 0.1  # of the worst group's scatter, which makes another part of the burst
_MOVING = 3  # times the scatter of level or gain that independent labels would give
_MATERIAL_DRIFT = 1e-3  # of the signal's variance; less than this only widens the interval
_LEAST_SIGNAL = 0.01  # of the labels' variance, for that comparison
_WANDER_LEVEL = 0.01  # of the tests for wander, which only widens the interval
_SLOWEST = 4  # cosines in which a filter's long tail shows
_FEWEST_DRAWS = 3  # that a wander is taken to have shown
_BALANCED_SCATTER = 0.3  # of the scatter that independent labels give the groups' means
_BALANCED_DISPARITY = 6  # 8b/10b's; 128 independent symbols keep within it once in 4,000 times
_OPEN_EYE = 1.72  # the kurtosis of ±1 symbols that hold 80% of the variance


def trend(channels: Channels, level: float) -> Alarms:
    """Test how much of the groups' scatter lies in the slowest cosines."""
    groups = channels.group_sizes.shape[1]
    if groups < _FEWEST_GROUPS:
        return {}
    # Short groups are correlated by any long filter, so they need a stronger and slower trend.
    long = channels.count >= _LONG_GROUP * groups
    plain = long | could_be_memory(channels, last_look=True)
    levels, counts = np.where(plain, level / _TREND_TESTS, level**_MEMORY_EXPONENT), _COSINES
    changes, _, scatter = _levels_and_gains(channels)
    slow = np.cumsum(_spectrum(channels, changes), axis=-1)[..., counts - 1]
    share = np.minimum(slow / (scatter[..., None] + np.finfo(float).tiny), 1)
    chance = special.betainc((groups - 1 - counts) / 2, counts / 2, 1 - share)
    shows = (chance < levels[:, None, None]) & (long[:, None, None] | (counts <= 2))
    drifts = np.any(shows & (slow > _material_scatter(channels)[:, None, None]), axis=-1)
    return alarms_where(
        channels, drifts.any(axis=1), lambda one, row: _drift(one, changes[row], drifts[row])
    )


def could_be_memory(samples: Samples, *, last_look: bool) -> np.ndarray:
    """Say whether the stream is too short to call a trend a fault, and not a filter's memory."""
    return samples.count < (_SHORT_GROUP if last_look else _LONG_GROUP) * samples.groups


def unsteadiness(fit: MomentFit) -> Alarms:
    """Look for groups that differ far more than serial dependence would explain."""
    channels, weighting = fit.channels, fit.weighting
    deviations = channels.deviations(weighting.top) @ weighting.independent_at(fit.best).mT
    deviations *= (np.arange(weighting.top) < weighting.trusted_orders[:, None])[:, None]
    groups, (changes, variances, scatter) = deviations.shape[1], _levels_and_gains(channels)
    moving, material = scatter > _MOVING * groups * variances, _material_scatter(channels)

    def examine(one: Channels, row: int) -> Alarm | None:
        scores, sizes, _ = np.linalg.svd(deviations[row], full_matrices=False)
        if sizes[0] ** 2 <= _UNSTEADY * groups:
            return None
        # If it is spread over many groups and level or gain explains it, only its size counts.
        shares = scores[:, 0] ** 2
        if np.sum(shares**2) <= 1 / _BURST_GROUPS and moving[row].any():
            drifts = moving[row] & (scatter[row] > material[row])
            return _drift(one, changes[row], drifts) if drifts.any() else None
        bounds = extremes.bounds_without(one, shares >= _SUSPECT_SHARE * shares.max())
        remedy = (
            f"Drop the wild labels with bounds={bounds}" if bounds else "Leave that stretch out"
        )
        return Alarm(
            "outliers",
            f"The labels {one.place_of(int(shares.argmax()))} are unlike the rest: "
            f"a glitch or a burst. {remedy}.",
            bounds,
        )

    return alarms_where(channels, np.sum(deviations**2, axis=(1, 2)) > _UNSTEADY * groups, examine)


def wander(samples: Samples) -> np.ndarray:
    """Return the variance that slow changes of level and gain add to the labels.

    It would pass for many small weights, so the range of the noise is widened by it.
    """
    freedom, (_, variances, scatter) = samples.group_sizes.shape[1] - 1, _levels_and_gains(samples)
    shows = (freedom > 0) & (scatter > variances * special.chdtri(freedom, _WANDER_LEVEL))
    return np.sum((scatter - variances * freedom) * shows, axis=1) / samples.count


def unseen_wander(samples: Samples, error: float) -> np.ndarray:
    """Return how much slow variance the stream may have missed by being too short.

    A filter's long, weak tail moves the level so slowly that one stream shows only a few draws of
    it. Those can fall well below its true share, which would make w look sparser than it is.
    """
    if samples.group_sizes.shape[1] < _FEWEST_GROUPS:
        return np.zeros(len(samples))
    powers = _spectrum(samples, samples.group_moments[:, None, :, 1])[:, 0]
    shows = powers[:, :_SLOWEST].sum(axis=1) >= special.chdtri(_SLOWEST, _WANDER_LEVEL)
    excess = np.maximum(powers - 2, 0)  # independent labels give each cosine a power of about 1
    total, squares = excess.sum(axis=1), np.sum(excess**2, axis=1)
    draws = np.maximum(total**2 / (squares + np.finfo(float).tiny), _FEWEST_DRAWS)
    return (
        shows * total / samples.count * np.maximum(draws / special.chdtri(draws, 1 - error) - 1, 0)
    )


def line_code(channels: Channels, x: Law) -> Alarms:
    """Look for two-valued symbols that keep themselves in balance, as those of 8b/10b do.

    A level that hardly varies could also come from a filter that blocks DC. But in an open eye the
    labels' signs are the symbols, whatever the filter, and independent ones lose balance.
    """
    if not (x.symmetric and x.atoms and len(x.atoms[0]) == 2):
        return {}
    freedom = channels.group_sizes.shape[1] - 1
    steady = _levels_and_gains(channels)[2][:, 0] < _BALANCED_SCATTER * freedom
    disparity = np.ptp(np.sign(channels.head).cumsum(axis=1), axis=1)  # NaN if any is missing
    balanced = (channels.moments[:, 4] < _OPEN_EYE) & (disparity <= _BALANCED_DISPARITY)
    alarm = Alarm(
        "line code",
        "The symbols keep themselves in balance, as under 8b/10b or in a clock pattern, so they "
        "are not independent and the weights would be misread. Send scrambled or pseudo-random "
        "data; or decode the symbols, and regress the labels on them with `recover`.",
    )
    return alarms_where(channels, steady & balanced, lambda *_: alarm)


def _spectrum(samples: Samples, values: np.ndarray) -> np.ndarray:
    """Split the groups' scatter in `values`, (channels, kinds, groups), among slow cosines."""
    groups, weights = values.shape[-1], np.sqrt(samples.group_sizes)
    places = (np.arange(groups)[:, None] + 0.5) / groups
    cosines = np.cos(np.pi * places * np.arange(groups // 2 + 1))
    distinct = weights[:1] if np.all(weights == weights[0]) else weights
    basis = np.linalg.qr(cosines * distinct[..., None])[0][..., 1:]
    return ((values * weights[:, None]) @ basis) ** 2


def _drift(one: Samples, changes: np.ndarray, drifts: np.ndarray) -> Alarm:
    name, values = _NAMES[int(drifts.argmax())], changes[drifts.argmax()]
    return Alarm(
        "drift",
        f"The labels' {name} moves along the stream, over about {np.ptp(values):.2g} of their sd; "
        f"it is highest {one.place_of(int(values.argmax()))}. Remove the trend, or test a "
        "shorter stretch. (If the stream has a memory this long, it needs more labels.)",
    )


def _levels_and_gains(samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's change of mean and of sd, their variances for one label, and scatter.

    The two kinds of change are on axis 1. The scatter is their sum of squares, by label.
    """
    means, squares = samples.group_moments[..., 1], samples.group_moments[..., 2]
    changes = np.stack([means, (squares - 1) / 2], axis=1)
    variances = np.c_[np.ones(len(samples)), np.maximum(samples.moments[:, 4] - 1, 0) / 4]
    return changes, variances, np.vecdot(changes**2, samples.group_sizes[:, None])


def _material_scatter(channels: Channels) -> np.ndarray:
    return _MATERIAL_DRIFT * np.maximum(channels.signal_variance, _LEAST_SIGNAL) * channels.count
