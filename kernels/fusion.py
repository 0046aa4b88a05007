"""Reductions that XLA compiles to one GPU kernel, and a way to differentiate what uses them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Totals = TypeVar("Totals")


def reduce_terms(
    terms: Callable[..., Totals],
    operands: tuple[Any, ...],
    combine: Callable[[Totals, Totals], Totals],
    empty: Totals,
    axes: tuple[int, ...],
) -> Totals:
    """Reduce the elementwise `terms(*operands)`, which must be `empty` where all operands are 0.

    XLA's GPU backend writes to memory whatever several terms share. So the terms are formed inside
    the reducer, where it cannot see them: the reducer takes the bare operands beside empty totals,
    and returns zeros beside the totals of both its sides. The operands should be mere views.

    Behind the axes, XLA shares each total among threads, and has too little shared memory to fuse
    that. Give it two axes that are not adjacent, and each total gets a thread of its own.
    """
    shape = jnp.broadcast_shapes(*(leaf.shape for leaf in jax.tree.leaves(operands)))
    zeros = jax.tree.map(lambda leaf: np.zeros((), leaf.dtype), operands)

    def reducer(a: tuple[Any, Totals], b: tuple[Any, Totals]) -> tuple[Any, Totals]:
        return zeros, combine(*(combine(totals, terms(*own)) for own, totals in (a, b)))

    inputs = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape), (operands, empty))
    return reduce(inputs, (zeros, empty), reducer, axes)[1]


def elementwise(function: Callable[..., Totals], *operands: Any) -> Totals:
    """Return `function(*operands)`, a long elementwise calculation on arrays of one shape.

    Its results must be finite floats, or whole numbers of at least 0.

    Left to itself, XLA makes a kernel of each output, and repeats in each the steps they share.
    """
    leaves = jax.tree.leaves(operands)
    if not any(isinstance(leaf, jax.Array) for leaf in leaves):
        return function(*operands)
    twice = (2, *leaves[0].shape)
    if jax.default_backend() == "cpu":  # which allocates for each step of a reducer, at every call
        results = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, twice), function(*operands))
        lowest = jax.tree.map(
            lambda leaf: jnp.finfo(leaf).min if leaf.dtype.kind == "f" else leaf.dtype.type(0),
            results,
        )
        return reduce(results, lowest, functools.partial(jax.tree.map, lax.max), (0,))
    # Every operand is given twice, and the reducer computes on whichever of its sides holds them.
    given = jnp.ones(leaves[0].shape, bool), operands
    outputs = jax.eval_shape(function, *operands)
    zeros = jax.tree.map(lambda leaf: np.zeros((), leaf.dtype), (given, outputs))

    def reducer(a: Any, b: Any) -> Any:
        own = jax.tree.map(functools.partial(lax.select, a[0][0]), a[0], b[0])
        return own, function(*own[1])

    inputs = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, twice), (given, zeros[1]))
    return reduce(inputs, zeros, reducer, (0,))[1]


def add_in_any_order(a: jax.Array, b: jax.Array) -> jax.Array:
    """Return a + b, for a reducer of floats that a CPU may vectorise without fast-math.

    XLA allows that only for the addition of a lone reduction, so this is one, of two items.
    """
    pair = lax.select(lax.iota(np.int32, 2) == 0, lax.broadcast(a, (2,)), lax.broadcast(b, (2,)))
    return lax.reduce(pair, a.dtype.type(-0.0), lax.add, (0,))


def differentiated_as(
    plain: Callable[..., Totals], quick: Callable[..., Totals]
) -> Callable[..., Totals]:
    """Return `quick`, which JAX replaces by the equal `plain` where it needs derivatives."""
    function = jax.custom_jvp(quick)
    function.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return function


def reduce(
    operands: Totals,
    empty: Totals,
    combine: Callable[[Totals, Totals], Totals],
    axes: tuple[int, ...],
) -> Totals:
    """`lax.reduce`, with no call left in the reducer: that crashes XLA if no result is used."""
    return lax.reduce(operands, empty, jax.disable_jit()(combine), axes)
