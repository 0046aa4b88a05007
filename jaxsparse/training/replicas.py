"""Giving every replica the whole of a batch that is split over devices.

A batch of labels is about the size of a `PowerSums`, so replicas exchange the labels and each does
the same sums. The state then needs no merge, and keeps the labels in the batch's own order.
"""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec

from jaxsparse.sums.update import as_rows


def gather_batch(
    labels: Any, mask: Any, shape: tuple[int, ...], axis_name: Hashable | None
) -> tuple[Any, Any]:
    """Return the labels and the mask (or None) of all replicas, one replica after another."""
    if axis_name is None:
        return _replicate(labels), _replicate(mask)
    labels, mask = jax.tree.map(jnp.asarray, as_rows(labels, mask, 0, shape))
    names = axis_name if isinstance(axis_name, tuple) else (axis_name,)
    for name in reversed(names):
        # Where shard_map knows that replicas hold the same batch, it must count only once.
        if not _varies(lax.axis_index(name), name) or _varies((labels, mask), name):
            labels, mask = jax.tree.map(lambda part, name=name: _gather(part, name), (labels, mask))
    return labels, mask


def _gather(part: jax.Array, name: Hashable) -> jax.Array:
    # Unlike all_gather, a sum is known to be replicated, under vmap as well. Adding zeros is exact.
    replicas = jnp.arange(lax.axis_size(name)).reshape(-1, *[1] * part.ndim)
    placed = jnp.where(replicas == lax.axis_index(name), part[None], jnp.zeros((), part.dtype))
    return lax.psum(placed, name).astype(part.dtype).reshape(-1, *part.shape[1:])


def _varies(tree: Any, name: Hashable) -> bool:
    return any(name in jax.typeof(leaf).mat.varying for leaf in jax.tree.leaves(tree))


def _replicate(values: Any) -> Any:
    """Undo explicit sharding, under which the kernel could not cut a batch into runs."""
    if isinstance(values, jax.Array) and any(jax.typeof(values).sharding.spec):
        return jax.sharding.reshard(
            values, jax.typeof(values).sharding.update(spec=PartitionSpec())
        )
    return values
