"""The power-sum kernel: Σ z, Σ z², ... over contiguous runs of labels, in one fused pass.

Every power is reduced in one variadic `lax.reduce`, which XLA makes a single threaded loop with
no temporaries. The same definition runs on NumPy arrays, for inputs too small to compile for.
Sums are in float64 for 64-bit labels and in float32 for all others; there is no matmul.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array = Any  # a JAX or a NumPy array

# A bound on the relative bias of a float32 sum from this kernel, at the row lengths below.
ROUNDING_BIAS = 3e-6
SCALAR_ROW = 64  # for a loop that adds labels one after another
VECTOR_ROW = 2048  # for a loop that keeps a partial sum in each vector lane or GPU thread
NOWHERE = np.iinfo(np.int32).max

# XLA's CPU loop is scalar unless it may reassociate. These options are for a top-level jit that
# holds this kernel alone: they would undo compensated arithmetic.
VECTORISE = {
    "xla_cpu_enable_fast_math": True,
    "xla_cpu_fast_math_honor_nans": True,
    "xla_cpu_fast_math_honor_infs": True,
    "xla_cpu_prefer_vector_width": 512,
}


class Frame(NamedTuple):
    """Labels y are summed as z = (y − centre − residue) / scale, with one frame per channel."""

    centre: Array
    residue: Array  # what float32 cannot hold of the centre
    scale: Array  # a power of two, so that dividing by it is exact


class Screen(NamedTuple):
    """Which labels to leave out, besides NaN and infinity."""

    low: Array
    high: Array
    where: Array | None = None  # booleans of the labels' shape


class Runs(NamedTuple):
    """Sums over consecutive runs of labels. Every field has the shape (*channels, runs, ·)."""

    sums: Array  # Σ z, ..., Σ z^order
    extremes: Array  # the least and the greatest label kept
    tallies: Array | None  # labels kept, non-finite, out of bounds; the first non-finite's place


def run_sums(
    labels: Array,
    frame: Frame,
    screen: Screen | None,
    *,
    order: int,
    run_length: int,
    row_length: int = SCALAR_ROW,
) -> Runs:
    """Sum the powers of each run of `run_length` labels; the last run may be shorter.

    Args:
        labels: shape (n, *channels), of any real dtype.
        frame: the centre and scale, of the channels' shape.
        screen: None sums every label unchecked, which is fastest; a NaN then shows in the sums.
        order: the highest power.
        run_length: a power of two.
        row_length: a power of two: how many labels are added before a partial sum is set aside.
    """
    xp = jnp if isinstance(labels, jax.Array) else np
    row_length = min(row_length, run_length)
    whole = len(labels) - len(labels) % row_length

    def rows_of(start: int, stop: int, length: int) -> list[tuple[str, Array]]:
        def cut(values: Array) -> Array:
            rows = values[start:stop].reshape(-1, length, *labels.shape[1:])
            return xp.moveaxis(rows, (0, 1), (-2, -1))

        masked = screen is not None and screen.where is not None
        part = screen._replace(where=cut(screen.where)) if screen and masked else screen
        return _reduce(_terms(xp, cut(labels), frame, part, order))

    spans = [(0, whole, row_length), (whole, len(labels), len(labels) - whole)]
    parts = [rows_of(*span) for span in spans if span[0] < span[1]]
    rows_per_run = run_length // row_length
    totals = []
    for index, pieces in enumerate(zip(*parts, strict=True)):
        kind, rows = pieces[0][0], xp.concatenate([values for _, values in pieces], axis=-1)
        if index == order + 5:  # a place in the row becomes a place in the run
            starts = xp.arange(rows.shape[-1], dtype=np.int32) % rows_per_run * row_length
            rows = xp.where(rows == NOWHERE, rows, rows + xp.broadcast_to(starts, rows.shape))
        totals.append(_fold(xp, kind, rows, rows_per_run))
    return Runs(
        sums=xp.stack(totals[:order], axis=-1),
        extremes=xp.stack(totals[order : order + 2], axis=-1),
        tallies=xp.stack(totals[order + 2 :], axis=-1) if screen else None,
    )


def powers(z: Array, order: int) -> list[Array]:
    """Return z, ..., z^order as z...z⁴ times z⁴, z⁸, ...: few registers and short chains."""
    found = [z]
    for power in range(2, order + 1):
        factor = power // 2 if power <= 4 else (power - 1) // 4 * 4
        found.append(found[factor - 1] * found[power - factor - 1])
    return found


def _terms(
    xp: Any, rows: Array, frame: Frame, screen: Screen | None, order: int
) -> list[tuple[str, Array]]:
    """List what to reduce along the last axis of `rows`, and how."""
    dtype = np.float64 if rows.dtype.itemsize == 8 else np.float32
    centre, residue, scale = (xp.asarray(part).astype(dtype)[..., None, None] for part in frame)
    inverse = 1 / scale
    values = ranked = rows.astype(dtype)
    if rows.dtype in (np.int32, np.uint32):  # too wide for float32: centre the halves apart
        low_bits = rows & 0xFF
        z = ((rows - low_bits).astype(dtype) - centre + low_bits.astype(dtype) - residue) * inverse
        ranked = rows
    else:
        z = values * inverse - centre * inverse - residue * inverse
    if screen is None:
        return [*(("add", term) for term in powers(z, order)), ("min", ranked), ("max", ranked)]

    finite = xp.isfinite(values)
    low, high = (xp.asarray(bound).astype(dtype) for bound in screen[:2])
    inside = (values >= low) & (values <= high)
    flags = [finite & inside, ~finite, finite & ~inside]
    if screen.where is not None:
        flags = [flag & screen.where for flag in flags]
    kept, invalid, _ = flags
    places = xp.broadcast_to(xp.arange(rows.shape[-1], dtype=np.int32), rows.shape)
    return [
        *(("add", term) for term in powers(xp.where(kept, z, 0), order)),
        *((kind, xp.where(kept, ranked, _identity(kind, ranked.dtype))) for kind in ("min", "max")),
        *(("add", flag.astype(np.int32)) for flag in flags),
        ("min", xp.where(invalid, places, NOWHERE)),
    ]


def _reduce(terms: list[tuple[str, Array]]) -> list[tuple[str, Array]]:
    """Reduce every term along its last axis, all in one pass."""
    kinds, operands = zip(*terms, strict=True)
    if isinstance(operands[0], jax.Array):
        reduced = lax.reduce(
            operands,
            tuple(_identity(kind, values.dtype) for kind, values in terms),
            lambda a, b: tuple(getattr(lax, k)(x, y) for k, x, y in zip(kinds, a, b, strict=True)),
            (operands[0].ndim - 1,),
        )
    else:
        reduced = [_along_last(kind, values) for kind, values in terms]
    return list(zip(kinds, reduced, strict=True))


def _fold(xp: Any, kind: str, rows: Array, rows_per_run: int) -> Array:
    """Combine the rows of each run."""
    if rows_per_run == 1:
        return rows
    if missing := -rows.shape[-1] % rows_per_run:
        filler = xp.full((*rows.shape[:-1], missing), _identity(kind, rows.dtype))
        rows = xp.concatenate([rows, filler], axis=-1)
    return _along_last(kind, rows.reshape(*rows.shape[:-1], -1, rows_per_run))


def _along_last(kind: str, values: Array) -> Array:
    return values.sum(-1, dtype=values.dtype) if kind == "add" else getattr(values, kind)(-1)


def _identity(kind: str, dtype: np.dtype) -> Array:
    if kind == "add":
        return dtype.type(0)
    if dtype.kind == "f":
        return dtype.type(np.inf if kind == "min" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if kind == "min" else np.iinfo(dtype).min)
