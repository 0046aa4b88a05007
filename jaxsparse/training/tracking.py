"""An optax transformation that keeps the moments of every leaf of the gradients or the weights."""

import collections
import functools
from collections.abc import Hashable
from typing import ClassVar, Literal, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import PyTreeDef

from jaxsparse import programs
from jaxsparse.sums import leaves
from jaxsparse.sums.stacks import Stack
from jaxsparse.sums.state import Tree, check_order, check_state, init, is_traced
from jaxsparse.training import windows

Tracked = Literal["updates", "params"]


class Layout(collections.namedtuple("Layout", ())):
    """What is tracked, held by the type of an empty named tuple.

    So it is static to JAX, every checkpoint library can save it, and `optax.tree.get` and `set`
    do not meet the parameters' names in it.
    """

    of: ClassVar[Tracked]
    structure: ClassVar[PyTreeDef]
    marks: ClassVar[tuple[bool, ...]]  # for each leaf, whether it has sums

    def __reduce__(self) -> tuple:
        return _layout, (self.of, self.structure, self.marks)


@functools.cache
def _layout(of: Tracked, structure: PyTreeDef, marks: tuple[bool, ...]) -> Layout:
    return type("Layout", (Layout,), {"of": of, "structure": structure, "marks": marks})()


class TrackingState(NamedTuple):
    """The state of `track_moments`. Read it with `tracked_sums`."""

    leaf_sums: Stack
    """Lean sums with a channel for each floating-point leaf."""
    newer_leaf_sums: Stack | None
    """The newer part of the window, or None without one."""
    leaf_window_step: jax.Array | None
    """int32, (). The number of steps taken, modulo the window, or None without one."""
    leaf_layout: Layout
    """Which leaves have sums. It holds no array."""


def track_moments(
    order: int = 4,
    *,
    of: Tracked = "updates",
    window: int | None = None,
    axis_name: Hashable | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Return a transformation that sums the powers of each leaf, and leaves the updates untouched.

    Every entry of a floating-point leaf is a label. Under jit it makes no host call, and gathers
    no sharded leaf.

    Args:
        order: the highest power, from 2 to 32.
        of: "updates" for whatever reaches this place in the chain, which at its head is the
            gradients; "params" for the weights, as they are before the step.
        window: keep nothing older than this many steps, as in `monitor`. 1 keeps the last step.
        axis_name: the axis, or tuple of axes, over which `shard_map` splits any of the leaves.

    >>> optimizer = optax.chain(track_moments(), optax.adam(0.1))
    >>> params = {"w": jnp.zeros((2, 3)), "b": jnp.zeros(3)}
    >>> _, state = optimizer.update(params, optimizer.init(params))
    >>> tracked_sums(state)["w"].count
    6
    """
    order, window = check_order(order), windows.checked(window)
    _check_tracked(of)

    def init_fn(params: optax.Params) -> TrackingState:
        found, structure = jax.tree.flatten_with_path(windows.unboxed(params))
        marks = tuple(_is_tracked(*pair) for pair in found)
        count = max(sum(marks), 1)  # checkpoints refuse arrays without entries
        stack = Stack(init(order, count, groups=1), np.zeros((2, count), np.int32))
        # optax.tree_map_params passes a tree without leaves, and needs a prefix of the true state.
        layout = _layout(of, structure, marks) if marks else cast(Layout, jnp.zeros((), np.int32))
        return TrackingState(*windows.opened(stack, window), layout)

    def update_fn(
        updates: optax.Updates,
        state: TrackingState,
        params: optax.Params | None = None,
        **extras: object,
    ) -> tuple[optax.Updates, TrackingState]:
        if of == "params" and params is None:
            raise ValueError("of='params' needs them: call update(updates, state, params)")
        if not (labels := _tracked(params if of == "params" else updates, state.leaf_layout)):
            return updates, state
        check_state(state.leaf_sums.side_by_side)
        programs.note_start()
        masks, axes = [None] * len(labels), tuple(tuple(range(each.ndim)) for each in labels)

        def add(stacks: list[Stack]) -> list[Stack]:
            return leaves.added(stacks, labels, masks, axes=axes, axis_name=axis_name)

        return updates, TrackingState(*windows.advanced(state[:3], window, add), state.leaf_layout)

    return optax.GradientTransformationExtraArgs(init_fn, update_fn)  # type: ignore[arg-type]


def tracked_sums(opt_state: optax.OptState, of: Tracked | None = None) -> Tree:
    """Return a pytree like the parameters, with the `PowerSums` of each floating-point leaf.

    Other leaves give None. `of` chooses between a tracker of the updates and one of the weights.
    """
    if of is not None:
        _check_tracked(of)
    found = [
        state
        for state in windows.nodes(opt_state, TrackingState)
        if isinstance(state.leaf_layout, Layout) and of in (None, state.leaf_layout.of)
    ]
    if len(found) != 1:
        sources = {state.leaf_layout.of for state in found}
        advice = "of='updates' or of='params', or " * (len(sources) > 1) + "the part that you want"
        raise ValueError(
            f"expected a state with one track_moments({f'of={of!r}' * bool(of)}), got "
            f"{type(opt_state).__name__} with {len(found)}" + f"; pass {advice}" * bool(found)
        )
    stack, layout = windows.unboxed(found[0].leaf_sums), found[0].leaf_layout
    check_state(stack.side_by_side)
    stack = stack if is_traced(stack) else jax.device_get(stack)  # quicker to cut there
    states = iter(stack.states([()] * stack.stream_lengths.shape[-1]))
    return layout.structure.unflatten(next(states) if mark else None for mark in layout.marks)


def _is_tracked(path: jax.tree_util.KeyPath, leaf: object) -> bool:
    dtype = getattr(leaf, "dtype", float if isinstance(leaf, float) else bool)
    if isinstance(leaf, complex) or jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(
            f"only real leaves have moments, and {jax.tree_util.keystr(path)} is complex: "
            "leave it out with optax.masked"
        )
    return bool(jnp.issubdtype(dtype, jnp.floating))


def _tracked(tree: Tree, layout: Layout) -> list[jax.Array]:
    """Return the leaves that have sums."""
    marks = layout.marks if isinstance(layout, Layout) else ()
    if len(found := jax.tree.leaves(tree)) != len(marks):
        raise ValueError(
            f"track_moments was given {len(marks)} leaves in init, and now {len(found)}"
        )
    return [jnp.asarray(leaf) for leaf, mark in zip(found, marks, strict=True) if mark]


def _check_tracked(of: object) -> None:
    if of not in ("updates", "params"):
        raise ValueError(f"of must be 'updates' (such as gradients) or 'params', got {of!r}")
