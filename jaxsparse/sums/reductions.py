"""Two ways to reduce an array to pieces.

`plainly` suits any device and sharding, and JAX can differentiate it. `in_one_pass` is for a GPU.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.kernels import fusion, power_sums
from jaxsparse.kernels.power_sums import Screen
from jaxsparse.sums import pieces
from jaxsparse.sums.pieces import Piece
from jaxsparse.sums.traced import within_range


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def plainly(
    labels: jax.Array, where: jax.Array | None, axes: tuple[int, ...], order: int, real: type
) -> Piece:
    """Find the range, then the mean, and then the sums about it."""
    labels, flags = power_sums.screened(within_range(labels), Screen(None, where), np.dtype(real))
    marks = power_sums.marks(lax.stop_gradient(labels), flags, _places(labels.shape, axes))

    def reduced(kind: str, values: jax.Array) -> jax.Array:
        if kind == "add":
            return values.sum(axes, values.dtype, keepdims=True)
        return getattr(values, kind)(axes, keepdims=True)

    def about(centre: jax.Array) -> jax.Array:
        return (jnp.where(flags.kept, labels, centre) * 0.5 - centre * 0.5) * (2 / scale)

    runs = power_sums.each_total(reduced, marks)
    scale, middle = pieces.scale_of(runs), pieces.middle(runs)
    mean = lax.stop_gradient(reduced("add", about(middle))) / jnp.maximum(runs.kept, 1)
    centre = pieces.moved_within(runs, middle, mean * (scale * 0.5))
    sums = [reduced("add", power) for power in power_sums.powers_of(about(centre), order)]
    piece = Piece(runs._replace(sums=sums), centre, scale)
    return jax.tree.map(lambda field: field.squeeze(axes), piece)


@functools.partial(jax.jit, static_argnums=(2, 3))
def in_one_pass(
    labels: jax.Array, where: jax.Array | None, axes: tuple[int, ...], order: int
) -> Piece:
    """Make each label a piece, and merge them. No reshape or slice hides how they are sharded."""
    labels, flags = power_sums.screened(labels, Screen(None, where), np.dtype(np.float32))
    marks = power_sums.marks(labels, flags, _places(labels.shape, axes))
    nothing = Piece.empty(order, labels.dtype)
    zeros, scale = jnp.zeros_like(labels), jnp.full_like(labels, nothing.scale)
    each = Piece(marks._replace(sums=[zeros] * order), jnp.where(flags.kept, labels, 0), scale)
    return fusion.reduce(each, nothing, pieces.merged, axes)


def _places(shape: tuple[int, ...], axes: tuple[int, ...]) -> jax.Array:
    """Number the labels along these axes."""
    strides = [math.prod(shape[later] for later in axes[at + 1 :]) for at in range(len(axes))]
    steps = (
        lax.broadcasted_iota(np.int32, shape, a) * s for a, s in zip(axes, strides, strict=True)
    )
    return sum(steps, jnp.zeros(shape, np.int32))
