"""Guards against clipping: an edge in the labels' law that x and the noise cannot have made.

If the noise may be nil and x is discrete, labels can pile up at a true edge. A pile is then judged
against the labels' other values.
"""

import numpy as np
from scipy import special

from jaxsparse.laws import Law
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import extremes
from jaxsparse.sparsity.alarm import Alarm, Alarms, alarms_where
from jaxsparse.sparsity.model import kurtosis
from jaxsparse.sparsity.sample import Channels

_PLAIN_KURTOSIS = 1.75, 9.5  # outside these, a density may be U-shaped or spiked at its edge
_CROWDS = 4, 8, 16, 32  # how many of the groups' extremes are examined together
_CLIPPING_TESTS = 100  # the level is shared among the crowds and sides, with room to spare
_EDGE_WIDTH = 0.1  # in sds: the scale of the edge that a continuous x leaves without noise
_LEAST_FITTED_NOISE = 0.02  # in sds: a fit with less may be of labels that have none
_SAME = 1e-9  # in sds: labels this close are equal
_REPEATS_MARGIN = 0.5  # of the repeats expected, as those among few values vary more than Poisson's
_MANY_PAIRS = 1000  # of which none are equal: the labels have a density
_REGULAR = 0.9  # the mean resultant length above which labels lie on a regular grid
_STATE_PRECISION = 1e-14  # of an extreme, of which the state keeps 48 bits
_FEW_DROPPED = 5  # fewer honest labels than this are lost in the moments' own errors
_MANY_DROPPED = 0.02  # a larger share of the stream is not taken for glitches on trust
_TOUCHING = 0.25  # of the way from the groups' median extreme to the last one
# Where a tail thins, the outermost eighth of the groups' extremes spread about 1.3 times as wide as
# the next three eighths. At a cut they spread 0.2 times as wide.
_THINNING = 0.5
_IF_NOISY = "noisy labels cannot do (if they have no noise at all, state that)"


def against_noise(channels: Channels, x: Law, level: float) -> Alarms:
    """Look for an edge in the labels' law that the stated noise would have blurred."""
    noise, noise_sd = channels.noise, np.sqrt(channels.noise_variance)
    rates = np.full((len(channels), 2), np.inf)
    for side in range(2 * channels.is_smooth(x)):
        if noise.sd and np.isinf(noise.support[side]) and not isinstance(noise, Recorded):
            rates[:, side] = _gaussian_hazard(channels.count) / noise_sd
        elif _PLAIN_KURTOSIS[0] < kurtosis(noise if noise.continuous else x) < _PLAIN_KURTOSIS[1]:
            # A true edge is possible, but no pile on it.
            rates[:, side] = channels.count / (noise_sd if noise.continuous else _EDGE_WIDTH)
    return _alarms(
        channels,
        _crowded(channels, rates, _CROWDS * noise.gaussian, level),
        "the stated noise cannot do",
    )


def against_bounds(channels: Channels, signal: np.ndarray) -> Alarms:
    """Look for bounds that dropped honest labels. What is left of a bell curve looks sparse.

    Args:
        signal: the series of the heaviest signal that each channel may hold.
    """
    if not (rows := channels.dropped >= _FEW_DROPPED).any():
        return {}
    channels, outward = channels.take(rows), np.array([-1, 1])
    centre, sd = channels.mean[:, None], channels.sd[:, None]
    tops = (channels.group_extremes - centre[..., None]) * outward / sd[..., None]
    last, eighth, median = np.quantile(tops, [1, 7 / 8, 1 / 2], axis=1)
    limits = (channels.bounds - centre) * outward / sd
    touching = limits - last < _TOUCHING * (last - median) + channels.grid_step[:, None]
    # Sums that went through jit have lost their bounds, and only the edge's own shape can tell.
    abrupt = last - eighth <= _THINNING * (eighth - median)
    abrupt &= channels.most_noise_variance[:, None] > 0
    cuts = np.where(np.isnan(limits), abrupt, touching).any(axis=1)
    # A bound may also lie in a gap between two clusters of honest labels.
    share = channels.dropped / (channels.dropped + channels.count)
    reach = extremes.reach_of(channels, signal[rows], share / 2)
    doubtful = (share > _MANY_DROPPED) & (limits.min(axis=1) < reach)

    def alarm(one: Channels, row: int) -> Alarm:
        reason = "the others run right up to an edge" if cuts[row] else "some w puts as many there"
        return Alarm(
            "clipping",
            f"The bounds dropped {one.dropped:,} labels ({100 * share[row]:.2g}%) that may be "
            f"honest, as {reason}. What is left can look sparse whatever w is. Widen the bounds, "
            "or leave out the labels that you know to be bad by a mask (where=).",
        )

    return alarms_where(channels, cuts | doubtful, alarm)


def against_repeats(channels: Channels, x: Law, level: float) -> Alarms:
    """Without noise, the extreme value is the rarest. Other labels must then repeat as often."""
    rows = (channels.ties.max(axis=1) > 1) & (channels.most_noise_variance > 0)
    if channels.is_smooth(x) or not (_has_rare_edges(x) and rows.any()):
        return {}
    channels = channels.take(rows)
    at_edge, pairs, repeats = _first_labels(channels)

    def least_share(hits: np.ndarray, tries: np.ndarray) -> np.ndarray:
        return (hits > 1) * special.betaincinv(np.maximum(hits - 1, 1), tries - hits + 2, level)

    of_head = least_share(at_edge, np.isfinite(channels.head).sum(axis=1, keepdims=True))
    of_groups = least_share(channels.ties, channels.groups[:, None])
    pile = np.maximum(of_head, -np.log1p(-of_groups) / channels.group_sizes.max(1, keepdims=True))
    chance = special.pdtr(repeats[:, None], _REPEATS_MARGIN * pairs[:, None] * pile)
    return _alarms(channels, chance < level, _IF_NOISY)


def against_fit(channels: Channels, x: Law, fine_variance: np.ndarray, level: float) -> Alarms:
    """Look for a pile that the fit's own Gaussian part rules out, where repeats cannot tell.

    Args:
        fine_variance: what the fit gives to noise and to small weights.
    """
    sd = np.sqrt(np.maximum(fine_variance, 0))
    rows = (channels.ties.max(axis=1) > 1) & (channels.most_noise_variance > 0)
    if channels.is_smooth(x) or not (rows := rows & (sd > _LEAST_FITTED_NOISE)).any():
        return {}
    channels, rates = channels.take(rows), _gaussian_hazard(channels.count[rows]) / sd[rows]
    turns = channels.head / np.where(channels.grid_step > 0, channels.grid_step, np.nan)[:, None]
    resultant = abs(np.nansum(np.exp(2j * np.pi * turns), axis=1))
    judged = resultant > _REGULAR * np.isfinite(channels.head).sum(axis=1)
    if not _has_rare_edges(x):
        _, pairs, repeats = _first_labels(channels)
        judged |= (repeats == 0) & (pairs > _MANY_PAIRS)
    abrupt = _crowded(channels, np.c_[rates, rates], (), level)
    return _alarms(channels, abrupt & judged[:, None], _IF_NOISY)


def _has_rare_edges(x: Law) -> bool:
    return bool(x.atoms and max(x.atoms[1][0], x.atoms[1][-1]) <= min(x.atoms[1]))


def _first_labels(channels: Channels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count the first labels at each edge, the pairs of the others, and the equal pairs."""
    edges = np.c_[channels.group_extremes[..., 0].min(1), channels.group_extremes[..., 1].max(1)]
    edges = (edges - channels.mean[:, None]) / channels.sd[:, None]
    at_edge = abs(channels.head[:, None] - edges[..., None]) < _SAME
    inner = np.where(at_edge.any(axis=1), np.nan, channels.head)
    count, equal = (
        np.isfinite(inner).sum(axis=1),
        np.sum(inner[:, None] == inner[..., None], (1, 2)),
    )
    return at_edge.sum(axis=-1), count * (count - 1) / 2, (equal - count) / 2


def _gaussian_hazard(count: np.ndarray) -> np.ndarray:
    """Return the rate at which a standard normal tail thins, beyond the greatest of so many."""
    return np.sqrt(2 * np.log(count)) + 1


def _crowded(
    channels: Channels, rates: np.ndarray, crowds: tuple[int, ...], level: float
) -> np.ndarray:
    """Look for extremes that crowd together, or tie, in tails that thin at no more than `rates`.

    At a rate r, the j greatest labels fall within a gap g with probability at most
    (1 − exp(−r·g))^(j−1). The groups' extremes are such labels, or sparser.
    """
    tops = -np.sort(channels.group_extremes * [1, -1], axis=1) / channels.sd[:, None, None]
    precision = np.maximum(channels.precision, _STATE_PRECISION)[:, None]
    step = np.maximum(channels.grid_step[:, None], precision * abs(tops[:, 0]))
    step = np.maximum(step, np.finfo(float).eps)
    gaps: list[tuple] = [(j, tops[:, 0] - tops[:, j - 1]) for j in crowds if j <= tops.shape[1]]
    chances = [
        (-np.expm1(-rates * (gap + step))) ** (j - 1) for j, gap in [*gaps, (channels.ties, 0)]
    ]
    return np.min(chances, axis=0) < level / _CLIPPING_TESTS


def _alarms(channels: Channels, abrupt: np.ndarray, reason: str) -> Alarms:
    def alarm(one: Channels, row: int) -> Alarm:
        lows, highs = one.group_extremes.T
        name, edge = ("low", lows.min()) if abrupt[row, 0] else ("high", highs.max())
        return Alarm(
            "clipping",
            f"The labels stop abruptly at the {name} end, {edge:.6g}, which {reason}: they were "
            "clipped, or cut by tight bounds. Record them again with more headroom, or widen the "
            "bounds. If that value is a code for a missing label, drop it with bounds.",
        )

    return alarms_where(channels, abrupt[:, 0] | abrupt[:, 1], alarm)
