"""From any source of binary rows to `BitCounts`."""

import dataclasses
from typing import Unpack

from jaxsparse.names import listing
from jaxsparse.sources import ReadKeywords, ReadOptions, Source, SourceLike, open_source
from jaxsparse.sources.cells import is_date
from jaxsparse.sources.columns import leaving_out
from jaxsparse.sources.objects import IterableSource
from jaxsparse.store import archive
from jaxsparse.stream.parts import listed_parts
from jaxsparse.sums.provenance import Provenance, file_origins

from . import saved
from .counter import BitCounter
from .counts import BUCKETS, BitCounts, merged, require_same_width
from .origins import identified

_FIRST, _SECOND = "the first stream", "the second stream"
_ROWS_TO_JUDGE = 8  # fewer may have two names by chance
_NARROW = 256  # columns; their totals alone may not tell two streams apart


def count_bits(
    source: SourceLike | BitCounts,
    *,
    independent: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> BitCounts:
    """Count the ones in each column, in one pass and exactly.

    Args:
        source: A matrix of zeros and ones (dense or sparse, of any real dtype), an iterable of
            them, or paths. A vector is one column. `BitCounts` and files of them, alone or in a
            list, are merged in order.
        independent: Keep one bucket instead of 32. The counts are then 32 times smaller, but
            serve only `closeness_test(..., independent=True)`.
        **read_options: How to read files, and which columns: see `jaxsparse.sources.ReadOptions`.

    Example:
        >>> count_bits([[1, 0, 1], [1, 0, 0]]).ones
        array([2, 0, 1])
    """
    return _count(source, "the source", independent, ReadOptions.of(read_options))


def count_pair(
    a: SourceLike | BitCounts, b: SourceLike | BitCounts, *, independent: bool, options: ReadOptions
) -> tuple[BitCounts, BitCounts]:
    """Count two streams, and check that they can be compared."""

    def count(source: SourceLike | BitCounts, name: str, width: int | None) -> BitCounts:
        counts = _count(source, name, independent, options, width)
        if counts.count < 2:
            raise ValueError(f"{name} must have at least 2 rows, got {counts.count}")
        if counts.buckets == 1 and not independent:
            raise ValueError(
                f"the counts of {name} have no buckets, so correlation cannot be allowed for: "
                "count its rows again, or set independent if its coordinates are"
            )
        return counts

    first = count(a, _FIRST, None)
    second = count(b, _SECOND, first.width)
    require_same_width(first.width, second.width)
    ours, theirs = first.provenance.heading(_FIRST), second.provenance.heading(_SECOND)
    ours.require_same(theirs)
    return first, second


def _count(
    source: SourceLike | BitCounts,
    name: str,
    independent: bool,
    options: ReadOptions,
    width: int | None = None,
) -> BitCounts:
    parts = listed_parts(source, BitCounts)

    def count(part: SourceLike | BitCounts, is_counted: bool) -> BitCounts:
        if isinstance(part, BitCounts):
            counts = part
        elif is_counted:
            counts = _load(str(part))
        else:
            counts = _read(part, name, independent, options, width)
        return dataclasses.replace(counts, bucket_ones=counts.ones[None]) if independent else counts

    if not any(is_counted for _, is_counted in parts):
        return count(source, False)
    if len(parts) == 1:
        return count(*parts[0])
    return merged(
        (part if isinstance(part, str) else f"part {number}", count(part, is_counted))
        for number, (part, is_counted) in enumerate(parts, 1)
    )


def _load(path: str) -> BitCounts:
    contents = archive.read(path)
    if contents.kind != saved.KIND:
        raise ValueError(f"{path} holds {contents.kind}, expected binary rows or their counts")
    return saved.from_archive(contents, path)


def _read(
    source: SourceLike, name: str, independent: bool, options: ReadOptions, width: int | None
) -> BitCounts:
    opened, counter = open_source(source, options, rows=True), None
    for batch in opened.batches():
        if batch.ndim > 2:
            raise ValueError(
                f"{name} must have the shape (rows, columns), got {batch.shape}: "
                "flatten each row, as in x.reshape(len(x), -1)"
            )
        if batch.ndim == 1:
            if isinstance(opened, IterableSource):
                raise ValueError(
                    f"{name} yields vectors, as of shape {batch.shape}, which could be rows or "
                    "columns: yield matrices, such as row[None, :] or column[:, None]"
                )
            batch = batch.reshape(-1, 1)
        if counter is None:
            if batch.shape[0] >= _ROWS_TO_JUDGE:
                _refuse_worded_bits(opened)
            if width is not None:  # now, and not after a long count
                require_same_width(width, batch.shape[1])
            buckets = 1 if independent and batch.shape[1] > _NARROW else BUCKETS
            counter = BitCounter(batch.shape[1], buckets, name)
        counter.add(batch)
    if counter is None:
        raise ValueError(f"{name} has no rows")
    counts = identified(counter.result(Provenance.of(opened.reading, opened.channel_names)))
    origins = counts.provenance.origins + file_origins(opened.origins(), "rows")
    known = dataclasses.replace(counts.provenance, origins=origins)
    return dataclasses.replace(counts, provenance=known)


def _refuse_worded_bits(source: Source) -> None:
    """A column of two words is a bit, and a change in it would go unseen if it were left out."""
    chosen = source.selection
    for column in (chosen.columns[i] for i in chosen.passed_over) if chosen else ():
        if len(column.examples) == 2 and not any(map(is_date, column.examples)):
            raise ValueError(
                f"column {column.name!r} of {source.name} holds {listing(sorted(column.examples))}"
                f": write them as 0 and 1{leaving_out(column.name, 2)}"
            )
