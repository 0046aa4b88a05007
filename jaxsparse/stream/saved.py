"""`PowerSums` as the contents of a file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsparse.stream.archive import Archive
from jaxsparse.stream.state import PowerSums, blank, pack, unpack

KIND = "power sums"


class NamedSums(NamedTuple):
    """Power sums, and the names of their channels where the labels had any."""

    sums: PowerSums
    names: tuple[str, ...] | None = None


def to_archive(sums: PowerSums, names: Sequence[str] | None = None) -> Archive:
    """Return the sums as float64 and int64 arrays, which any program can read."""
    _check_names(sums, names)
    details = {} if names is None else {"channel_names": list(names)}
    return Archive(KIND, unpack(sums)._asdict(), details)


def from_archive(archive: Archive) -> NamedSums:
    """Undo `to_archive`, checking that the arrays make a state."""
    state = PowerSums(**{name: archive.arrays[name] for name in PowerSums._fields})
    lengths = state.shape[: state.level.ndim]  # not () only if the state came out of vmap
    model = blank(state.order, state.shape)._replace(
        seen=np.zeros(lengths, np.int64), level=np.zeros(lengths, np.int32)
    )
    for name, array, like in zip(PowerSums._fields, state, model, strict=True):
        if (array.shape, array.dtype.kind) != (like.shape, like.dtype.kind):
            raise ValueError(
                f"{name} is {array.dtype} of shape {array.shape}, "
                f"expected {like.dtype} of shape {like.shape}"
            )
    if state.tallies.min() < 0 or not state.scale.min() > 0:
        raise ValueError("it has a negative count or scale")
    names = archive.details.get("channel_names")
    _check_names(state, names)
    return NamedSums(pack(state), None if names is None else tuple(map(str, names)))


def _check_names(sums: PowerSums, names: Sequence[str] | None) -> None:
    if names is not None and sums.shape != (len(names),):
        raise ValueError(f"got {len(names)} names for channels of shape {sums.shape}")
