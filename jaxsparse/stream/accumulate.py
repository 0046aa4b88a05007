"""`accumulate`: one pass over a source. See docs/large-streams.md."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from jaxsparse import checks
from jaxsparse.sources import Source
from jaxsparse.store.archive import PathLike
from jaxsparse.store.checkpoint import GRID, Checkpoint
from jaxsparse.stream.accumulator import Accumulator
from jaxsparse.stream.hosts import Meeting
from jaxsparse.stream.labels import Labels
from jaxsparse.stream.screening import (
    Bounds,
    NanPolicy,
    apply_nan_policy,
    check_nan_policy,
    screen_of,
)
from jaxsparse.stream.state import MAX_ORDER, PowerSums, pack, unpack

DEFAULT_ORDER = 16
_PIECE_VALUES = 2**26  # a larger batch is cut up, if anything has to happen along the way

Progress = Callable[[int, int | None], object]


class EmptySource(ValueError):
    """There are no labels, which is an error unless other hosts have some."""


def accumulate(
    source: Any,
    order: int | None = None,
    *,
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
    settings: dict[str, Any] = {
        "nan_policy": nan_policy,
        "bounds": bounds,
        "checkpoint_seconds": checkpoint_seconds,
    }
    if not all_hosts:
        settings.update(checkpoint=checkpoint, progress=progress, **read_options)
        (sums,) = prefixes(source, (), order, **settings)
        return sums
    with Meeting() as meeting:

        def look_around(rows: int, total: int | None) -> None:
            meeting.check()
            if progress is not None:
                progress(rows, total)

        labels, own = _as_labels(source, read_options), None
        own_checkpoint = checkpoint and f"{checkpoint}.host{meeting.host}"
        with contextlib.suppress(EmptySource):
            sums = accumulate(
                labels, order, checkpoint=own_checkpoint, progress=look_around, **settings
            )
            own = labels.record(sums)
        sums, labels.names, labels.origins = meeting.join(own)
    return sums


def prefixes(
    source: Any,
    lengths: Iterable[int],
    order: int | None = None,
    *,
    nan_policy: NanPolicy = "raise",
    bounds: Bounds | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 30.0,
    progress: Progress | None = None,
    all_hosts: bool = False,
    **read_options: Any,
) -> Iterator[PowerSums]:
    """Yield the sums of the first n labels for each n of rising `lengths`, and then of them all.

    Nothing more is read until the next is asked for, and no prefix is given twice. A resumed pass
    leaves out the prefixes that its checkpoint has passed. Sums have only the last prefix.
    """
    if all_hosts:
        raise ValueError("several hosts cannot stop early, as their labels are not one stream")
    check_nan_policy(nan_policy)
    screen_of(bounds)
    if order is not None:
        order = checks.whole_number("order", order, 2, MAX_ORDER)
    labels = _as_labels(source, read_options)
    if labels.is_summed:
        if bounds is not None:
            raise ValueError(
                f"bounds {bounds!r} cannot be applied to sums, which no longer hold the labels: "
                "give them when the labels are accumulated"
            )
        sums, labels.names, labels.origins = labels.merged(order)
        yield pack(apply_nan_policy(unpack(sums), nan_policy))
        return
    order, stream, keeper = order or DEFAULT_ORDER, labels.stream, None
    if checkpoint is not None:
        keeper = Checkpoint(checkpoint, checkpoint_seconds, stream, order, bounds)
    for state in _read(stream, iter(lengths), order, bounds, keeper, progress):
        labels.names = stream.channel_names
        yield pack(apply_nan_policy(state, nan_policy))


def _as_labels(source: Any, read_options: dict[str, Any]) -> Labels:
    if isinstance(source, Labels) and read_options:
        raise TypeError(f"give {', '.join(read_options)} to Labels, which opens the source")
    return source if isinstance(source, Labels) else Labels(source, **read_options)


def _read(
    stream: Source,
    lengths: Iterator[int],
    order: int,
    bounds: Bounds | None,
    keeper: Checkpoint | None,
    progress: Progress | None,
) -> Iterator[PowerSums]:
    """Yield `prefixes` unpacked, before any policy for NaN: a resumed run may choose another."""
    resumed = keeper.resume() if keeper else None
    position = start = 0 if resumed is None else int(unpack(resumed).seen)
    looks = (length for length in lengths if length > start)
    look, given = next(looks, math.inf), 0
    expected = stream.length - start if stream.length and look == math.inf else None
    accumulator = Accumulator(order, resumed, bounds=bounds, expected=expected)
    batches = stream.batches(start)
    if progress:
        progress(position, stream.length)
    for batch in _pieces(batches) if keeper or progress else batches:
        end = position + len(batch)
        mark = keeper.next_place(position, end) if keeper else math.inf
        while (stop := min(look, mark)) <= end:
            accumulator.add(batch[: int(stop) - position], last=True)
            batch, position = batch[int(stop) - position :], int(stop)
            if stop == look:
                yield accumulator.unpacked()
                look, given = next(looks, math.inf), position
            if keeper and stop == mark:
                keeper.save(accumulator.result())
                mark = math.inf
        position = end
        accumulator.add(batch, last=position == stream.length)
        if progress:
            progress(position, stream.length)
    if position == 0:
        raise EmptySource(f"{stream.name} is empty: expected at least one label")
    if keeper and position > start:
        keeper.save(accumulator.result())
    if position > given:
        yield accumulator.unpacked()


def _pieces(batches: Iterable[Any]) -> Iterator[Any]:
    for batch in batches:
        if isinstance(batch, np.ndarray) and batch.size > _PIECE_VALUES:
            step = max(_PIECE_VALUES // batch[0].size // GRID, 1) * GRID
            yield from (batch[at : at + step] for at in range(0, len(batch), step))
        else:
            yield batch
