"""What `accumulate` is given: labels to read, or sums that were made before."""

import functools
from collections.abc import Iterator
from typing import Any

from jaxsparse import sources
from jaxsparse.store import archive, saved
from jaxsparse.store.saved import Record
from jaxsparse.stream.state import PowerSums


class Labels:
    """A source with its reading options, opened on first use.

    Pass one in place of the source to learn, afterwards, what `PowerSums` do not hold.

    Attributes:
        names: the names of the channels, where the labels have any.
        origins: the `Record.origins` of merged sums; None if labels were read in one piece.
    """

    def __init__(self, source: Any, **read_options: Any) -> None:
        self.names: tuple[str, ...] | None = None
        self.origins: tuple[str, ...] | None = None
        self._source, self._given = source, list(read_options)
        self._options = sources.ReadOptions(**read_options)

    @functools.cached_property
    def stream(self) -> sources.Source:
        """The labels, where `is_summed` is false."""
        if isinstance(self._source, list | tuple) and not self._source:
            return sources.open_source([])  # a host's share of no files has no columns to choose
        return sources.open_source(self._source, self._options)

    @property
    def is_summed(self) -> bool:
        """Whether the source is `PowerSums` or files of them, and not labels."""
        return bool(self._summed_parts)

    def merged(self, order: int | None) -> Record:
        """Return the sums that the source holds, merged in order, with powers up to `order`."""
        if self._given:
            raise ValueError(
                f"{self._given[0]} says how to read labels, but the source is sums: "
                "give it when the labels are accumulated"
            )
        total = saved.combine((place, _lowered(part, order, place)) for place, part in self._read())
        assert total is not None
        return total

    def record(self, sums: PowerSums) -> Record:
        """Return the sums that these labels gave, ready to be saved."""
        if self.origins is None:
            return saved.record(sums, self.names)
        return Record(sums, self.names, self.origins)

    def _read(self) -> Iterator[tuple[str, Record]]:
        for number, part in enumerate(self._summed_parts, 1):
            if isinstance(part, PowerSums):
                yield f"part {number}", Record(part, None, ())
            else:
                yield part, saved.from_archive(archive.read(part, saved.KIND), part)

    @functools.cached_property
    def _summed_parts(self) -> list[PowerSums | str]:
        parts = archive.listed_parts(self._source, PowerSums)
        summed = [part for part, is_sums in parts if is_sums]
        for path in (part for part, is_sums in parts if summed and not is_sums):
            raise ValueError(
                f"{path} holds labels, and other parts of the source hold sums: "
                "accumulate the labels first, and then merge"
            )
        return summed


def _lowered(part: Record, order: int | None, place: str) -> Record:
    sums = part.sums
    if order is None or order == sums.order:
        return part
    if order > sums.order:
        raise ValueError(
            f"the sums ({place}) go up to order {sums.order}, and order {order} was asked for: "
            f"use order={sums.order} (--order {sums.order}), or accumulate the labels again"
        )
    words = (word[..., :order] for word in sums.sums)
    return part._replace(sums=sums._replace(sums=type(sums.sums)(*words)))
