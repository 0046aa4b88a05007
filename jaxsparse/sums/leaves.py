"""The step for many arrays at once: a small reduction of each, and then all the algebra once."""

import collections
import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.kernels import fusion
from jaxsparse.sums import device, packing, reductions
from jaxsparse.sums.pieces import Piece
from jaxsparse.sums.replicas import Replicas
from jaxsparse.sums.stacks import Batches, Stack
from jaxsparse.sums.state import SAFE_ORDER, lenient

Axes = tuple[int, ...]

LONGEST_PIECE = 2**30  # its tallies are int32


class Leaf(NamedTuple):
    labels: jax.Array
    where: jax.Array | None
    axes: Axes  # that count labels; the others are channels

    @property
    def length(self) -> int:
        return math.prod(self.labels.shape[axis] for axis in self.axes)

    @property
    def channels(self) -> int:
        return math.prod(n for axis, n in enumerate(self.labels.shape) if axis not in self.axes)

    @property
    def outer(self) -> Axes:
        """The leading axes, if the leaf is so long that each of their entries needs a piece."""
        sizes = [self.labels.shape[axis] for axis in self.axes]
        if sizes and sizes[-1] > 2 * LONGEST_PIECE - 1:
            raise ValueError(
                f"an axis may hold under 2³¹ labels, got the shape {self.labels.shape}"
            )
        fits = [math.prod(sizes[at:]) <= LONGEST_PIECE for at in range(len(sizes) - 1)]
        return self.axes[: [*fits, True].index(True)]

    @property
    def slabs(self) -> int:
        return math.prod(self.labels.shape[axis] for axis in self.outer)


@functools.partial(jax.jit, static_argnames=("axes", "axis_name"))
def added(
    stacks: Sequence[Stack],
    labels: Sequence[jax.Array],
    masks: Sequence[jax.Array | None],
    *,
    axes: tuple[Axes, ...],
    axis_name: Hashable | None,
) -> list[Stack]:
    """Add floating-point arrays to each of a few stacks, which have a state for every channel.

    For each array, `axes` count its labels, and its mask has its rank.
    """
    real = np.float64 if any(each.dtype == np.float64 for each in labels) else np.float32
    order = stacks[0].side_by_side.order
    splits = [Replicas.splitting(pair, axis_name) for pair in zip(labels, masks, strict=True)]
    local = device.unseen_devices((labels, masks)) == 1

    def summed(plain: bool, stacks: list[Stack], labels: list, masks: list) -> list[Stack]:
        leaves = [*map(Leaf, labels, masks, axes)]
        # The quicker ways hold float32, and move their centres more than a high order can bear.
        plain = plain or real is np.float64 or order > SAFE_ORDER
        found = _reduced(leaves, order, real, plain, local)
        with jax.disable_jit():  # which is quicker to trace
            found, batches = _from_all_replicas(found, leaves, splits)
            return [stack.appended(found, batches, plain) for stack in stacks]

    local &= not any(any(jax.typeof(each).sharding.spec) for each in labels)
    plain, quick = (lenient(functools.partial(summed, plain)) for plain in (True, False))
    return device.automatic(fusion.differentiated_as(plain, quick), stacks, labels, masks)


def _reduced(leaves: list[Leaf], order: int, real: type, plain: bool, local: bool) -> Piece:
    """Return pieces of the shape (channels of all leaves, most slabs of any)."""
    platform = None if plain else jax.default_backend()
    merging = platform == "gpu"
    packable = LONGEST_PIECE if platform == "cpu" else packing.MOST_COPIED * merging
    slabs, nothing = max(leaf.slabs for leaf in leaves), Piece.empty(order, np.dtype(real))
    packs, parts, places = collections.defaultdict(list), [], []
    for place, leaf in enumerate(leaves):
        labels, where, axes = leaf
        in_order = where is None and axes == tuple(range(labels.ndim))
        has_nan = labels.dtype.itemsize > 1  # to fill the gaps with
        if local and in_order and has_nan and 0 < labels.size <= packable:
            packs[labels.dtype].append(place)
            continue
        inner = axes[len(leaf.outer) :]
        if not labels.size:
            part = jax.tree.map(lambda none, n=leaf.channels: np.full(n, none), nothing)
        elif merging:
            part = reductions.in_one_pass(labels, where, inner, order)
        else:
            part = reductions.plainly(labels, where, inner, order, real)
        left = [axis for axis in range(labels.ndim) if axis not in inner]
        outer = [left.index(axis) for axis in leaf.outer]
        parts.append(_padded(part, outer, slabs))
        places.append(place)
    for own in packs.values():
        part = packing.packed([leaves[at].labels for at in own], order, platform == "cpu")
        parts.append(_padded(part, [], slabs))
        places += own
    found = jax.tree.map(lambda *fields: lax.concatenate(fields, 0), *parts)
    owners = np.repeat(places, [leaves[place].channels for place in places])
    picks = np.argsort(owners, kind="stable").astype(np.int32)
    return found if places == sorted(places) else jax.tree.map(lambda field: field[picks], found)


def _padded(part: Piece, outer: list[int], slabs: int) -> Piece:
    def padded(field: jax.Array, none: np.generic) -> jax.Array:
        if slabs == 1:
            return field.reshape(-1, 1)
        own = math.prod(field.shape[axis] for axis in outer)
        field = jnp.moveaxis(field, outer, range(-len(outer), 0)).reshape(-1, own)
        return jnp.pad(field, [(0, 0), (0, slabs - own)], constant_values=none)

    return jax.tree.map(padded, part, part.nothing)


def _from_all_replicas(
    found: Piece, leaves: list[Leaf], splits: list[Replicas]
) -> tuple[Piece, Batches]:
    """Return everyone's pieces, where each begins in its batch, and the batches' lengths."""
    everyone = Replicas(tuple(dict.fromkeys(name for own in splits for name in own.names)))
    slabs, channels = found.centre.shape[1], [leaf.channels for leaf in leaves]
    ranks = np.repeat([everyone.places_among(own) for own in splits], channels, axis=0)
    lengths, steps, sizes = np.repeat(
        [
            (f.length, f.length // max(f.slabs, 1), own.size)
            for f, own in zip(leaves, splits, strict=True)
        ],
        channels,
        axis=0,
    ).T
    origins = (ranks * lengths[:, None])[..., None] + np.arange(slabs) * steps[:, None, None]
    if everyone.names:
        found = jax.tree.map(jnp.transpose, everyone.gathered(jax.tree.map(jnp.transpose, found)))
        found = found.only(np.repeat(ranks >= 0, slabs, axis=1))
    precisions = np.repeat([float(jnp.finfo(leaf.labels.dtype).eps) for leaf in leaves], channels)
    return found, Batches(origins.clip(0).reshape(len(origins), -1), lengths * sizes, precisions)
