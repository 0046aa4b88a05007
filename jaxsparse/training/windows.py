"""What the monitor and the tracker share: a window over the steps, and access to their states."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxsparse import checks
from jaxsparse.sums.stacks import Stack
from jaxsparse.sums.state import PowerSums, init, mapped_axes
from jaxsparse.sums.trees import is_sums

Node = TypeVar("Node")
Kept = TypeVar("Kept", PowerSums, Stack)
Window: TypeAlias = tuple[Kept, Kept | None, jax.Array | None]
"""The sums to read; their newer part; and the number of steps taken, modulo the window."""


def checked(window: int | None) -> int | None:
    if window is None:
        return None
    return checks.whole_number("window", window, 1, np.iinfo(np.int32).max)


def opened(empty: Kept, window: int | None) -> Window[Kept]:
    """Return the fields before the first step, each leaf in a buffer that can be donated."""
    fields = (empty, None, None) if window is None else (empty, empty, np.int32(0))
    return jax.tree.map(jnp.array, fields)


def advanced(
    fields: Window[Kept], window: int | None, add: Callable[[list[Kept]], list[Kept]]
) -> Window[Kept]:
    """Take one step. `add` adds its labels to each of the states that it is given."""
    held, newer, step = fields
    if window is None:
        return add([held])[0], None, None
    if newer is None or step is None:
        raise ValueError(f"this state has no window, so it cannot go on with window={window}")
    if window == 1:
        return add([emptied(held, True)])[0], newer, step
    # Power sums cannot be subtracted safely, so the window moves on by halves.
    expired = (step == 0) | (step == window // 2)
    kept = jax.tree.map(lambda a, b: jnp.where(expired, a, b), newer, held)
    held, newer = add([kept, emptied(newer, expired)])
    return held, newer, (step + 1) % window


@jax.jit
def reset(fields: Window[Kept], when: ArrayLike) -> Window[Kept]:
    held, newer, step = fields
    if newer is None or step is None:
        return emptied(held, when), None, None
    return emptied(held, when), emptied(newer, when), jnp.where(when, 0, step)


def emptied(sums: Kept, when: ArrayLike) -> Kept:
    def empty(node: object) -> PowerSums | np.int32:
        if not isinstance(node, PowerSums):
            return np.int32(0)
        return init(node.order, node.shape[mapped_axes(node) :], node.groups)

    fresh = jax.tree.map(empty, sums, is_leaf=is_sums)
    return jax.tree.map(
        lambda new, old: jnp.where(when, jnp.broadcast_to(new, old.shape), old), fresh, sums
    )


def nodes(tree: object, kind: type[Node] | tuple[type[Node], ...]) -> list[Node]:
    """Return the outermost nodes of this type."""
    found = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in found if isinstance(node, kind)]


def unboxed(tree: Node) -> Node:
    """Take the arrays out of the variables in which Flax NNX keeps them."""

    def is_box(node: object) -> bool:
        return hasattr(type(node), "get_value") and hasattr(type(node), "get_metadata")

    return jax.tree.map(lambda n: n.get_value() if is_box(n) else n, tree, is_leaf=is_box)
