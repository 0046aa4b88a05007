"""Totals of a few labels in a frame of their own, and the way to merge them.

A piece needs no guess, since its frame follows from its own labels. So it is right however far
they lie from the earlier ones, and nothing is ever summed twice.
"""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.kernels import power_sums
from jaxsparse.kernels.power_sums import Array, Runs
from jaxsparse.sums import frames, wide

_ONE = np.float32(1).view(np.int32)


class Piece(NamedTuple):
    """Fields of one shape, in plain floats. Only `about` also takes pairs of words."""

    runs: Runs
    centre: Array
    scale: Array

    @classmethod
    def empty(cls, order: int, real: np.dtype) -> "Piece":
        zero, none = np.zeros((), real), np.zeros((), np.int32)
        like = Runs([zero] * order, zero, zero, none, none, None, none)
        runs = power_sums.each_total(power_sums.identity_like, like)
        return cls(runs, zero, scale_of(runs).astype(real))

    @property
    def nothing(self) -> "Piece":
        """The empty piece of this order and precision."""
        return Piece.empty(len(self.runs.sums), self.centre.dtype)

    def only(self, where: Array) -> "Piece":
        """Return the piece, emptied wherever this is False."""
        return jax.tree.map(lambda own, none: jnp.where(where, own, none), self, self.nothing)

    def with_runs(self, **fields: Array) -> "Piece":
        return self._replace(runs=self.runs._replace(**fields))

    def about(self, centre: Array, scale: Array, counted: bool = True) -> list[Array]:
        """Return the sums in a frame that spans these labels. Σ z⁰ is 0 unless `counted`."""
        gain, count = inverse(scale), self.runs.kept.astype(scale.dtype)
        shift = jnp.where(count > 0, (self.centre * 0.5 - centre * 0.5) * (2 * gain), 0)
        ratios = power_sums.powers_of(self.scale * gain, len(self.runs.sums))
        sums = [count if counted else 0 * count, *map(operator.mul, self.runs.sums, ratios)]
        # `algebra.shifted`, by Pascal's triangle: a reducer cannot stack the orders.
        for lowest in range(1, len(sums)):
            for power in reversed(range(lowest, len(sums))):
                sums[power] += shift * wide.rough(sums[power - 1])
        return sums[1:]

    def first_about(self, centre: Array, scale: Array) -> Array:
        return self.with_runs(sums=[wide.rough(self.runs.sums[0])]).about(centre, scale)[0]


def scale_of(runs: Runs) -> Array:
    none = power_sums.namespace(runs.most).zeros_like(runs.most)  # no centre has a second word
    return frames.scale_for(none, -runs.least, runs.most)


def inverse(scale: Array) -> Array:
    """Return 1 / scale without a division, at which XLA would end a fusion."""
    return (2 * _ONE - scale.astype(np.float32).view(np.int32)).view(np.float32).astype(scale.dtype)


def middle(runs: Runs) -> Array:
    """Return the middle of the range, or 0 if there are no labels."""
    return runs.least * 0.5 - runs.most * -0.5  # XLA would add first, which can overflow


def moved_within(runs: Runs, centre: Array, half_step: Array) -> Array:
    """Return centre + 2 · half_step, kept among the labels."""
    moved = ((centre * 0.5 + half_step) * 2).clip(runs.least, runs.most)
    return jnp.where(runs.least <= runs.most, moved, 0)


def merged(a: Piece, b: Piece) -> Piece:
    """Return two pieces as one, about their mean. This can be the reducer of a single pass."""
    runs = power_sums.combine(a.runs, b.runs)
    scale, anchor = scale_of(runs), jnp.where(a.runs.kept > 0, a.centre, b.centre)
    first = a.first_about(anchor, scale) + b.first_about(anchor, scale)
    mean = first / jnp.maximum(runs.kept, 1).astype(first.dtype)
    centre = moved_within(runs, anchor, mean * (scale * 0.5))
    sums = added(a.about(centre, scale), b.about(centre, scale))
    return Piece(runs._replace(sums=sums), centre, scale)


def added(a: list[Array], b: list[Array]) -> list[Array]:
    return [*map(lax.add, a, b)]
