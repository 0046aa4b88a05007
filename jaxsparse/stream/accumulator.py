"""The host loop: batches in, `PowerSums` out, in one pass and bounded memory."""

import math
from typing import Any

import numpy as np

from jaxsparse.kernels.power_sums import Runs
from jaxsparse.stream import algebra, devices, windows
from jaxsparse.stream.launch import collect, launch
from jaxsparse.stream.screening import Bounds, screen_of
from jaxsparse.stream.state import KEPT, PowerSums, blank, check_labels, pack, unpack
from jaxsparse.stream.wide import LOWEST

_STRETCH_WINDOWS = 16  # windows summed between two visits to the state
_PILOT_VALUES = 2**12
_MOST_ATTEMPTS = 6
_SMALLEST_SPREAD = 1e-30


class Accumulator:
    """Adds batches to power sums at the kernel's full rate.

    The kernel runs unscreened, in the frame that suited the labels so far. A stretch of labels is
    summed again only if its sums show that this was wrong.

    Args:
        order: the highest power.
        sums: a state to continue from.
        bounds: labels outside (low, high) are dropped and counted.
        expected: how many labels will be added, if known. Longer runs are then summed sooner.
    """

    def __init__(
        self,
        order: int = 16,
        sums: PowerSums | None = None,
        *,
        bounds: Bounds | None = None,
        expected: int | None = None,
    ) -> None:
        self._state = blank(order, ()) if sums is None else unpack(sums)
        if self._state.level.ndim:
            raise ValueError(
                f"these sums of shape {self._state.shape} came out of vmap: update them in vmap"
            )
        self._shape_known = sums is not None
        self._screen = screen_of(bounds)
        self._screening = False  # whether the last stretch had labels to leave out
        self._expected = int(self._state.seen) + (expected or 0)
        self._stage = np.empty(0)  # gathers small batches into whole windows
        self._stage_mask: np.ndarray | None = None
        self._staged = 0

    @property
    def seen(self) -> int:
        """The number of labels added, with those left out."""
        return int(self._state.seen) + self._staged

    def add(self, batch: Any, where: Any = None, *, last: bool = False) -> None:
        """Add a batch, which the caller may then overwrite.

        `where` is a mask of the batch's shape. `last` says that `result` comes next, which saves
        copying the end of the batch.
        """
        stage, end = self._stage, self._staged + len(batch)
        if (
            type(batch) is np.ndarray
            and 0 < self._staged <= end < len(stage)
            and batch.dtype == stage.dtype
            and batch.shape[1:] == stage.shape[1:]
            and where is None
            and self._stage_mask is None
        ):  # a small batch like the last: every microsecond counts here
            stage[self._staged : end] = batch
            self._staged = end
            return
        if len(batch) == 0:
            return
        if not self._shape_known:
            self._state, self._shape_known = blank(self._state.order, batch.shape[1:]), True
        check_labels(batch, self._state.shape)
        if devices.on_host(batch):
            self._add_host(*_plain(batch, where), last)
        else:
            self._flush()
            self._absorb(batch, where)

    def result(self) -> PowerSums:
        """Return the sums of all labels so far. More can be added afterwards."""
        return pack(self.unpacked())

    def unpacked(self) -> PowerSums:
        """Return `result` in the host's working form."""
        self._flush()
        spread = self._state.peaks.max(axis=-2).sum(axis=-1)
        if np.any((spread > 0) & (spread < _SMALLEST_SPREAD)):
            raise ValueError(
                f"the labels span only {spread[spread > 0].min():.3g}, and the limit is "
                f"{_SMALLEST_SPREAD:g}: express them in a smaller unit"
            )
        return self._state

    def _add_host(self, labels: np.ndarray, where: np.ndarray | None, last: bool) -> None:
        span = windows.full_span(math.prod(self._state.shape), devices.local_rows().num_devices)
        if self._staged and labels.dtype != self._stage.dtype:
            self._flush()

        def cut(start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
            return labels[start:stop], None if where is None else where[start:stop]

        start = min(span - self._staged, len(labels)) if self._staged else 0
        self._hold(*cut(0, start), span)
        stop = len(labels) if last else len(labels) - (len(labels) - start) % span
        self._expected = max(self._expected, self.seen + len(labels) - start)
        stretch = span * (_STRETCH_WINDOWS if labels.flags.c_contiguous else 2)
        for at in range(start, stop, stretch):
            self._absorb(*cut(at, min(at + stretch, stop)))
        self._hold(*cut(stop, len(labels)), span)

    def _hold(self, labels: np.ndarray, where: np.ndarray | None, span: int) -> None:
        if len(labels) == 0:
            return
        if (len(self._stage), self._stage.dtype) != (span, labels.dtype):
            self._stage = devices.aligned_empty((span, *labels.shape[1:]), labels.dtype)
        place = np.s_[self._staged : self._staged + len(labels)]
        self._stage[place] = labels
        if where is not None:
            if self._stage_mask is None:
                self._stage_mask = np.ones(self._stage.shape, bool)
            self._stage_mask[place] = where
        self._staged += len(labels)
        if self._staged == span:
            self._flush()

    def _flush(self) -> None:
        staged, mask = self._staged, self._stage_mask
        self._staged, self._stage_mask = 0, None
        if staged:
            self._absorb(self._stage[:staged], None if mask is None else mask[:staged])

    def _absorb(self, labels: Any, where: Any) -> None:
        state = self._state
        self._expected = max(self._expected, int(state.seen) + len(labels))
        if state.seen == 0 and isinstance(labels, np.ndarray):
            state = self._pilot(labels, where)
        for _ in range(_MOST_ATTEMPTS):
            added, starts = self._sum(labels, where, state, state.order, self._expected)
            centre, scale = algebra.pooled_frame(state, added)
            error = _frame_error(state, added, centre, scale)
            if error <= 1:
                break
            state = algebra.reframe(state, centre, scale)
        else:
            raise ArithmeticError("found no centre and scale that suit these labels")
        state = algebra.append(state, added, starts)
        self._state = algebra.reframe(state, centre, scale) if error > 1 / 2 else state

    def _pilot(self, labels: np.ndarray, where: np.ndarray | None) -> PowerSums:
        """Return the empty state in the frame of the first labels, with the step of their grid."""
        head = np.s_[: max(_PILOT_VALUES // math.prod(labels.shape[1:]), 256)]
        labels, where = labels[head], None if where is None else where[head]
        survey, _ = self._sum(labels, where, self._state, 1, 0)
        centre, scale = algebra.pooled_frame(self._state, survey)
        rounding = np.stack([_grid_step(labels, where), np.zeros(self._state.shape)], axis=-1)
        return self._state._replace(centre=centre, scale=scale, rounding=rounding)

    def _sum(
        self, labels: Any, where: Any, state: PowerSums, order: int, stream_length: int
    ) -> tuple[PowerSums, np.ndarray]:
        """Sum labels in the state's frame. Return them as a state, and where its groups start."""
        frame = algebra.frame_of(state.centre, state.scale)
        screen = self._screen._replace(where=where)
        screened = self._screening or where is not None
        if not screened:
            runs, starts = collect(launch(labels, frame, None, order, stream_length))
            inside = (runs.extremes >= screen.low) & (runs.extremes <= screen.high)
            screened = not (inside.all() and np.isfinite(runs.sums[..., 0]).all())
        if screened:
            runs, starts = collect(launch(labels, frame, screen, order, stream_length))
        assert runs.tallies is not None
        self._screening = bool(runs.tallies[..., 1:3].any())
        _check_range(runs, labels.dtype)
        added = algebra.from_runs(
            runs, state.centre, state.scale, starts, len(labels), labels.dtype
        )
        return added, starts


def _plain(batch: Any, where: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a host batch as an ordinary array of a dtype that JAX knows, and its mask."""
    where = None if where is None else np.asarray(where)
    if np.ma.is_masked(batch):
        where = ~batch.mask if where is None else where & ~batch.mask
    labels = np.asarray(batch)
    return labels.astype(np.float64) if labels.dtype.itemsize > 8 else labels, where


def _frame_error(
    state: PowerSums, added: PowerSums, centre: np.ndarray, scale: np.ndarray
) -> float:
    """Say how far the states' shared frame is from the best one. Up to 1 costs little precision."""
    with np.errstate(all="ignore"):
        count = np.maximum(sum(s.tallies[..., KEPT].sum(axis=-1) for s in (state, added)), 1)
        mean, square = (
            np.moveaxis(sum(s.sums[..., :2].sum(axis=-2) for s in (state, added)), -1, 0) / count
        )
        sd = np.sqrt(np.maximum(square - mean**2, 0)) * state.scale
        allowed = sd / 16 + algebra.CENTRE_PRECISION * abs(centre) + _SMALLEST_SPREAD * 1e-7
        off_centre = abs(centre - state.centre) / allowed
    off_scale = abs(np.log2(scale / state.scale)) / 2
    error = np.maximum(off_centre, off_scale).max()
    return error if np.isfinite(error) else np.inf


def _grid_step(labels: np.ndarray, where: np.ndarray | None) -> np.ndarray:
    """Return the least gap between labels, where they repeat enough to show a grid; else 0."""
    values = labels.astype(np.float64).T.copy()
    values[~np.isfinite(values) if where is None else ~(np.isfinite(values) & where.T)] = np.nan
    gaps = np.diff(np.sort(values, axis=-1), axis=-1)
    # Count the values that repeat, not the repeats: clipping repeats one or two values many times.
    repeating = ((gaps[..., 1:] == 0) & (gaps[..., :-1] > 0)).sum(axis=-1)
    least = np.min(gaps, axis=-1, where=gaps > 0, initial=np.inf)
    return np.where(repeating >= 4, least, 0.0).T


def _check_range(runs: Runs, dtype: np.dtype) -> None:
    if dtype.itemsize < 8:
        return
    assert runs.tallies is not None
    filled = runs.tallies[..., KEPT] > 0
    least = runs.extremes[..., 0].min(axis=-1, where=filled, initial=np.inf)
    most = runs.extremes[..., 1].max(axis=-1, where=filled, initial=-np.inf)
    size = np.maximum(-least, most)
    if size.max() > -LOWEST:
        raise ValueError(
            f"a label has the size {size.max():.3g}, and the limit is {-LOWEST:.3g}: "
            "express the labels in a larger unit, or drop such glitches with bounds"
        )
    if dtype.kind in "iu" and np.any((size > 2**53) & (most - least < size * 2.0**-30)):
        raise ValueError(
            f"integer labels near {size.max():.3g} differ by too little for float64 to tell them "
            "apart: subtract their common offset first"
        )
