"""`merge`: the sums of several streams, one after another."""

import dataclasses
from collections.abc import Iterable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.sums import algebra, traits, trees, wide
from jaxsparse.sums.provenance import Ledger
from jaxsparse.sums.slabs import by_slabs
from jaxsparse.sums.state import (
    PowerSums,
    check_state,
    described,
    is_fresh,
    is_traced,
    lenient,
    mapped_axes,
    pack,
    unpack,
)


def merge(a: trees.Sums, b: trees.Sums, *more: trees.Sums) -> trees.Sums:
    """Return the sums of a's labels followed by b's (and then by those of any further states).

    Each side moves to the pooled mean by Σ (z + s)^l = Σ_j C(l, j) s^(l−j) Σ z^j, and then the
    sums add. Either side may be empty. Outside a trace, parts are refused if they hold the same
    labels, or if their channels' names, their units or their bounds differ. Like pytrees of sums
    are merged leaf by leaf.
    """
    if isinstance(a, PowerSums):
        return cast(trees.Sums, _in_order(a, b, *more))
    paths, _, structure = trees.flattened(a)
    parts = []
    for number, part in enumerate((a, b, *more), 1):
        _, states, own = trees.flattened(part)
        if own != structure:
            raise ValueError(f"part {number} is a pytree unlike the first: {own}, not {structure}")
        parts.append(states)
    totals = (
        trees.at_path(path, _in_order, *row) for path, *row in zip(paths, *parts, strict=True)
    )
    return structure.unflatten(totals)


def _in_order(*parts: Any) -> PowerSums:
    total = merged((f"part {number}", part) for number, part in enumerate(parts, 1))
    assert total is not None
    return total


def merged(parts: Iterable[tuple[str, PowerSums]]) -> PowerSums | None:
    """Merge sums in order, one at a time. Each comes with what messages should call it."""
    total, ledger = None, Ledger()
    for place, part in parts:
        check_state(part)
        if total and _layout(part) != _layout(total):
            raise ValueError(f"cannot merge {_layout(total)} with {_layout(part)} ({place})")
        if not is_fresh(part):
            origins = traits.known_origins(part)
            if origins or part.reading:
                origins += traits.outline(part)
            ledger.add(place, dataclasses.replace(part.provenance, origins=origins))
        total = _joined(total, part) if total else part
        del part  # before the next is read
    return total and described(total, ledger.total())


def _joined(a: PowerSums, b: PowerSums) -> PowerSums:
    if is_traced((a, b)) or mapped_axes(a) or mapped_axes(b):
        return _traced_join(a, b)
    return by_slabs(_joined_on_host, a, b)


@np.errstate(all="ignore")  # in channels without labels
def _joined_on_host(a: PowerSums, b: PowerSums) -> PowerSums:
    return pack(algebra.join(unpack(a), unpack(b)))


@jax.jit
@lenient
def _traced_join(a: PowerSums, b: PowerSums) -> PowerSums:
    states = [unpack(state, np.float32) for state in (a, b)]
    if not (mapped := a.shape[: max(mapped_axes(a), mapped_axes(b))]):
        return pack(algebra.join(*states))

    def lengths(word: jax.Array) -> jax.Array:  # from vmap: each channel has its own
        return jnp.broadcast_to(word.reshape(word.shape + (1,) * (len(mapped) - word.ndim)), mapped)

    a, b = (pack(state._replace(seen=wide.each(lengths, state.seen))) for state in states)
    return jax.vmap(_traced_join)(a, b)


def _layout(state: PowerSums) -> str:
    groups = f" in {state.groups} group{'s' * (state.groups > 1)}"
    return f"sums of order {state.order} and channel shape {state.shape}{groups}"
