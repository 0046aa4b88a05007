"""Re-centring and joining power sums.

Each function takes states unpacked on the host or under a trace (see `wide`). Traced, none
branches on a value. On the host they skip what would change nothing, and may write over their
first argument.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels.power_sums import Array, namespace
from jaxsparse.sums import frames, slots, wide
from jaxsparse.sums.frames import Frame
from jaxsparse.sums.slots import Groups
from jaxsparse.sums.state import KEPT, Unpacked
from jaxsparse.sums.wide import LOWEST, rough, take

_CACHED_VALUES = 2**15  # in one product, which is also too small for BLAS to start threads
_EXPONENT_ROOM = 800  # of float64's ±1023, for the powers of a shift


def group_bits(seen: Array, groups: int) -> Array:
    """Return log2 of the groups' length: the least for which so many groups hold `seen` labels."""
    bits = wide.bit_length(seen + -1) - (groups.bit_length() - 1)
    return bits * (bits > 0)


def group_starts(state: Unpacked) -> Array:
    return wide.multiples(state.groups, group_bits(state.seen, state.groups))


def shifted(sums: Array, counts: Array, shift: Array) -> Array:
    """Return Σ (z + shift)^l from Σ z^l, by the binomial theorem. Axis 0 is l, from 1."""
    if not isinstance(shift, jax.Array):
        return _shift_in_place(np.array(sums, np.float64), counts, shift)
    table = _shift_table(shift, len(rough(sums)))
    # Only the correction is computed in plain floats: a small shift costs little precision.
    lower = [counts, *rough(sums)[:-1]]
    if jax.default_backend() == "cpu" and not shift.ndim:  # fused, it would wake other threads
        stacked = jnp.concatenate([counts[None], rough(sums)[:-1]])
        correction: Array = jnp.matmul(table.T, stacked, precision="highest")
    else:  # unrolled, it needs no kernel of its own and runs across the channels
        correction = sum(line[:, None] * row for line, row in zip(table, lower, strict=True))
    # The next addition puts the words in order again.
    return sums._replace(low=sums.low + correction) if wide.is_pair(sums) else sums + correction


def reframe(state: Unpacked, frame: Frame) -> Unpacked:
    """Return the same sums about another centre and scale."""
    xp, real = namespace(state.scale), state.scale.dtype
    if frame.centre is state.centre and frame.scale is state.scale:
        return state
    if xp is np and (not state.seen.any() or all(map(np.array_equal, frame, state.frame))):
        return state._replace(centre=frame.centre, scale=frame.scale)
    counts = rough(take(state.tallies, KEPT), real)
    # An empty state has an arbitrary frame, and sums of zero that nothing may overflow.
    doublings = frames.exponent(state.scale) - frames.exponent(frame.scale)
    shift = frames.distance(state.centre, frame.centre, frame.scale)
    shift = xp.where(abs(shift) < 2.0 ** (90 // state.order), shift, 0)
    orders = np.arange(1, state.order + 1, dtype=np.int32).reshape(-1, 1, *[1] * shift.ndim)
    ratios = frames.power_of_two(xp.minimum(doublings * orders, 127), real)
    state = state._replace(centre=frame.centre, scale=frame.scale)
    if xp is np:  # the images' count was not rounded, so it is left out
        for sums, own in (state.sums, counts), (state.mirror[:, None], 0 * counts[:1]):
            if doublings.any():
                sums *= ratios[: len(sums)]
            _shift_in_place(sums, own, shift)
        return state
    if not len(state.mirror):
        return state._replace(sums=shifted(state.sums * ratios, counts, shift))
    # The images move as further groups.
    even = (orders[:, 0] % 2 == 0).astype(real)
    images = state.mirror * ratios[:, 0]  # first, or a CPU has too many kernels ready at once
    images = wide.as_real(xp.stack([images, images * even], axis=1), state.centre)
    sums = wide.concatenate(state.sums * ratios, images, axis=1)
    sums = shifted(sums, xp.concatenate([counts, 0 * counts[:1], 0 * counts[:1]]), shift)
    images = rough(sums)[:, -2]
    if wide.is_pair(sums):  # in float32 a long move is itself rounded, on both sides of the centre
        images += sums.low[:, -2] + even * abs(sums.low[:, -1])
    return state._replace(sums=take(sums, np.s_[:, :-2]), mirror=images)


def regrouped(state: Unpacked, places: np.ndarray, groups: int) -> Unpacked:
    """Return a state on the host with each group added into the one of `groups` at its place."""
    return state._replace(**slots.on_host(_groups(state), places, groups)._asdict())


def append(a: Unpacked, b: Unpacked, starts: Array, frame: Frame) -> Unpacked:
    """Return the sums of a's labels followed by b's, in this frame.

    b may have any number of groups, which begin at `starts`. Its totals and its positions are
    already those of the whole stream. A traced b without a mirror has only just been summed.
    """
    xp, seen, groups = namespace(a.scale), a.seen + b.seen, a.groups
    bits = group_bits(seen, groups)
    places = group_starts(a) >> bits, xp.minimum(starts >> bits, groups - 1)
    if xp is np and not a.seen:
        both = slots.on_host(_groups(b), places[1], groups)
        a = reframe(b._replace(**both._asdict()), frame)._replace(head=a.head, seen=a.seen)
    elif xp is np:  # a wide state is large, and most batches touch little of it
        if groups > 1 and bits > group_bits(a.seen, groups):
            a = regrouped(a, places[0], groups)
        first, stop = places[1][0], places[1][-1] + 1
        a, b = reframe(a, frame), reframe(regrouped(b, places[1] - first, stop - first), frame)
        a.sums[:, first:stop] += b.sums
        a.tallies[:, first:stop] += b.tallies
        np.maximum(a.peaks[:, first:stop], b.peaks, out=a.peaks[:, first:stop])
        a.mirror[...] += b.mirror
    else:
        a, b = reframe(a, frame), reframe(b, frame)
        images, is_new = a.mirror + b.mirror if len(b.mirror) else a.mirror, not len(b.mirror)
        both, images = slots.traced(_groups(a), _groups(b), places, groups, images, is_new)
        a = a._replace(**both._asdict(), mirror=images)
    rounding = xp.maximum(a.rounding, b.rounding)
    return a._replace(head=_longer_head(a, b), rounding=rounding, totals=b.totals, seen=seen)


def join(a: Unpacked, b: Unpacked) -> Unpacked:
    """Return the sums of a's labels followed by b's, about their pooled mean."""
    totals, earlier = a.totals.pooled(b.totals), wide.as_real(a.seen, a.centre) * -1.0
    peaks = wide.concatenate(take(b.peaks, np.s_[:2]), take(b.peaks, np.s_[2:]) + earlier)
    b = b._replace(totals=totals, peaks=peaks)
    return append(a, b, a.seen + group_starts(b), totals.frame())


def _groups(state: Unpacked) -> Groups:
    return Groups(state.sums, state.tallies, state.peaks)


def _longer_head(a: Unpacked, b: Unpacked) -> Array:
    xp, room, given = namespace(a.scale), len(a.head), len(b.head)
    if not (room and given):
        return a.head
    if xp is np:
        taken = b.head[: max(room - a.seen, 0)]
        if len(taken) in (0, room):
            return taken if len(taken) else a.head
        return np.concatenate([a.head[: a.seen], taken, a.head[a.seen + len(taken) :]])
    rows = xp.arange(room, dtype=np.int32) - xp.minimum(rough(a.seen), room).astype(np.int32)
    later, rows = b.head[rows.clip(0, given - 1)], rows.reshape(-1, *[1] * (a.head.ndim - 1))
    return xp.where(rows < 0, a.head, xp.where(rows < given, later, np.float32(LOWEST)))


def _shift_in_place(sums: np.ndarray, counts: np.ndarray, shift: Array) -> np.ndarray:
    """In units of the shift, every channel has the same weights, so this is a matrix product."""
    order = len(sums)
    if not (order and np.any(moves := abs(shift) > 2.0 ** (-2 * _EXPONENT_ROOM // (order + 1)))):
        return sums
    shift, middle = np.where(moves, shift, 1), (order + 1) // 2
    units = np.ones((2 * middle + 1, 1, *shift.shape))  # shift^(l − middle), for each l from 0
    for power in range(middle + 1, len(units)):
        np.multiply(units[power - 1], shift, out=units[power])
    np.divide(1, units[:middle:-1], out=units[:middle])
    inverses, units = units[::-1][:order], units[1 : order + 1] * moves
    step = max(_CACHED_VALUES // sums[:, 0].size, 1)
    lower = np.empty_like(sums[:, :step], order="C")
    for first in range(0, len(counts), step):
        part, own = sums[:, first : first + step], lower[:, : len(counts) - first]
        if not first or counts[first : first + step].any():  # the last groups may be empty
            np.multiply(counts[first : first + step], inverses[0], out=own[0])
            np.multiply(part[:-1], inverses[1:], out=own[1:])
            moved = (_binomials(order)[1].T @ own.reshape(order, -1)).reshape(part.shape)
            moved *= units
            part += moved
    return sums


def _shift_table(shift: Array, order: int) -> Array:
    """Σ z^j enters Σ (z + s)^l with the weight C(l, j) s^(l−j), for j < l. Return those weights."""
    gaps, binomials = (part.reshape(order, order, *[1] * shift.ndim) for part in _binomials(order))
    table = binomials.astype(shift.dtype)
    for bit in range(order.bit_length()):  # by squaring, which takes no kernel for each power
        table, shift = table * jnp.where(gaps >> bit & 1 == 1, shift, 1), shift * shift
    return table


@functools.cache
def _binomials(order: int) -> tuple[np.ndarray, np.ndarray]:
    j, power = np.ogrid[:order, 1 : order + 1]
    return np.maximum(power - j, 0), np.vectorize(math.comb, [float])(power, j) * (j < power)
