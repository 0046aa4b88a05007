"""`save` and `load`, for every state that a stream is reduced to. See docs/file-format.md."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from jaxsparse.closeness import saved as saved_counts
from jaxsparse.closeness.counts import BitCounts
from jaxsparse.store import archive, saved
from jaxsparse.store.archive import PathLike
from jaxsparse.sums.state import PowerSums, described


def save(
    path: PathLike, state: PowerSums | BitCounts, *, names: Sequence[str] | None = None
) -> None:
    """Write a state to `path` atomically: a failure leaves any earlier file as it was.

    `names` gives the channels of power sums the names that the command line shows.
    """
    if isinstance(state, PowerSums):
        own = state.names if names is None else saved.checked_names(state.shape, names)
        known = dataclasses.replace(state.provenance, names=own)
        contents = saved.to_archive(described(state, known))
    elif isinstance(state, BitCounts):
        named = state if names is None else dataclasses.replace(state, names=tuple(names))
        contents = saved_counts.to_archive(named)
    else:
        raise TypeError(
            f"save(path, state) takes PowerSums or BitCounts, got {type(state).__name__}"
        )
    archive.write(path, contents)


def load(path: PathLike) -> Any:
    """Return the state that `save` wrote. A damaged file, or one in a newer format, is refused."""
    contents = archive.read(path)
    if contents.kind == saved.KIND:
        return saved.from_archive(contents, path)
    if contents.kind == saved_counts.KIND:
        return saved_counts.from_archive(contents, path)
    raise ValueError(f"{path} holds {contents.kind}, expected {saved.KIND} or {saved_counts.KIND}")
