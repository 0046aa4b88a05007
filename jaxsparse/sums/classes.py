"""Sums for each class. A class is a channel that leaves out the rows of all other classes."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_tuple

from jaxsparse.kernels import fusion
from jaxsparse.kernels.picked_sums import picked_sums, picks_of, scattered
from jaxsparse.kernels.power_sums import NOWHERE, Array, Runs, Screen, namespace, power_of_two
from jaxsparse.sums import algebra, device, step, traced, wide
from jaxsparse.sums.frames import Assessment, Frame
from jaxsparse.sums.state import PowerSums, lenient, pack, unpack
from jaxsparse.sums.wide import Count

_CHAIN = 64  # terms that are added one after another in float32
_LONGEST_RUN = 128
_MOST_PASSES = 16  # one for each class, where that beats sorting the rows
_SORTING = 64, 4  # its cost for each row and for each label, in labels summed


def check_ids(ids: Array, rows: int) -> None:
    """Refuse classes of a wrong shape or type."""
    if ids.shape != (rows,):
        raise ValueError(
            f"by must hold one class for each of the {rows:,} rows, got the shape {ids.shape}"
        )
    if not any(jnp.issubdtype(ids.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise TypeError(f"classes must be whole numbers from 0, got the dtype {ids.dtype}")


def as_rows(ids: Array, shape: tuple[int, ...], axis: int | Sequence[int] | None) -> Array:
    """Return classes that have the shape of a batch's axes of labels, in the order of its rows."""
    if axis == 0:
        return ids if ids.ndim else ids[None]
    axes = normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    if ids.shape != (wanted := tuple(shape[each] for each in sorted(axes))):
        raise ValueError(
            f"by must have the shape {wanted} of the axes that count labels, got {ids.shape}"
        )
    return ids.transpose([sorted(axes).index(each) for each in axes]).reshape(-1)


def checked(ids: np.ndarray, where: Array, classes: int | None, position: int = 0) -> np.ndarray:
    """Return the classes as integers. That of a row which `where` leaves out does not matter."""
    limit, values = classes or 2**31, np.ma.getdata(ids)
    is_whole = values.dtype.kind in "iu" and where is None and not np.ma.is_masked(ids)
    if is_whole and 0 <= int(values.min()) <= int(values.max()) < limit:
        return values.astype(np.int32)
    values = np.ma.filled(ids.astype(np.float64), np.nan)
    values = values if where is None else np.where(_used(np.asarray(where)), values, 0)
    for row in np.flatnonzero(~_is_class(values, limit))[:1]:
        place, value = f"the class of row {position + row:,} (counting from 0)", values[row]
        if np.isnan(value):
            raise ValueError(f"{place} is missing: give it one, or leave the row out")
        rule = f"from 0 to {limit - 1}" + f", as there are {limit} classes" * bool(classes)
        raise ValueError(f"{place} is {value:.15g}: it must be a whole number {rule}")
    return values.astype(np.int32)


def as_channels(
    labels: Array, screen: Screen, ids: Array, classes: int, rows: int | None = None
) -> tuple[Array, Screen]:
    """Return a view of the labels with an axis of classes, and the screen of their first rows."""
    xp, shape = namespace(labels), labels.shape[1:]
    own = (ids[:rows, None] == xp.arange(classes)).reshape(-1, classes, *[1] * len(shape))
    where = own if screen.where is None else own & screen.where[:rows, None]
    spread = xp.broadcast_to(labels[:, None], (len(labels), classes, *shape))
    return spread, Screen(screen.bounds, where)


def added(
    sums: PowerSums, labels: jax.Array, screen: Screen, ids: jax.Array, *, real: type[np.floating]
) -> PowerSums:
    """Return the sums with each row added to its class, under a trace.

    Nothing can be raised here, so a row without a proper class counts as NaN in every class.
    """
    classes, channels = sums.shape[0], math.prod(sums.shape[1:])
    is_quicker = (classes - _SORTING[1]) * channels <= _SORTING[0] and classes <= _MOST_PASSES
    has_nan = jnp.issubdtype(labels.dtype, jnp.floating) and labels.dtype.itemsize > 1
    if is_quicker and has_nan:
        return _by_masks(sums, labels, screen, ids, real)
    ways = (
        lenient(functools.partial(_by_sorting, real=real, plain=plain)) for plain in (True, False)
    )
    return device.automatic(fusion.differentiated_as(*ways), sums, labels, screen, ids)


def _by_masks(
    sums: PowerSums, labels: jax.Array, screen: Screen, ids: jax.Array, real: type[np.floating]
) -> PowerSums:
    """Take the ordinary step once for each class. Rows without one are marked by NaN."""
    classes, *shape = sums.shape
    ids = ids.reshape(-1, *[1] * len(shape))
    allowed = jnp.ones(ids.shape, bool) if screen.where is None else screen.where
    strays = ~_is_class(ids, classes) & _used(allowed).reshape(ids.shape)
    labels = jnp.where(strays, np.nan, labels)

    def one(own: PowerSums, number: jax.Array) -> PowerSums:
        where = (ids.astype(np.int32) == number) & allowed | strays
        return device.added(own, labels, screen._replace(where=where), real=real, fresh=False)

    axes = sums.with_channels(lambda leaf: leaf.ndim - len(sums.shape))._replace(stream_length=None)
    return jax.vmap(one, (axes, 0), axes)(sums, jnp.arange(classes, dtype=np.int32))


def _by_sorting(
    sums: PowerSums,
    labels: jax.Array,
    screen: Screen,
    ids: jax.Array,
    real: type[np.floating],
    plain: bool,
) -> PowerSums:
    labels = traced.within_range(labels)
    state, (fixed, screen, ids) = unpack(sums, real), lax.stop_gradient((labels, screen, ids))
    (classes, *shape), length = state.shape, len(labels)
    bits = algebra.group_bits(state.seen + Count.of(np.int64(length)), state.groups)
    groups = (state.seen + jnp.arange(length, dtype=np.int32)) >> bits
    strays = ~_is_class(ids, classes)
    cells = state.groups * classes
    run = power_of_two(min(length // (4 * cells), _LONGEST_RUN))
    picks = picks_of(jnp.where(strays, cells, groups * classes + ids.astype(np.int32)), cells, run)
    strays &= True if screen.where is None else _used(screen.where)

    def summed(labels: jax.Array, frame: Frame, order: int) -> Runs:
        picked = labels[picks.rows], screen.of(lambda where: where[picks.rows])
        own = [part[picks.cells % classes] for part in frame.for_kernel(real)]
        runs = picked_sums(*picked, picks.rows, own, order, plain=plain)
        # By way of short chains, as a cell may have thousands of runs.
        chains = jnp.arange(len(picks.cells), dtype=np.int32) // _CHAIN + picks.cells
        owners = jnp.full(len(picks.cells) // _CHAIN + cells, cells).at[chains].set(picks.cells)
        runs = scattered(scattered(runs, chains, len(owners)), owners, cells)
        return jax.tree.map(lambda field: field.reshape(-1, classes, *shape), runs)

    def surveyed(last: Assessment) -> Assessment:
        runs = summed(fixed, last.best, 2)
        return step.check(state, runs, length, last.best, last.tries_left.max())

    first = surveyed(Assessment(state.totals, state.frame, step.MOST_TRIES))
    totals, frame, _ = lax.while_loop(lambda last: last.tries_left.any(), surveyed, first)
    runs = summed(labels, frame, state.order)
    runs = _with_strays(lax.stop_gradient(runs)._replace(sums=runs.sums), strays, groups)
    starts = wide.multiples(state.groups, bits)
    head = as_channels(fixed, screen, ids, classes, len(state.head))
    origins = Count(*(jnp.broadcast_to(word, state.groups) for word in state.seen))
    batch = step.as_state(state, *head, runs, origins, frame, totals)
    return pack(algebra.append(state, batch, starts, frame))


def _with_strays(runs: Runs, strays: jax.Array, groups: jax.Array) -> Runs:
    places = jnp.where(strays, jnp.arange(len(strays), dtype=np.int32), NOWHERE)
    own = Runs(None, None, None, None, strays.astype(np.int32), None, places)
    own = scattered(own, groups, len(runs.kept))
    count, first = (
        jnp.broadcast_to(f, runs.kept.T.shape).T for f in (own.invalid, own.first_invalid)
    )
    if runs.invalid is not None:
        count, first = count + runs.invalid, jnp.minimum(first, runs.first_invalid)
    return runs._replace(invalid=count, first_invalid=first)


def _is_class(ids: Array, classes: int) -> Array:
    is_narrow = isinstance(ids, jax.Array) and ids.dtype.itemsize < 8
    ids = ids.astype(np.float32 if is_narrow else np.float64)
    return (ids >= 0) & (ids < classes) & (ids % 1 == 0)


def _used(where: Array) -> Array:
    return where.reshape(len(where), -1).any(axis=1)
