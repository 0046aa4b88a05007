"""Turning batches of any sizes into ones that the engine sums at its full rate."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np

from jaxsparse import alignment
from jaxsparse.kernels.power_sums import power_of_two
from jaxsparse.sources.base import Batch
from jaxsparse.sums import windows
from jaxsparse.sums.update import on_host

_MOST_DOUBLED = 2**25  # bytes in a stage that has a spare, to be filled while it is summed
_WIDEST_STEP = 2**14  # channels; each costs a step as much as thousands of its labels do


def rebatched(
    batches: Iterable[Batch],
    position: int,
    stops: Iterator[int],
    length: int | None,
    most: int,
    patience: float = math.inf,
) -> Iterator[tuple[Batch, bool]]:
    """Yield the rows from `position` on, with a batch ending at each of the rising `stops`.

    Large batches stay where they lie, in pieces of about `most` values. Small ones are gathered in
    a stage. Each is valid only until the next is asked for, unless it comes with True: it then
    lasts until the next has been given. What is staged is searched for NaN and infinity every
    `patience` seconds, and given up at once if it has any.
    """
    stop, stage, spare, filled = next(stops, math.inf), np.empty(0), np.empty(0), 0
    searched, due = position, 0.0 if patience < math.inf else math.inf
    for batch in batches:
        rows, is_due = len(batch), time.monotonic() >= due
        fits = 0 < filled < len(stage) - rows and position + rows < stop
        if fits and not is_due and type(batch) is type(stage) and batch.dtype == stage.dtype:
            # A small batch like the last: every microsecond counts here.
            stage[filled : filled + rows], filled, position = batch, filled + rows, position + rows
            continue
        if not isinstance(batch, np.ndarray) and on_host(batch):
            batch = np.asarray(batch)
        channels = max(math.prod(batch.shape[1:]), 1)
        room = windows.cached_rows(channels)
        only = not filled and position + rows == length
        direct = only or 2 * rows > room or not isinstance(batch, np.ndarray)
        if filled and rows and (direct or not _alike(batch, stage)):
            yield stage[:filled], False
            filled = 0
        if direct:  # on a device, a piece would be a copy
            room = (
                max(power_of_two(most // min(channels, _WIDEST_STEP)), room)
                if on_host(batch)
                else rows
            )
        elif rows and not (len(stage) and _alike(batch, stage)):
            stage, spare = _empty_stage(batch, room), np.empty(0)
        at = 0
        while count := int(min(room - filled, rows - at, stop - position)):
            part = batch if count == rows else batch[at : at + count]
            at, position = at + count, position + count
            if direct:
                yield part, False
            else:
                stage[filled : filled + count], filled = part, filled + count
                if filled == room or position == stop:
                    is_doubled = stage.ndim == 1 and stage.nbytes < _MOST_DOUBLED
                    lasts = is_doubled and filled == room and not is_due
                    yield stage[:filled], lasts
                    if lasts:
                        stage, spare = spare if len(spare) else _empty_stage(stage, room), stage
                    filled = 0
            if position == stop:
                stop = next(stops, math.inf)
        if is_due and filled:
            earlier = position - searched - filled  # of which the last may still be unfinished
            fresh = stage[max(-earlier, 0) : filled], spare[len(spare) * (earlier <= 0) :]
            if stage.dtype.kind == "f" and not all(np.isfinite(np.asarray(a)).all() for a in fresh):
                yield stage[:filled], False
                filled = 0
            searched, due = position, time.monotonic() + patience
    if filled:
        yield stage[:filled], False


def _alike(batch: Batch, stage: np.ndarray) -> bool:
    return type(batch) is type(stage) and batch.dtype == stage.dtype


def _empty_stage(like: np.ndarray, rows: int) -> np.ndarray:
    shape = rows, *like.shape[1:]
    if windows.lies_by_column(like):
        stage = alignment.aligned_empty(shape[::-1], like.dtype).T
    else:
        stage = alignment.aligned_empty(shape, like.dtype)
    return np.ma.array(stage, mask=False) if np.ma.isMaskedArray(like) else stage
