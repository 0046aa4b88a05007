"""Re-centring and joining power sums.

Each function takes packed states under a trace, or unpacked states on the host (see `wide`).
None branches on a value, so that a traced update never waits for the host.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels.power_sums import NOWHERE, Runs
from jaxsparse.stream import wide
from jaxsparse.stream.state import GROUPS, INVALID, KEPT, SMALLEST_SCALE, PowerSums
from jaxsparse.stream.wide import LOWEST, Array, Count, Wide, choose, rough, take

CENTRE_PRECISION = 2.0**-46
LARGEST_SCALE = 2.0**126  # its inverse is still a normal float32
_MOST_TIES = 2**29


def from_runs(
    runs: Runs, centre: Array, scale: Array, starts: np.ndarray, length: int, dtype: np.dtype
) -> PowerSums:
    """Return the kernel's output for `length` labels as a state with a group for each run.

    Args:
        runs: with its tallies.
        centre, scale: the frame that the kernel was given.
        starts: the position of each run.
        length: the number of labels.
        dtype: the labels' own.
    """
    traced = isinstance(centre, Wide)
    xp = jnp if traced else np
    real: Any = Wide.of if traced else functools.partial(np.asarray, dtype=np.float64)
    whole: Any = Count.of if traced else functools.partial(np.asarray, dtype=np.int64)
    to_state = (*range(2, runs.sums.ndim), 1, 0)
    filled = runs.tallies[KEPT : KEPT + 1] > 0
    ends = xp.where(filled, xp.concatenate([runs.least, runs.most]), 0).transpose(to_state)
    filled, signs = filled.transpose(to_state), _along_last(np.array([-1, 1], np.float32), ends)
    peaks = choose(filled, real(ends) * signs, real(xp.full_like(ends, LOWEST, np.float32)))
    touching = filled & (peaks - take(wide.greatest(peaks), np.s_[..., None, :]) == 0)

    places = runs.first_invalid[0]
    first = xp.argmax(places != NOWHERE, axis=0)
    place = xp.take_along_axis(places, first[None], axis=0)[0]
    first_start = _gather(whole(starts), first) if traced else starts[first]
    none_omitted = xp.zeros_like(runs.first_invalid)
    rounding = (0.0, jnp.finfo(dtype).eps) if jnp.issubdtype(dtype, jnp.floating) else (1.0, 0.0)
    return PowerSums(
        centre=centre,
        scale=scale,
        sums=real(runs.sums.transpose(to_state)),
        tallies=whole(xp.concatenate([runs.tallies, none_omitted]).transpose(to_state)),
        peaks=peaks,
        ties=touching.sum(axis=-2, dtype=np.int32),
        rounding=xp.broadcast_to(np.array(rounding, np.float32), (*scale.shape, 2)),
        first_invalid=first_start + whole(xp.where(place == NOWHERE, 0, place)),
        seen=whole(np.asarray(length, np.int64)),
        level=np.int32(0),
    )


def pooled_frame(a: PowerSums, b: PowerSums) -> tuple[Array, Array]:
    """Return the best centre and scale for the labels of both states: their mean and reach."""
    xp = _namespace(a)
    count_a, count_b = _tally(a, KEPT), _tally(b, KEPT)
    total = xp.maximum(count_a + count_b, 1)
    tops = _greater(wide.greatest(a.peaks), wide.greatest(b.peaks))
    least, most = take(tops, np.s_[..., 0]) * -1.0, take(tops, np.s_[..., 1])
    # Work from the fuller state's centre, or from the nearest label if that lies outside them all.
    anchor = choose(count_a >= count_b, a.centre, b.centre)
    anchor = _lesser(_greater(anchor, least), most)
    offset = 0.0
    for state, count in ((a, count_a), (b, count_b)):
        mean_z = rough(state.sums)[..., 0].sum(axis=-1) / xp.maximum(count, 1)
        distance = (state.centre - anchor) + mean_z * state.scale
        offset += xp.where(count > 0, distance * (count / total), 0)
    offset = xp.clip(xp.where(xp.isfinite(offset), offset, 0), least - anchor, most - anchor)
    empty = count_a + count_b == 0
    centre, scale = frame_around(choose(empty, a.centre, anchor + offset), least, most)
    return centre, xp.where(empty, a.scale, scale)


def frame_around(centre: Array, least: Array, most: Array) -> tuple[Array, Array]:
    """Return the centre as it will be stored, and the scale for labels between these two."""
    xp = jnp if isinstance(centre, Wide) else np
    if xp is np:
        centre = Wide.of(centre).unpack()
    reach = xp.maximum(most - centre, centre - least)
    reach = xp.maximum(reach, CENTRE_PRECISION * abs(rough(centre)))
    exponent = xp.frexp(xp.minimum(xp.maximum(reach, SMALLEST_SCALE), LARGEST_SCALE / 2))[1]
    return centre, _power_of_two(xp, exponent)


def reframe(state: PowerSums, centre: Array, scale: Array) -> PowerSums:
    """Return the same sums about another centre and scale, by the binomial theorem."""
    xp, order = _namespace(state), state.order
    filled = _tally(state, KEPT) > 0
    # An empty or constant state has an arbitrary scale, and sums that no ratio may overflow.
    doublings = xp.frexp(state.scale)[1] - xp.frexp(scale)[1]
    orders = _along_last(np.arange(1, order + 1, dtype=np.int32), doublings[..., None])
    ratios = _power_of_two(xp, xp.clip(doublings[..., None] * orders, -127, 127))
    sums = state.sums * ratios[..., None, :]

    shift = xp.where(filled, (state.centre - centre) / scale, 0)
    lower = rough(take(state.tallies, np.s_[..., KEPT : KEPT + 1])), rough(sums)[..., :-1]
    # Only the correction is computed in plain floats: a small shift costs little precision.
    gaps, binomials = _binomial_table(order)
    shifts = xp.cumprod(xp.broadcast_to(shift[..., None], (*shift.shape, order)), axis=-1)
    table = shifts[..., gaps] * _along_last(binomials.astype(shifts.dtype), shifts[..., None])
    correction = _product(xp.concatenate(lower, axis=-1), table)
    return state._replace(centre=centre, scale=scale, sums=sums + correction)


def append(a: PowerSums, b: PowerSums, starts: Array) -> PowerSums:
    """Return the sums of a's labels followed by b's.

    Both must have one frame. `starts` gives the position of each of b's groups within b.
    """
    xp = _namespace(a)
    seen = a.seen + b.seen
    needed = xp.frexp(xp.maximum(rough(seen) - 1, 0) / GROUPS)[1]
    level = xp.maximum(xp.maximum(a.level, b.level), needed).astype(np.int32)
    slots_a = xp.arange(GROUPS, dtype=np.int32) >> xp.minimum(level - a.level, 6)
    slots_b = xp.minimum((rough(a.seen) + starts) * _power_of_two(xp, -level), GROUPS - 1)
    slots_b = slots_b.astype(np.int32)

    def regroup(how: Any, field: str) -> tuple[Array, Array]:
        return how(getattr(a, field), slots_a, GROUPS), how(getattr(b, field), slots_b, GROUPS)

    sums_a, sums_b = regroup(wide.slot_sums, "sums")
    tallies_a, tallies_b = regroup(wide.slot_sums, "tallies")
    lead = wide.greatest(a.peaks) - wide.greatest(b.peaks)
    ties = xp.where(lead >= 0, a.ties, 0) + xp.where(lead <= 0, b.ties, 0)
    later_invalid = choose(_tally(b, INVALID) > 0, a.seen + b.first_invalid, a.first_invalid)
    return a._replace(
        sums=sums_a + sums_b,
        tallies=tallies_a + tallies_b,
        peaks=_greater(*regroup(wide.slot_maxima, "peaks")),
        ties=xp.minimum(ties, _MOST_TIES),
        rounding=xp.maximum(a.rounding, b.rounding),
        first_invalid=choose(_tally(a, INVALID) > 0, a.first_invalid, later_invalid),
        seen=seen,
        level=level,
    )


def join(a: PowerSums, b: PowerSums) -> PowerSums:
    """Return the sums of a's labels followed by b's, whatever their frames."""
    xp = _namespace(a)
    frame = pooled_frame(a, b)
    starts = xp.arange(GROUPS, dtype=np.float32) * _power_of_two(xp, b.level)
    return append(reframe(a, *frame), reframe(b, *frame), starts)


def _namespace(state: PowerSums) -> Any:
    return jnp if wide.is_pair(state.sums) else np


def _tally(state: PowerSums, column: int) -> Array:
    return rough(take(state.tallies, np.s_[..., column])).sum(axis=-1)


def _greater(a: Array, b: Array) -> Array:
    return choose(a - b >= 0, a, b)


def _lesser(a: Array, b: Array) -> Array:
    return choose(a - b <= 0, a, b)


def _gather(counts: Count, index: Array) -> Count:
    return Count(*(jnp.asarray(word)[index] for word in counts))


def _power_of_two(xp: Any, exponent: Array) -> Array:
    if xp is np:
        return np.ldexp(1.0, exponent)
    # From the bits, since `jnp.ldexp` goes through a power function that need not be exact.
    return ((exponent.astype(np.int32) + 127) << 23).view(np.float32)


def _product(rows: Array, table: Array) -> Array:
    if isinstance(rows, np.ndarray):
        return np.ascontiguousarray(rows) @ table
    return (rows[..., None] * table[..., None, :, :]).sum(axis=-2)  # a matmul would round


def _along_last(constants: np.ndarray, like: Array) -> np.ndarray:
    """Give constants the rank of `like`, for users who forbid rank promotion."""
    return constants.reshape((1,) * (like.ndim - constants.ndim) + constants.shape)


@functools.cache
def _binomial_table(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Σ z^j enters Σ (z + s)^l with the weight C(l, j) s^(l−j), for j < l: list l−j−1 and C."""
    j, power = np.ogrid[:order, 1 : order + 1]
    binomials = np.vectorize(math.comb)(power, j) * (j < power)
    return np.maximum(power - j - 1, 0).astype(np.int32), binomials
