"""The filter for a few wide rows, which needs only their Gram matrix.

Each test takes the rows that are `dropped` so far, and adds to them until they number `most`.
A row's columns may be split among several `leaves`, each with a leading axis of rows.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Rows pull if the top eigenvalue is this many times the clean one, plus the second number times the
# clean one's share of the variance: in few dimensions, honest rows alone make it vary more.
_EXCESS, _EXCESS_IF_THIN = 1.8, 8.0
_SETTLED = 1.3  # once rows pull, they are dropped down to this many times the clean eigenvalue
_MOST_STEPS = 16  # with more rows to drop, each step drops several
_POWER_STEPS = 12
_FALSE_TWINS = 1e-3  # the chance that any two independent rows are taken for twins
_AS_CLOSE = 4.0  # times the squared distance to the nearest row
# A row is remote past this many robust standard deviations of the log squared distance, which is
# taken as at least the second number, so that mildly noisier workers stay. Where one direction
# holds all the variance, distances vary far more, and it is at least the third.
_REMOTE, _LEAST_SPREAD, _LEAST_SPREAD_IF_THIN = 3.5, 0.15, 1.5
# In typical squared distances: what may be rounding, and what can be squared in float32.
_NEAREST, _FARTHEST = 1e-3, 1e12
_QUARTILES_APART = 1.349  # in a normal law's standard deviations
_Triple = tuple[jax.Array, jax.Array, jax.Array]


def gram(leaves: Sequence[jax.Array]) -> jax.Array:
    """The rows' inner products in float32. A row that is not finite spoils only its own."""
    total = jnp.zeros((len(leaves[0]),) * 2, jnp.float32)
    for leaf in leaves:
        columns = tuple(range(1, leaf.ndim))
        contraction = (columns, columns), ((), ())
        products = lax.dot_general(leaf, leaf, contraction, "highest", _widened(leaf.dtype))
        total += products.astype(jnp.float32)
    return total


def largest_entries(leaves: Sequence[jax.Array]) -> jax.Array:
    """Each row's largest magnitude in float32, or infinity if it is not finite."""
    each = [
        jnp.where(jnp.isfinite(leaf), jnp.abs(leaf), jnp.inf).max(range(1, leaf.ndim), initial=0)
        for leaf in leaves
    ]
    return jnp.stack([entries.astype(jnp.float32) for entries in each]).max(axis=0)


def exact_distances(leaves: Sequence[jax.Array], unit: jax.Array) -> jax.Array:
    """Squared distances in `unit`s, by subtraction: slow, but no offset can cancel them."""

    def from_row(row: jax.Array) -> jax.Array:
        total = jnp.zeros(len(leaves[0]), jnp.float32)
        for leaf in leaves:
            wide = _widened(leaf.dtype)
            steps = (leaf.astype(wide) - leaf[row].astype(wide)[None]).astype(jnp.float32) / unit
            total += jnp.sum(steps * steps, axis=range(1, leaf.ndim))
        return total

    return lax.map(from_row, jnp.arange(len(leaves[0])))


def typical_distance(distances: jax.Array) -> jax.Array:
    """The least squared distance within which some row has most of the rows."""
    known = jnp.where(jnp.isnan(distances), jnp.inf, distances)
    return jnp.sort(known, axis=1)[:, len(known) // 2].min()


def drop_pulling(distances: jax.Array, dropped: jax.Array, most: int) -> jax.Array:
    """Rows cannot move a mean far without raising the covariance's top eigenvalue.

    Each step drops the farthest row along its eigenvector, as far as `most` allows. The least
    eigenvalue on the way stands for the clean one.
    """
    scaled, steps = _scaled(distances), min(most, _MOST_STEPS)

    def step(gone: jax.Array, allowed: jax.Array) -> tuple[jax.Array, _Triple]:
        value, share, vector = _top_eigenpair(scaled, ~gone)
        return drop_highest(jnp.abs(vector), gone, allowed), (gone, value, share)

    allowed = np.ceil(np.arange(1, steps + 2) * most / max(steps, 1)).astype(np.int32)
    history: _Triple = lax.scan(step, dropped, jnp.asarray(allowed))[1]
    gone, values, shares = history
    clean = jnp.argmin(values)
    pulling = values[0] > (_EXCESS + _EXCESS_IF_THIN * shares[clean]) * values[clean]
    return jnp.where(pulling, gone[jnp.argmax(values <= _SETTLED * values[clean])], dropped)


def drop_twins(distances: jax.Array, dropped: jax.Array, most: int) -> jax.Array:
    """Rows that push together from within the cloud lie far closer than independent rows do."""
    count, scaled = len(distances), _scaled(distances) + _NEAREST
    others = ~jnp.eye(count, dtype=bool)
    middle, spread = middle_and_spread(jnp.log(scaled), others & pairs(~dropped))
    # A squared distance is about chi-square, whose logarithm has the variance 2 / freedom.
    half_freedom = 1 / jnp.maximum(spread, _NEAREST) ** 2
    ratio = scaled / jnp.exp(middle)
    log_chance = half_freedom * (jnp.log(ratio) + 1 - ratio)  # Chernoff's bound
    close = others & (ratio < 0.5) & (log_chance < float(np.log(2 * _FALSE_TWINS / count**2)))
    # A row near the centre is close to every row, but its twins are closer still.
    nearest = jnp.where(others, scaled, jnp.inf).min(axis=1)
    close &= scaled <= _AS_CLOSE * jnp.minimum(nearest[:, None], nearest[None])
    # A larger clique than could be bad, with the row that it copies, is honest.
    close &= pairs(close.sum(axis=1) <= most)
    return drop_highest(jnp.where(close.any(axis=1), 1 / nearest, 0), dropped, most)


def drop_remote(distances: jax.Array, dropped: jax.Array, most: int) -> jax.Array:
    """Rows far from all others, in directions too thin to give the top eigenvalue."""
    scaled = jnp.where(
        dropped[None] | jnp.eye(len(dropped), dtype=bool), jnp.inf, _scaled(distances)
    )
    to_others = jnp.sort(scaled, axis=1)[:, jnp.maximum(jnp.sum(~dropped) - 2, 0) // 2]
    # Half of a typical distance between two rows belongs to the other row.
    typical, _ = middle_and_spread(to_others, ~dropped)
    logs = jnp.log(jnp.maximum(to_others - typical / 2, _NEAREST))
    middle, spread = middle_and_spread(logs, ~dropped)
    _, share, _ = _top_eigenpair(_scaled(distances), ~dropped)
    least = jnp.maximum(_LEAST_SPREAD, _LEAST_SPREAD_IF_THIN * share**2)
    scores = logs - middle - _REMOTE * jnp.maximum(spread, least)
    return drop_highest(scores, dropped, most)


def finite_sum(leaf: jax.Array, kept: jax.Array, count: jax.Array) -> jax.Array:
    """The sum of the `kept` rows over `count`, in at least float32, if every row is moderate."""
    wide = _widened(leaf.dtype)
    contraction = ((0,), (0,)), ((), ())
    total = lax.dot_general(kept.astype(leaf.dtype), leaf, contraction, "highest", wide)
    return total / count.astype(wide)


def masked_sum(leaf: jax.Array, kept: jax.Array, count: jax.Array) -> jax.Array:
    """`finite_sum` where the other rows may hold anything. On a CPU it is several times slower."""
    wide = _widened(leaf.dtype)
    mask = jnp.expand_dims(kept, range(1, leaf.ndim))
    return jnp.sum(jnp.where(mask, leaf.astype(wide), 0) / count.astype(wide), axis=0)


def _widened(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def pairs(rows: jax.Array) -> jax.Array:
    return rows[:, None] & rows[None]


def _scaled(distances: jax.Array) -> jax.Array:
    scaled = distances / jnp.clip(typical_distance(distances), 1e-30, 1e30)
    return jnp.where(jnp.isnan(scaled), _FARTHEST, jnp.clip(scaled, 0, _FARTHEST))


def middle_and_spread(values: jax.Array, where: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The median, and a standard deviation from the quartiles."""
    ordered = jnp.sort(jnp.where(where, values, jnp.inf), axis=None)
    last = jnp.maximum(where.sum() - 1, 0)
    low, middle, high = ordered[last // 4], ordered[last // 2], ordered[last - last // 4]
    return middle, (high - low) / _QUARTILES_APART


def drop_highest(scores: jax.Array, dropped: jax.Array, most: int | jax.Array) -> jax.Array:
    """Drop the rows with the highest scores above 0."""
    suspect = (scores > 0) & ~dropped
    places = jnp.argsort(jnp.argsort(jnp.where(suspect, -scores, 0)))
    return dropped | (suspect & (places < most - dropped.sum()))


def _top_eigenpair(distances: jax.Array, live: jax.Array) -> _Triple:
    """The live rows' top eigenvalue up to a factor, its share of all, and their projections."""
    count = jnp.maximum(live.sum(), 1).astype(distances.dtype)
    distances = jnp.where(pairs(live), distances, 0)
    means = distances.sum(axis=1) / count
    centred = means[:, None] + means[None] - distances - means.sum() / count
    centred = jnp.where(pairs(live), centred, 0)
    vector = centred[jnp.argmax(jnp.linalg.norm(centred, axis=1))]
    for _ in range(_POWER_STEPS):
        vector /= jnp.maximum(jnp.linalg.norm(vector), 1e-30)
        vector = jnp.matmul(centred, vector, precision="highest")
    value = jnp.linalg.norm(vector)
    return value / count, value / jnp.maximum(jnp.trace(centred), 1e-30), vector
