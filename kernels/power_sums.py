"""The power-sum kernel: Σ z, Σ z², ... of each run of consecutive labels, in one pass.

`label_terms` says what one label adds to each total, and `combine` how two totals add. The rest
only arranges those two so that XLA makes one loop of them (see `tilings`). NumPy runs them too, on
inputs too small to compile for. Traced code enters by `aligned_sums`, the host by `window_sums`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import fusion
from .tilings import Tiling

Array = Any  # a JAX or a NumPy array

# A bound on the relative bias of a float32 moment, on every path: bench/rounding.py measures it.
ROUNDING_BIAS = 4e-6
_FOLDED = 32  # partial totals that one loop adds
NOWHERE = np.iinfo(np.int32).max


class Screen(NamedTuple):
    """Which labels to leave out, besides NaN and infinity."""

    bounds: tuple[Array, Array] | None = None
    where: Array | None = None  # booleans of the labels' rank, with a row for each of theirs

    def of(self, cut: Callable[[Array], Array]) -> "Screen":
        """Return the screen for the labels that `cut` takes."""
        return self if self.where is None else Screen(self.bounds, cut(self.where))


class Runs(NamedTuple):
    """Totals of the shape (runs, *channels). Those that were not looked for are None."""

    sums: Array  # Σ z, ..., Σ z^order: a list, or one more axis in front
    least: Array  # of the labels kept
    most: Array
    kept: Array
    invalid: Array  # NaN or infinite
    dropped: Array  # out of bounds
    first_invalid: Array  # its place in the run, or NOWHERE


KINDS = Runs("add", "min", "max", "add", "add", "add", "min")  # how each field combines
NUMPY_UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}


class Coefficients(NamedTuple):
    """The frame z = (y − centre − residue) / scale, in the dtype to sum in.

    The scale is a power of two, so these are exact. A program with fast-math must be given them
    ready, or it would round the residue into the centre.
    """

    gain: Array
    half_centre: Array
    offset: Array

    @classmethod
    def of(cls, frame: Sequence[Array]) -> "Coefficients":
        """Take the centre, the residue and the scale."""
        if isinstance(frame, cls):
            return frame
        centre, residue, scale = frame
        return cls(2 / scale, centre / 2, residue / scale)


def aligned_sums(
    labels: Array,
    lead: Array | int,
    frame: Sequence[Array],
    screen: Screen,
    order: int,
    run: int,
    tiling: Tiling,
) -> Runs:
    """Sum labels of any number, of which the first stands at the place `lead` of its run.

    A traced `lead` must be under `run`, and gives one run more, which may be empty.
    """
    xp, length, known = namespace(labels), len(labels), isinstance(lead, int)
    total = -(-(length + (lead if known else run - 1)) // run) * run
    if tiling.style == "strips":
        return _strips(labels, lead, total, frame, screen, order, run, tiling.depth)

    def padded(values: Array) -> Array:
        margins = (lead, total - length - lead) if known else (run, total - length)
        values = xp.pad(values, [margins] + [(0, 0)] * (rank - 1))
        return values if known else lax.dynamic_slice_in_dim(values, run - lead, total)

    if total > length:
        rank = labels.ndim
        where = xp.ones((length, *[1] * (rank - 1)), bool) if screen.where is None else screen.where
        labels, screen = padded(labels), Screen(screen.bounds, padded(where))
    return run_sums(labels, frame, screen, order, run, tiling)


def window_sums(
    memory: jax.Array,
    offset: jax.Array,
    frame: Coefficients,
    screen: Screen,
    *,
    shape: tuple[int, ...],
    strides: tuple[int, int],
    order: int,
    run: int,
    tiling: Tiling,
) -> Runs:
    """Sum whole runs of labels that lie in the flat array `memory` from `offset` on.

    `strides` are the steps, in items, to the next row and to the next channel. Either the rows are
    contiguous, or `tiling` is one for a single channel.
    """

    def rows(start: Array, count: int, channels: tuple[int, ...]) -> Array:
        width = math.prod(channels)
        step = strides[0] // width
        size = (count * width - 1) * step + 1
        part = lax.dynamic_slice(memory, (start,), (size,), allow_negative_indices=False)
        return lax.slice(part, (0,), (size,), (step,)).reshape(count, *channels)

    def column(own: tuple[Array, Coefficients]) -> Runs:
        return run_sums(rows(own[0], shape[0], ()), own[1], screen, order, run, tiling)

    def in_block(start: Array) -> Runs:
        labels = rows(offset + start * strides[0], block, shape[1:])
        own = screen.of(lambda where: lax.dynamic_slice_in_dim(where, start, block))
        return moved(run_sums(labels, frame, own, order, min(run, block), tiling), start % run)

    block = tiling.block
    if strides[1] > 1:
        starts = offset + jnp.arange(shape[1], dtype=offset.dtype) * strides[1]
        runs = jax.tree.map(jnp.transpose, lax.map(column, (starts, frame)))
    elif block:
        runs = lax.map(in_block, jnp.arange(0, shape[0], block, dtype=np.int32))
        runs = jax.tree.map(lambda field: field.reshape(shape[0] // run, -1, *shape[1:]), runs)
        runs = each_total(reduced, runs)
    else:
        runs = run_sums(rows(offset, shape[0], shape[1:]), frame, screen, order, run, tiling)
    return runs._replace(sums=jnp.stack(runs.sums))  # fewer buffers to fetch


def run_sums(
    labels: Array, frame: Sequence[Array], screen: Screen, order: int, run: int, tiling: Tiling
) -> Runs:
    """Sum the powers of each `run` labels. Axis 0 of the labels must be whole runs."""
    xp, channels = namespace(labels), labels.shape[1:]
    if tiling.style == "separate":
        places = xp.arange(run, dtype=np.int32).reshape(run, *[1] * len(channels))
        labels, screen = _in_runs(labels, run), screen.of(lambda where: _in_runs(where, run))
        return each_total(reduced, label_terms(labels, screen, places, frame, order))
    if tiling.style == "threads":
        return _folded(_threads(labels, frame, screen, order, run, tiling), channels)
    keyed = tiling.style == "across" and ranked_as_real(labels.dtype)
    terms = functools.partial(label_terms, order=order, keyed=keyed, unchecked=tiling.unchecked)
    partial = _vectors(terms, labels, frame, screen, run, tiling)
    if tiling.style == "along":
        return _folded(partial, channels)
    # A CPU vectorises a lone reduction of floats, but not a joint one.
    totals = each_total(
        lambda kind, part: reduced(kind, part.reshape(len(part), -1, *channels)), partial
    )
    return counted_once(totals, keyed, frame[0].dtype)


def counted_once(twice: Runs, keyed: bool, real: np.dtype) -> Runs:
    """Return the totals of labels that were each given twice, and whose extremes may be keys."""
    totals = each_total(
        lambda kind, total: lax.div(total, total.dtype.type(2)) if kind == "add" else total, twice
    )
    return from_keys(totals, real) if keyed else totals


def screened(
    labels: Array, screen: Screen, real: np.dtype, unchecked: bool = False
) -> tuple[Array, Runs]:
    """Return the labels in a dtype that ranks them exactly, and the flags for each tally."""
    xp = namespace(labels)
    if labels.dtype == bool:  # some libraries store True as 255
        labels = xp.where(labels, np.uint8(1), np.uint8(0))
    if jnp.issubdtype(labels.dtype, jnp.integer) and labels.dtype.kind not in "iu":
        labels = labels.astype(np.int8)  # of four bits or two
    ranked = labels.astype(real) if ranked_as_real(labels.dtype) else labels
    kept = xp.ones(labels.shape, bool)
    if screen.where is not None:
        kept &= screen.where
    invalid = dropped = None
    if jnp.issubdtype(labels.dtype, jnp.floating) and not unchecked:
        finite = xp.isfinite(ranked)
        kept, invalid = kept & finite, kept & ~finite
    if screen.bounds is not None:
        low, high = screen.bounds
        tested = ranked if low.dtype == ranked.dtype else ranked.astype(real)
        inside = (tested >= low.astype(tested.dtype)) & (tested <= high.astype(tested.dtype))
        kept, dropped = kept & inside, kept & ~inside
    return ranked, Runs(None, None, None, kept, invalid, dropped, None)


def framed(ranked: Array, frame: Sequence[Array]) -> Array:
    """Return z, in the frame's dtype."""
    gain, half_centre, offset = Coefficients.of(frame)
    if ranked.dtype in (np.int32, np.uint32) and gain.dtype == np.float32:
        # Too wide for float32, so the centre's whole part is subtracted as an integer.
        limits, centre = np.iinfo(ranked.dtype), 2 * half_centre
        near = jnp.clip(jnp.round(centre), float(limits.min), float(limits.max - 255))
        whole = near.astype(ranked.dtype)
        size = (jnp.maximum(ranked, whole) - jnp.minimum(ranked, whole)).view(np.uint32)
        size = size.astype(np.float32)
        difference = jnp.where(ranked < whole, -size, size)
        return difference * (gain / 2) - ((centre - near) * (gain / 2) + offset)
    return (ranked.astype(gain.dtype) * 0.5 - half_centre) * gain - offset  # cannot overflow


def overall(runs: Runs, length: int) -> Runs:
    """Return the count, the first two sums and the extremes of all runs of `length` labels."""
    count = runs.kept if length < 2**31 else runs.kept.astype(runs.sums[0].dtype)
    runs = Runs([*runs.sums[:2]], runs.least, runs.most, count, None, None, None)
    if isinstance(runs.sums[0] if count is None else count, np.ndarray):
        return each_total(lambda kind, field: NUMPY_UFUNCS[kind].reduce(field), runs)
    return fusion.reduce(runs, each_total(identity_like, runs), combine, (0,))


def marks(ranked: Array, flags: Runs, places: Array | None = None) -> Runs:
    """Return what each label adds to each total but the sums, from the result of `screened`."""
    xp, located = namespace(ranked), flags.invalid is not None and places is not None
    least, most = (xp.where(flags.kept, ranked, identity(k, ranked.dtype)) for k in ("min", "max"))
    first = xp.where(flags.invalid, places, NOWHERE) if located else None
    tallies = each_total(lambda _, flag: flag.astype(np.int32), flags)
    return tallies._replace(least=least, most=most, first_invalid=first)


def moved(runs: Runs, places: Array) -> Runs:
    """Return the totals of the same labels, so many places further on in their runs."""
    if runs.invalid is None:
        return runs
    return runs._replace(first_invalid=runs.first_invalid + places * (runs.invalid > 0))


def identity(kind: str, dtype: np.dtype) -> Array:
    """Return the total of nothing. Infinity would keep LLVM from vectorising the loop."""
    limits = (np.finfo if dtype.kind == "f" else np.iinfo)(dtype)
    return dtype.type({"add": 0, "min": limits.max, "max": limits.min}[kind])


def power_of_two(number: int) -> int:
    """Return the greatest that is not above the number, or 1."""
    return 1 << max(number, 1).bit_length() - 1


def namespace(array: Array) -> ModuleType:
    return jnp if isinstance(array, jax.Array) else np


def label_terms(
    labels: Array,
    screen: Screen,
    places: Array,
    frame: Sequence[Array],
    order: int,
    keyed: bool = False,
    unchecked: bool = False,
) -> Runs:
    """Return what each label adds to each total."""
    ranked, flags = screened(labels, screen, frame[0].dtype, unchecked)
    z = namespace(labels).where(flags.kept, framed(ranked, frame), 0)
    terms = marks(as_keys(ranked) if keyed else ranked, flags, places)._replace(
        sums=powers_of(z, order)
    )
    return terms._replace(kept=None) if unchecked else terms


def ranked_as_real(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.floating) or dtype.itemsize >= 8


def _flipped(bits: Array) -> Array:
    """Turn the bits of floats into integers in the same order, or back."""
    return bits ^ (bits >> 8 * bits.itemsize - 1 & np.iinfo(bits.dtype).max)


def as_keys(values: Array) -> Array:
    """Return integers in the order of these floats. A CPU compares those several times as fast."""
    return _flipped(values.view(f"i{values.itemsize}"))


def from_keys(totals: Runs, real: np.dtype) -> Runs:
    """Undo `as_keys` on the extremes."""
    largest = np.finfo(real).max.view(totals.most.dtype)  # beyond it lie the keys of empty runs
    least, most = (_flipped(keys.clip(~largest, largest)).view(real) for keys in totals[1:3])
    return totals._replace(least=least, most=most)


def powers_of(z: Array, order: int) -> list[Array]:
    """Return z, ..., z^order as z...z⁴ times z⁴, z⁸, ...: few registers and short chains."""
    powers = [z]
    for power in range(2, order + 1):
        factor = power // 2 if power <= 4 else (power - 1) // 4 * 4
        powers.append(powers[factor - 1] * powers[power - factor - 1])
    return powers[:order]


def combine(a: Runs, b: Runs) -> Runs:
    return each_total(lambda kind, x, y: getattr(lax, kind)(x, y), a, b)


def along_rows(terms: Runs) -> Runs:
    """Reduce axis 1, by a loop that a CPU vectorises without fast-math if the extremes are keys."""

    def combined(a: Runs, b: Runs) -> Runs:
        sums = [*map(fusion.add_in_any_order, a.sums, b.sums)]
        return combine(a._replace(sums=[]), b._replace(sums=[]))._replace(sums=sums)

    return fusion.reduce(terms, each_total(identity_like, terms), combined, (1,))


def _vectors(
    terms: Callable[[Array, Screen, Array, Coefficients], Runs],
    labels: Array,
    frame: Sequence[Array],
    screen: Screen,
    run: int,
    tiling: Tiling,
) -> Runs:
    """Return partial sums of the shape (runs, ·, lanes · channels), by one loop of a CPU.

    Across lanes, every label counts twice.
    """
    style, slices, depth, lanes, *_ = tiling
    channels, partials = math.prod(labels.shape[1:]), run // (slices * depth * lanes)
    width, across = lanes * channels, style == "across"
    # XLA's CPU backend gives one loop several outputs only in a reduce. With nothing to reduce,
    # each label is therefore given twice; LLVM does the work once.
    shape = len(labels) // run, partials, 2 if across else depth, width

    def cut(values: Array, index: int) -> Array:
        values = jnp.broadcast_to(values, labels.shape)
        values = values.reshape(*shape[:2], -1, width)
        return jnp.broadcast_to(values[:, :, index, None], shape) if across else values

    frame = [jnp.tile(part.ravel(), lanes) for part in Coefficients.of(frame)]
    if across and 1 < lanes < width:  # fused in, a few channels' repeats make the loop scalar
        frame = lax.optimization_barrier(frame)
    if across:  # a frame that varies along the lanes keeps XLA from undoing the copies
        frame = [part + 0 * lax.iota(part.dtype, width) for part in frame]
    _, partial, step, lane = (lax.broadcasted_iota(np.int32, shape, axis) for axis in range(4))
    places = partial * (slices * depth * lanes)
    places += lax.div(lane, np.int32(channels)) if across else step
    frame = Coefficients(*frame)
    terms = jax.jit(terms)  # traced once for all the slices

    def sliced(index: int) -> Runs:
        own, part = screen.of(lambda where: cut(where, index)), cut(labels, index)
        return terms(part, own, places + index * lanes, frame)

    totals = functools.reduce(combine, map(sliced, range(slices)))
    return fusion.reduce(totals, each_total(identity_like, totals), combine, (2,))


def _strips(
    labels: Array,
    lead: Array | int,
    total: int,
    frame: Sequence[Array],
    screen: Screen,
    order: int,
    run: int,
    depth: int,
) -> Runs:
    """Sum the labels in strips of `depth` rows, of which none lies in two runs."""
    keyed, behind = ranked_as_real(labels.dtype), (..., *[None] * (labels.ndim - 1))
    # No scale is negative. But XLA would move whatever is free of the frame out of a loop over
    # frames, and write it to memory.
    lead += frame[2].ravel()[0] < 0
    begins = jnp.arange(0, total, depth, dtype=np.int32)
    # A strip cannot reach past the labels, so at their ends it is moved and masked.
    starts = jnp.clip(begins - lead, 0, len(labels) - depth).astype(np.int32)
    steps = lax.broadcasted_iota(np.int32, (len(begins), depth), 1)
    places = ((starts - begins + lead).astype(np.int32)[:, None] + steps)[behind]

    def cut(values: Array) -> Array:
        axes = lax.GatherDimensionNumbers(tuple(range(1, values.ndim + 1)), (), (0,))
        sizes = depth, *values.shape[1:]
        return lax.gather(values, starts[:, None], axes, sizes, mode="promise_in_bounds")

    where = places.view(np.uint32) < depth
    screen = Screen(screen.bounds, where if screen.where is None else where & cut(screen.where))
    totals = along_rows(label_terms(cut(labels), screen, places, frame, order, keyed))
    totals = moved(totals, (begins & (run - 1))[behind])
    while (each := min(len(totals.kept) // (total // run), _FOLDED)) > 1:
        totals = along_rows(jax.tree.map(functools.partial(_in_runs, run=each), totals))
    return from_keys(totals, frame[0].dtype) if keyed else totals


def _folded(partial: Runs, channels: tuple[int, ...]) -> Runs:
    partial = jax.tree.map(lambda part: part.reshape(len(part), -1, *channels), partial)
    return fusion.reduce(partial, each_total(identity_like, partial), combine, (1,))


def _threads(
    labels: Array, frame: Sequence[Array], screen: Screen, order: int, run: int, tiling: Tiling
) -> Runs:
    """Return partial sums of the shape (runs, 2, lanes, *channels), each by a thread of a GPU."""
    _, slices, depth, lanes, *_ = tiling
    outer = 1 << depth.bit_length() // 2
    view = outer, 2, depth // outer, lanes
    where = jnp.ones((len(labels), *[1] * (labels.ndim - 1)), bool)

    def cut(values: Array) -> list[Array]:
        values = values.reshape(-1, slices, *view, *values.shape[1:])
        return [values[:, index] for index in range(slices)]

    def terms(parts: list, masks: list, index: list, frame: list, bounds: Any) -> Runs:
        places = ((index[0] * 2 + index[1]) * view[2] + index[2]) * lanes + index[3]
        each = (
            label_terms(part, Screen(bounds, mask), places + at * (run // slices), frame, order)
            for at, (part, mask) in enumerate(zip(parts, masks, strict=True))
        )
        return functools.reduce(combine, each)

    parts, masks = cut(labels), cut(where if screen.where is None else screen.where)
    index = [lax.broadcasted_iota(np.int32, parts[0].shape, axis) for axis in range(1, 5)]
    kinds = jax.eval_shape(lambda: label_terms(labels, screen, np.int32(0), frame, order))
    # A GPU refuses floats of different widths in one reduce.
    operands = jax.tree.map(
        lambda a: a.astype(frame[0].dtype) if jnp.issubdtype(a.dtype, jnp.floating) else a,
        (parts, masks, index, frame, screen.bounds),
    )
    return fusion.reduce_terms(terms, operands, combine, each_total(identity_like, kinds), (1, 3))


def reduced(kind: str, values: Array) -> Array:
    if isinstance(values, np.ndarray):
        return NUMPY_UFUNCS[kind].reduce(values, 1, values.dtype)
    if values.ndim > 2 and 1 < values.shape[1] <= 32:  # a CPU is quick at sums of slices
        return functools.reduce(getattr(lax, kind), jnp.unstack(values, axis=1))
    return values.sum(1, values.dtype) if kind == "add" else getattr(values, kind)(1)


def each_total(function: Callable[..., Array], *runs: Runs) -> Runs:
    """Apply `function(kind, *arrays)` to every total."""

    def field(kind: str, *values: Array) -> Array:
        if isinstance(values[0], list):
            return [function(kind, *each) for each in zip(*values, strict=True)]
        return None if values[0] is None else function(kind, *values)

    return Runs(*map(field, KINDS, *runs))


def identity_like(kind: str, values: Array) -> Array:
    return identity(kind, values.dtype)


def _in_runs(values: Array, run: int) -> Array:
    return values.reshape(-1, run, *values.shape[1:])
