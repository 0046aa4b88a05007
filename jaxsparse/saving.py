"""`save` and `load`, for every state that a stream is reduced to. See docs/file-format.md."""

import dataclasses
from collections.abc import Sequence

from jaxsparse.closeness import saved as bit_counts
from jaxsparse.closeness.counts import BitCounts
from jaxsparse.store import archive, power_sums
from jaxsparse.store.output import PathLike
from jaxsparse.sums.state import PowerSums, described


def save(
    path: PathLike,
    state: PowerSums | BitCounts,
    *,
    names: Sequence[str] | None = None,
    force: bool = False,
) -> None:
    """Write a state to `path` atomically: a failure leaves any earlier file as it was.

    Args:
        path: a new file, or one that holds the same kind of state.
        state: power sums or bit counts. Their names, units, bounds and origins are saved too.
        names: new names for the channels, or one for a lone column.
        force: replace the file whatever it holds.
    """
    given = None if names is None else tuple(map(str, names))
    if isinstance(state, PowerSums):
        if given is not None:
            power_sums.check_names(state.shape or (1,), given)
            own = given if state.shape else None
            state = described(
                state, dataclasses.replace(state.provenance, names=own, columns=given)
            )
        contents = power_sums.to_archive(state)
    elif isinstance(state, BitCounts):
        if given is not None:
            known = dataclasses.replace(state.provenance, columns=given)
            state = dataclasses.replace(state, names=given, provenance=known)
        contents = bit_counts.to_archive(state)
    else:
        raise TypeError(
            f"save(path, state) takes PowerSums or BitCounts, got {type(state).__name__}"
        )
    archive.write(path, contents, force)


def load(path: PathLike) -> PowerSums | BitCounts:
    """Return the state that `save` wrote. A damaged file, or one in a newer format, is refused."""
    contents = archive.read(path)
    if contents.kind == power_sums.KIND:
        return power_sums.from_archive(contents, path)
    if contents.kind == bit_counts.KIND:
        return bit_counts.from_archive(contents, path)
    raise ValueError(
        f"{path} holds {contents.kind}, expected {power_sums.KIND} or {bit_counts.KIND}"
    )
