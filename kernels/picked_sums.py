"""The power-sum kernel on rows that are picked by number, and so may lie anywhere.

Rows are sorted into cells, such as the classes of a group, and each cell is cut into runs. A run
has one frame. On the host its rows are gathered into the cache, and summed from there.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import fusion
from . import power_sums as kernel
from .power_sums import Array, Coefficients, Runs, Screen, namespace

_STEP_VALUES = 2**18  # enough to hide the cost of a turn of the loop


class Picks(NamedTuple):
    rows: Array  # (runs, run): the rows' numbers, or −1 where a cell's last run is not full
    cells: Array  # (runs,), rising


def picks_of(cells: Array, count: int, run: int) -> Picks:
    """Sort rows into runs by their cells, of which there are `count`. Other rows are left out.

    Under a trace, empty runs follow up to the most that there could be.
    """
    xp, length = namespace(cells), len(cells)
    order = xp.argsort(cells, stable=True).astype(np.int32)
    ends = xp.searchsorted(cells[order], xp.arange(count + 1, dtype=cells.dtype)).astype(np.int32)
    runs = -(-xp.diff(ends) // run)
    padding = {} if xp is np else {"total_repeat_length": most_runs(length, count, run)}
    owners = xp.repeat(xp.arange(count, dtype=np.int32), runs, **padding)
    earlier = xp.cumsum(runs, dtype=np.int32) - runs
    firsts = ends[owners] + (xp.arange(len(owners), dtype=np.int32) - earlier[owners]) * run
    places = firsts[:, None] + xp.arange(run, dtype=np.int32)
    rows = xp.where(places < ends[owners + 1, None], xp.take(order, places, mode="clip"), -1)
    return Picks(rows, owners)


def most_runs(length: int, cells: int, run: int) -> int:
    return length // run + min(cells, length) * (run > 1)


def picked_sums(
    labels: Array,
    screen: Screen,
    rows: Array,
    frame: Sequence[Array],
    order: int,
    *,
    unchecked: bool = False,
    plain: bool = False,
) -> Runs:
    """Sum each run in its own frame, given the labels and the screen of its `rows`.

    The place of a non-finite label is the number of its row. `plain` code can be differentiated.
    """
    slices = 1 if plain else min(rows.shape[1], 32 if order > 8 else 16)
    frame = Coefficients(*(part[:, None] for part in Coefficients.of(frame)))
    keyed = not plain and kernel.ranked_as_real(labels.dtype)

    @jax.jit  # traced once for all the slices
    def terms(labels: Array, where: Array, rows: Array) -> Runs:
        rows = rows.reshape(*rows.shape, *[1] * (labels.ndim - 2))
        where = rows >= 0 if where is None else where & (rows >= 0)
        # XLA's CPU backend gives one loop several outputs only in a reduce, so there is one here.
        labels = jnp.broadcast_to(labels, (1 if plain else 2, *labels.shape))
        return kernel.label_terms(
            labels, Screen(screen.bounds, where), rows, frame, order, keyed, unchecked
        )

    cuts = (
        [None] * slices if part is None else jnp.split(part, slices, axis=1)
        for part in (labels, screen.where, rows)
    )
    totals = functools.reduce(kernel.combine, map(terms, *cuts))
    if plain:
        return kernel.each_total(lambda kind, total: kernel.reduced(kind, total[0]), totals)
    totals = fusion.reduce(
        totals, kernel.each_total(kernel.identity_like, totals), kernel.combine, (0,)
    )
    return kernel.counted_once(kernel.each_total(kernel.reduced, totals), keyed, frame[0].dtype)


def scattered(runs: Runs, cells: Array, into: Runs | int) -> Runs:
    """Add each run to the totals of its cell: those given, or so many empty ones."""

    def empty(kind: str, part: Array) -> Array:
        return jnp.full((into, *part.shape[1:]), kernel.identity(kind, part.dtype))

    def added(kind: str, total: Array, part: Array) -> Array:
        return getattr(total.at[cells], kind)(part.astype(total.dtype), mode="drop")

    return kernel.each_total(
        added, kernel.each_total(empty, runs) if isinstance(into, int) else into, runs
    )


def cell_sums(
    memory: jax.Array,
    layout: jax.Array,
    picks: Picks,
    frame: Coefficients,
    screen: Screen,
    *,
    cells: int,
    order: int,
    unchecked: bool,
) -> Runs:
    """Return the totals of each cell, with the sums in float64, by one thread of a CPU.

    `layout` holds the place of row 0 in the flat array `memory`, the step to the next row, and the
    number of runs that are filled. The frame has a row for each class, and cells take them in turn.
    """
    (offset, stride, filled), (classes, width) = layout, frame.gain.shape
    together = runs_per_step(picks.rows.shape[1], width)

    def take(rows: Array) -> tuple[Array, Screen]:
        def lines(flat: Array, starts: Array) -> Array:
            axes = lax.GatherDimensionNumbers((2,), (), (0,))
            return lax.gather(flat, starts[..., None], axes, (width,), mode="clip")

        return lines(memory, offset + rows * stride), screen.of(lambda m: lines(m, rows * width))

    @jax.jit  # traced once
    def summed(step: Array) -> tuple[Runs, Array]:
        rows, own = (lax.dynamic_slice_in_dim(part, step * together, together) for part in picks)
        frames = Coefficients(*(part[own % classes] for part in frame))
        return picked_sums(*take(rows), rows, frames, order, unchecked=unchecked), own

    some, own = jax.tree.map(jnp.zeros_like, jax.eval_shape(summed, filled))
    some = some._replace(sums=[part.astype(np.float64) for part in some.sums])
    empty = scattered(some, own + cells, cells)
    steps = -(-filled // together)

    def added(step: Array, old: Runs) -> Runs:
        runs, own = summed(step)
        return scattered(runs, own, old)

    return lax.fori_loop(np.int32(0), steps, added, empty)


def runs_per_step(run: int, width: int) -> int:
    return max(_STEP_VALUES // (run * width), 1)
