"""Tests on the signs of a few wide rows, for what their distances hide.

A few large coordinates decide the distances between real gradients, while most coordinates are
small and skewed, and so have a usual sign. In signs every coordinate has an equal say. The tests
add to the rows that are `dropped`, as those of `pairwise` do.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtri, stdtrit

from .pairwise import drop_highest, middle_and_spread, pairs

_SAMPLED = 2**15  # columns; those of a gradient are so correlated that more would add little
_RIDGE = 0.1  # times a row's own product
_REVERSED_LOG_ODDS = 2.3  # outweighs prior odds of ten to one that a row is honest
_LEAST_SPREAD = 1e-3
_FALSE_CONTRARY = 0.01  # the chance that any of some normal rows is taken for contrary


def sample(leaves: Sequence[jax.Array]) -> jax.Array:
    """Evenly spaced slices of every leaf, as one float32 matrix with the same rows."""
    step = max(sum(math.prod(leaf.shape[1:]) for leaf in leaves) // _SAMPLED, 1)
    parts = []
    for leaf in leaves:
        longest = max(range(1, leaf.ndim), key=leaf.shape.__getitem__, default=None)
        part = leaf if longest is None else jax.lax.slice_in_dim(leaf, 0, None, step, longest)
        parts.append(part.reshape(len(leaf), math.prod(part.shape[1:])).astype(jnp.float32))
    return jnp.concatenate(parts, axis=1)


def gram(rows: jax.Array) -> jax.Array:
    """For each pair of rows, the columns where their signs agree, less those where they differ."""
    signs = (rows > 0).astype(jnp.float32) - (rows < 0).astype(jnp.float32)
    return jnp.matmul(signs, signs.T)  # exact at any precision


def centred(rows: jax.Array, dropped: jax.Array) -> jax.Array:
    """The offsets from the mean of the other rows, and zeros for the `dropped`."""
    live = jnp.where(dropped[:, None] | ~jnp.isfinite(rows), 0, rows)
    shares = (~dropped).astype(rows.dtype) / jnp.maximum(jnp.sum(~dropped), 1).astype(rows.dtype)
    mean = jnp.matmul(shares[None], live, precision="highest")
    return jnp.where(dropped[:, None], 0, live - mean)


def drop_reversed(products: jax.Array, dropped: jax.Array, most: int) -> jax.Array:
    """Rows whose signs fit the others' far better when negated.

    A row's score is the prediction for it of a ridge regression that maps every other row to 1.
    That is Fisher's discriminant between the rows and their negatives, leaving the row out.
    """
    products = jnp.where(pairs(~dropped), products, 0)
    own, _ = middle_and_spread(jnp.diagonal(products), ~dropped)
    products /= jnp.clip(own, 1, 1e30)
    inverse = jnp.linalg.inv(products + _RIDGE * jnp.eye(len(products), dtype=products.dtype))
    scores = 1 - inverse.sum(axis=1) / jnp.diagonal(inverse)
    middle, spread = middle_and_spread(scores, ~dropped)
    # Signs that move together count as one, and a few signs can all turn by chance.
    # If all move as one, a reversed row is only an honest one at the other end of that direction.
    together = jnp.linalg.norm(products) / jnp.maximum(jnp.trace(products), 1)
    least = together / jnp.maximum(1 - together**2, _LEAST_SPREAD) + _LEAST_SPREAD
    log_odds = -2 * jnp.maximum(middle, 0) * scores / jnp.maximum(spread, least) ** 2
    return drop_highest(log_odds - _REVERSED_LOG_ODDS, dropped, most)


def drop_contrary(products: jax.Array, dropped: jax.Array, most: int) -> jax.Array:
    """Rows that keep lying on the other side of the mean, given the `gram` of `centred` rows.

    A push along many coordinates does that, even if the row's own noise hides it from distances.
    """
    count = len(products)
    if most == 0:
        return dropped
    agreement = products.sum(axis=1) - jnp.diagonal(products)
    trusted = ~drop_highest(agreement.max() + 1 - agreement, dropped, most)
    number = jnp.maximum(trusted.sum(), 2).astype(products.dtype)
    shortfall = jnp.where(trusted, agreement, 0).sum() / number - agreement
    spread = jnp.sqrt(jnp.where(trusted, shortfall**2, 0).sum() / (number - 1))
    by_coin_flips = jnp.sqrt(products.sum())
    allowed = jnp.maximum(_usual_shortfall(count, most) * spread, 3 * by_coin_flips)
    return drop_highest(shortfall - allowed, dropped, most)


def _usual_shortfall(count: int, most: int) -> float:
    """How far the least of `count` normal values can lie from all but the `most` least, in sds."""
    edge = ndtri(most / count)
    mean = np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi) / (1 - most / count)
    least = stdtrit(count - most - 1, _FALSE_CONTRARY / count)
    return float((mean - least) / np.sqrt(1 + edge * mean - mean**2))
