"""`PowerSums`: all that jaxsparse keeps of a stream of labels."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, overload

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse import checks, programs
from jaxsparse.kernels.power_sums import Array, namespace
from jaxsparse.reading import Reading
from jaxsparse.sums import wide
from jaxsparse.sums.frames import Frame, Totals
from jaxsparse.sums.provenance import Provenance
from jaxsparse.sums.wide import LOWEST, MAX_COUNT, Count, Wide, take

Tree: TypeAlias = Any  # a pytree
Tally: TypeAlias = int | np.ndarray | jax.Array  # an int for one channel outside a trace

GROUPS = 64
HEAD = 128  # labels kept as they are, enough to show a grid as fine as sd / 500
MAX_ORDER = 32
SAFE_ORDER = 8  # up to here no move of the centre costs many digits
MAX_BYTES = 7 * 2**27
KEPT, INVALID, DROPPED, OMITTED = range(4)  # the rows of the tallies
_OWN_AXES = 2, 2, 1, 1  # of each leaf, before those of the channels
_FACTS = 14  # words for each channel: five reals, the scale, the sd, and two of rounding


class Unpacked(NamedTuple):
    """The fields of `PowerSums`, to compute with. C stands for the shape of the channels.

    Real and whole numbers are float64 and int64 on the host, and pairs of words under a trace.
    """

    centre: Array
    """Real, C. Labels are summed as z = (y − centre) / scale. The centre follows the mean."""
    scale: Array
    """Plain floats, C. A power of two just above the labels' range."""
    sums: Array
    """Real, (order, groups, *C). Σ z, ..., Σ z^order for each group of consecutive labels."""
    tallies: Array
    """Whole, (4, groups, *C). Each group's labels: kept, non-finite, out of bounds, omitted."""
    peaks: Array
    """Real, (3, groups, *C). Each group's greatest −y, y, and −position of a non-finite label."""
    head: Array
    """float32, (HEAD, 2, *C). The two words of each of the first labels; LOWEST if it was left out.

    It has no rows with fewer than 64 groups.
    """
    rounding: Array
    """Plain floats, (2, *C). The step of the labels' dtype, and its relative precision."""
    mirror: Array
    """Plain floats, (order, *C). Σ z^l of the labels' mirror images, which bounds their rounding.

    It has no rows up to `SAFE_ORDER`.
    """
    totals: Totals
    """Of all groups together. They follow from the rest, and are kept to spare each step that."""
    seen: Array
    """Whole, (). The length of the stream, with the labels that were left out."""

    @property
    def order(self) -> int:
        return len(wide.rough(self.sums))

    @property
    def groups(self) -> int:
        return wide.rough(self.sums).shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scale.shape

    @property
    def frame(self) -> Frame:
        return Frame(self.centre, self.scale)

    def with_totals(self) -> "Unpacked":
        """Return a state on the host with its totals worked out afresh."""
        first, second = self.sums[:2].sum(axis=1)
        extremes = self.peaks[:2].max(axis=1)
        return self._replace(
            totals=Totals.of_sums(self.tally(KEPT), first, second, self.frame, *extremes)
        )

    def tally(self, row: int) -> Array:
        """Return one tally of all groups together, in the floats that the scale has."""
        return wide.rough(take(self.tallies, row), self.scale.dtype).sum(axis=0)

    def channel(self, index: tuple[int, ...]) -> "Unpacked":
        """Return one channel of a state on the host."""
        rest = [slice(None)] * (len(self.shape) - len(index))
        own = jax.tree.map(lambda field: field[(..., *index, *rest)], self._replace(seen=None))
        # Only a state that came out of vmap has a length for each channel.
        return own._replace(seen=self.seen[index[: self.seen.ndim]])


class _Leaves(NamedTuple):
    """The fields in few arrays, which make few kernels and buffers."""

    group_high: Array  # float32 (order + 7, groups, *C): sums, peaks and disguised tallies
    group_low: Array  # their second words
    channel_facts: Array  # float32 (_FACTS + the words of the head and the mirror, *C)
    stream_length: Array  # int32 (2,)


class PowerSums(_Leaves):
    """Power sums of a stream, kept for each of up to 64 groups of consecutive labels.

    This is a pytree of 32-bit leaves whose structure never changes, so it can be a `scan`
    carry and survives any checkpoint library. Build it with `init`, `update`, `merge` or
    `accumulate`.
    """

    provenance = Provenance()
    """Channel names, origins and bounds. Flattening the pytree, as jit does, leaves them behind."""

    @property
    def order(self) -> int:
        """The highest power summed."""
        return self.group_high.shape[mapped_axes(self)] - 7

    @property
    def groups(self) -> int:
        """The number of groups: 64, or 1 for the lean state."""
        return self.group_high.shape[mapped_axes(self) + 1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the channels; () for a single stream."""
        mapped, shape = mapped_axes(self), self.channel_facts.shape
        return shape[:mapped] + shape[mapped + 1 :]

    @property
    def names(self) -> tuple[str, ...] | None:
        """The names of the channels, where the labels had any."""
        return self.provenance.names

    @property
    def reading(self) -> Reading | None:
        """What `accumulate` read: the columns, units and rows, and what it left out."""
        return self.provenance.reading

    @property
    def count(self) -> Tally:  # type: ignore[override]
        """The exact number of labels summed: an int, or an int64 array of one per channel.

        Under a trace with x64 off it is the nearest float32, as int32 would overflow.
        """
        return self.tally(KEPT)

    @property
    def dropped(self) -> Tally:
        """The number of labels left out for lying outside `bounds`."""
        return self.tally(DROPPED)

    @property
    def non_finite(self) -> Tally:
        """The number of NaN and infinite labels met. None of them is in the sums."""
        return self.tally(INVALID) + self.tally(OMITTED)

    def channel(self, index: int | tuple[int, ...]) -> "PowerSums":
        """Return the sums of one channel."""
        place, mapped = index if isinstance(index, tuple) else (index,), mapped_axes(self)
        rest = [slice(None)] * (len(self.shape) - max(len(place), mapped))
        cut = (*place[:mapped], ..., *place[mapped:], *rest)
        own = self.with_channels(lambda leaf: leaf[cut])
        known = Provenance(bounds=self.provenance.bounds, precision=self.provenance.precision)
        columns = self.provenance.columns
        if columns and len(place) == 1 and self.shape[1:] == (len(columns),):  # one of its classes
            known = dataclasses.replace(
                known, names=columns, columns=columns, units=self.provenance.units
            )
        return described(own._replace(stream_length=self.stream_length[place[:mapped]]), known)

    def with_channels(self, change: Callable[[Array], Array]) -> "PowerSums":
        """Apply a function to each leaf that has the channels' axes."""
        return PowerSums._make([*map(change, self[:-1]), self.stream_length])

    def tally(self, row: int) -> Array:
        """Return one of the tallies, for all groups together."""
        traced, place = is_traced(self), (*[slice(None)] * mapped_axes(self), row - 4)
        rows = Wide(*(word[place] if traced else _fetched_row(word, place) for word in self[:2]))
        words = [word.sum(axis=mapped_axes(self)) for word in _tallies(rows)]
        if traced and not jax.enable_x64.value:
            return wide.rough(Count(*words) + 0)
        total = wide.whole(Count(*words))
        return total if traced or total.ndim else int(total)

    def __repr__(self) -> str:
        if is_traced(self) or not all(isinstance(leaf, np.ndarray | jax.Array) for leaf in self):
            return f"PowerSums{tuple(self)!r}"
        count = np.array2string(np.asarray(self.count), threshold=6)
        return f"PowerSums(order={self.order}, shape={self.shape}, count={count})"


@overload
def init(order: int = 16, shape: int | Sequence[int] = (), groups: int = GROUPS) -> PowerSums: ...
@overload
def init(order: int = 16, shape: Tree = (), groups: int = GROUPS) -> Tree: ...
def init(order: int = 16, shape: Tree = (), groups: int = GROUPS) -> Tree:
    """Return the sums of no labels, up to the power `order` (2 to 32), for channels of `shape`.

    `groups=1` gives the lean state, which serves for moments and cumulants but not for a verdict.
    A pytree of shapes, such as `{"logits": (), "hidden": 64}`, gives a like pytree of sums.
    """
    empty = pack(blank(order, (), groups))
    shapes, tree = jax.tree.flatten(shape, lambda node: _is_shape(node) or shape is None)
    states = [widened(empty, checked_shape(order, own, groups)) for own in shapes]
    return jax.tree.unflatten(tree, states)


def _is_shape(node: object) -> bool:
    if isinstance(node, list | tuple) and not hasattr(node, "_fields"):
        return all(isinstance(size, numbers.Number) for size in node)
    return False


def widened(empty: PowerSums, shape: tuple[int, ...]) -> PowerSums:
    """Return the empty state of one channel, repeated for channels of this shape."""
    xp, last = namespace(empty.group_high), (..., *[None] * len(shape))
    return empty.with_channels(lambda leaf: xp.tile(leaf[last], shape))


def checked_shape(order: int, shape: int | Sequence[int], groups: int) -> tuple[int, ...]:
    """Return the shape of the channels, if a state of that size is allowed."""
    order, groups = check_order(order), check_groups(groups)
    if getattr(shape, "ndim", 0):
        raise TypeError(
            f"shape must be that of the channels, such as () or 64, got an array of the shape "
            f"{np.shape(shape)}; for a pytree of arrays, pass jax.tree.map(lambda _: (), tree)"
        )
    sizes = shape if isinstance(shape, Sequence) else (shape,)
    shape = tuple(checks.whole_number("each size in shape", size, 1) for size in sizes)
    facts = _FACTS + mirrored(order) + 2 * HEAD * (groups == GROUPS)
    size = 4 * (2 * (order + 7) * groups + facts) * math.prod(shape)
    if size > MAX_BYTES:
        raise ValueError(
            f"channels of the shape {shape} would take {size / 2**30:,.2f} GiB at order {order}, "
            f"and the limit is {MAX_BYTES / 2**30} GiB: axis 0 must count the labels, and further "
            "axes the channels" + "; groups=1 keeps far less, for moments alone" * (groups > 1)
        )
    return shape


def mirrored(order: int) -> int:
    return order * (order > SAFE_ORDER)


def blank(order: int, shape: int | Sequence[int], groups: int = GROUPS) -> Unpacked:
    """Return `init`'s state, unpacked."""
    shape = checked_shape(order, shape, groups)
    return Unpacked(
        centre=np.zeros(shape),
        scale=np.ones(shape),
        sums=np.zeros((order, groups, *shape)),
        tallies=np.zeros((4, groups, *shape), np.int64),
        peaks=np.full((3, groups, *shape), LOWEST),
        head=np.full((HEAD * (groups == GROUPS), 2, *shape), LOWEST, np.float32),
        rounding=np.zeros((2, *shape)),
        mirror=np.zeros((mirrored(order), *shape)),
        totals=Totals(*(np.full(shape, value) for value in (0.0, 0.0, 0.0, LOWEST, LOWEST))),
        seen=np.zeros((), np.int64),
    )


@functools.lru_cache
def unfilled(order: int, shape: tuple[int, ...], groups: int) -> Unpacked:
    """Return `blank`'s state as read-only views, which take no memory."""
    one, last = blank(order, (), groups), (..., *[None] * len(shape))
    spread = jax.tree.map(lambda field: np.broadcast_to(field[last], field.shape + shape), one)
    return spread._replace(seen=one.seen)


def unpack(state: PowerSums, traced: type[np.floating] | None = None) -> Unpacked:
    """Return a copy of the fields: on the host, or else in JAX with reals of the type `traced`."""
    check_state(state)
    mapped, get = mapped_axes(state), jnp.asarray if traced else fetched
    *words, facts, seen = (
        _channels_last(get(leaf), own, mapped) for leaf, own in zip(state, _OWN_AXES, strict=True)
    )
    facts, seen = jax.lax.stop_gradient(facts) if traced else facts, Count(*seen)
    reals, pairs = Wide(*(word[:-4] for word in words)), Wide(facts[:5], facts[5:10])
    tallies, plain = _tallies(Wide(*(word[-4:] for word in words))), facts[10:_FACTS]
    if traced is not np.float32:
        reals, pairs = (pair.high.astype(np.float64) + pair.low for pair in (reals, pairs))
        plain = plain.astype(np.float64)
    stop = _FACTS + mirrored(state.order)
    peaks = take(reals, np.s_[-3:])
    centre, count, mean, low, high = (take(pairs, row) for row in range(5))
    return Unpacked(
        centre=centre,
        scale=plain[0],
        sums=take(reals, np.s_[:-3]),
        tallies=tallies if traced else wide.whole(tallies),
        peaks=jax.lax.stop_gradient(peaks) if traced else peaks,
        head=facts[stop:].reshape((len(facts) - stop) // 2, 2, *facts.shape[1:]),
        rounding=plain[2:],
        mirror=facts[_FACTS:stop].astype(plain.dtype),
        totals=Totals(count, mean, plain[1], low, high),
        seen=seen if traced else wide.whole(seen),
    )


def pack(state: Unpacked, provenance: Provenance | None = None) -> PowerSums:
    """Undo `unpack`."""
    xp = namespace(state.scale)
    if xp is np and state.seen.max() > MAX_COUNT:
        raise OverflowError(f"the limit is {MAX_COUNT:,} labels, got {state.seen.max():,}")

    def pair(kind: type[Wide | Count], field: Array) -> Array:
        return field if wide.is_pair(field) else kind.of(field)

    count, mean, sd, low, high = state.totals
    pairs = [pair(Wide, real) for real in (state.centre, count, mean, low, high)]
    rows = [*(word for words in zip(*pairs, strict=True) for word in words), state.scale, sd]
    head = state.head.reshape(2 * len(state.head), *state.shape)
    rest = state.rounding, state.mirror[: mirrored(state.order)], head
    facts = xp.concatenate([*(row[None] for row in rows), *rest], dtype=np.float32)
    seen = xp.stack(pair(Count, state.seen))
    words = wide.as_words(state.sums, state.peaks, state.tallies)
    leaves, mapped = (*words, facts, seen), range(seen.ndim - 1)
    moved = (
        xp.moveaxis(leaf, [own + axis for axis in mapped], mapped) if mapped else leaf
        for leaf, own in zip(leaves, _OWN_AXES, strict=True)
    )
    return described(PowerSums(*moved), provenance or Provenance())


def described(state: PowerSums, provenance: Provenance) -> PowerSums:
    """Return the same sums with this provenance."""
    state = PowerSums(*state)
    state.provenance = provenance
    return state


def mapped_axes(state: PowerSums) -> int:
    """Return how many axes `vmap` has put in front of each leaf."""
    return state.stream_length.ndim - 1


def is_traced(tree: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_fresh(state: PowerSums) -> bool:
    """Say whether the sums are known, without a look at any device, to be those of no labels."""
    return isinstance(state.stream_length, np.ndarray) and not state.stream_length.any()


def lenient(function: Callable[..., Array]) -> Callable[..., Array]:
    """Trace this without a caller's strict promotion rules, which are meant for their own code."""
    return jax.numpy_rank_promotion("allow")(jax.numpy_dtype_promotion("standard")(function))


def fetched(array: Array) -> np.ndarray:
    """Return the array on the host. Unlike `np.asarray`, this passes a transfer guard."""
    return array if isinstance(array, np.ndarray) else np.asarray(jax.device_get(array))


def _fetched_row(leaf: Array, place: tuple) -> np.ndarray:
    if isinstance(leaf, np.ndarray) or leaf.size < 2**16:
        return fetched(leaf)[place]
    with programs.own_settings():  # cut where it lives, as a wide state is slow to move
        return fetched(leaf[place])


def check_state(state: object) -> None:
    if not isinstance(state, PowerSums):
        raise TypeError(
            f"expected PowerSums, as from init or accumulate, got {type(state).__name__}"
        )
    if (dtype := state.group_high.dtype).itemsize < 4:
        raise TypeError(f"these sums were cast to {dtype}, which loses them: keep them in float32")


def check_order(order: object) -> int:
    return checks.whole_number("order", order, 2, MAX_ORDER)


def check_groups(groups: object) -> int:
    number = checks.whole_number("groups", groups, 1, GROUPS)
    if number.bit_count() > 1:
        raise ValueError(f"groups must be a power of two from 1 to {GROUPS}, got {groups!r}")
    return number


def _tallies(words: Wide) -> Count:
    """Read disguised tallies from leaves that a caller may have zeroed, or cast and cast back."""
    xp, none = namespace(words.high), Count(np.int32(0), np.int32(0)).disguised()
    tallies = Count.revealed(
        wide.each(lambda w, z: xp.where(w == 0, z, w.astype(z.dtype)), words, none)
    )
    if xp is np and tallies.high.min(initial=0) < 0:
        raise ValueError("these sums were rounded to 16 bits or altered: keep them in float32")
    return tallies


def _channels_last(leaf: Array, own: int, mapped: int) -> Array:
    """Move the axes from `vmap` behind the leaf's own, where they count as the first channels."""
    xp = namespace(leaf)
    return xp.moveaxis(leaf, range(mapped), range(own, own + mapped)) if mapped else leaf
