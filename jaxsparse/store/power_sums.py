"""`PowerSums` as they are stored and sent. See docs/file-format.md."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from jaxsparse.store.archive import Archive, refusing_damage
from jaxsparse.store.details import from_details, to_details
from jaxsparse.store.output import PathLike
from jaxsparse.sums import algebra, traits
from jaxsparse.sums.slabs import Slab, assembled, slabs_of
from jaxsparse.sums.state import (
    HEAD,
    INVALID,
    PowerSums,
    Unpacked,
    blank,
    described,
    mirrored,
    pack,
    unpack,
)
from jaxsparse.sums.wide import LOWEST, Wide

KIND = "power sums"
# How many axes each array has behind those of the channels. A state has them in front, reversed.
_OWN_AXES = {"centre": 0, "scale": 0, "sums": 2, "tallies": 2, "peaks": 2, "first_invalid": 1}
_OWN_AXES |= {"head": 1, "rounding": 1, "mirror": 1}


def to_archive(sums: PowerSums) -> Archive:
    """Return the sums as float64 and int64 arrays, which any program can read."""
    known = dataclasses.replace(sums.provenance, origins=traits.origins(sums))
    return Archive(KIND, _arrays(unpack(sums)), to_details(known))


def from_archive(archive: Archive, name: PathLike) -> PowerSums:
    """Undo `to_archive`, checking that the arrays make a state. Messages call the file `name`."""
    with refusing_damage(name):
        known, arrays = from_details(archive.details), archive.arrays
        shape, (groups, order) = arrays["sums"].shape[:-2], arrays["sums"].shape[-2:]
        check_names(shape, known.names)
        opened = from_version_1 if archive.version == 1 else _state
        slabs = [None] if arrays["seen"].ndim else slabs_of(order, shape, groups)
        parts = (pack(opened(_cut(arrays, slab, shape))) for slab in slabs)
        return described(assembled(parts, shape), known)


def from_version_1(arrays: Mapping[str, np.ndarray]) -> Unpacked:
    """Return the state that these arrays of format version 1 hold."""
    invalid = arrays["tallies"][..., INVALID] > 0
    firsts = np.where(
        invalid & (invalid.cumsum(axis=-1) == 1), arrays["first_invalid"][..., None], -1
    )
    head = np.full((*arrays["scale"].shape, HEAD), np.nan)  # the grid is in `rounding` instead
    mirror = np.zeros((*arrays["scale"].shape, mirrored(arrays["sums"].shape[-1])))
    state = _state({**arrays, "first_invalid": firsts, "head": head, "mirror": mirror})
    # The groups' length was stored, and could be off by one doubling near a power of two.
    for index in np.ndindex(state.seen.shape):
        member = state.channel(index)
        bits, stored = algebra.group_bits(member.seen, state.groups), int(arrays["level"][index])
        if stored != bits:
            places = np.minimum(np.arange(state.groups) << stored >> bits, state.groups - 1)
            moved = algebra.regrouped(member, places, state.groups)
            for field in "sums", "tallies", "peaks":
                getattr(member, field)[...] = getattr(moved, field)
    return state


def check_names(shape: tuple[int, ...], names: tuple[str, ...] | None) -> None:
    if names is not None and shape != (len(names),):
        raise ValueError(f"got {len(names)} names for channels of shape {shape}")


def _cut(
    arrays: Mapping[str, np.ndarray], slab: Slab, shape: tuple[int, ...]
) -> Mapping[str, np.ndarray]:
    if slab is None:
        return arrays
    return {
        name: array.reshape(math.prod(shape), *array.shape[len(shape) :])[slab]
        if array.ndim
        else array
        for name, array in arrays.items()
    }


def _arrays(state: Unpacked) -> dict[str, np.ndarray]:
    firsts = np.where(state.peaks[2] > LOWEST, -state.peaks[2], -1).astype(np.int64)
    head = np.where(state.head[:, 0] > LOWEST, state.head.sum(axis=1, dtype=np.float64), np.nan)
    fields = state._asdict() | {"peaks": state.peaks[:2], "first_invalid": firsts, "head": head}
    arrays = {
        name: np.moveaxis(fields[name], range(own), range(-1, -1 - own, -1))
        for name, own in _OWN_AXES.items()
    }
    return arrays | {"seen": state.seen}


def _state(arrays: Mapping[str, np.ndarray]) -> Unpacked:
    *shape, groups, order = arrays["sums"].shape
    lengths = shape[: arrays["seen"].ndim]  # not empty only if the state came out of vmap
    state = blank(order, shape, groups)._replace(seen=np.zeros(lengths, np.int64))
    for name, like in _arrays(state).items():  # most are views of the state
        array = arrays[name]
        if (array.shape, array.dtype.kind) != (like.shape, like.dtype.kind):
            raise ValueError(
                f"{name} is {array.dtype} of shape {array.shape}, "
                f"expected {like.dtype} of shape {like.shape}"
            )
        like[...] = array
    firsts = np.moveaxis(arrays["first_invalid"], -1, 0)
    state.peaks[2] = np.where(firsts < 0, LOWEST, -firsts)
    head = np.moveaxis(arrays["head"], -1, 0)
    state.head[:] = np.where(np.isnan(head)[:, None], LOWEST, np.stack(Wide.of(head), axis=1))
    if state.tallies.min() < 0 or state.seen.min() < 0 or not state.scale.min() > 0:
        raise ValueError("it has a negative count or scale")
    return state.with_totals()
