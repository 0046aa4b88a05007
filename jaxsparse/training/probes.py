"""Gradient probes: labels whose weight vector is a gradient.

The derivative of f along a direction v is ∇f · v. If v is Rademacher, that is a label with w = ∇f,
x = v and no noise, so the sparsity test says how compressible the gradient is without forming it.
"""

import math
import numbers
from collections.abc import Callable
from typing import Literal, TypeVar, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse import checks

Params = TypeVar("Params")  # a pytree
Aux = TypeVar("Aux")

_BATCH_ENTRIES = 2**22  # by default, the directions held at once have this many entries in all
_LARGEST_BATCH = 64  # each direction also has its own copy of the function's intermediate values
_STEP_IN_ROUNDINGS = 16  # so that rounding changes no entry of a direction by more than 3%


@overload
def gradient_probes(
    function: Callable[[Params], jax.Array],
    params: Params,
    key: jax.Array,
    count: int,
    *,
    step: float | None = ...,
    batch_size: int | None = ...,
    has_aux: Literal[False] = ...,
) -> jax.Array: ...
@overload
def gradient_probes(
    function: Callable[[Params], tuple[jax.Array, Aux]],
    params: Params,
    key: jax.Array,
    count: int,
    *,
    step: float | None = ...,
    batch_size: int | None = ...,
    has_aux: Literal[True],
) -> tuple[jax.Array, Aux]: ...
def gradient_probes(
    function: Callable[[Params], object],
    params: Params,
    key: jax.Array,
    count: int,
    *,
    step: float | None = None,
    batch_size: int | None = None,
    has_aux: bool = False,
) -> jax.Array | tuple[jax.Array, object]:
    """Return the derivatives of `function` at `params` along `count` Rademacher directions.

    Test them with `x=laws.rademacher()` and `noise=laws.zero()`. Labels from different parameters
    or minibatches belong to different gradients, and must not be summed together. Probes resolve
    only a few dominant entries: if you can form the gradient, sort it instead.

    Args:
        function: of `params` alone. If it returns an array, each entry is a channel.
        params: any pytree. Floating-point arrays are probed, and all other leaves held fixed.
        key: label i has the direction `probe_direction(jax.random.fold_in(key, i), params)`.
        count: the number of labels.
        step: None takes exact derivatives by `jax.jvp`. A number takes central differences, with
            every parameter moved by ±step; if that is too small for some parameter's precision,
            the labels are NaN.
        batch_size: how many directions are held at once. Memory does not grow with `count`.
        has_aux: as in `jax.grad`, `function` returns a pair, of which only the first is probed.

    Returns:
        Labels of the shape (count, *value.shape). With `has_aux`, the pair of the labels and the
        function's second result at `params`.

    >>> abs(gradient_probes(lambda w: 3 * w[0], jnp.zeros(100), jax.random.key(0), 2))
    Array([3., 3.], dtype=float32)
    """
    count = checks.whole_number("count", count, 1, np.iinfo(np.int32).max)
    point, rebuild = _split(params)
    if batch_size is None:
        entries = sum(leaf.size for leaf in point)
        batch_size = max(1, min(_LARGEST_BATCH, _BATCH_ENTRIES // entries))
    batch_size = min(checks.whole_number("batch_size", batch_size, 1), count)

    def both(at: Params) -> tuple[object, object]:
        result = function(at)
        if not has_aux:
            return result, None
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                f"with has_aux, function must return a pair, got {type(result).__name__}"
            )
        return result[0], result[1]

    def value(leaves: list[jax.Array]) -> jax.Array:
        result = both(rebuild(leaves))[0]
        if not (isinstance(result, jax.Array) and jnp.issubdtype(result.dtype, jnp.floating)):
            found = getattr(result, "dtype", type(result).__name__)
            hint = "; for a pair, pass has_aux=True" * (isinstance(result, tuple) and not has_aux)
            raise TypeError(f"function must return one floating-point JAX array, got {found}{hint}")
        return result

    derivative = _exact(value, point) if step is None else _central_difference(value, point, step)

    def probe(index: jax.Array) -> jax.Array:
        return derivative(_signs_like(jax.random.fold_in(key, index), point))

    # Whole batches only: a shorter last one would compile the function a second time.
    indices = jnp.arange(count + -count % batch_size, dtype=np.uint32)
    labels = lax.map(probe, indices, batch_size=batch_size)[:count]
    return (labels, both(rebuild(point))[1]) if has_aux else labels


def probe_direction(key: jax.Array, params: Params) -> Params:
    """Return `params` with independent ±1 in place of every floating-point entry."""
    point, rebuild = _split(params)
    return rebuild(_signs_like(key, point))


def _exact(value: Callable, point: list[jax.Array]) -> Callable:
    return lambda direction: jax.jvp(value, (point,), (direction,))[1]


def _central_difference(value: Callable, point: list[jax.Array], step: float) -> Callable:
    if not (isinstance(step, numbers.Real) and 0 < step < math.inf):
        raise ValueError(f"step must be a positive number, or None for jax.jvp, got {step!r}")
    step = float(step)
    # A parameter that the step fails to move would pass for one with no gradient.
    roundings = [jnp.finfo(leaf.dtype).eps * abs(leaf).max(initial=0) for leaf in point]
    resolved = jnp.all(jnp.stack([_STEP_IN_ROUNDINGS * size <= step for size in roundings]))

    def derivative(direction: list[jax.Array]) -> jax.Array:
        ahead, behind = (
            value([leaf + move * signs for leaf, signs in zip(point, direction, strict=True)])
            for move in (step, -step)
        )
        return jnp.where(resolved, (ahead - behind) / (2 * step), np.nan)

    return derivative


def _signs_like(key: jax.Array, point: list[jax.Array]) -> list[jax.Array]:
    """Draw one random bit an entry, where `jax.random.rademacher` would draw 32."""
    ends = np.cumsum([-(-leaf.size // 32) for leaf in point])
    words = jnp.split(jax.random.bits(key, (int(ends[-1]), 1), np.uint32), ends[:-1])
    signs = []
    for leaf, own in zip(point, words, strict=True):
        bits = (own >> np.arange(32, dtype=np.uint32)[None]) & 1
        ones = jnp.ones_like(leaf)  # with the leaf's dtype and sharding, as a tangent must have
        signs.append(jnp.where(bits.ravel()[: leaf.size].reshape(leaf.shape) == 1, ones, -ones))
    return signs


def _split(params: Params) -> tuple[list[jax.Array], Callable[[list[jax.Array]], Params]]:
    """Return the floating-point leaves, and a function that puts others in their places."""
    leaves, structure = jax.tree.flatten(params)
    if any(_has_dtype(leaf, jnp.complexfloating) for leaf in leaves):
        raise TypeError("params must be real, got a complex leaf; pass its two parts as two leaves")
    places = [i for i, leaf in enumerate(leaves) if _has_dtype(leaf, jnp.floating)]
    point = [jnp.asarray(leaves[i]) for i in places]
    if not any(leaf.size for leaf in point):
        raise ValueError(f"params must hold floating-point numbers, got none in {structure}")

    def rebuild(moved: list[jax.Array]) -> Params:
        replaced = dict(zip(places, moved, strict=True))
        merged = [replaced.get(i, leaf) for i, leaf in enumerate(leaves)]
        return jax.tree.unflatten(structure, merged)

    return point, rebuild


def _has_dtype(leaf: object, kind: type) -> bool:
    numeric = isinstance(leaf, jax.Array | np.ndarray | np.generic | float | complex)
    return numeric and jnp.issubdtype(getattr(leaf, "dtype", type(leaf)), kind)
