"""Pytrees of sums, read as one wide state so that the work does not grow with their number."""

import collections
import itertools
import math
import numbers
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxsparse.kernels import fusion
from jaxsparse.kernels.power_sums import Array, namespace
from jaxsparse.sums.stacks import side_by_side
from jaxsparse.sums.state import PowerSums, is_traced
from jaxsparse.sums.trees import is_sums

Columns = Sequence[Array]  # each with one entry for each channel


def holds_sums(source: object) -> bool:
    """Say whether this is `PowerSums` or a pytree of them, and not a source of labels."""
    leaves = leaves_of(source)
    others = [leaf for leaf in leaves if not is_sums(leaf)]
    if 0 < len(others) < len(leaves):
        raise TypeError(f"expected PowerSums in every leaf, got {type(others[0]).__name__} in one")
    return bool(leaves) and not others


def leaves_of(source: object) -> list[object]:
    """Return the sums, arrays and other things that a source or a pytree holds."""
    try:
        return jax.tree.leaves(source, _is_leaf)
    except ValueError:  # a table whose keys cannot be sorted
        return [source]


def _is_leaf(node: object) -> bool:
    """Keep the search out of lists of numbers, which may be long, and out of iterators."""
    first = node
    while isinstance(first, list | tuple) and first and not is_sums(first):
        first = first[0]
    if is_sums(node) or isinstance(first, numbers.Number):
        return True
    return not jax.tree_util.is_tree_node(type(node))


def read_together(
    reader: Callable[[PowerSums], Columns], states: Sequence[PowerSums]
) -> list[Columns]:
    """Return `reader` of each state, from one call for all that share an order and groups."""
    if len(states) == 1:
        return [reader(states[0])]
    if not is_traced(states):
        states = jax.device_get(states)
    alike = collections.defaultdict(list)
    results: dict[int, Columns] = {}
    for place, sums in enumerate(states):
        alike[sums.order, sums.groups, not sums.shape].append(place)
    for places in alike.values():
        shapes = [states[place].shape for place in places]
        columns = reader(side_by_side([states[place] for place in places]))
        results.update(zip(places, _apart(columns, shapes), strict=True))
    return [results[place] for place in range(len(states))]


def _apart(columns: Columns, shapes: list[tuple[int, ...]]) -> list[Columns]:
    """Undo `side_by_side` on the columns."""
    if is_traced(columns):
        columns = jax.lax.optimization_barrier(columns)  # or each piece repeats the arithmetic
        if not any(shapes):
            return [_entries(columns, np.arange(len(shapes)) == at) for at in range(len(shapes))]
    ends = [*itertools.accumulate(map(math.prod, shapes))]
    parts = zip(*(namespace(column).split(column, ends[:-1]) for column in columns), strict=True)
    return [[own.reshape(shape) for own in part] for part, shape in zip(parts, shapes, strict=True)]


def _entries(columns: Columns, chosen: np.ndarray) -> Columns:
    """Return the one chosen entry of each column.

    XLA compiles a kernel for every slice, which for a hundred states takes seconds. A reduction
    of all the columns together is one kernel.
    """

    def by_slices(*columns: Array) -> Columns:
        return [column[int(chosen.argmax())] for column in columns]

    def either(a: Columns, b: Columns) -> list[Array]:
        return [jax.lax.select(a[0], *pair) for pair in zip(a, b, strict=True)]

    def by_reduction(*columns: Array) -> Columns:
        operands = [chosen, *columns]
        return fusion.reduce(operands, [each.dtype.type(0) for each in operands], either, (0,))[1:]

    return fusion.differentiated_as(by_slices, by_reduction)(*columns)
