"""`PowerSums` as they are stored and sent: with their channels' names, and where they came from."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxsparse.sources.columns import fold, listing
from jaxsparse.store.archive import Archive, PathLike, refusing_damage
from jaxsparse.stream.state import PowerSums, blank, pack, unpack
from jaxsparse.stream.update import merge

KIND = "power sums"
_DISTINCT_LENGTH = 256  # two shorter streams could have equal sums by chance


class Record(NamedTuple):
    """Power sums, and what is known about them."""

    sums: PowerSums
    names: tuple[str, ...] | None
    """The names of the channels, where the labels had any."""
    origins: tuple[str, ...]
    """A digest of each part that was merged in. Labels counted twice would narrow an interval."""


def record(sums: PowerSums, names: Sequence[str] | None = None) -> Record:
    """Return the record of sums that come straight from labels."""
    state = unpack(sums)
    origins: tuple[str, ...] = ()
    if state.seen.min() >= _DISTINCT_LENGTH and np.ptp(state.sums[..., 0], axis=-1).any():
        digest = hashlib.sha256(state.centre.tobytes() + state.sums[..., :2].tobytes())
        origins = (digest.hexdigest()[:16],)
    return Record(sums, _checked_names(sums, names), origins)


def combine(parts: Iterable[tuple[str, Record]]) -> Record | None:
    """Merge records in order, one at a time. Each comes with what messages should call it."""
    sums, names = None, None
    owners: dict[str, str] = {}
    for place, part in parts:
        if shared := owners.keys() & part.origins:
            raise ValueError(
                f"{place} and {owners[shared.pop()]} hold some of the same labels, "
                "which would be counted twice: give each part once"
            )
        owners.update(dict.fromkeys(part.origins, place))
        if names and part.names and list(map(fold, names)) != list(map(fold, part.names)):
            raise ValueError(
                f"{place} has the channels {listing(part.names)}, but earlier parts have "
                f"{listing(names)}: read the same columns in the same order"
            )
        names = names or part.names
        try:
            sums = part.sums if sums is None else merge(sums, part.sums)
        except ValueError as error:
            raise ValueError(f"{error} ({place})") from None
    return None if sums is None else Record(sums, names, tuple(owners))


def to_archive(contents: Record) -> Archive:
    """Return the sums as float64 and int64 arrays, which any program can read."""
    details = {"channel_names": contents.names, "origins": contents.origins}
    return Archive(KIND, unpack(contents.sums)._asdict(), details)


def from_archive(archive: Archive, name: PathLike) -> Record:
    """Undo `to_archive`, checking that the arrays make a state. Messages call the file `name`."""
    with refusing_damage(name):
        state = PowerSums(**{field: archive.arrays[field] for field in PowerSums._fields})
        lengths = state.shape[: state.level.ndim]  # not () only if the state came out of vmap
        model = blank(state.order, state.shape)._replace(
            seen=np.zeros(lengths, np.int64), level=np.zeros(lengths, np.int32)
        )
        for field, array, like in zip(PowerSums._fields, state, model, strict=True):
            if (array.shape, array.dtype.kind) != (like.shape, like.dtype.kind):
                raise ValueError(
                    f"{field} is {array.dtype} of shape {array.shape}, "
                    f"expected {like.dtype} of shape {like.shape}"
                )
        if state.tallies.min() < 0 or not state.scale.min() > 0:
            raise ValueError("it has a negative count or scale")
        names = _checked_names(state, archive.details.get("channel_names"))
        return Record(pack(state), names, tuple(map(str, archive.details.get("origins", ()))))


def _checked_names(sums: PowerSums, names: Sequence[str] | None) -> tuple[str, ...] | None:
    if names is not None and sums.shape != (len(names),):
        raise ValueError(f"got {len(names)} names for channels of shape {sums.shape}")
    return None if names is None else tuple(map(str, names))
