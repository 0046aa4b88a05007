"""Kernels that count the ones in binary rows, and notice any other value, in one pass.

Row r goes to lane r mod `lanes`. Both kernels return int32 counts of the shape (lanes, width),
with -1 wherever a value was neither 0 nor 1.
"""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import lax

DEPTH = 128
_FAN_IN = 8


def lane_counts(rows: jax.Array, lanes: int) -> jax.Array:
    """Count fewer than 2^31 rows per lane, of any real dtype. This defines the operation."""
    padded = jnp.pad(rows, ((0, -len(rows) % lanes), (0, 0))).reshape(-1, lanes, rows.shape[1])
    one, zero = padded == jnp.ones((), rows.dtype), padded == jnp.zeros((), rows.dtype)
    return jnp.where(jnp.all(one | zero, axis=0), jnp.sum(one, axis=0, dtype=jnp.int32), -1)


def folded_lane_counts(buffer: jax.Array, offset: jax.Array, shape: tuple[int, int]) -> jax.Array:
    """`lane_counts` for the CPU, of rows that lie in a flat buffer from `offset` on.

    `shape` is (lanes, width), and each lane has `DEPTH` rows.

    XLA's CPU loop for a sum down the columns is scalar, but it vectorises and threads a sum of
    slices. A bad value adds more than a whole count could, so one narrow array carries both.
    """
    lanes, width = shape
    size = DEPTH // _FAN_IN * lanes * width
    # Slice first: any array that the slices share would be written out in full.
    slices = [lax.dynamic_slice(buffer, (offset + i * size,), (size,)) for i in range(_FAN_IN)]
    bad = jnp.uint8(_FAN_IN + 1)
    counts = _add(jnp.where(x == 1, jnp.uint8(1), jnp.where(x == 0, 0, bad)) for x in slices)
    counts = _add(
        jnp.where(x >= bad, DEPTH + 1, x.astype(jnp.uint16)) for x in jnp.split(counts, 4)
    )
    counts = _add(jnp.split(counts, DEPTH // _FAN_IN // 4)).astype(jnp.int32)
    return jnp.where(counts > DEPTH, -1, counts).reshape(lanes, width)


def _add(parts: Iterable[jax.Array]) -> jax.Array:
    # The barrier keeps XLA from fusing two stages into one loop that reads too many streams.
    return lax.optimization_barrier(functools.reduce(jnp.add, parts))
