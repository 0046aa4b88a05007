"""The host loop: batches in, `PowerSums` out, in one pass and bounded memory."""

import math
from typing import Any

import jax
import numpy as np

from jaxsparse.stream import devices, launch, windows
from jaxsparse.stream.screening import Bounds, screen_of
from jaxsparse.stream.state import PowerSums, blank, check_labels, check_order, pack, unpack
from jaxsparse.stream.summation import Summation

_STRETCH_VALUES = 2**28  # launched together, and summed again together if need be
_NO_STAGE = np.empty(0)


class Accumulator:
    """Adds batches to power sums at the kernel's full rate.

    Large contiguous batches are summed where they lie. All others are gathered in a stage, one
    window long; while the kernel reads a full stage, a second one is filled.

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
        screen_of(bounds)
        self._order, self._bounds = check_order(order), bounds
        self._summation: Summation | None = None  # until the channels' shape is known
        self._stage = self._spare = _NO_STAGE
        self._stage_mask: np.ndarray | None = None
        self._staged = 0
        if sums is not None:
            if np.ndim(sums.level):
                raise ValueError(
                    f"these sums of shape {sums.shape} came out of vmap: update them in vmap"
                )
            self._summation = Summation(unpack(sums), bounds)
        self._expected = self.seen + (expected or 0)

    @property
    def seen(self) -> int:
        """The number of labels added, with those left out."""
        return self._summation.seen + self._staged if self._summation else 0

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
        if self._summation is None:
            self._summation = Summation(blank(self._order, batch.shape[1:]), self._bounds)
        check_labels(batch, self._summation.shape)
        self._expected = max(self._expected, self.seen + len(batch))
        if devices.on_host(batch):
            self._add_host(*_plain(batch, where), last)
        else:
            self._flush()
            self._sum(batch, where)

    def result(self) -> PowerSums:
        """Return the sums of all labels so far. More can be added afterwards."""
        return pack(self.unpacked())

    def unpacked(self) -> PowerSums:
        """Return `result` in the host's working form."""
        self._flush()
        return self._summation.state() if self._summation else blank(self._order, ())

    def _add_host(self, labels: np.ndarray, where: np.ndarray | None, last: bool) -> None:
        channels = math.prod(labels.shape[1:])
        span = windows.device_span(channels) * jax.local_device_count()
        if self._staged and labels.dtype.newbyteorder("=") != self._stage.dtype:
            self._flush()

        def cut(start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
            return labels[start:stop], None if where is None else where[start:stop]

        start = stop = min(span - self._staged, len(labels)) if self._staged else 0
        self._hold(*cut(0, start), span)
        if last and not self._staged and where is None and launch.is_one_window(labels[start:]):
            self._sum(*cut(start, len(labels)))
            return
        in_place = launch.is_ready(labels) and (where is None or where.flags.c_contiguous)
        if last and not self._staged and (in_place or len(labels) <= span):
            stop = len(labels)
        elif in_place:
            stop = len(labels) - (len(labels) - start) % span
        stretch = span << (_STRETCH_VALUES // (span * channels * 2)).bit_length()
        for at in range(start, stop, stretch):
            self._sum(*cut(at, min(at + stretch, stop)))
        for at in range(stop, len(labels), span):
            self._hold(*cut(at, at + span), span)

    def _hold(self, labels: np.ndarray, where: np.ndarray | None, span: int) -> None:
        if len(labels) == 0:
            return
        if (len(self._stage), self._stage.dtype) != (span, labels.dtype.newbyteorder("=")):
            self._stage = launch.empty_window(labels, span, launch.lies_by_column(labels))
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
        stage, staged, mask = self._stage, self._staged, self._stage_mask
        if staged and self._summation:
            self._stage, self._spare, self._staged, self._stage_mask = self._spare, stage, 0, None
            mask = None if mask is None else mask[:staged]
            self._summation.start(stage[:staged], mask, self._expected)

    def _sum(self, labels: Any, where: Any) -> None:
        assert self._summation is not None
        self._summation.start(labels, where, self._expected)
        self._summation.finish()


def _plain(batch: Any, where: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a host batch as an ordinary array of a dtype that JAX knows, and its mask."""
    where = None if where is None else np.asarray(where)
    if np.ma.is_masked(batch):
        where = ~batch.mask if where is None else where & ~batch.mask
    labels = np.asarray(batch)
    return labels.astype(np.float64) if labels.dtype.itemsize > 8 else labels, where
