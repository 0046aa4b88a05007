"""What the test reads of one channel's power sums, in units of the labels' own mean and sd."""

from dataclasses import dataclass, replace

import numpy as np

from jaxsparse.kernels.bell import moments_to_cumulants
from jaxsparse.laws import Law
from jaxsparse.sums import algebra, traits
from jaxsparse.sums.state import DROPPED, GROUPS, KEPT, PowerSums, Unpacked, unpack
from jaxsparse.sums.summary import about_mean, variance


@dataclass(frozen=True)
class Sample:
    """Statistics of the standardised labels (y − mean) / sd. Only non-empty groups are listed."""

    count: int
    dropped: int
    mean: float
    sd: float
    moments: np.ndarray  # orders 0, 1, ...
    group_moments: np.ndarray  # (groups, orders)
    group_sizes: np.ndarray
    group_spans: np.ndarray  # (groups, 2): about where each starts and ends in the stream
    group_extremes: np.ndarray  # (groups, 2): least and greatest label, in the labels' own units
    ties: np.ndarray  # at least this many labels equal the minimum, and the maximum
    grid_step: float  # labels may have been rounded to multiples of this
    precision: float  # and to this fraction of their size

    @classmethod
    def of(cls, state: Unpacked) -> "Sample":
        """Read one channel of an unpacked state. Constant or no labels give an sd of 0."""
        if state.groups < GROUPS:
            raise ValueError(
                f"these sums were kept with groups={state.groups}, which serves for moments alone. "
                f"A verdict needs all {GROUPS} groups, whose differences show drift, glitches and "
                "dependence: sum the labels again without groups="
            )
        mean, sums = about_mean(state)
        filled, count = np.flatnonzero(sums[0]), int(state.tallies[KEPT].sum())
        sums = sums.T[filled]
        spread = np.sqrt(variance(state))
        sums = sums / (spread or 1) ** np.arange(state.order + 1)
        sd = float(spread * state.scale)
        step, precision = traits.grid_step(state), state.rounding[1]
        spans = (filled[:, None] + np.arange(2)) << algebra.group_bits(state.seen, GROUPS)
        return cls(
            count=count,
            dropped=int(state.tallies[DROPPED].sum()),
            mean=float(mean),
            sd=sd,
            moments=sums.sum(axis=0) / max(count, 1),
            group_moments=sums / sums[:, :1],
            group_sizes=sums[:, 0],
            group_spans=np.minimum(spans, state.seen),
            group_extremes=state.peaks[:2].T[filled] * [-1, 1],
            ties=traits.ties(state),
            grid_step=float(max(step, precision * abs(mean)) / (sd or 1)),
            precision=float(precision),
        )

    @classmethod
    def ideal(cls, moments: np.ndarray, sd: float, count: float) -> "Sample":
        """Return a sample that has exactly these standardised moments, for planning."""
        return cls(
            count=int(count),
            dropped=0,
            mean=0.0,
            sd=sd,
            moments=moments,
            group_moments=np.zeros((0, len(moments))),
            group_sizes=np.zeros(0),
            group_spans=np.zeros((0, 2)),
            group_extremes=np.zeros((0, 2)),
            ties=np.zeros(2),
            grid_step=0.0,
            precision=0.0,
        )

    def with_moments(self, moments: np.ndarray) -> "Sample":
        """Return a sample that has these moments, and whose groups scatter as this one's do."""
        scatter = (self.group_moments - self.moments)[:, : len(moments)]
        return replace(self, moments=moments, group_moments=moments + scatter)

    @property
    def order(self) -> int:
        return len(self.moments) - 1

    def power_sums(self, x: Law, noise: Law, order: int) -> np.ndarray:
        """Solve κ_l(y) = κ_l(noise) + κ_l(x) · Σ w^l for each l; 0 where κ_l(x) vanishes."""
        sizes = (noise.sd / self.sd) ** np.arange(order + 1)
        signal = moments_to_cumulants(self.moments[: order + 1])
        signal -= noise.standard_cumulants(order) * sizes
        of_x = x.standard_cumulants(order)
        return np.divide(signal, of_x, out=np.zeros_like(signal), where=of_x != 0)

    def place_of(self, group: int | np.integer) -> str:
        start, stop = self.group_spans[group]
        return f"between positions {start:,} and {stop:,}"

    def deviations(self, order: int) -> np.ndarray:
        """Return each group's departure from the whole, scaled to vary as much as the whole."""
        departures = self.group_moments[:, 1 : order + 1] - self.moments[1 : order + 1]
        return departures * np.sqrt(self.group_sizes / self.count)[:, None]


def samples_of(sums: PowerSums) -> list[Sample]:
    """Return a sample for each channel, in C order."""
    state = unpack(sums)
    return [Sample.of(state.channel(index)) for index in np.ndindex(state.shape)]
