"""The Bell transform between moments and cumulants.

The last axis is the order, from 0. Both directions are the one recursion

    m_n = κ_n + Σ_{0<j<n} C(n−1, j−1) κ_j m_{n−j}.

JAX arrays go through JAX (jit, vmap, grad). NumPy arrays stay in NumPy, and so in float64.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

Array = Any  # a JAX or a NumPy array


def _compiled_for_jax(transform: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Send JAX arrays through one jit. Run eagerly, each order would compile by itself."""
    compiled = jax.jit(transform)

    @functools.wraps(transform)
    def either(values: Array, /) -> Array:
        return (compiled if isinstance(values, jax.Array) else transform)(values)

    return either


@_compiled_for_jax
def moments_to_cumulants(moments: Array, /) -> Array:
    """Return κ_0 = 0, κ_1, κ_2, ... from the raw or central moments m_0 = 1, m_1, m_2, ...

    >>> moments_to_cumulants(np.array([1.0, 0.0, 1.0, 0.0, 1.0]))  # a fair ±1 coin
    array([ 0.,  0.,  1.,  0., -2.])
    """
    xp, moments = _floats(moments)
    cumulants = xp.zeros_like(moments[..., :1])
    for n in range(1, moments.shape[-1]):
        term = moments[..., n : n + 1] - _lower_terms(cumulants, moments, n)
        cumulants = xp.concatenate([cumulants, term], axis=-1)
    return cumulants


@_compiled_for_jax
def cumulants_to_moments(cumulants: Array, /) -> Array:
    """Return the moments m_0 = 1, m_1, m_2, ... from the cumulants κ_0, κ_1, κ_2, ..."""
    xp, cumulants = _floats(cumulants)
    moments = xp.ones_like(cumulants[..., :1])
    for n in range(1, cumulants.shape[-1]):
        term = cumulants[..., n : n + 1] + _lower_terms(cumulants, moments, n)
        moments = xp.concatenate([moments, term], axis=-1)
    return moments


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
