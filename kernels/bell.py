"""The Bell transform between moments and cumulants, and its unbiased form.

The last axis is the order, from 0. Both directions are the one recursion

    m_n = κ_n + Σ_{0<j<n} C(n−1, j−1) κ_j m_{n−j}.

JAX arrays go through JAX (jit, vmap, grad). NumPy arrays stay in NumPy, and so in float64.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from numpy.typing import ArrayLike

Array = Any  # a JAX or a NumPy array
Transform = TypeVar("Transform", bound=Callable[[Array], Array])


def _compiled_for_jax(transform: Transform) -> Transform:
    """Send JAX arrays through one jit. Run eagerly, each order would compile by itself."""
    compiled = jax.jit(transform)

    @functools.wraps(transform)
    def either(values: Array, /) -> Array:
        return (compiled if isinstance(values, jax.Array) else transform)(values)

    return cast(Transform, either)


@_compiled_for_jax
def moments_to_cumulants(moments: ArrayLike, /) -> np.ndarray | jax.Array:
    """Return κ_0 = 0, κ_1, κ_2, ... from the raw or central moments m_0 = 1, m_1, m_2, ...

    >>> moments_to_cumulants(np.array([1.0, 0.0, 1.0, 0.0, 1.0]))  # a fair ±1 coin
    array([ 0.,  0.,  1.,  0., -2.])
    """
    xp, given = _floats(moments)
    cumulants = xp.zeros_like(given[..., :1])
    for n in range(1, given.shape[-1]):
        term = given[..., n : n + 1] - _lower_terms(cumulants, given, n)
        cumulants = xp.concatenate([cumulants, term], axis=-1)
    return cumulants


@_compiled_for_jax
def cumulants_to_moments(cumulants: ArrayLike, /) -> np.ndarray | jax.Array:
    """Return the moments m_0 = 1, m_1, m_2, ... from the cumulants κ_0, κ_1, κ_2, ..."""
    xp, given = _floats(cumulants)
    moments = xp.ones_like(given[..., :1])
    for n in range(1, given.shape[-1]):
        term = given[..., n : n + 1] + _lower_terms(given, moments, n)
        moments = xp.concatenate([moments, term], axis=-1)
    return moments


def moments_to_k_statistics(moments: Array, count: Array) -> Array:
    """Return 0, 0, k_2, k_3, ... from the central moments of `count` values. NaN past k_count.

    κ_r is a sum of (−1)^(b−1) (b−1)! times products of b raw moments, and the mean over all ways to
    take the b factors from different values estimates such a product without bias. Those means
    are the coefficients of v^b in Π (1 − v (e^(t y) − 1)), over the n values y. Its logarithm
    has the terms g_s(v) t^s / s!, with g_s(v) = −n m_s Σ_j (j−1)! S(s, j) v^j, where S counts
    partitions. So the recursion above, with the polynomials g for κ, gives polynomials F for m, and

        k_r = −Σ_b (b−1)! / (n (n−1) ... (n−b+1)) [v^b] F_r(v).

    Here v is divided by n, which keeps every number in range.

    >>> moments_to_k_statistics(np.array([1.0, 0.0, 1.0, 0.0]), 2)  # of −1 and 1
    array([ 0.,  0.,  2., nan])
    """
    xp, moments = _floats(moments)
    moments = xp.moveaxis(moments, -1, 0)
    size, channels, real = len(moments), moments.shape[1:], moments.dtype
    count = xp.broadcast_to(xp.asarray(count, real), channels)[None]
    n, column = xp.maximum(count, 1), (-1, *[1] * len(channels))

    def step(table: Array, r: Array, j: Array, factors: Array) -> Array:
        """Add to F_r all that comes from the terms of each g in v^j. The table is [r, b]."""
        lower = np.arange(len(factors), dtype=np.int32)  # orders, and degrees too
        terms = factors.reshape(column) * moments[r - lower] * (1 / n) ** xp.asarray(j - 1, real)
        values = (terms[:, None] * table[: len(lower), : len(lower)]).sum(axis=0)
        if xp is not np:
            return table.at[r, j + lower].add(-values, mode="drop")
        table[r, j : j + len(lower)] -= values
        return table

    first = np.outer(*[np.arange(size) == 0] * 2).reshape(size, *column)
    table, (orders, powers, factors) = xp.tile(first.astype(real), channels), _steps(size)
    if xp is np:
        for r, j, own in zip(orders, powers, factors.astype(real), strict=True):
            table = step(table, r, j, own[: r - j + 1])
    else:  # unrolled, order 16 takes seconds to compile
        steps = orders, powers, factors.astype(real)
        table = jax.lax.scan(lambda table, each: (step(table, *each), None), table, steps)[0]
    degrees = np.arange(size, dtype=real).reshape(column)
    weights = xp.cumprod(np.maximum(degrees, 1) * n / xp.maximum(n - degrees, 1), axis=0)
    statistics = 0 * moments[:1] - (table[:, 1:] * weights[None, :-1]).sum(axis=1)
    return xp.moveaxis(xp.where(degrees <= count, statistics, np.nan), 0, -1)


@functools.cache
def _steps(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each r and j, and the constant factor of m_(r−q) F_q in that step, for every q."""
    pairs = [(r, j) for r in range(2, size) for j in range(1, r + 1)]
    factors = [
        [math.comb(r - 1, q) * _cycles(r - q, j) if r - q > 1 else 0 for q in range(size)]
        for r, j in pairs
    ]
    orders, powers = np.array(pairs, np.int32).T
    return orders, powers, np.array(factors, float)


@functools.cache
def _cycles(items: int, parts: int) -> int:
    """Return (parts − 1)! S(items, parts): the partitions of a set, their parts set in a circle."""
    if parts == 1 or parts > items:
        return int(parts == 1)
    return parts * _cycles(items - 1, parts) + (parts - 1) * _cycles(items - 1, parts - 1)


def _lower_terms(cumulants: Array, moments: Array, n: int) -> Array:
    # An elementwise product, because accelerators round the operands of a matmul.
    binomials = np.array([math.comb(n - 1, j) for j in range(n - 1)], dtype=moments.dtype)
    binomials = binomials.reshape((1,) * (moments.ndim - 1) + (-1,))
    terms = binomials * cumulants[..., 1:n] * moments[..., n - 1 : 0 : -1]
    return terms.sum(axis=-1, keepdims=True)


def _floats(values: Array) -> tuple[Any, Array]:
    xp = jax.numpy if isinstance(values, jax.Array) else np
    values = xp.asarray(values)
    if values.ndim == 0 or values.shape[-1] == 0 or xp.iscomplexobj(values):
        raise ValueError(
            "expected real numbers with the order on the last axis, "
            f"got {values.dtype} of shape {values.shape}"
        )
    if values.dtype not in (np.float32, np.float64):
        values = values.astype(float)
    return xp, values
