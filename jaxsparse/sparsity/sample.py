"""What the test reads of power sums, in units of each channel's own mean and sd."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

from jaxsparse.kernels.bell import moments_to_cumulants
from jaxsparse.kernels.power_sums import ROUNDING_BIAS
from jaxsparse.laws import Law
from jaxsparse.laws.recorded import MANY_TIES
from jaxsparse.sparsity import series
from jaxsparse.sparsity.records import Records
from jaxsparse.sums import algebra, mirror, traits
from jaxsparse.sums.provenance import UNBOUNDED, Precision, Provenance
from jaxsparse.sums.state import DROPPED, GROUPS, KEPT, PowerSums, Unpacked, unpack
from jaxsparse.sums.summary import about_mean, variance
from jaxsparse.sums.wide import LOWEST

_FLOAT32_ROUNDING = 2.0**-24
_FLOAT64_BIAS = 1e-12  # the state keeps 48 bits; this leaves room for long runs and many merges
# The kernel's bound is for labels that repeat. The errors of varied ones mostly cancel.
_VARIED_BIAS = ROUNDING_BIAS / 10
_FINE_STEP = 1e-4  # in sds: labels on a grid this fine count as varied
_MOST_SLACK = 2.0  # times the labels' variance: no noise outgrows them
_WIDEST_ROUNDING = 0.5  # in sds: a wider step, with no noise for certain, is the labels' own


@dataclass(frozen=True, eq=False)
class Samples(Records):
    """Statistics of the standardised labels (y − mean) / sd, with the channels on axis 0.

    Groups that hold labels come first, in their order, and `groups` counts them.
    """

    position: np.ndarray  # among all the channels, in C order
    count: np.ndarray
    dropped: np.ndarray
    bounds: np.ndarray  # (channels, 2), outside which they were dropped; NaN if unknown
    mean: np.ndarray
    sd: np.ndarray  # 0 for constant labels, or none
    moments: np.ndarray  # orders 0, 1, ...
    groups: np.ndarray
    group_moments: np.ndarray  # (channels, groups, orders)
    group_sizes: np.ndarray
    group_spans: np.ndarray  # (channels, groups, 2): about where each starts and ends in the stream
    group_extremes: np.ndarray  # the same shape: least and greatest label, in their own units
    ties: np.ndarray  # (channels, 2): at least this many labels equal the minimum, and the maximum
    grid_step: np.ndarray  # labels may have been rounded to multiples of this
    precision: np.ndarray  # and to this fraction of their size
    whole_step: np.ndarray  # what 1 is in sds, if the labels are whole numbers; else 0
    bias: np.ndarray  # a bound on the relative error that summing left in a moment
    head: np.ndarray  # the first labels of the stream, standardised; NaN where they were left out

    @classmethod
    def ideal(cls, moments: np.ndarray, sd: np.ndarray, count: np.ndarray) -> Self:
        """Return samples that have exactly these standardised moments, for planning."""
        zero, pairs = np.zeros(len(moments)), np.zeros((len(moments), 0, 2))
        return cls(
            position=np.arange(len(moments)),
            count=count,
            dropped=zero,
            bounds=np.tile(UNBOUNDED, (len(moments), 1)),
            mean=zero,
            sd=sd,
            moments=moments,
            groups=zero.astype(int),
            group_moments=moments[:, None][:, :0],
            group_sizes=pairs[..., 0],
            group_spans=pairs,
            group_extremes=pairs,
            ties=np.c_[zero, zero],
            grid_step=zero,
            precision=zero,
            whole_step=zero,
            bias=zero + _VARIED_BIAS,
            head=pairs[..., 0],
        )

    def __len__(self) -> int:
        return len(self.position)

    @property
    def order(self) -> int:
        return self.moments.shape[-1] - 1

    def without_empty_groups(self) -> Self:
        """Cut the groups down to those that hold labels, which must be as many in each channel."""
        kept = np.s_[:, : self.groups.max()]
        return replace(
            self,
            group_moments=self.group_moments[kept],
            group_sizes=self.group_sizes[kept],
            group_spans=self.group_spans[kept],
            group_extremes=self.group_extremes[kept],
        )

    def deviations(self, order: int) -> np.ndarray:
        """Return each group's departure from the whole, scaled to vary as much as the whole."""
        used = np.s_[..., 1 : order + 1]
        shares = self.group_sizes / self.count[..., None]
        departures = self.group_moments[used] - self.moments[used][..., None, :]
        return departures * np.sqrt(shares)[..., None]

    def place_of(self, group: int | np.integer) -> str:
        """Say where a group of a single channel lies."""
        start, stop = self.group_spans[group]
        return f"between positions {start:,} and {stop:,}"


@dataclass(frozen=True, eq=False)
class Channels(Samples):
    """Samples, each with the noise that was stated for it. Variances are shares of the labels'."""

    noises: np.ndarray  # of laws, which differ only in their sds
    noise_variance: np.ndarray  # the least stated
    most_noise_variance: np.ndarray

    @classmethod
    def of(cls, samples: Samples, noises: Sequence[Law]) -> Self:
        sds = np.array([noise.sd_range for noise in noises]).T
        with np.errstate(over="ignore"):
            least, most = (sds / np.where(samples.sd > 0, samples.sd, 1)) ** 2
        known = {name: getattr(samples, name) for name in Samples.__dataclass_fields__}
        laws = np.fromiter(noises, object, len(noises))
        return cls(**known, noises=laws, noise_variance=least, most_noise_variance=most)

    @property
    def noise(self) -> Law:
        """The noise of the first channel, for the shape that all of them have."""
        return self.noises[0]

    @property
    def stated_slack(self) -> np.ndarray:
        """How far the noise variance may exceed its least value."""
        return np.minimum(self.most_noise_variance - self.noise_variance, _MOST_SLACK)

    @property
    def signal_variance(self) -> np.ndarray:
        """The most that the noise leaves to w."""
        return np.maximum(1 - self.noise_variance, 0)

    @property
    def gaussian_variance(self) -> np.ndarray:
        """The Gaussian noise that the labels hold for certain."""
        return self.noise_variance * self.noise.gaussian

    def is_smooth(self, x: Law) -> bool:
        """Say whether the labels have a density, so that a grid can only come from rounding."""
        return x.continuous or self.noise.continuous

    def rounding_step(self, x: Law) -> np.ndarray:
        """Return the step of the grid, unless the labels are discrete by nature."""
        maybe_noisy = (self.most_noise_variance > 0) & (self.grid_step <= _WIDEST_ROUNDING)
        return self.grid_step * (self.is_smooth(x) | maybe_noisy)

    def noise_series(self, order: int, dtype: type[np.floating] = np.float64) -> np.ndarray:
        sds = np.sqrt(self.noise_variance).astype(dtype)
        return series.of_moments(self.noise.standard_moments(order, dtype)) * series.powers(
            sds, order
        )

    def noise_cumulants(self, order: int) -> np.ndarray:
        sds = np.sqrt(self.noise_variance)
        return self.noise.standard_cumulants(order) * series.powers(sds, order)

    def power_sums(self, x: Law, order: int) -> np.ndarray:
        """Solve κ_l(y) = κ_l(noise) + κ_l(x) · Σ w^l for each l; 0 where κ_l(x) vanishes."""
        signal = moments_to_cumulants(self.moments[:, : order + 1]) - self.noise_cumulants(order)
        of_x = x.standard_cumulants(order)
        return np.divide(signal, of_x, out=np.zeros_like(signal), where=of_x != 0)


def summing_bias(precision: Precision, varied: np.ndarray) -> np.ndarray:
    """Return a bound on the relative error of moments that were summed in this precision."""
    if precision == "float64":
        return np.full(varied.shape, _FLOAT64_BIAS)
    return np.where(varied, _VARIED_BIAS, ROUNDING_BIAS)


def samples_of(sums: PowerSums, at_once: int = 1) -> Iterator[Samples]:
    """Yield the channels in C order, at most so many at a time."""
    if sums.groups < GROUPS:
        raise ValueError(
            f"these sums were kept with groups={sums.groups}, which serves for moments alone. "
            f"A verdict needs all {GROUPS} groups, whose differences show drift, glitches and "
            "dependence: sum the labels again without groups="
        )
    state, size = unpack(sums), math.prod(sums.shape)
    # Only sums that came out of vmap have a length for each channel.
    seen = state.seen.reshape(state.seen.shape + (1,) * (len(state.shape) - state.seen.ndim))
    seen = np.broadcast_to(seen, state.shape).ravel()
    for positions in np.array_split(np.arange(size), -(-size // at_once)):
        part = _channels_at(state, slice(positions[0], positions[-1] + 1), seen)
        yield _read(part, positions, sums.provenance)


def _channels_at(state: Unpacked, cut: slice, seen: np.ndarray) -> Unpacked:
    def flat(field: np.ndarray) -> np.ndarray:
        return field.reshape(*field.shape[: field.ndim - len(state.shape)], len(seen))[..., cut]

    return jax.tree.map(flat, state._replace(seen=None))._replace(seen=seen[cut])


def _read(state: Unpacked, positions: np.ndarray, known: Provenance) -> Samples:
    mean, sums = about_mean(state)
    counts = state.tallies[KEPT].T
    count, filled_first = counts.sum(axis=1), np.argsort(counts == 0, axis=1, kind="stable")
    groups = np.arange(len(count))[:, None], filled_first
    spread = np.sqrt(variance(state))
    sums = sums.T[groups] / series.powers(np.where(spread > 0, spread, 1), state.order)[:, None]
    sd, bits = spread * state.scale, np.array([algebra.group_bits(n, GROUPS) for n in state.seen])
    spans = (filled_first[..., None] + np.arange(2)) << bits[:, None, None]

    ones = [_traits_of(state, channel) for channel in range(len(count))]
    ties, steps = np.array([traits.ties(one) for one in ones]), list(map(traits.grid_step, ones))
    unit = np.where(sd > 0, sd, 1)
    step = np.maximum(steps, state.rounding[1] * abs(mean)) / unit
    varied = (np.maximum(step, state.rounding[1]) < _FINE_STEP) & (ties.max(axis=1) < MANY_TIES)
    moved = (
        mirror.growth(state).max(axis=0) * _FLOAT32_ROUNDING
    )  # rounding that moves have magnified
    head = np.where(state.head[:, 0] > LOWEST, state.head.sum(axis=1, dtype=np.float64), np.nan)
    return Samples(
        position=positions,
        count=count,
        dropped=state.tallies[DROPPED].sum(axis=0),
        bounds=np.tile(known.bounds or (np.nan, np.nan), (len(count), 1)),
        mean=mean,
        sd=sd,
        moments=sums.sum(axis=1) / np.maximum(count, 1)[:, None],
        groups=np.count_nonzero(counts, axis=1),
        group_moments=sums / np.maximum(sums[..., :1], 1),
        group_sizes=sums[..., 0],
        group_spans=np.minimum(spans, state.seen[:, None, None]),
        group_extremes=state.peaks[:2].T[groups] * [-1, 1],
        ties=ties,
        grid_step=step,
        precision=state.rounding[1],
        whole_step=~np.any(head % 1 > 0, axis=0) / unit,
        bias=np.maximum(summing_bias(known.precision, varied), moved.clip(max=1)),
        head=((head - mean) / unit).T,
    )


def _traits_of(state: Unpacked, channel: int) -> Unpacked:
    """Cut one channel out of the fields that `traits` reads, which is quicker than out of all."""
    own = {name: getattr(state, name)[..., channel] for name in ("tallies", "peaks", "head")}
    return state._replace(**own, rounding=state.rounding[:, channel], seen=state.seen[channel])
