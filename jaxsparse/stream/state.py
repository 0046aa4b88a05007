"""`PowerSums`: all that jaxsparse keeps of a stream of labels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse import checks
from jaxsparse.stream.wide import LOWEST, MAX_COUNT, Array, Count, Wide, is_pair

GROUPS = 64
MAX_ORDER = 32
MAX_CHANNELS = 65_536
SMALLEST_SCALE = 2.0**-120
KEPT, INVALID, DROPPED, OMITTED = range(4)  # the columns of `PowerSums.tallies`


class PowerSums(NamedTuple):
    """Power sums of a stream, kept for each of up to 64 groups of consecutive labels.

    This is a pytree of 32-bit leaves whose structure never changes, so it can be a `scan` carry
    and survives any checkpoint library. Build it with `init`, `update`, `merge` or `accumulate`.
    Below, C stands for the shape of the channels.
    """

    centre: Any
    """Wide, C. Labels are summed as z = (y − centre) / scale. The centre follows the mean."""
    scale: Any
    """float32, C. A power of two near the largest |y − centre|."""
    sums: Any
    """Wide, (*C, 64, order). Σ z, ..., Σ z^order for each group."""
    tallies: Any
    """Count, (*C, 64, 4). Each group's labels: kept, non-finite, out of bounds, and omitted."""
    peaks: Any
    """Wide, (*C, 64, 2). Each group's greatest −y and greatest y."""
    ties: Any
    """int32, (*C, 2). At least this many labels equal the minimum, and the maximum."""
    rounding: Any
    """float32, (*C, 2). The step of the labels' grid, and their dtype's relative precision."""
    first_invalid: Any
    """Count, C. The position of the first non-finite label, if there is one."""
    seen: Any
    """Count, (). The length of the stream, with the labels that were left out."""
    level: Any
    """int32, (). Group i holds the labels from about position i · 2^level."""

    @property
    def order(self) -> int:
        """The highest power summed."""
        return (self.sums.high if is_pair(self.sums) else self.sums).shape[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the channels; () for a single stream."""
        return tuple(self.scale.shape)

    @property
    def count(self) -> Any:  # type: ignore[override]
        """The exact number of labels summed: an int, or an int64 array of one per channel."""
        return self._tally(KEPT)

    @property
    def dropped(self) -> Any:
        """The number of labels left out for lying outside `bounds`."""
        return self._tally(DROPPED)

    @property
    def non_finite(self) -> Any:
        """The number of NaN and infinite labels met. None of them is in the sums."""
        return self._tally(INVALID) + self._tally(OMITTED)

    def channel(self, index: int | tuple[int, ...]) -> "PowerSums":
        """Return the sums of one channel."""
        place = index if isinstance(index, tuple) else (index,)
        # Only a state that came out of vmap has a length and a level for each channel.
        shared = place[: np.ndim(self.level)]
        fields = [jax.tree.map(lambda leaf: leaf[place], field) for field in self[:-2]]
        return PowerSums(*fields, *jax.tree.map(lambda leaf: leaf[shared], self[-2:]))

    def _tally(self, column: int) -> Any:
        tallies = self.tallies.unpack() if is_pair(self.tallies) else self.tallies
        total = tallies[..., column].sum(axis=-1)
        return int(total) if total.ndim == 0 else total

    def __repr__(self) -> str:
        if not all(is_concrete(leaf) for leaf in jax.tree.leaves(self, lambda leaf: leaf is None)):
            return f"PowerSums{tuple(self)!r}"
        count = np.array2string(np.asarray(self.count), threshold=6)
        return f"PowerSums(order={self.order}, shape={self.shape}, count={count})"


def init(order: int = 16, shape: int | Sequence[int] = ()) -> PowerSums:
    """Return the sums of no labels, up to the power `order` (2 to 32), for channels of `shape`."""
    return pack(blank(order, shape))


def blank(order: int, shape: int | Sequence[int]) -> PowerSums:
    """Return `init`'s state, unpacked."""
    order = check_order(order)
    sizes = shape if isinstance(shape, Sequence) else (shape,)
    shape = tuple(checks.whole_number("each size in shape", size, 1) for size in sizes)
    if math.prod(shape) > MAX_CHANNELS:
        raise ValueError(
            f"the limit is {MAX_CHANNELS:,} channels, got the shape {shape}; "
            "axis 0 must count the labels, and further axes the channels"
        )
    # In Fortran order, as the kernel leaves them: NumPy is slow along a short innermost axis.
    return PowerSums(
        centre=np.zeros(shape),
        scale=np.ones(shape),
        sums=np.zeros((*shape, GROUPS, order), order="F"),
        tallies=np.zeros((*shape, GROUPS, 4), np.int64, order="F"),
        peaks=np.full((*shape, GROUPS, 2), LOWEST, order="F"),
        ties=np.zeros((*shape, 2), np.int32),
        rounding=np.zeros((*shape, 2)),
        first_invalid=np.zeros(shape, np.int64),
        seen=np.zeros((), np.int64),
        level=np.zeros((), np.int32),
    )


def unpack(state: PowerSums) -> PowerSums:
    """Return the host's working form: a float64 or int64 NumPy array in place of each pair."""
    if not isinstance(state, PowerSums):
        raise TypeError(f"expected PowerSums, as from accumulate, got {type(state).__name__}")
    state = jax.device_get(state)
    wide = PowerSums(*(field.unpack() if is_pair(field) else np.asarray(field) for field in state))
    return wide._replace(scale=wide.scale.astype(float), rounding=wide.rounding.astype(float))


def pack(state: PowerSums) -> PowerSums:
    """Undo `unpack`."""
    if state.seen.max() > MAX_COUNT:
        raise OverflowError(f"the limit is {MAX_COUNT:,} labels, got {state.seen.max():,}")
    packed = PowerSums(
        centre=Wide.of(state.centre),
        scale=state.scale.astype(np.float32),
        sums=Wide.of(state.sums),
        tallies=Count.of(state.tallies),
        peaks=Wide.of(state.peaks),
        ties=state.ties.astype(np.int32),
        rounding=state.rounding.astype(np.float32),
        first_invalid=Count.of(state.first_invalid),
        seen=Count.of(state.seen),
        level=state.level.astype(np.int32),
    )
    return jax.tree.map(np.asarray, packed)


def is_concrete(value: object) -> bool:
    """Say whether this is an array whose values can be read, and not a tracer or a placeholder."""
    return isinstance(value, np.ndarray | np.generic | jax.Array) and not isinstance(
        value, jax.core.Tracer
    )


def check_order(order: object) -> int:
    return checks.whole_number("order", order, 2, MAX_ORDER)


def check_labels(labels: Array, shape: tuple[int, ...]) -> None:
    """Refuse a batch that is not real numbers of the shape (n, *shape)."""
    if not any(jnp.issubdtype(labels.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise TypeError(f"labels must be real numbers, got the dtype {labels.dtype}")
    if labels.ndim == 0 or labels.shape[1:] != shape:
        expected = ", ".join(["n", *map(str, shape)]) + ("" if shape else ",")
        raise ValueError(f"expected a batch of shape ({expected}), got {labels.shape}")
