"""`accumulate`: one pass over a source, which feeds its batches to the engine.

See docs/large-streams.md.
"""

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from jax.typing import ArrayLike

from jaxsparse.sources import Source
from jaxsparse.sources.base import Batch
from jaxsparse.sources.memory import content_digest
from jaxsparse.store.checkpoint import Checkpoint
from jaxsparse.store.output import PathLike
from jaxsparse.stream.batching import rebatched
from jaxsparse.stream.labels import Labels
from jaxsparse.sums import host, screening, state
from jaxsparse.sums.provenance import Bounds, Precision, Provenance
from jaxsparse.sums.screening import NanPolicy, apply_nan_policy
from jaxsparse.sums.state import GROUPS, INVALID, PowerSums, Unpacked
from jaxsparse.sums.update import as_rows, on_device, summed_in

DEFAULT_ORDER = 16
_STEP_VALUES = 2**28  # summed together, and summed again together if need be
_WATCHED_VALUES = 2**26  # where a checkpoint or a report has to come along the way
_PATIENCE_SECONDS = 0.25  # between two searches for NaN, where a search has a cost

Progress = Callable[[int, int | None], object]


class Prefix(NamedTuple):
    """The sums of a stream's first labels."""

    sums: PowerSums
    is_last: bool  # known to be all of them


class EmptySource(ValueError):
    """There are no labels, which is an error unless other hosts have some."""


def accumulate(
    source: Any,
    order: int | None = None,
    groups: int = GROUPS,
    precision: Precision = None,
    *,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    bounds: Bounds | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 30.0,
    progress: Progress | None = None,
    all_hosts: bool = False,
    **read_options: Any,
) -> PowerSums:
    """Return the power sums of a stream of labels, in one pass and bounded memory.

    Args:
        source: an array, a table, an iterable of batches, or a path or paths. Axis 0 counts the
            labels, and any further axes are independent channels. `PowerSums`, or files saved
            from them, are merged in order.
        order: the highest power, from 2 to 32. By default 16, or that of the sums given.
        groups: 1 gives the lean state, which serves for moments but not for a verdict.
        precision: "float64" sums labels of any dtype in it. By default only 64-bit ones are.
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
    source: Any,
    lengths: Iterable[int],
    order: int | None = None,
    groups: int = GROUPS,
    precision: Precision = None,
    *,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    bounds: Bounds | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 30.0,
    progress: Progress | None = None,
    all_hosts: bool = False,
    **read_options: Any,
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
    if isinstance(source, Labels) and read_options:
        raise TypeError(f"give {', '.join(read_options)} to Labels, which opens the source")
    labels = source if isinstance(source, Labels) else Labels(source, **read_options)
    if labels.is_summed:
        for name, given in {"bounds": bounds, "where": where}.items():
            if given is not None:
                raise ValueError(
                    f"{name} cannot be applied to sums, which no longer hold the labels: "
                    f"give {name} when the labels are accumulated"
                )
        yield Prefix(apply_nan_policy(labels.merged(order, groups, precision), nan_policy), True)
        return
    mask = None if where is None else np.atleast_1d(where)
    feed = _Feed(labels.stream, order or DEFAULT_ORDER, groups, precision, bounds, mask)
    keeper = None
    if checkpoint is not None:
        keeper = Checkpoint(checkpoint, checkpoint_seconds, labels.stream, feed.settings())
    for sums, is_last in _read(feed, lengths, keeper, progress, nan_policy == "raise"):
        try:
            sums = apply_nan_policy(sums, nan_policy)
        except ValueError as error:
            rows = sums.reading.rows if sums.reading else 0
            raise error if is_last else ValueError(f"in the first {rows:,} rows, {error}") from None
        yield Prefix(sums, is_last)


@dataclasses.dataclass
class _Feed:
    """Hands each batch to the engine, and keeps the state where the last one was summed."""

    stream: Source
    order: int
    groups: int
    precision: Precision
    bounds: Bounds | None
    where: np.ndarray | None
    total: Unpacked | PowerSums | None = None
    precise: bool = True  # whether every label was summed in float64
    next_search: float = 0.0

    def settings(self) -> dict[str, object]:
        """Return all that the sums depend on, besides the labels."""
        return {
            "order": self.order,
            "groups": self.groups,
            "precision": self.precision,
            "bounds": str(None if self.bounds is None else screening.known_bounds(self.bounds)),
            "where": None if self.where is None else content_digest([self.where]),
        }

    def add(self, batch: Batch, position: int) -> None:
        where, total = self.where, self.total
        if where is not None:
            if position + len(batch) > len(where):
                self.check_length(position + len(batch))
            where = where[position : position + len(batch)]
        shape = batch.shape[1:] if total is None else total.shape
        labels, where = as_rows(batch, where, 0, shape)
        screen = screening.screen_of(self.bounds, labels.dtype, where)
        real = summed_in(labels.dtype, self.precision)
        self.precise &= real is np.float64
        if isinstance(labels, np.ndarray):
            total = total or state.blank(self.order, shape, self.groups)
            total = total if isinstance(total, Unpacked) else state.unpack(total)
            self.total = host.added(total, labels, screen, real)
        else:
            state.checked_shape(self.order, shape, self.groups)
            sums = self._packed() if total else state.init(self.order, (), self.groups)
            self.total = on_device(sums, labels, screen, real)

    def met_invalid(self) -> bool:
        """Say whether a NaN or an infinity has been seen. A device is asked only now and then."""
        if isinstance(self.total, Unpacked):
            return bool(self.total.tallies[INVALID].any())
        if self.total is None or time.monotonic() < self.next_search:
            return False
        self.next_search = time.monotonic() + _PATIENCE_SECONDS
        return bool(np.any(self.total.tally(INVALID)))

    def check_length(self, rows: int) -> None:
        if self.where is not None and len(self.where) != rows:
            raise ValueError(
                f"where must have an entry for each row of {self.stream.name}: "
                f"it has {len(self.where):,}, and {rows:,} rows were read"
            )

    def sums(self, rows: int) -> PowerSums:
        reading = dataclasses.replace(self.stream.reading, rows=rows)
        known = dataclasses.replace(
            Provenance.of(reading, self.stream.channel_names),
            bounds=screening.known_bounds(self.bounds),
            precision="float64" if self.precise else None,
        )
        return state.described(self._packed(), known)

    def _packed(self) -> PowerSums:
        assert self.total is not None
        if isinstance(self.total, Unpacked):
            return state.pack(host.finished(self.total))
        return self.total


def _read(
    feed: _Feed,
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
        feed.total, feed.precise = state.unpack(resumed), bool(resumed.provenance.precision)
        position = int(feed.total.seen)
    start, saved, given = position, position, 0
    stops, looks = itertools.tee(length for length in lengths if length > start)
    look, most = next(looks, None), _WATCHED_VALUES if keeper or progress else _STEP_VALUES
    if progress:
        progress(position, stream.length)
    patience = math.inf
    if strict and stream.length is None:  # it may be slow, or endless
        patience = 0 if stream.is_piped else _PATIENCE_SECONDS
    for batch in rebatched(stream.batches(start), start, stops, stream.length, most, patience):
        feed.add(batch, position)
        position += len(batch)
        is_doomed = strict and position != stream.length and feed.met_invalid()
        if keeper and (is_doomed or keeper.is_due()):
            keeper.save(feed.sums(saved := position))
        if progress:
            progress(position, stream.length)
        if position == look or is_doomed:
            yield Prefix(feed.sums(given := position), position == stream.length)
            look = next(looks, None)
    if position == 0:
        raise EmptySource(f"{stream.name} is empty: expected at least one label")
    feed.check_length(position)
    if keeper and position > saved:
        keeper.save(feed.sums(position))
    if position > given:
        yield Prefix(feed.sums(position), True)
