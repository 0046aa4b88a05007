"""`accumulate`: one pass over a source, which feeds its batches to the engine.

See docs/large-streams.md.
"""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Unpack

import numpy as np
from jax.typing import ArrayLike

from jaxsparse import checks
from jaxsparse.sources import Classed, ReadKeywords, SourceLike
from jaxsparse.sources.protocols import By
from jaxsparse.store.output import PathLike
from jaxsparse.stream.batching import rebatched
from jaxsparse.stream.checkpoint import Checkpoint
from jaxsparse.stream.feed import PATIENCE_SECONDS, Feed
from jaxsparse.stream.keywords import Progress
from jaxsparse.stream.labels import Labels
from jaxsparse.sums import screening, state
from jaxsparse.sums.provenance import Bounds, Precision
from jaxsparse.sums.screening import NanPolicy, apply_nan_policy
from jaxsparse.sums.slabs import by_slabs
from jaxsparse.sums.state import GROUPS, INVALID, PowerSums

DEFAULT_ORDER = 16
_STEP_VALUES = 2**30  # summed together, and summed again together if need be
_WATCHED_VALUES = 2**26  # where a checkpoint or a report has to come along the way


class Prefix(NamedTuple):
    """The sums of a stream's first labels."""

    sums: PowerSums
    is_last: bool  # known to be all of them


class EmptySource(ValueError):
    """There are no labels, which is an error unless other hosts have some."""


def accumulate(
    source: SourceLike,
    order: int | None = None,
    groups: int = GROUPS,
    precision: Precision = None,
    *,
    by: By | None = None,
    classes: int | None = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    bounds: Bounds | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 30.0,
    progress: Progress | None = None,
    all_hosts: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> PowerSums:
    """Return the power sums of a stream of labels, in one pass and bounded memory.

    Args:
        source: an array, a table, an iterable of batches, or a path or paths. Axis 0 counts the
            labels, and any further axes are independent channels. `PowerSums`, or files saved
            from them, are merged in order.
        order: the highest power, from 2 to 32. By default 16, or that of the sums given.
        groups: 1 gives the lean state, which serves for moments but not for a verdict.
        precision: "float64" sums labels of any dtype in it. By default only 64-bit ones are.
        by: each row's class, a whole number from 0. The sums get a first axis of classes. Give any
            source of them; the name of a column or an array of `source`; "FILE:NAME" for one of
            another file; or True if the items of `source` are pairs (labels, classes).
        classes: their number. By default, one more than the greatest.
        where: booleans, one for each row or each label of the source; False leaves labels out.
        nan_policy: "raise" refuses NaN and infinity; "omit" leaves them out and counts them.
        bounds: (low, high). Labels outside them are dropped and counted.
        checkpoint: a file that keeps the sums so far. If it exists, the pass resumes from it.
        checkpoint_seconds: the time between two checkpoints.
        progress: called along the way with the rows read, and their total if that is known.
        all_hosts: every process of a `jax.distributed` job makes this call on a source of its
            own, which may be empty, and each gets the sums of them all.
        **read_options: how to read files: the fields of `jaxsparse.sources.ReadOptions`.

    >>> accumulate([1, 2, 3, 4, 10]).count
    5
    """

    def own_sums(checkpoint: PathLike | None, progress: Progress | None) -> PowerSums:
        ((sums, _),) = prefixes(
            source,
            (),
            order,
            groups,
            precision,
            by=by,
            classes=classes,
            where=where,
            nan_policy=nan_policy,
            bounds=bounds,
            checkpoint=checkpoint,
            checkpoint_seconds=checkpoint_seconds,
            progress=progress,
            **read_options,
        )
        return sums

    if not all_hosts:
        return own_sums(checkpoint, progress)
    from jaxsparse.stream.hosts import Meeting  # which a single host never loads

    with Meeting() as meeting:

        def look_around(rows: int, total: int | None) -> None:
            meeting.check()
            if progress is not None:
                progress(rows, total)

        own = None
        with contextlib.suppress(EmptySource):
            own = own_sums(checkpoint and f"{checkpoint}.host{meeting.host}", look_around)
        return meeting.join(own)


def prefixes(
    source: SourceLike | Labels,
    lengths: Iterable[int],
    order: int | None = None,
    groups: int = GROUPS,
    precision: Precision = None,
    *,
    by: By | None = None,
    classes: int | None = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    bounds: Bounds | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 30.0,
    progress: Progress | None = None,
    all_hosts: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> Iterator[Prefix]:
    """Yield the sums of the first n labels for each n of rising `lengths`, and then of them all.

    Nothing more is read until the next is asked for, and no prefix is given twice. A resumed pass
    leaves out the prefixes that its checkpoint has passed. Sums have only the last prefix.
    """
    if all_hosts:
        raise ValueError("several hosts cannot stop early, as their labels are not one stream")
    screening.check_nan_policy(nan_policy)
    screening.screen_of(bounds)
    if precision not in (None, "float64"):
        raise ValueError(f"precision must be None or 'float64', got {precision!r}")
    order, groups = order if order is None else state.check_order(order), state.check_groups(groups)
    if isinstance(source, Labels) and (named := [*read_options, *["by"] * (by is not None)]):
        raise TypeError(f"give {', '.join(named)} to Labels, which opens the source")
    labels = source if isinstance(source, Labels) else Labels(source, by, **read_options)
    if labels.is_summed:
        for name, given in {"bounds": bounds, "where": where, "classes": classes}.items():
            if given is not None:
                raise ValueError(
                    f"{name} cannot be applied to sums, which no longer hold the labels: "
                    f"give {name} when the labels are accumulated"
                )
        yield Prefix(_screened(labels.merged(order, groups, precision), nan_policy), True)
        return
    if classes is not None:
        classes = checks.whole_number("classes", classes, 1)
    elif lengths != () and isinstance(labels.stream, Classed):
        raise ValueError("to stop early, give the number of classes, as some may not have come yet")
    mask = None if where is None else np.atleast_1d(where)
    feed = Feed(labels.stream, order or DEFAULT_ORDER, groups, precision, bounds, mask, classes)
    keeper = None
    if checkpoint is not None:
        keeper = Checkpoint(checkpoint, checkpoint_seconds, labels.stream, feed.settings())
    for sums, is_last in _read(feed, lengths, keeper, progress, nan_policy == "raise"):
        try:
            sums = _screened(sums, nan_policy)
        except ValueError as error:
            rows = sums.reading.rows if sums.reading else 0
            raise error if is_last else ValueError(f"in the first {rows:,} rows, {error}") from None
        yield Prefix(sums, is_last)


def _screened(sums: PowerSums, nan_policy: NanPolicy) -> PowerSums:
    if nan_policy == "raise" or not np.any(sums.tally(INVALID)):
        return apply_nan_policy(sums, nan_policy)
    omitted = by_slabs(lambda part: apply_nan_policy(part, nan_policy), sums)
    return state.described(omitted, sums.provenance)


def _read(
    feed: Feed,
    lengths: Iterable[int],
    keeper: Checkpoint | None,
    progress: Progress | None,
    strict: bool,
) -> Iterator[Prefix]:
    """Yield `prefixes` before any policy for NaN: a resumed run may choose another.

    A `strict` pass gives a prefix as soon as it meets a NaN, for the caller to refuse.
    """
    stream, position = feed.stream, 0
    if keeper and (resumed := keeper.resume()):
        position = feed.resume(*resumed)
        del resumed  # a wide state is large
    start, saved, given = position, position, 0
    stops, looks = itertools.tee(length for length in lengths if length > start)
    look, most = next(looks, None), _WATCHED_VALUES if keeper or progress else _STEP_VALUES
    if progress:
        progress(position, stream.length)
    patience = math.inf
    if strict and stream.length is None:  # it may be slow, or endless
        patience = 0 if stream.is_piped else PATIENCE_SECONDS
    batches = rebatched(stream.batches(start), start, stops, stream.length, most, patience)
    for batch, lasts in batches:
        feed.add(batch, position, lasts)
        position += len(batch)
        is_doomed = strict and position != stream.length and feed.met_invalid()
        if keeper and (is_doomed or keeper.is_due()):
            keeper.save(feed.sums(saved := position), feed.files())
        if progress:
            progress(position, stream.length)
        if position == look or is_doomed:
            yield Prefix(feed.sums(given := position), position == stream.length)
            look = next(looks, None)
    if position == 0:
        raise EmptySource(f"{stream.name} is empty: expected at least one label")
    feed.check_length(position)
    if keeper and position > saved:
        keeper.save(feed.sums(position), feed.files())
    if position > given:
        yield Prefix(feed.sums(position), True)
