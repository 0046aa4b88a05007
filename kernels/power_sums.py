"""The power-sum kernel: Σ z, Σ z², ... over contiguous runs of labels, in one fused pass.

Every power is reduced in one variadic `lax.reduce`, which XLA makes a single threaded loop with
no temporaries. The same definition runs on NumPy arrays, for inputs too small to compile for.
Sums are in float64 for 64-bit labels and in float32 for all others; there is no matmul.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .tilings import SCALAR, Tiling

Array = Any  # a JAX or a NumPy array

# A bound on the relative bias of a float32 moment, on every path: bench/rounding.py measures it.
ROUNDING_BIAS = 4e-6
NOWHERE = np.iinfo(np.int32).max
_LANES_AT_ONCE = 8


class Screen(NamedTuple):
    """Which labels to leave out, besides NaN and infinity."""

    bounds: tuple[Array, Array] | None = None
    where: Array | None = None  # booleans of the labels' shape

    def of(self, cut: Callable[[Array], Array]) -> "Screen":
        """Return the screen for the labels that `cut` takes."""
        return self if self.where is None else Screen(self.bounds, cut(self.where))


class Runs(NamedTuple):
    """Totals over consecutive runs of labels. Every field has the shape (·, runs, *channels)."""

    sums: Array  # Σ z, ..., Σ z^order
    least: Array = None  # of the labels kept
    most: Array = None
    tallies: Array = None  # labels kept, non-finite, and out of bounds; only with a screen
    first_invalid: Array = None  # its place in the run, or NOWHERE; only with a screen


_KINDS = Runs("add", "min", "max", "add", "min")  # how each field combines
_NUMPY_UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}


def frame_of(centre: Array, residue: Array | None, scale: Array) -> Array:
    """Return z = (y − centre − residue) / scale as the kernel takes it, for each channel.

    The scale is a power of two, so these terms are exact. They are worked out here, where
    fast-math cannot see them, or it would round the residue into the centre. Without a residue
    the kernel is quicker, but 32-bit integers need one.
    """
    xp = _namespace(scale)
    if residue is None:
        return xp.asarray([1 / scale, centre / scale], np.float32)
    return xp.asarray([2 / scale, centre / 2, residue / scale], np.float32)


def run_sums(
    labels: Array,
    frame: Array,
    screen: Screen | None,
    *,
    order: int,
    run_length: int,
    tiling: Tiling = SCALAR,
    sums_only: bool = False,
) -> Runs:
    """Sum the powers of each run of `run_length` labels; the last run may be shorter.

    Args:
        labels: shape (n, *channels), of any real dtype.
        frame: from `frame_of`.
        screen: None sums every label unchecked, which is fastest; a NaN then shows in the sums.
        order: the highest power.
        run_length: a power of two.
        tiling: the order in which labels are added.
        sums_only: leave the other fields out.
    """
    tiling = tiling.within(run_length)
    whole = len(labels) - len(labels) % tiling.row

    def part(start: int, stop: int) -> tuple[Array, Array, Screen | None]:
        return labels[start:stop], frame, screen and screen.of(lambda where: where[start:stop])

    parts = [_row_sums(*part(0, whole), order, tiling, sums_only)] if whole else []
    if rest := len(labels) - whole:
        if rest <= SCALAR.row or isinstance(labels, np.ndarray):
            last = _row_sums(*part(whole, len(labels)), order, Tiling(depth=rest), sums_only)
        else:
            last = run_sums(
                *part(whole, len(labels)), order=order, run_length=tiling.row, sums_only=sums_only
            )
        parts.append(last)
    return fold(concatenate(parts), tiling.row, run_length)


def concatenate(parts: Sequence[Runs]) -> Runs:
    """Return the runs of all the parts, in order."""
    if len(parts) == 1:
        return parts[0]
    join = _namespace(parts[0].sums).concatenate
    return Runs(*(None if f[0] is None else join(f, axis=1) for f in zip(*parts, strict=True)))


def fold(runs: Runs, length: int, longer: int) -> Runs:
    """Combine runs of `length` labels into runs of `longer`; the last may be shorter."""
    factor = min(longer // length, runs.sums.shape[1])
    if factor == 1:
        return runs
    if runs.first_invalid is not None:
        xp, places = _namespace(runs.sums), runs.first_invalid
        starts = xp.arange(places.shape[1], dtype=np.int32) % factor * length
        starts = starts.reshape(1, -1, *[1] * (places.ndim - 2))
        runs = runs._replace(first_invalid=places + xp.where(places == NOWHERE, 0, starts))

    def folded(kind: str, values: Array) -> Array:
        xp, (fields, count, *channels) = _namespace(values), values.shape
        if missing := -count % factor:
            filler = xp.full((fields, missing, *channels), _identity(kind, values.dtype))
            values = xp.concatenate([values, filler], axis=1)
        return _reduce_one(kind, values.reshape(fields, -1, factor, *channels), 2)

    return Runs(*(f if f is None else folded(k, f) for k, f in zip(_KINDS, runs, strict=True)))


def powers(z: Array, order: int) -> list[Array]:
    """Return z, ..., z^order as z...z⁴ times z⁴, z⁸, ...: few registers and short chains."""
    found = [z]
    for power in range(2, order + 1):
        factor = power // 2 if power <= 4 else (power - 1) // 4 * 4
        found.append(found[factor - 1] * found[power - factor - 1])
    return found


def _row_sums(
    labels: Array, frame: Array, screen: Screen | None, order: int, tiling: Tiling, sums_only: bool
) -> Runs:
    """Reduce each row of the tiling to a run. The labels must be whole rows."""
    xp, (slices, depth, lanes), channels = _namespace(labels), tiling, labels.shape[1:]
    rows, width = len(labels) // tiling.row, lanes * math.prod(channels)
    across = (width,) if width > 1 else ()  # the lanes of all channels, side by side
    if lanes > 1:
        frame = jnp.tile(frame.reshape(len(frame), -1), (1, lanes))
    if depth == 1 < lanes < width:  # fused in, a few channels' repeats make the CPU loop scalar
        frame = lax.optimization_barrier(frame)
    frame = frame.reshape(-1, 1, 1, *across)
    # XLA's CPU backend gives one loop several outputs only in a reduce. With nothing to reduce,
    # each label is therefore given twice; LLVM does the work once, and vectorises across lanes.
    copies = 2 if depth == 1 < slices else 1
    if copies > 1:  # a frame that is not a scalar keeps XLA from undoing that
        frame = frame + 0 * lax.broadcasted_iota(frame.dtype, frame.shape, frame.ndim - 1)

    def cut(values: Array, index: int) -> Array:
        values = values.reshape(rows, slices * depth, *across)
        values = values[:, index * depth : (index + 1) * depth]
        return xp.broadcast_to(values, (rows, copies, *across)) if copies > 1 else values

    places = None if screen is None or sums_only else _places(xp, tiling, across)

    def terms(index: int) -> Runs:
        own_screen = screen and screen.of(lambda where: cut(where, index))
        own_places = None if places is None else places + index * depth * lanes
        find = _terms if xp is np else _traced_terms
        return find(cut(labels, index), frame, own_screen, own_places, order, sums_only)

    def finished(kind: str, totals: list[Array]) -> Array:
        field = _join_lanes(kind, totals, lanes, channels)
        return lax.div(field, field.dtype.type(2)) if copies > 1 and kind == "add" else field

    totals = _reduce_all(functools.reduce(_combine, map(terms, range(slices))))
    return Runs(*(t and finished(kind, t) for kind, t in zip(_KINDS, totals, strict=True)))


def _places(xp: Any, tiling: Tiling, across: tuple[int, ...]) -> Array:
    """Return where in its row each label of the first slice stands."""
    width = math.prod(across)
    lane = xp.arange(width, dtype=np.int32)[None] // (width // tiling.lanes)
    step = xp.arange(tiling.depth, dtype=np.int32)[:, None]
    return (step * tiling.lanes + lane).reshape(1, tiling.depth, *across)


def _join_lanes(kind: str, totals: list[Array], lanes: int, channels: tuple[int, ...]) -> Array:
    """Stack totals of the shape (rows, lanes · channels) into a field of `Runs`."""
    if lanes > 1:  # first by slices, which vectorise where a reduce would not
        width = totals[0].shape[1]
        step = width // min(lanes, _LANES_AT_ONCE)
        parts = ([total[:, at : at + step] for at in range(0, width, step)] for total in totals)
        totals = [functools.reduce(getattr(lax, kind), part) for part in parts]
    field = _namespace(totals[0]).asarray(totals)
    field = field.reshape(*field.shape[:2], -1, *channels)
    return field[:, :, 0] if field.shape[2] == 1 else _reduce_one(kind, field, 2)


def _terms(
    labels: Array, frame: Array, screen: Screen | None, places: Array, order: int, sums_only: bool
) -> Runs:
    """Return, for each field, the list of what every label adds to it."""
    xp = _namespace(labels)
    values = labels.astype(np.float64 if labels.dtype.itemsize == 8 else np.float32, copy=False)
    ranked = labels if labels.dtype.kind in "iu" and labels.dtype.itemsize <= 4 else values
    z = _framed(labels, values, frame.astype(values.dtype))
    if screen is None:
        return Runs(powers(z, order), [ranked], [ranked])

    kept = finite = xp.isfinite(values)
    if screen.bounds is not None:
        low, high = (xp.asarray(bound) for bound in screen.bounds)
        tested = ranked if low.dtype == high.dtype == ranked.dtype else values
        kept = finite & (tested >= low.astype(tested.dtype)) & (tested <= high.astype(tested.dtype))
    flags = [kept, ~finite, finite & ~kept]
    kept, invalid, _ = flags = [f if screen.where is None else f & screen.where for f in flags]
    sums = powers(xp.where(kept, z, 0), order)
    if sums_only:
        return Runs(sums)
    # Infinity in place of these limits would keep LLVM from vectorising the loop.
    limits = (np.finfo if ranked.dtype.kind == "f" else np.iinfo)(ranked.dtype)
    ends = ranked.dtype.type(limits.max), ranked.dtype.type(limits.min)
    least, most = ([xp.where(kept, ranked, end)] for end in ends)
    tallies = [flag.astype(np.int32) for flag in flags]
    return Runs(sums, least, most, tallies, [xp.where(invalid, places, NOWHERE)])


_traced_terms = jax.jit(_terms, static_argnums=(4, 5))  # traced once for all the slices


def _framed(labels: Array, values: Array, frame: Array) -> Array:
    """Return z, from the labels and their `values` as floats."""
    if labels.dtype in (np.int32, np.uint32):  # too wide for float32: subtract as integers
        gain, half_centre, offset = frame
        limits, centre = np.iinfo(labels.dtype), 2 * half_centre
        near = jnp.clip(jnp.round(centre), float(limits.min), float(limits.max - 255))
        whole = near.astype(labels.dtype)
        size = (jnp.maximum(labels, whole) - jnp.minimum(labels, whole)).view(np.uint32)
        size = size.astype(np.float32)
        difference = jnp.where(labels < whole, -size, size)
        return difference * (gain / 2) - ((centre - near) * (gain / 2) + offset)
    if len(frame) == 2:  # with one operation more, XLA writes z out to a GPU's memory
        return values * frame[0] - frame[1]
    gain, half_centre, offset = frame  # halves cannot overflow
    return (values / 2 - half_centre) * gain - offset


def _combine(a: Runs, b: Runs) -> Runs:
    fields = zip(_KINDS, a, b, strict=True)
    return Runs(*(x and list(map(getattr(lax, kind), x, y)) for kind, x, y in fields))


def _reduce_all(terms: Runs) -> Runs:
    """Reduce every term along axis 1, all in one pass."""

    def each(function: Any) -> Runs:
        fields = zip(_KINDS, terms, strict=True)
        return Runs(*(field and [function(kind, t) for t in field] for kind, field in fields))

    if _namespace(terms.sums[0]) is np:
        return each(lambda kind, term: _reduce_one(kind, term, 1))
    return lax.reduce(terms, each(lambda kind, term: _identity(kind, term.dtype)), _combine, (1,))


def _reduce_one(kind: str, values: Array, axis: int) -> Array:
    if isinstance(values, np.ndarray):
        widen = kind == "add" and values.dtype.kind == "f" and values.shape[axis] > 16
        return _NUMPY_UFUNCS[kind].reduce(values, axis, np.float64 if widen else values.dtype)
    return values.sum(axis, values.dtype) if kind == "add" else getattr(values, kind)(axis)


def _identity(kind: str, dtype: np.dtype) -> Array:
    if kind == "add":
        return dtype.type(0)
    if dtype.kind == "f":
        return dtype.type(np.inf if kind == "min" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if kind == "min" else np.iinfo(dtype).min)


def _namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else jnp
