"""The kernel on rows in host memory that are wide, or that belong to classes.

Each core takes a window of the rows, sorts their numbers by group and class, and sums them where
they lie. A program is compiled for each power of two of a window's size.
"""

import functools

import jax
import numpy as np

from jaxsparse import alignment, cores, programs
from jaxsparse.kernels import picked_sums, power_sums
from jaxsparse.kernels.picked_sums import Picks
from jaxsparse.kernels.power_sums import Coefficients, Runs, Screen
from jaxsparse.sums.frames import Frame

_RUNS = 1, 4, 16, 64, 256  # rows
_CACHED_VALUES = 2**19  # in a run, unless that leaves it under 16 rows
_MOST_ROWS = 2**19  # in a window, so that their numbers are sorted in the cache
_MOST_ITEMS = 2**29  # under a window, whose places are int32
_COPIED_VALUES = 2**22  # in a window that cannot be read in place
_FEWEST_VALUES = 2**17  # in a window, as a smaller one would only mean another program
_SHARED_VALUES = 2**21  # fewer are not worth starting threads for
_SPARSEST = _MOST_ITEMS // _FEWEST_VALUES  # items under a window for each of its own
_VECTOR = 32  # items; the rest of a row would be summed one by one, so the kernel reads past it


class Picking:
    """The kernel, set up for one batch that begins at `position` in groups of this length.

    `ids` holds each row's class. A row whose id is `classes` is left out. Empty groups follow
    the batch's own, up to the number `groups`.

    Attributes:
        starts: the positions at which the batch's groups begin.
    """

    def __init__(
        self,
        labels: np.ndarray,
        screen: Screen,
        real: type[np.floating],
        position: int,
        group: int,
        ids: np.ndarray | None = None,
        classes: int = 1,
        groups: int = 0,
    ) -> None:
        length, channels = len(labels), labels[0].size
        self._labels, self._real, self._classes = labels.reshape(length, channels), real, classes
        if screen.where is not None and screen.where[0].size == 1:
            ids = np.where(
                screen.where.ravel(), np.int32(0) if ids is None else ids, np.int32(classes)
            )
            screen = Screen(screen.bounds)
        self._ids = ids
        self._screen = screen.of(lambda w: np.broadcast_to(w, labels.shape).reshape(length, -1))
        self._lead, self._group = position % group, group
        starts = np.arange(-self._lead, max(length, groups * group), group).clip(0)
        self.starts, self._edges = position + starts, np.append(starts, length).clip(max=length)
        vector = min(1 << (channels - 1).bit_length(), _VECTOR)
        self._width = -(-channels // vector) * vector
        self._stride = _row_stride(self._labels)
        most = _MOST_ITEMS // self._stride if self._stride else _COPIED_VALUES // channels
        most = power_sums.power_of_two(min(most, _MOST_ROWS))
        threads = cores.count() if labels.size > _SHARED_VALUES else 1
        count = threads * -(-length // (threads * most))
        rows = max(-(-length // count), _FEWEST_VALUES // channels)
        self._windows = [(start, min(start + rows, length)) for start in range(0, length, rows)]
        self._span = 1 << (rows - 1).bit_length()
        self._cells = classes * (-(-self._span // group) + 1 if len(self.starts) > 1 else 1)
        # On average half a run is wasted in each cell whose rows are not all taken.
        full = min(self._span, group)
        if ids is not None:
            full = full * int(np.count_nonzero(ids < classes)) // (3 * classes * length)
        longest = min(max(full, 1), max(_CACHED_VALUES // channels, 16))
        self._run = max(run for run in _RUNS if run <= longest)

    def runs(self, frame: Frame, order: int) -> Runs:
        """Return the totals of each group, with the shape of the frame."""
        ready = Coefficients.of(frame.for_kernel(self._real))
        ready = Coefficients(*(part.reshape(self._classes, -1) for part in ready))
        summed, totals = functools.partial(self._window, ready, order), {}
        size = len(self.starts) * self._classes
        programs.note_start()
        for first, runs in cores.on_each(summed, self._windows):
            for name, kind, part in zip(Runs._fields, power_sums.KINDS, runs, strict=True):
                if part is None:
                    continue
                rows = part if name == "sums" else [part]
                if name not in totals:
                    empty = power_sums.identity(kind, rows[0].dtype)
                    totals[name] = np.full((len(rows), size, rows[0].shape[1]), empty)
                for total, row in zip(totals[name], rows, strict=True):
                    own = total[first : first + len(row)]
                    power_sums.NUMPY_UFUNCS[kind](own, row[: len(own)], out=own)
        shaped = {
            name: total.reshape(*[order] * (name == "sums"), -1, *frame.scale.shape)
            for name, total in totals.items()
        }
        return Runs(*map(shaped.get, Runs._fields))

    def _window(self, frame: Coefficients, order: int, window: tuple[int, int]) -> tuple[int, Runs]:
        """Return the number of a window's first cell, and the totals of its cells."""
        (start, stop), classes, cells = window, self._classes, self._cells
        first, channels = (self._lead + start) // self._group, self._labels.shape[1]
        begins = np.take(self._edges, first + np.arange(cells // classes + 1), mode="clip")
        dtype = np.min_scalar_type(cells)
        owners = np.repeat(
            np.arange(0, cells, classes, dtype=dtype), np.diff(begins.clip(start, stop))
        )
        if self._ids is not None:
            ids = self._ids[start:stop]
            owners += ids.astype(dtype)
            owners[ids == classes] = cells
        found = picked_sums.picks_of(owners, cells, self._run)
        room = picked_sums.most_runs(self._span, cells, self._run)
        room += picked_sums.runs_per_step(self._run, self._width)
        picks = Picks(np.full((room, self._run), -1, np.int32), np.zeros(room, np.int32))
        picks.rows[: len(found.rows)], picks.cells[: len(found.cells)] = found
        memory, offset, stride, skew = self._memory(start, stop)
        lanes = np.s_[skew : skew + channels]

        def widened(values: np.ndarray, rows: int) -> np.ndarray:
            wide = np.zeros((rows, self._width), values.dtype)
            wide[: len(values), lanes] = values
            return wide

        screen = self._screen.of(lambda where: widened(where[start:stop], self._span).ravel())
        frame = Coefficients(*(widened(part, classes) for part in frame))

        def launch(unchecked: bool) -> Runs:
            cpu = jax.local_devices(backend="cpu")[0]
            with programs.own_settings(x64=True), jax.default_device(cpu):
                runs = programs.run(
                    picked_sums.cell_sums,
                    *(
                        memory,
                        np.array([offset - skew, stride, len(found.cells)], np.int32),
                        picks,
                        frame,
                        screen,
                    ),
                    fast_math="careless" if unchecked else "careful",
                    one_thread=True,
                    cells=cells,
                    order=order,
                    unchecked=unchecked,
                )
                return jax.tree.map(lambda field: np.asarray(field)[:, lanes], runs)

        # Most labels are finite. Their sums show if any was not, and only then are they checked.
        unchecked = screen.where is None and screen.bounds is None
        runs = launch(unchecked)
        if unchecked and memory.dtype.kind not in "iub" and not np.isfinite(runs.sums[0]).all():
            runs = launch(False)
        if runs.kept is None:
            kept = np.bincount(found.cells, (found.rows >= 0).sum(axis=1), cells).astype(np.int32)
            runs = runs._replace(kept=np.broadcast_to(kept[:, None], runs.least.shape))
        places = np.repeat(start - begins[:-1], classes).astype(np.int32)
        return first * classes, power_sums.moved(runs, places[:, None])

    def _memory(self, start: int, stop: int) -> tuple[np.ndarray, int, int, int]:
        """Return flat memory of a fixed size, the place of row `start` in it, and the rows' step.

        The last number says how far before each row the kernel must begin, to stay in the memory.
        """
        labels, stride, width = self._labels, self._stride, self._width
        if stride:
            extent = (len(labels) - 1) * stride + labels.shape[1]
            whole, offset = alignment.aligned_cover(alignment.underlying(labels, extent))
            line = alignment.ALIGNMENT
            size = -(-(self._span * stride + _VECTOR) // line) * line + 2 * line
            if size <= len(whole):
                offset += start * stride
                begin = min(offset // line * line, len(whole) - size)
                fits = offset + (stop - start - 1) * stride + width <= len(whole)
                skew = 0 if fits else width - labels.shape[1]
                return whole[begin : begin + size], offset - begin, stride, skew
        dtype = alignment.readable_dtype(labels.dtype)
        copy = alignment.aligned_empty((self._span, width), dtype)
        copy[: stop - start, : labels.shape[1]] = labels[start:stop]
        return copy.ravel(), 0, width, 0


def _row_stride(labels: np.ndarray) -> int:
    """Return the step to the next row, in items, or 0 if the kernel cannot read in place."""
    size, (down, across) = labels.itemsize, labels.strides
    readable = alignment.has_readable_items(labels)
    together = across == size or labels.shape[1] == 1
    near = labels[0].nbytes <= down <= min(_SPARSEST * labels[0].nbytes, _MOST_ITEMS)
    return down // size if readable and together and near else 0
