"""Choosing the frame in which labels are summed, and noticing a poor choice.

A frame is a centre and a scale. Sums about a centre far from the mean lose their high orders, and
with a scale far from the range they overflow. Differences are taken of halves, which cannot.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxsparse.kernels import fusion, power_sums
from jaxsparse.kernels.power_sums import Array, Runs, Screen, namespace
from jaxsparse.sums import wide
from jaxsparse.sums.wide import LOWEST, Wide, choose, rough

_CENTRE_PRECISION = 2.0**-46  # of a pair of words
_LONGEST_CHAIN = 1024  # a joint sum is one kernel, but a CPU adds its terms one after another
_NEGLIGIBLE = 2.0**-16  # of the sd
_SMALLEST_SCALE = 2.0**-120
_LARGEST_SCALE = 2.0**126  # its inverse is still a normal float32
_EXPONENT_ROOM = 72  # of float32's ±126: the rest is for the count and for the low word


class Frame(NamedTuple):
    centre: Array  # real
    scale: Array  # a power of two

    def for_kernel(self, real: type[np.floating]) -> list[Array]:
        words = self.centre if isinstance(self.centre, Wide) else Wide.of(self.centre)
        return [part.astype(real) for part in (*words, self.scale)]


class Totals(NamedTuple):
    """What the choice rests on, for each channel. Labels that were left out do not count."""

    count: Array  # real
    mean: Array  # real
    sd: Array
    low: Array  # real: the greatest −y
    high: Array  # real: the greatest y

    @classmethod
    def of_sums(
        cls, count: Array, first: Array, second: Array, frame: Frame, low: Array, high: Array
    ) -> "Totals":
        """Take the count, Σ z and Σ z²."""
        xp = namespace(frame.scale)
        # After an overflow the extremes still lead to a frame in which the next try has none.
        mean, square = (
            xp.where(xp.isfinite(s), s, 0) / xp.maximum(count, 1) for s in (first, second)
        )
        sd = xp.sqrt(xp.maximum(square - mean * mean, 0)) * frame.scale
        mean = _moved(frame.centre, mean, frame.scale, low, high)
        return cls(wide.as_real(count, mean), mean, sd, low, high)

    def pooled(self, other: "Totals") -> "Totals":
        if namespace(self.sd) is np and not self.count.any():
            return other
        xp, count = namespace(self.sd), self.count + other.count
        low, high = wide.greater(self.low, other.low), wide.greater(self.high, other.high)
        own, others = (
            rough(totals.count) / xp.maximum(rough(count), 1) for totals in (self, other)
        )
        anchor = choose(own >= others, self.mean, other.mean)
        scale = scale_for(anchor, low, high)
        gap = xp.where(own * others > 0, distance(other.mean, self.mean, scale), 0)
        mean = _moved(anchor, gap * xp.where(own >= others, others, -own), scale, low, high)
        variance = own * (self.sd / scale) ** 2 + others * (other.sd / scale) ** 2
        return Totals(count, mean, xp.sqrt(variance + own * others * gap**2) * scale, low, high)

    def frame(self) -> Frame:
        """Return the best frame. It depends on the labels alone, and not on their batches."""
        filled, traced = rough(self.count) > 0, isinstance(self.mean, Wide)
        high, low = self.mean if traced else Wide.of(self.mean)
        # A centre that one word holds saves each label a rounding, and is nearly always as good.
        low = namespace(low).where(abs(low) < self.sd * _NEGLIGIBLE, 0, low)
        centre = Wide(high, low) if traced else high.astype(np.float64) + low
        scale = namespace(filled).where(filled, scale_for(centre, self.low, self.high), 1)
        return Frame(choose(filled, centre, 0.0), scale)

    def suit(self, frame: Frame, best: Frame, order: int, slack: int = 1) -> Array:
        """Say whether sums taken in this frame lose little precision, for each channel.

        The centre may be `slack` times as far off for a kernel that rounds less.
        """
        # Moving the centre by d magnifies the rounding of Σ z^l by at most about (1 + d / sd)^l,
        # and that of Σ z² by 1 + (d / sd)².
        allowed = self.sd / max((order - 1) / slack, 1) + _CENTRE_PRECISION * abs(
            rough(best.centre)
        )
        near = abs(distance(frame.centre, best.centre, best.scale)) <= allowed / best.scale
        doublings = abs(exponent(frame.scale) - exponent(best.scale))
        return (near & (doublings * order <= _EXPONENT_ROOM)) | (rough(self.count) == 0)


class Assessment(NamedTuple):
    totals: Totals  # of the earlier labels and the new ones
    best: Frame
    tries_left: Array  # for each channel; 0 if the frame that the new ones were summed in will do


def assess(
    before: Totals,
    whole: Runs,
    frame: Frame,
    order: int,
    tries: Array,
    weight: Array = 1,
    slack: int = 1,
) -> Assessment:
    """Judge new labels by the totals of all their runs. Each label stands for `weight` of them."""

    def assessed(before: Totals, whole: Runs, frame: Frame, tries: Array) -> Assessment:
        count, first, second = (
            t.astype(frame.scale.dtype) * weight for t in (whole.kept, *whole.sums)
        )
        low, high = peaks_of(whole, frame.centre)
        totals = before.pooled(Totals.of_sums(count, first, second, frame, low, high))
        best = totals.frame()
        return Assessment(totals, best, (tries - 1) * ~totals.suit(frame, best, order, slack))

    return fusion.elementwise(assessed, before, whole, frame, tries)


def survey(labels: Array, screen: Screen, like: Frame) -> tuple[Runs, Frame]:
    """Return the totals of a few labels about the middle of their range, and that frame."""
    xp, real = namespace(labels), like.scale.dtype
    ranked, flags = power_sums.screened(labels, screen, real)
    whole = power_sums.overall(power_sums.marks(ranked, flags)._replace(sums=[]), len(labels))

    def middle(whole: Runs) -> Frame:
        low, high = peaks_of(whole, like.centre)
        centre = high * 0.5 + low * -0.5
        return Frame(centre, scale_for(centre, low, high))

    frame = fusion.elementwise(middle, whole)
    z = xp.where(flags.kept, power_sums.framed(ranked, frame.for_kernel(real)), 0)
    if len(z) > _LONGEST_CHAIN:
        return whole._replace(sums=[z.sum(axis=0), (z * z).sum(axis=0)]), frame
    sums = power_sums.overall(Runs([z, z * z], *[None] * 6), len(labels)).sums
    return whole._replace(sums=sums), frame


def sample_rows(order: int, slack: int = 1) -> int:
    """Return how many rows put a sample's mean within `suit`'s margin, by five standard errors."""
    return max(25 * (order - 1) ** 2 // slack**2, 64)


def peaks_of(runs: Runs, like: Array) -> tuple[Array, Array]:
    """Return the greatest −y and the greatest y as real numbers in the form of `like`."""
    low, high = wide.as_real(runs.least, like) * -1.0, wide.as_real(runs.most, like)
    return choose(runs.kept > 0, low, LOWEST), choose(runs.kept > 0, high, LOWEST)


def distance(a: Array, b: Array, scale: Array) -> Array:
    """Return (a − b) / scale."""
    return (a * 0.5 - b * 0.5) * (2 / scale)


def exponent(values: Array) -> Array:
    """Return the floor of log2 of positive, normal floats."""
    if isinstance(values, jax.Array):
        return (values.astype(np.float32).view(np.int32) >> 23) - 127
    return (np.asarray(values, np.float64).view(np.int64) >> 52) - 1023


def power_of_two(exponents: Array, real: np.dtype) -> Array:
    """Return 2^exponents, or 0 below float32's normal numbers if they are traced."""
    # From the bits: `jnp.ldexp` need not be exact, and NumPy's is slow.
    if not isinstance(exponents, jax.Array):
        return (np.maximum(exponents + np.int64(1023), 0) << 52).view(np.float64)
    bits = (exponents.astype(np.int32).clip(-127, 127) + 127) << 23
    return bits.view(np.float32).astype(real)


def scale_for(centre: Array, low: Array, high: Array) -> Array:
    """Return a power of two just above the range from −low to high."""
    xp = namespace(rough(centre))
    half_range = high * 0.5 - low * -0.5
    half_range = xp.maximum(half_range, _CENTRE_PRECISION * abs(rough(centre)))
    half_range = xp.minimum(xp.maximum(half_range, _SMALLEST_SCALE), _LARGEST_SCALE / 4)
    return power_of_two(exponent(half_range) + 2, half_range.dtype)


def _moved(centre: Array, steps: Array, scale: Array, low: Array, high: Array) -> Array:
    """Return centre + steps · scale, or the nearest label if that lies outside them all."""
    half = centre * 0.5 + steps * (scale / 2)
    half = wide.greater(wide.greater(half, low * -0.5) * -1.0, high * -0.5)
    return half * -2.0
