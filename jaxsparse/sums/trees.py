"""Pytrees of sums, such as one state for each layer of a model."""

import collections
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike
from numpy.lib.array_utils import normalize_axis_tuple

from jaxsparse import programs
from jaxsparse.sums import leaves, screening
from jaxsparse.sums.stacks import Stack
from jaxsparse.sums.state import PowerSums, Tree, check_state, is_traced, mapped_axes

Sums = TypeVar("Sums")  # `PowerSums`, or a pytree of them
Result = TypeVar("Result")


def is_sums(node: object) -> bool:
    return isinstance(node, PowerSums)


def flattened(sums: Tree) -> tuple[list[str], list[PowerSums], PyTreeDef]:
    """Return the paths of the states, the states, and the structure of the tree."""
    found, structure = jax.tree.flatten_with_path(sums, is_sums)
    if not (states := [state for _, state in found if is_sums(state)]):
        check_state(sums)
    for path, state in found:
        at_path(jax.tree_util.keystr(path), check_state, state)
    return [jax.tree_util.keystr(path) for path, _ in found], states, structure


def at_path(
    path: str, function: Callable[..., Result], *arguments: object, **options: object
) -> Result:
    """Call the function for one state of a tree, whose path any refusal then names."""
    try:
        return function(*arguments, **options)
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            raise
        raise type(error)(f"in {path}, {error}") from None


def updated(
    update: Callable[..., PowerSums],
    sums: Sums,
    batches: Tree,
    where: Tree,
    axis: Tree,
    axis_name: Hashable | None,
    **options: object,
) -> Sums:
    """Apply `update` to each state. Under a trace, all lean states of one order share one step."""
    paths, states, structure = flattened(sums)
    try:
        batches = structure.flatten_up_to(batches)
    except ValueError as error:
        raise ValueError(f"the batches must be a pytree like the sums: {error}") from None
    masks, axes = _for_each("where", where, structure), _for_each("axis", axis, structure)
    traced = axis_name is not None or is_traced((states, batches, masks))
    shared = traced and len(states) > 1 and all(value is None for value in options.values())
    alike = collections.defaultdict(list)
    for place, (path, *job) in enumerate(zip(paths, states, batches, masks, axes, strict=True)):
        if shared and (leaf := at_path(path, _as_leaf, *job)):
            alike[states[place].order].append((place, *leaf))
        else:
            states[place] = at_path(path, update, *job, axis_name, **options)
    for group in alike.values():
        programs.note_start()
        places, labels, own_masks, own_axes = zip(*group, strict=True)
        stack, shapes = Stack.of([states[at] for at in places]), [states[at].shape for at in places]
        (stack,) = leaves.added([stack], labels, own_masks, axes=own_axes, axis_name=axis_name)
        for place, state in zip(places, stack.states(shapes), strict=True):
            states[place] = state
    return structure.unflatten(states)


def _as_leaf(
    state: PowerSums, batch: object, where: ArrayLike | None, axis: int | Sequence[int] | None
) -> leaves.Leaf | None:
    """Return None if this batch needs a step of its own, which may be to refuse it."""
    lean = state.groups == 1 and not mapped_axes(state)
    if not (lean and isinstance(batch, jax.Array) and jnp.issubdtype(batch.dtype, jnp.floating)):
        return None
    if axis == 0 and batch.shape == state.shape:
        return None
    axes = normalize_axis_tuple(range(batch.ndim) if axis is None else axis, batch.ndim)
    if state.shape != tuple(size for at, size in enumerate(batch.shape) if at not in axes):
        return None
    where = None if where is None else screening.check_mask(jnp.asarray(where), batch.shape)
    return leaves.Leaf(batch, where, axes)


def _for_each(name: str, values: Tree, structure: PyTreeDef) -> list[Tree]:
    """Return a value for each state, from one for all of them or for each branch of the tree."""

    def is_value(node: object) -> bool:
        plain = isinstance(node, list | tuple) and all(isinstance(n, numbers.Number) for n in node)
        return node is None or plain

    places, found = structure.unflatten(range(structure.num_leaves)), {}
    try:
        jax.tree.map(
            lambda value, branch: found.update(dict.fromkeys(jax.tree.leaves(branch), value)),
            values,
            places,
            is_leaf=is_value,
        )
    except ValueError as error:
        raise ValueError(f"{name} must be one value or a pytree like the sums: {error}") from None
    return [found[place] for place in range(structure.num_leaves)]
