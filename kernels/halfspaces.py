"""Searches over halfspaces: Tukey depth above two dimensions, and the cover learner.

Rows have shape (n, d) and should be roughly white. Directions are unit columns, shape (d, k).
"""

import jax
import jax.numpy as jnp

KEPT = 8  # the directions that are refined
_ROUNDS = 10
_STEPS = 10
_Triple = tuple[jax.Array, jax.Array, jax.Array]


def _beyond(rows: jax.Array, point: jax.Array, directions: jax.Array) -> jax.Array:
    return rows @ directions - point[None] @ directions


def _share(beyond: jax.Array) -> jax.Array:
    """The share of rows in each closed halfspace."""
    return jnp.mean(beyond >= 0, axis=0, dtype=beyond.dtype)


def _unit(columns: jax.Array) -> jax.Array:
    return columns / jnp.maximum(jnp.linalg.norm(columns, axis=0, keepdims=True), 1e-30)


def _descend(rows: jax.Array, point: jax.Array, directions: jax.Array, steps: int) -> jax.Array:
    """Turn each direction down the gradient of its smoothed count; return the best that it met."""

    def step(state: _Triple, size: jax.Array) -> tuple[_Triple, None]:
        current, best, least = state
        beyond = _beyond(rows, point, current)
        share = _share(beyond)
        best = jnp.where((share < least)[None], current, best)
        soft = jax.nn.sigmoid(beyond / (0.6 * size))
        slope = soft * (1 - soft)
        gradient = (slope.T @ rows).T - jnp.outer(point, slope.sum(axis=0))
        gradient -= current * jnp.sum(gradient * current, axis=0, keepdims=True)
        return (_unit(current - size * _unit(gradient)), best, jnp.minimum(share, least)), None

    start = directions, directions, jnp.full(directions.shape[1], jnp.inf, rows.dtype)
    return jax.lax.scan(step, start, jnp.geomspace(0.6, 0.03, steps, dtype=rows.dtype))[0][1]


def _emptiest(beyond: jax.Array, directions: jax.Array) -> jax.Array:
    return directions[:, jax.lax.top_k(-_share(beyond), KEPT)[1]]


def shallow_directions(rows: jax.Array, point: jax.Array, directions: jax.Array) -> jax.Array:
    """Refine the `KEPT` directions whose halfspaces at `point` hold the fewest rows."""
    starts = _emptiest(_beyond(rows, point, directions), directions)
    return _descend(rows, point, starts, 4 * _STEPS)


def deep_point(rows: jax.Array, directions: jax.Array) -> jax.Array:
    """From the origin, alternately find shallow directions and climb away from all found so far."""
    given = directions.shape[1]
    # Until its round comes, each later slot repeats a given direction.
    pool = directions[:, jnp.arange(given + _ROUNDS * KEPT) % given]

    def one_round(index: jax.Array, state: _Triple) -> _Triple:
        point, pool, projected = state
        starts = _emptiest(projected - point[None] @ pool, pool)
        found = _descend(rows, point, starts, _STEPS)
        slot = (jnp.zeros_like(index), given + index * KEPT)
        pool = jax.lax.dynamic_update_slice(pool, found, slot)
        projected = jax.lax.dynamic_update_slice(projected, rows @ found, slot)

        def climb(point: jax.Array, size: jax.Array) -> tuple[jax.Array, None]:
            share = _share(projected - point[None] @ pool)
            # How far from the centre a normal law would have so empty a halfspace.
            distance = -jax.scipy.special.ndtri(jnp.clip(share.min(), 1e-5, 0.45))
            return point - size * distance * (pool @ jax.nn.softmax(-200 * share)), None

        sizes = jnp.geomspace(0.3, 0.03, _STEPS, dtype=rows.dtype) / (1 + index.astype(rows.dtype))
        return jax.lax.scan(climb, point, sizes)[0], pool, projected

    start = jnp.zeros(rows.shape[1], rows.dtype), pool, rows @ pool
    return jax.lax.fori_loop(0, _ROUNDS, one_round, start)[0]


def worst_distances(
    candidates: jax.Array, directions: jax.Array, shifts: jax.Array, distances: jax.Array
) -> jax.Array:
    """Each candidate's largest distance over the directions.

    `distances[j, i]` belongs to direction j and a candidate that projects to `shifts[i]`, which
    are evenly spaced.
    """

    def step(worst: jax.Array, entry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        direction, table = entry
        place = (candidates @ direction - shifts[0]) / (shifts[1] - shifts[0])
        return jnp.maximum(worst, table.at[jnp.rint(place).astype(int)].get(mode="clip")), None

    start = jnp.zeros(len(candidates), distances.dtype)
    return jax.lax.scan(step, start, (directions.T, distances))[0]


def kolmogorov_distances(cdfs: jax.Array, points: jax.Array, shifts: jax.Array) -> jax.Array:
    """The distance from each of `cdfs`, given at `points`, to N(shift, 1) for each shift."""
    normal = jax.scipy.special.ndtr(points[None] - shifts[:, None])
    return jax.lax.map(lambda cdf: jnp.abs(cdf[None] - normal).max(axis=1), cdfs)
