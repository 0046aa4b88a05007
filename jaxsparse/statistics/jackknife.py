"""The jackknife that leaves out one group of consecutive labels at a time.

Groups differ in size: the last is short, a merge leaves gaps, and each class has its own counts.
Leaving out the share w of n independent labels moves a mean by a step whose variance is
w / (1 − w) times the mean's own. So each step is shrunk by √(1 − w), channel by channel. The
squares of the steps then add up to the variance without bias, for any linear function of them.
"""

import math

import numpy as np

from jaxsparse.sums import summary
from jaxsparse.sums.state import KEPT, Unpacked

_NOTICEABLE = 2.0  # standard errors of a correlation, which chance passes once in fifty times
_WHOLE = 1 + 1e-6  # so that a whole number is not rounded down for its last digit
_AT_ONCE = 4096  # replicates of channels, whose tables then stay in the cache


def replicates(state: Unpacked, omit: bool, unbiased: bool) -> np.ndarray:
    """Return the cumulants after each group's step: shape (*channels, groups, order + 1)."""
    whole = summary.cumulants_of(state, omit, unbiased)
    sums, tallies = _without_each(state.sums), _without_each(state.tallies)
    counts = state.tallies[KEPT]
    shrinkage = np.sqrt(1 - counts / np.maximum(counts.sum(axis=0), 1))[..., None]

    def without(groups: slice) -> np.ndarray:  # each replicate is a channel with one group
        shape = counts[groups].shape
        rest = state._replace(
            centre=np.broadcast_to(state.centre, shape),
            scale=np.broadcast_to(state.scale, shape),
            sums=sums[:, None, groups],
            tallies=tallies[:, None, groups],
            mirror=state.mirror[:0],  # it speaks of the whole
        )
        return summary.cumulants_of(rest, omit, unbiased)

    size = max(_AT_ONCE // math.prod(state.shape), 1)
    values = np.concatenate([without(np.s_[at : at + size]) for at in range(0, len(counts), size)])
    with np.errstate(invalid="ignore"):  # a cumulant past float64's range is infinite
        steps = np.where(counts[..., None] > 0, (values - whole) * shrinkage, 0)
    return np.moveaxis(whole + steps, 0, -2)


def degrees_of_freedom(state: Unpacked, _omit: bool) -> np.ndarray:
    """Return Satterthwaite's figure for each channel, rounded down: g − 1 for g equal groups.

    It is 1 / tr A², where the variance estimate of a mean is the quadratic form A of trace 1.
    """
    counts = state.tallies[KEPT]
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    terms = shares**2 / np.where(shares < 1, 1 - shares, 1)
    trace = (shares**2 + terms * _without_each(terms[None])[0]).sum(axis=0)
    several = np.count_nonzero(counts, axis=0) > 1
    return np.where(several, _WHOLE / np.where(several, trace, 1), 0).astype(int)


def standard_error(steps: np.ndarray, freedom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the error, and the degrees of freedom left, from a function's steps along axis 0.

    Where the labels' memory is not far shorter than a group, neighbouring steps are alike. If
    that shows, they are taken as an autoregression, which multiplies the variance by
    (1 + ρ) / (1 − ρ). The error of ρ costs degrees of freedom.
    """
    error, groups = np.hypot.reduce(steps, axis=0), freedom + 1
    steps = steps / error
    found = (steps[1:] * steps[:-1]).sum(axis=0)
    shows = found + 1 / groups > _NOTICEABLE / np.sqrt(groups)
    correlation = found + (1 + 3 * found) / groups  # without its bias
    factor = (1 + correlation) / np.maximum(1 - correlation, 2 / groups)
    left = np.maximum(np.where(shows, groups // (1 + 2 * factor), freedom), 1).astype(int)
    return np.where(shows, error * np.sqrt(factor), error), np.where(np.isfinite(error), left, 0)


def skewness(steps: np.ndarray) -> np.ndarray:
    """Return that of the value's error. A group's step is against what the group adds to it."""
    return -np.nan_to_num(np.sum((steps / np.hypot.reduce(steps, axis=0)) ** 3, axis=0))


def _without_each(values: np.ndarray) -> np.ndarray:
    """Total the other entries along axis 1. Subtraction would lose them beside a glitch."""
    totals = np.zeros_like(values)
    totals[:, 1:] = values[:, :-1].cumsum(axis=1)
    totals[:, :-1] += values[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return totals
