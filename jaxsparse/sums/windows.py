"""The kernel on narrow rows or columns in host memory, a window of consecutive labels at a time.

The windows have a few fixed shapes, so that little is compiled, and are read in place if they can.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsparse import alignment, cores, programs
from jaxsparse.kernels import tilings
from jaxsparse.kernels.power_sums import (
    Coefficients,
    Runs,
    Screen,
    aligned_sums,
    moved,
    power_of_two,
    window_sums,
)
from jaxsparse.sums.frames import Frame

NUMPY_VALUES = 2**15  # so few labels are not worth compiling for
WINDOW_VALUES = 2**24
CACHED_VALUES = 2**22
_LONGEST_WINDOW = 2**26  # of one channel, read in place
_LAUNCH_VALUES = 2**20  # a launch costs about as much as summing so many
_WIDE_RUN = 1024  # rows; the totals of a shorter run are nearly as large as its labels
_WIDEST_RUN = 32  # rows, where even those fill more than a window
_COPIED_VALUES = 2**18  # so few are copied, as each alignment in memory would be another program
_OWN_THREAD_VALUES = 2**25  # for each core, from which it does better with windows of its own
_IN_FLIGHT = 4  # windows on each device, if they are copies
_MOST_COPIES = 8  # of windows, at one time
_SHORTEST_COLUMN = 512  # of a run that is worth summing by itself
_WIDEST_STRIDE = 4  # past this the loop may stay scalar, and would then round worse


class Window(NamedTuple):
    """The kernel reads `span` rows that end at `stop`. Only the runs from `start` on are new."""

    start: int
    stop: int
    span: int


def windows(
    start: int, stop: int, run: int, channels: int, workers: int, along: bool, most: int
) -> Iterator[Window]:
    """Cover these whole runs with windows of one span. The last may overlap the one before.

    `along` says that the kernel loops along each channel's labels. A window has about `most` values
    at most.
    """
    spans = [max(power_of_two(most // channels), run)]
    while spans[-1] > run:
        spans.append(max(spans[-1] // (2 if along else 4), run))
    if along:  # partial sums that lie a power of two apart evict one another from the cache
        spans = [span + run * (span > 8 * run) for span in spans]

    def cost(span: int) -> int:
        return -(-(stop - start) // (span * workers)) * (span * channels + _LAUNCH_VALUES)

    span = min((span for span in spans if span <= stop - start), key=cost, default=run)
    return (Window(at, min(at + span, stop), span) for at in range(start, stop, span))


def cached_rows(channels: int) -> int:
    """Return how many rows make one window that stays in the cache."""
    rows = power_of_two(max(CACHED_VALUES // channels, min(_WIDE_RUN, WINDOW_VALUES // channels)))
    return rows + NUMPY_VALUES * (channels == 1)


def lies_by_column(labels: np.ndarray) -> bool:
    """Say whether each channel's labels lie together, within the reach of an int32."""
    if labels.ndim != 2 or labels.strides[0] != labels.itemsize:
        return False
    return labels.itemsize < labels.strides[1] < 2**31 * labels.itemsize // labels.shape[1]


class Windows:
    """The kernel, set up for one batch that begins at `position` in groups of this length.

    Attributes:
        starts: the positions of its runs, of which none lies in two groups.
    """

    def __init__(
        self, labels: np.ndarray, screen: Screen, real: type[np.floating], position: int, group: int
    ) -> None:
        self._labels, self._screen, self._real = labels, screen, real
        # A TPU has no float64.
        off_tpu = (
            real is np.float64 and labels.size > NUMPY_VALUES and jax.default_backend() == "tpu"
        )
        self._backend = "cpu" if off_tpu else None
        self._by_column = (
            screen.where is None and lies_by_column(labels) and group >= _SHORTEST_COLUMN
        )
        channels, run = labels[0].size, 2 * len(labels)
        if labels.size > NUMPY_VALUES:
            run = NUMPY_VALUES if self._by_column else max(NUMPY_VALUES // channels, _WIDE_RUN)
            run = min(run, max(WINDOW_VALUES // channels, _WIDEST_RUN), len(labels))
        self._run = run = power_of_two(min(run, group))
        self._lead = position % run
        self.starts = position + np.arange(-self._lead, len(labels), run)
        # Most labels are finite. Their sums show if any was not, and only then are they checked.
        self._trusted = screen.where is None and screen.bounds is None

    def runs(self, frame: Frame, order: int) -> Runs:
        return self.started(frame, order)()

    def started(self, frame: Frame, order: int, aside: bool = False) -> Callable[[], Runs]:
        """Start the kernel, and return a call that waits for it. `aside`, it takes one core."""
        length, run, is_whole = len(self._labels), self._run, self._labels.dtype.kind in "iub"

        def cut(start: int, stop: int) -> tuple[np.ndarray, Screen]:
            return self._labels[start:stop], self._screen.of(lambda where: where[start:stop])

        def by_numpy(part: np.ndarray, own: Screen, lead: int, run: int) -> Runs:
            if part[0].size < run:  # NumPy is quick only along a long, contiguous axis
                part = np.asfortranarray(part)
            exact = frame.for_kernel(np.float64)
            return aligned_sums(part, lead, exact, own, order, run, tilings.SEPARATE)

        if self._labels.size <= NUMPY_VALUES:
            return lambda: _joined([by_numpy(*cut(0, length), self._lead, run)])
        programs.note_start()
        devices = jax.local_devices(backend=self._backend)
        on_cpu = devices[0].platform == "cpu"
        apart = on_cpu and self._labels.size >= cores.count() * _OWN_THREAD_VALUES
        turns, ready = itertools.cycle(devices), Coefficients.of(frame.for_kernel(self._real))

        def launch(part: np.ndarray, own: Screen) -> Runs:
            plain = own.where is None
            settings = order, run, self._by_column and plain, self._trusted and plain
            return _launch(part, ready, own, next(turns), *settings, apart or aside)

        def fetched(window: Window, runs: Runs) -> Runs:
            start, stop, span = window
            skipped = (span - stop + start) // run
            runs = _fetched(runs, skipped)
            if runs.invalid is None and not (is_whole or np.isfinite(runs.sums[0]).all()):
                self._trusted = False
                runs = _fetched(launch(*cut(stop - span, stop)), skipped)
            if runs.kept is None:
                runs = runs._replace(kept=np.full(runs.least.shape, run, np.int32))
            return runs

        def fragment(start: int, stop: int, lead: int) -> Runs:
            part, own = cut(start, stop)
            if part.size <= NUMPY_VALUES:
                return moved(by_numpy(part, own, 0, len(part)), lead)
            margins = [(lead, run - lead - len(part))] + [(0, 0)] * (part.ndim - 1)
            where = np.ones((len(part), *[1] * (part.ndim - 1)), bool)
            where = np.pad(where if own.where is None else own.where, margins)
            return _fetched(launch(np.pad(part, margins), Screen(own.bounds, where)), 0)

        first = min(-self._lead % run, length)
        last = length - (length - first) % run
        parts = [fragment(0, first, self._lead)] if first else []
        copied = not on_cpu or not _strides(self._labels, self._by_column)
        along = self._labels[0].size == 1 or self._by_column
        channels = 1 if along and not copied else self._labels[0].size  # summed one after another
        workers = cores.count() if apart else len(devices)
        most = _LONGEST_WINDOW if apart and along and not copied else WINDOW_VALUES
        planned = [*windows(first, last, run, channels, workers, along, most)]

        def begun(window: Window) -> tuple[Window, Runs]:
            return window, launch(*cut(window.stop - window.span, window.stop))

        running: collections.deque[tuple[Window, Runs]] = collections.deque()
        if apart:
            threads = _MOST_COPIES if copied else None
            parts += cores.on_each(lambda window: fetched(*begun(window)), planned, threads)
        for window in () if apart else planned:
            running.append(begun(window))
            if len(running) > (_IN_FLIGHT * len(devices) if copied else math.inf):
                parts.append(fetched(*running.popleft()))
        end = [fragment(last, length, 0)] if last < length else []
        return lambda: _joined([*parts, *itertools.starmap(fetched, running), *end])


def _joined(parts: list[Runs]) -> Runs:
    fields = []
    for name, *values in zip(Runs._fields, *parts, strict=True):
        if any(value is not None for value in values):  # an unchecked window met no NaN
            values = [0 * p.kept if v is None else v for v, p in zip(values, parts, strict=True)]
        fields.append(None if values[0] is None else np.concatenate(values, int(name == "sums")))
    return Runs(*fields)


def _launch(
    labels: np.ndarray,
    frame: Coefficients,
    screen: Screen,
    device: Any,
    order: int,
    run: int,
    by_column: bool,
    unchecked: bool,
    one_thread: bool,
) -> Runs:
    """Start the kernel on whole runs of labels."""
    channels, on_cpu = labels[0].size, device.platform == "cpu"
    strides = _strides(labels, by_column) if on_cpu or labels.flags.c_contiguous else None
    if strides is None or (labels.size <= _COPIED_VALUES and not by_column):
        dtype = alignment.readable_dtype(labels.dtype)
        copy, strides = alignment.aligned_empty(labels.shape, dtype), (channels, 1)
        copy[:], labels = labels, copy
    extent = (len(labels) - 1) * strides[0] + (channels - 1) * strides[1] + 1
    memory, offset = alignment.aligned_cover(alignment.underlying(labels, extent))
    across = 1 if strides[1] > 1 else channels
    tiling = tilings.choose(device.platform, len(labels), across, run, fast_math=True)
    with programs.own_settings(x64=frame.gain.dtype == np.float64), jax.default_device(device):
        return programs.run(
            window_sums,
            *(memory, np.int32(offset), frame, screen),
            fast_math="careless" if unchecked else "careful",
            one_thread=one_thread,
            shape=labels.shape,
            strides=strides,
            order=order,
            run=run,
            tiling=tiling._replace(unchecked=unchecked and on_cpu),
        )


def _strides(labels: np.ndarray, by_column: bool) -> tuple[int, int] | None:
    """Return the steps, in items, to the next row and channel, if the kernel can read in place."""
    size = labels.itemsize
    if not alignment.has_readable_items(labels):
        return None
    if by_column:
        return 1, labels.strides[1] // size
    if labels.ndim == 1 and 0 < labels.strides[0] <= _WIDEST_STRIDE * size:
        return labels.strides[0] // size, 1
    return (labels[0].size, 1) if labels.flags.c_contiguous else None


def _fetched(runs: Runs, skipped: int) -> Runs:
    sums, *rest = jax.device_get(runs)
    return Runs(sums[:, skipped:], *(None if field is None else field[skipped:] for field in rest))
