"""Choosing the centre and scale in which the host sums labels, and noticing a poor choice."""

from typing import NamedTuple

import numpy as np

from jaxsparse.kernels.power_sums import Runs, Screen
from jaxsparse.stream import algebra
from jaxsparse.stream.state import KEPT, SMALLEST_SCALE, PowerSums
from jaxsparse.stream.wide import LOWEST

PILOT_ROWS = 2**12  # their mean is within sd / 64 of the stream's, give or take
SMALLEST_SPREAD = 1e-30
_FEWEST_GRID_ROWS = 256
_EXPONENT_ROOM = 72  # of float32's ±126: the rest is for the count and for the low word


class Totals(NamedTuple):
    """What the choice rests on, for each channel. Labels that were left out do not count."""

    labels: np.ndarray  # how many
    sums: np.ndarray  # (·, *channels): Σ z, Σ z², ...
    least: np.ndarray
    most: np.ndarray

    @classmethod
    def of_state(cls, state: PowerSums) -> "Totals":
        peaks, labels = state.peaks.max(axis=-2), state.tallies[..., KEPT].sum(axis=-1)
        sums = np.moveaxis(state.sums.sum(axis=-2), -1, 0)
        least, most = (np.where(labels > 0, peaks[..., side], -np.inf) for side in (0, 1))
        return cls(labels, sums, -least, most)

    @classmethod
    def of_runs(cls, runs: Runs) -> "Totals":
        kept = runs.tallies[KEPT]
        return cls(
            kept.sum(axis=0, dtype=np.int64),
            runs.sums.sum(axis=1, dtype=np.float64),
            np.where(kept > 0, runs.least[0], np.float64(np.inf)).min(axis=0),
            np.where(kept > 0, runs.most[0], np.float64(-np.inf)).max(axis=0),
        )

    @classmethod
    def of_sample(cls, labels: np.ndarray, screen: Screen) -> "Totals":
        """Return the first-order totals of a few labels, with the centre 0 and the scale 1."""
        if screen.where is None:
            total = labels.sum(axis=0, dtype=np.float64)
            ends = np.array([labels.min(axis=0), labels.max(axis=0)], np.float64)
            totals = cls(np.full(total.shape, len(labels)), total[None], *ends)
            if totals.pass_unscreened(screen):
                return totals
        values = labels.astype(np.float64)
        low, high = screen.bounds or (-np.inf, np.inf)
        kept = np.isfinite(values) & (values >= low) & (values <= high)
        kept &= True if screen.where is None else screen.where
        return cls(
            kept.sum(axis=0),
            values.sum(axis=0, where=kept)[None],
            values.min(axis=0, where=kept, initial=np.inf),
            values.max(axis=0, where=kept, initial=-np.inf),
        )

    def joined(self, other: "Totals") -> "Totals":
        return Totals(
            self.labels + other.labels,
            self.sums + other.sums,
            np.minimum(self.least, other.least),
            np.maximum(self.most, other.most),
        )

    def pass_unscreened(self, screen: Screen) -> bool:
        """Say whether totals that were taken unscreened hold no label to leave out."""
        if not np.isfinite(self.sums[0]).all():
            return False
        low, high = screen.bounds or (None, None)
        return low is None or bool(self.least.min() >= low and self.most.max() <= high)


def best_frame(
    totals: Totals, centre: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels' mean and reach, from totals taken with this centre and scale."""
    filled = totals.labels > 0
    least, most = (np.where(filled, end, centre) for end in (totals.least, totals.most))
    mean = centre + scale * totals.sums[0] / totals.labels
    mean = np.minimum(np.maximum(np.where(np.isfinite(mean), mean, centre), least), most)
    # A centre that float32 holds makes the kernel quicker, and is nearly always close enough.
    rounded = mean.astype(np.float32)
    spread = (most - least) / 8
    if len(totals.sums) > 1:
        mean_z, square = totals.sums[:2] / totals.labels
        spread = np.fmin(spread, np.sqrt(np.maximum(square - mean_z**2, 0)) * scale)
    mean = np.where(abs(rounded - mean) < spread / 1024, rounded, mean)
    mean, reach = algebra.frame_around(mean, least, most)
    return mean, np.where(filled, reach, scale)


def frame_error(totals: Totals, centre: np.ndarray, scale: np.ndarray) -> float:
    """Say how far this frame is from the best one. Up to 1 costs little precision."""
    order, precision = len(totals.sums), algebra.CENTRE_PRECISION * abs(centre)
    # Moving the centre by d magnifies the rounding of Σ z^l by about (1 + d / ‖z‖_l)^l.
    powers = 2 ** np.arange(1, order.bit_length())
    norms = (totals.sums[powers - 1] / totals.labels).T ** (1 / powers)
    allowed = (norms / np.maximum(powers, 8)).min(axis=-1).T
    allowed += (precision + SMALLEST_SPREAD * 1e-7) / scale
    off_centre = abs(totals.sums[0]) / totals.labels / allowed
    reach = np.maximum(totals.most - centre, centre - totals.least)
    reach = np.clip(np.maximum(reach, precision), SMALLEST_SCALE, algebra.LARGEST_SCALE)
    off_scale = abs(np.log2(reach / scale)) * max(order, 8) / _EXPONENT_ROOM
    error = np.maximum(off_centre, off_scale).max(where=totals.labels > 0, initial=0)
    return error if np.isfinite(error) else np.inf


def check_size(totals: Totals, dtype: np.dtype) -> None:
    """Refuse 64-bit labels that a state cannot hold."""
    if dtype.itemsize < 8:
        return
    size = np.maximum(-totals.least, totals.most)
    if size.max() > -LOWEST:
        raise ValueError(
            f"a label has the size {size.max():.3g}, and the limit is {-LOWEST:.3g}: "
            "express the labels in a larger unit, or drop such glitches with bounds"
        )
    if dtype.kind in "iu" and np.any((size > 2**53) & (totals.most - totals.least < size / 2**30)):
        raise ValueError(
            f"integer labels near {size.max():.3g} differ by too little for float64 to tell them "
            "apart: subtract their common offset first"
        )


def check_spread(totals: Totals) -> None:
    """Refuse labels that differ by less than a state can hold."""
    spread = np.asarray(totals.most - totals.least)
    if np.any((spread > 0) & (spread < SMALLEST_SPREAD)):
        raise ValueError(
            f"the labels span only {spread[spread > 0].min():.3g}, and the limit is "
            f"{SMALLEST_SPREAD:g}: express them in a smaller unit"
        )


def grid_step(labels: np.ndarray, where: np.ndarray | None) -> np.ndarray:
    """Return the least gap between the first labels, if they repeat as on a grid; else 0."""
    head = np.s_[: max(PILOT_ROWS // labels[0].size, _FEWEST_GRID_ROWS)]
    values = labels[head].T.astype(np.result_type(labels.dtype, np.float32), order="C")
    if where is not None:
        values[~where[head].T] = np.nan
    values.sort(axis=-1)
    gaps = values[..., 1:] - values[..., :-1]
    wide = gaps > 0
    # Count the values that repeat, not the repeats: clipping repeats one or two values many times.
    repeating = ((gaps[..., 1:] == 0) & wide[..., :-1]).sum(axis=-1)
    least = np.where(wide, gaps, np.inf).min(axis=-1, initial=np.inf)
    return np.where(repeating >= 4, least, 0.0).T
