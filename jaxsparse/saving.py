"""`save` and `load`, for every state that a stream is reduced to. See docs/file-format.md."""

from collections.abc import Sequence
from typing import Any

from jaxsparse.closeness.counts import BitCounts
from jaxsparse.stream import archive, saved
from jaxsparse.stream.archive import Archive, PathLike
from jaxsparse.stream.state import PowerSums

BIT_COUNTS = "bit counts"


def save(
    path: PathLike, state: PowerSums | BitCounts, *, names: Sequence[str] | None = None
) -> None:
    """Write a state to `path` atomically: a failure leaves any earlier file as it was.

    `names` gives the channels of power sums the names that the command line shows.
    """
    if isinstance(state, PowerSums):
        contents = saved.to_archive(saved.record(state, names))
    elif isinstance(state, BitCounts):
        details = {"count": state.count, "names": state.names if names is None else list(names)}
        contents = Archive(BIT_COUNTS, {"bucket_ones": state.bucket_ones}, details)
    else:
        raise TypeError(
            f"save(path, state) takes PowerSums or BitCounts, got {type(state).__name__}"
        )
    archive.write(path, contents)


def load(path: PathLike) -> Any:
    """Return the state that `save` wrote. A damaged file, or one in a newer format, is refused."""
    contents = archive.read(path)
    if contents.kind == saved.KIND:
        return saved.from_archive(contents, path).sums
    if contents.kind == BIT_COUNTS:
        with archive.refusing_damage(path):
            details = contents.details
            return BitCounts(details["count"], contents.arrays["bucket_ones"], details["names"])
    raise ValueError(f"{path} holds {contents.kind}, expected {saved.KIND} or {BIT_COUNTS}")
