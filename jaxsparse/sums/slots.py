"""Adding the groups of one or two states into other groups, in the way that suits each backend.

Axis 1 of the values counts groups, and `slots` names the new group of each.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels import fusion
from jaxsparse.kernels.power_sums import Array
from jaxsparse.sums import mirror, wide
from jaxsparse.sums.wide import LOWEST, Count, Wide, choose, take

_SUM, _PEAK, _TALLY = np.arange(3, dtype=np.int32)
_MANY_CHANNELS = 32  # from here on, `reduceat` is slower than a loop


class Groups(NamedTuple):
    sums: Array
    tallies: Array
    peaks: Array


def on_host(groups: Groups, slots: np.ndarray, size: int) -> Groups:
    """The slots must not decrease."""
    starts = np.concatenate([[True], slots[1:] > slots[:-1]]).nonzero()[0]
    if len(starts) == len(slots) == size and groups.sums.dtype == np.float64:
        return groups

    def gathered(values: np.ndarray, op: np.ufunc, empty: np.generic) -> np.ndarray:
        result = np.full((len(values), size, *values.shape[2:]), empty)
        if len(starts) == len(slots):
            result[:, slots] = values
        elif values[0, 0].size < _MANY_CHANNELS:
            result[:, slots[starts]] = op.reduceat(values, starts, 1, result.dtype)
        else:
            for start, stop in zip(starts, [*starts[1:], len(slots)], strict=True):
                op.reduce(values[:, start:stop], 1, result.dtype, result[:, slots[start]])
        return result

    empties = np.float64(0), np.int64(0), np.float64(LOWEST)
    return Groups(*map(gathered, groups, (np.add, np.add, np.maximum), empties))


def traced(
    a: Groups,
    b: Groups,
    slots: tuple[jax.Array, jax.Array],
    size: int,
    images: jax.Array,
    is_new: bool,
) -> tuple[Groups, jax.Array]:
    """Add the groups of two states together, with no rounding between one state and the other.

    Also return `images` with those of what was rounded: the moves of the sums, which lie in their
    low words, and all of b if it `is_new`.
    """
    rows = len(images)
    if size == len(slots[1]) == 1 and not rows:  # nothing moves
        return _added(a, b), images
    if not isinstance(a.sums, Wide):
        images += mirror.images(b.sums[:rows], precise=True) * is_new
        a, b = map(functools.partial(_scattered, size=size), (a, b), slots)
        return _added(a, b), images
    order, _, *channels = a.sums.high.shape

    def words(part: Groups) -> Wide:
        return wide.as_words(part.sums, part.peaks, part.tallies)

    def numbered(table: Wide, numbers: jax.Array) -> jax.Array:
        numbers = numbers.astype(np.float32).reshape(1, -1, *[1] * len(channels))
        return jnp.concatenate([*table, jnp.broadcast_to(numbers, (1, *table.high.shape[1:]))])

    def by_scatter(a: Groups, b: Groups, slots: tuple, images: jax.Array) -> tuple[Groups, Array]:
        rounded = jnp.concatenate([a.sums.low, b.sums.low + b.sums.high * is_new], axis=1)
        both = _split(wide.concatenate(words(a), words(b), axis=1), order)
        both = _scattered(both, jnp.concatenate([slots[0], slots[1] + size]), 2 * size)
        a, b = (Groups(*(take(f, cut) for f in both)) for cut in (np.s_[:, :size], np.s_[:, size:]))
        return _added(a, b), images + mirror.images(rounded[:rows])

    def by_few_kernels(a: Groups, b: Groups, *rest: Any) -> tuple[Groups, Array]:
        # XLA wakes other threads, which takes longer than a small batch, if more than nine kernels
        # are ready at once. Made whole first, b's fields are few, and join the table in one.
        high, peaks = jax.lax.optimization_barrier((b.sums.high, b.peaks))
        return by_scatter(a, Groups(b.sums._replace(high=high), b.tallies, peaks), *rest)

    def by_masks(a: Groups, b: Groups, slots: tuple, images: jax.Array) -> tuple[Groups, Array]:
        tables = [
            numbered(words(a), slots[0] + 1),
            numbered(words(b), (slots[1] + 1) * (-1) ** is_new),
        ]
        if rows:  # mirrored back, the earlier images count as new labels of no slot
            column = mirror.images(images[:, None])[:, None]
            column = jnp.pad(column, [(0, 7)] + [(0, 0)] * images.ndim)
            tables.append(numbered(Wide.of(column), jnp.asarray(-size - 1)))
        both, rounded = _masked(tables, size)
        return _split(both, order), mirror.images(rounded[:rows, :1])

    # On an accelerator each scatter takes several kernels, and adds in no fixed order.
    quick = by_few_kernels if jax.default_backend() == "cpu" else by_masks
    return fusion.differentiated_as(by_scatter, quick)(a, b, slots, images)


def _added(a: Groups, b: Groups) -> Groups:
    return Groups(a.sums + b.sums, a.tallies + b.tallies, wide.greater(a.peaks, b.peaks))


def _split(words: Wide, order: int) -> Groups:
    sums, peaks, tallies = (take(words, cut) for cut in np.s_[:order, order:-4, -4:])
    return Groups(sums, Count.revealed(tallies), jax.lax.stop_gradient(peaks))


def _scattered(groups: Groups, slots: jax.Array, size: int) -> Groups:
    def place(values: jax.Array, empty: float) -> Array:
        return jnp.full((len(values), size, *values.shape[2:]), empty, values.dtype).at[:, slots]

    def added(field: Array) -> Array:
        if not wide.is_pair(field):
            return place(field, 0).add(field)
        words = jnp.concatenate(field)
        return type(field)(*jnp.split(place(words, 0).add(words), 2))

    high = wide.rough(groups.peaks)
    peaks = place(high, LOWEST).max(high)
    if isinstance(groups.peaks, Wide):
        low = place(high, LOWEST).max(jnp.where(high == peaks[:, slots], groups.peaks.low, LOWEST))
        peaks = Wide(peaks, jnp.where(low == LOWEST, 0, low))
    return Groups(added(groups.sums), added(groups.tallies), peaks)


def _masked(tables: list[jax.Array], size: int) -> tuple[Wide, Array]:
    """Each new group looks at all the old ones: one kernel lines them up, and another adds.

    A table's last row numbers the slots from 1, and is negative for new labels. Each new group also
    gets the total of all that was rounded.
    """
    rows, channels = len(tables[0]) // 2, tables[0].shape[2:]
    # A thread for each total needs two axes to reduce; a single channel does better without.
    order, outer = rows - 7, 2 if channels else 1
    if sum(table.shape[1] for table in tables) % outer:
        tables = [*tables, jnp.zeros_like(tables[0][:, :1])]
    lined_up = jax.lax.optimization_barrier(jnp.concatenate(tables, axis=1))
    lined_up = lined_up.reshape(len(lined_up), outer, 1, -1, *channels)
    shape = rows, outer, size, *lined_up.shape[3:]

    def term(value: Wide, number: Array, group: Array, row: Array) -> tuple[Wide, Array, Array]:
        kind = jnp.where(row < order, _SUM, jnp.where(row < order + 3, _PEAK, _TALLY))
        empty = choose(kind == _TALLY, Count(kind * 0, kind * 0).disguised(), 0.0)
        empty = choose(kind != _PEAK, empty, LOWEST)
        rounded = jnp.where(kind == _SUM, value.low + jnp.where(number < 0, value.high, 0), 0)
        return choose(abs(number) == group.astype(np.float32) + 1, value, empty), rounded, kind

    def combine(a: tuple, b: tuple) -> tuple[Wide, Array, Array]:
        (x, rounded, kind), (y, more, other) = a, b
        tally = (Count.revealed(x) + Count.revealed(y)).disguised()
        total = choose(kind == _TALLY, tally, choose(kind == _PEAK, wide.greater(x, y), x + y))
        # Sides of different kinds are a value and the reduction's initial zero.
        total = choose(kind == other, total, choose(kind > other, x, y))
        return total, rounded + more, jnp.maximum(kind, other)

    indices = (jax.lax.broadcasted_iota(np.int32, shape, axis) for axis in (2, 0))
    operands = Wide(lined_up[:rows], lined_up[rows:-1]), lined_up[-1:], *indices
    zero = Wide(np.float32(0), np.float32(0)), np.float32(0), _SUM
    return fusion.reduce_terms(term, operands, combine, zero, (1, 3))[:2]
