"""`accumulate`: one pass over a source."""

from collections.abc import Iterable, Iterator
from typing import Any

from jaxsparse.sources import ReadOptions, open_source
from jaxsparse.stream.accumulator import Accumulator
from jaxsparse.stream.screening import Bounds, NanPolicy, apply_nan_policy, check_nan_policy
from jaxsparse.stream.state import PowerSums, pack


def accumulate(
    source: Any,
    order: int = 16,
    *,
    nan_policy: NanPolicy = "raise",
    bounds: Bounds | None = None,
    **read_options: Any,
) -> PowerSums:
    """Return the power sums of a stream of labels, in one pass and bounded memory.

    Args:
        source: an array, an iterable of batches, or a path or paths. Axis 0 counts the labels,
            and any further axes are independent channels.
        order: the highest power, from 2 to 32.
        nan_policy: "raise" refuses NaN and infinity; "omit" leaves them out and counts them.
        bounds: (low, high). Labels outside them are dropped and counted.
        **read_options: how to read files: the fields of `jaxsparse.sources.ReadOptions`.

    >>> accumulate([1, 2, 3, 4, 10]).count
    5
    """
    *_, sums = prefixes(source, (), order, nan_policy=nan_policy, bounds=bounds, **read_options)
    return sums


def prefixes(
    source: Any,
    lengths: Iterable[int],
    order: int = 16,
    *,
    nan_policy: NanPolicy = "raise",
    bounds: Bounds | None = None,
    **read_options: Any,
) -> Iterator[PowerSums]:
    """Yield the sums of the first n labels for each n of rising `lengths`, and then of them all.

    Nothing more is read until the next is asked for, and no prefix is given twice.
    """
    check_nan_policy(nan_policy)
    stream = open_source(source, ReadOptions(**read_options))
    stops = iter(lengths)
    stop, given = next(stops, None), 0
    expected = stream.length if stop is None else None
    accumulator = Accumulator(order, bounds=bounds, expected=expected)

    def so_far() -> PowerSums:
        return pack(apply_nan_policy(accumulator.unpacked(), nan_policy))

    position = 0
    for batch in stream.batches():
        while stop is not None and position + len(batch) >= stop:
            accumulator.add(batch[: stop - position], last=True)
            batch, position, given = batch[stop - position :], stop, stop
            yield so_far()
            stop = next(stops, None)
        position += len(batch)
        accumulator.add(batch, last=position == stream.length)
    if position == 0:
        raise ValueError(f"{stream.name} is empty: expected at least one label")
    if position > given:
        yield so_far()
