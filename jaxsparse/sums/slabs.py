"""Working on a wide state a slab of channels at a time.

The host's arithmetic takes several times the memory of the channels that it is given, and is
quickest while they fit in the cache.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from jaxsparse import cores
from jaxsparse.kernels.power_sums import power_of_two
from jaxsparse.sums.state import PowerSums, fetched, mapped_axes

_SLAB_BYTES = 2**27
_WIDEST_SLAB = 2**15  # channels
AT_ONCE = 4  # slabs

Slab = slice | None  # of the flattened channels; None is all of them, in their own shape


def slabs_of(order: int, shape: tuple[int, ...], groups: int, classes: int = 1) -> list[Slab]:
    """Return the slabs for channels of this shape, each of which stands for so many classes."""
    working_bytes = 32 * (order + 7) * groups
    width = min(power_of_two(_SLAB_BYTES // (working_bytes * classes)), _WIDEST_SLAB)
    if (channels := math.prod(shape)) <= width:
        return [None]
    count = -(-channels // width)
    width = -(-channels // count)  # so that one program serves them all
    return [slice(start, start + width) for start in range(0, channels, width)]


def slabs_for(sums: PowerSums) -> list[Slab]:
    return [None] if mapped_axes(sums) else slabs_of(sums.order, sums.shape, sums.groups)


def cut(array: np.ndarray, slab: Slab, shape: tuple[int, ...]) -> np.ndarray:
    """Return a slab of an array whose last axes are those of the channels."""
    if slab is None:
        return array
    own = array.shape[: -len(shape)]
    return np.broadcast_to(array, own + shape).reshape(*own, math.prod(shape))[..., slab]


def cut_sums(sums: PowerSums, slab: Slab, shape: tuple[int, ...] | None = None) -> PowerSums:
    """Return a slab of the last axes, which have this shape; by default, of all of them."""
    if slab is None:
        return sums
    return sums.with_channels(lambda leaf: cut(fetched(leaf), slab, shape or sums.shape))


def assembled(parts: Iterable[PowerSums], shape: tuple[int, ...]) -> PowerSums:
    """Return the state of this shape whose slabs these are, holding one at a time."""
    whole, start = None, 0
    for part in parts:
        if part.shape == shape:
            return part
        if whole is None:
            size = math.prod(shape[len(part.shape) - 1 :])
            whole = part.with_channels(lambda x: np.empty((*x.shape[:-1], size), x.dtype))  # noqa: B023
        for leaf, piece in zip(whole[:-1], part[:-1], strict=True):
            leaf[..., start : start + part.shape[-1]] = piece
        start += part.shape[-1]
    assert whole is not None
    axes = len(whole.shape)
    return whole.with_channels(lambda leaf: leaf.reshape(*leaf.shape[:-axes], *shape))


def by_slabs(function: Callable[..., PowerSums], *states: PowerSums) -> PowerSums:
    """Return `function(*states)`, which must treat each channel by itself, without provenance."""
    slabs = slabs_for(states[0])
    if len(slabs) > 1:  # once, and not for each slab
        states = tuple(each.with_channels(fetched) for each in states)

    def applied(slab: Slab) -> PowerSums:
        return function(*(cut_sums(each, slab) for each in states))

    return assembled(cores.on_each(applied, slabs, AT_ONCE), states[0].shape)
