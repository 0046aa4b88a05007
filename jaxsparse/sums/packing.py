"""Reducing many arrays to a piece each, in rows of one table: their number costs no kernels."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.kernels import fusion, power_sums
from jaxsparse.kernels.power_sums import NOWHERE, Array, Runs
from jaxsparse.sums import pieces, reductions
from jaxsparse.sums.pieces import Piece

Fields = TypeVar("Fields")

MOST_COPIED = 2**18  # an array so small takes less time to copy than its own kernels take to start
_ROW = 1024  # labels; each of a CPU's eight lanes adds at most 128
_SHORT_CHAIN, _LONGEST_CHAIN = 32, 128
_NONE = Runs(*[None] * len(Runs._fields))


def packed(arrays: Sequence[jax.Array], order: int, on_cpu: bool) -> Piece:
    """Return a piece for each array. They must have one dtype, and lie on one device."""
    sizes = np.array([array.size for array in arrays], np.int32)
    in_place = sizes // _ROW * _ROW * (sizes > MOST_COPIED)  # the whole rows of a large array
    # No finite number. For a CPU, XLA would compile a kernel to fill a gap with entries all alike.
    blank = np.resize(np.array([np.nan, np.inf][: 1 + on_cpu], arrays[0].dtype), _ROW)
    tables: list[jax.Array] = []
    copied: list[Array] = []
    for array, cut in zip(arrays, in_place.tolist(), strict=True):
        flat = lax.reshape(array, (array.size,))
        tables += [lax.slice(flat, (0,), (cut,))] if cut else []
        copied += [lax.slice(flat, (cut,), flat.shape), blank[: -array.size % _ROW]]
    tables.append(lax.concatenate([part for part in (*copied, blank) if part.size], 0))
    tables = [table.reshape(-1, _ROW) for table in tables]

    # Each row's array, and its first label's place there. The blank row comes after all labels.
    spans = [*zip(0 * sizes, in_place, strict=True), *zip(in_place, sizes, strict=True)]
    places = [np.arange(*span, _ROW, dtype=np.int32) for span in spans]
    owners = np.repeat(np.tile(np.arange(len(arrays), dtype=np.int32), 2), [*map(len, places)])
    reduced = _in_two_passes if on_cpu else _in_one_pass
    with jax.disable_jit():  # which is quicker to trace
        found = reduced(tables, owners, np.append(np.concatenate(places), np.int32(NOWHERE)), order)
    return found.with_runs(invalid=sizes - found.runs.kept)


def _in_one_pass(
    tables: list[jax.Array], owners: np.ndarray, places: np.ndarray, order: int
) -> Piece:
    """Sum each row in a frame of its own, and merge the rows."""
    rows = _joined([reductions.in_one_pass(table, None, (1,), order) for table in tables])
    rows = rows._replace(runs=power_sums.moved(rows.runs, places))
    return _by_array(rows, owners, rows.nothing, pieces.merged)


def _in_two_passes(
    tables: list[jax.Array], owners: np.ndarray, places: np.ndarray, order: int
) -> Piece:
    """Find each array's frame, and then its sums, by loops that a CPU can vectorise."""
    tables = [table.astype(np.float32) for table in tables]
    every_owner = np.append(owners, np.int32(0))
    own_owners = np.split(every_owner, np.cumsum([*map(len, tables)])[:-1])

    def by_array(rows: Runs, combine: Callable[[Runs, Runs], Runs]) -> Runs:
        empty = power_sums.each_total(power_sums.identity_like, rows)
        return _by_array(rows, owners, empty, combine)

    # Each array's sums are scaled down, so that they cannot overflow.
    shares = (0.5 ** np.ceil(np.log2(np.bincount(owners)))).astype(np.float32)
    rows = _joined([*map(_surveyed, tables)])
    rows = rows._replace(sums=[each * shares[every_owner] for each in rows.sums])
    runs = by_array(rows, _pooled)
    steps, mass = runs.sums
    centre = pieces.moved_within(runs, runs.most, steps / jnp.where(mass > 0, 2 * mass, 1))
    scale = pieces.scale_of(runs)

    def summed(table: jax.Array, own: np.ndarray) -> Runs:
        finite, gain = jnp.isfinite(table), 2 * pieces.inverse(_picked(own, scale))
        z = (table * 0.5 - _picked(own, centre)[:, None] * 0.5) * gain[:, None]
        sums = power_sums.powers_of(jnp.where(finite, z, 0), order)
        gaps = jnp.where(finite, NOWHERE, lax.broadcasted_iota(np.int32, table.shape, 1))
        return power_sums.along_rows(_NONE._replace(sums=sums, first_invalid=gaps))

    rows = _joined([*map(summed, tables, own_owners)])
    gaps = jnp.where(rows.first_invalid < _ROW, rows.first_invalid + places, NOWHERE)
    found = by_array(rows._replace(first_invalid=gaps), power_sums.combine)
    return Piece(runs._replace(sums=found.sums, first_invalid=found.first_invalid), centre, scale)


def _surveyed(table: jax.Array) -> Runs:
    """Return each row's extremes and count. Its sums are Σ (y − most) and Σ 1, scaled down."""
    finite, weight = jnp.isfinite(table), np.float32(0.25 / _ROW)

    def halves(values: jax.Array) -> list[jax.Array]:
        # The first 8 bits of like labels add exactly, so a large offset costs the mean no digits.
        high = (values.view(np.int32) & -(2**16)).view(np.float32)
        return [high, values - high]

    marks = power_sums.marks(power_sums.as_keys(table), _NONE._replace(kept=finite))
    terms = marks._replace(sums=[half * weight for half in halves(jnp.where(finite, table, 0))])
    rows = power_sums.from_keys(power_sums.along_rows(terms), np.dtype(np.float32))
    mass = rows.kept.astype(np.float32) * weight
    high, low = (own - mass * half for own, half in zip(rows.sums, halves(rows.most), strict=True))
    return rows._replace(sums=[high + low, mass])


def _pooled(a: Runs, b: Runs) -> Runs:
    """Combine two results of `_surveyed`."""
    both = power_sums.combine(a, b)
    moves = ((own.most * 0.5 - both.most * 0.5) * (2 * own.sums[1]) for own in (a, b))
    return both._replace(sums=[sum(moves, both.sums[0]), both.sums[1]])


def _by_array(
    rows: Fields, owners: np.ndarray, empty: Fields, combine: Callable[[Fields, Fields], Fields]
) -> Fields:
    """Reduce the rows of each owner, by way of short chains. One more row follows, and is empty."""
    while True:
        counts = np.bincount(owners)
        # All chains are as long as the longest, so one large array must not set their length.
        width = int(min(counts.max(), max(2 * counts.mean(), _SHORT_CHAIN), _LONGEST_CHAIN))
        chains, is_last = -(-counts // width), counts.max() == width
        picks = np.full((chains.sum() + (not is_last), width), len(owners), np.int32)
        blanks = -counts % width  # which end each owner's last chain
        slots = np.arange(len(owners)) + np.repeat(blanks.cumsum() - blanks, counts)
        picks.flat[slots] = np.argsort(owners, kind="stable")
        rows = jax.tree.map(functools.partial(_picked, picks), rows)
        rows = fusion.reduce(rows, empty, combine, (1,))
        if is_last:
            return rows
        owners = np.repeat(np.arange(len(counts)), chains)


def _joined(parts: list[Fields]) -> Fields:
    return jax.tree.map(lambda *fields: lax.concatenate(fields, 0), *parts)


def _picked(picks: np.ndarray, field: jax.Array) -> jax.Array:
    picks = picks.astype(np.int32)
    return field.at[picks].get(mode="promise_in_bounds", wrap_negative_indices=False)
