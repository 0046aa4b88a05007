"""The state of a pass, and the step that adds one batch to it."""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from jaxsparse import cores
from jaxsparse.sources import Classed, Source
from jaxsparse.sources.base import Batch
from jaxsparse.sources.memory import content_digest
from jaxsparse.sums import classes, host, screening, slabs, state, traits
from jaxsparse.sums.provenance import Bounds, Precision, Provenance, file_origins
from jaxsparse.sums.state import INVALID, PowerSums, Unpacked
from jaxsparse.sums.update import as_rows, on_device, summed_in

PATIENCE_SECONDS = 0.25  # between two searches for NaN, where a search has a cost


@dataclasses.dataclass
class Feed:
    """Hands each batch to the engine, and keeps the state where the last one was summed."""

    stream: Source
    order: int
    groups: int
    precision: Precision
    bounds: Bounds | None
    where: np.ndarray | None
    classes: int | None  # as given
    shape: tuple[int, ...] = ()  # of the sums
    total: list[Unpacked] | PowerSums | None = None  # in slabs on the host, or on a device
    precise: bool = True  # whether every label was summed in float64
    ends: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)  # each slab's peaks
    unfinished: Callable[[], Unpacked] | None = None  # ends the step of a batch that lasts
    next_search: float = 0.0
    earlier_origins: Sequence[str] = ()  # of each file, from a checkpoint

    def __post_init__(self) -> None:
        self._class_axes = int(isinstance(self.stream, Classed))
        if self.classes and not self._class_axes and self.stream.length != 0:
            raise ValueError("classes is given without by, which says each row's class")

    def settings(self) -> dict[str, object]:
        """Return all that the sums depend on, besides the labels."""
        return {
            "order": self.order,
            "groups": self.groups,
            "precision": self.precision,
            "bounds": str(None if self.bounds is None else screening.known_bounds(self.bounds)),
            "where": None if self.where is None else content_digest([self.where]),
            "classes": self.classes or self._class_axes * "any" or None,
        }

    def resume(self, sums: PowerSums, origins: Sequence[str]) -> int:
        """Go on from these sums, and return the number of rows that they hold."""
        self.shape, self.total, self.precise = sums.shape, sums, bool(sums.provenance.precision)
        self.earlier_origins = origins
        return int(self._on_host()[0].seen)

    def add(self, batch: Batch, position: int, lasts: bool) -> None:
        """Add a batch. One that `lasts` until the next call is summed while the next is read."""
        self._finish()
        where = self.where
        if where is not None:
            if position + len(batch) > len(where):
                self.check_length(position + len(batch))
            where = where[position : position + len(batch)]
        shape = self.shape[self._class_axes :] if self.total else batch.shape[1:]
        labels, where = as_rows(batch, where, 0, shape)
        screen = screening.screen_of(self.bounds, labels.dtype, where)
        real = summed_in(labels.dtype, self.precision)
        self.precise &= real is np.float64
        ids = None
        if isinstance(self.stream, Classed):
            classes.check_ids(ids := self.stream.classes(len(labels)), len(labels))
            ids = classes.checked(ids, where, self.classes, position)
            self._make_room(self.classes or int(ids.max()) + 1, shape)
        else:
            self.shape = state.checked_shape(self.order, shape, self.groups)
        if isinstance(labels, np.ndarray):
            parts, cuts = self._on_host(), self._slabs()

            def added(number: int) -> Unpacked:
                cut = functools.partial(slabs.cut, slab=cuts[number], shape=shape)
                return host.added(parts[number], cut(labels), screen.of(cut), real, ids)

            if position + len(labels) == self.stream.length:  # so only one copy is ever whole
                self.total = self._assembled(lambda number: host.finished(added(number)))
            elif lasts and ids is None:
                self.unfinished = host.started(parts[0], labels, screen, real, aside=True)
            else:
                for number in range(len(parts)):
                    parts[number] = added(number)
        else:
            sums = (
                self._packed()
                if self.total
                else self._empty(self.shape if self._class_axes else ())
            )
            self.total, self.ends = on_device(sums, labels, screen, real, ids), {}

    def met_invalid(self) -> bool:
        """Say whether a NaN or an infinity has been seen. A device is asked only now and then."""
        if isinstance(self.total, list):
            return any(part.tallies[INVALID].any() for part in self.total)
        if self.total is None or time.monotonic() < self.next_search:
            return False
        self.next_search = time.monotonic() + PATIENCE_SECONDS
        return bool(np.any(self.total.tally(INVALID)))

    def check_length(self, rows: int) -> None:
        if self.where is not None and len(self.where) != rows:
            raise ValueError(
                f"where must have an entry for each row of {self.stream.name}: "
                f"it has {len(self.where):,}, and {rows:,} rows were read"
            )

    def sums(self, rows: int) -> PowerSums:
        packed, reading = self._packed(), dataclasses.replace(self.stream.reading, rows=rows)
        known = dataclasses.replace(
            Provenance.of(reading, self.stream.channel_names),
            bounds=screening.known_bounds(self.bounds),
            precision="float64" if self.precise else None,
            extremes=self._extremes(),
        )
        sums = state.described(packed, known)
        # Under different masks, one file gives different labels.
        if self.where is None and (files := file_origins(self.files())):
            sums.provenance = dataclasses.replace(known, origins=traits.origins(sums) + files)
        return sums

    def files(self) -> list[tuple[str, str]]:
        """Return each file's name and origin, from this run or from those before it."""
        earlier = itertools.chain(self.earlier_origins, itertools.repeat(""))
        pairs = zip(self.stream.origins(), earlier, strict=False)
        return [(name, now or then) for (name, now), then in pairs]

    def _finish(self) -> None:
        if ended := self.unfinished:
            self.unfinished = None
            self.total = [ended()]

    def _make_room(self, count: int, shape: tuple[int, ...]) -> None:
        """Add empty classes, up to this number."""
        try:
            wanted = state.checked_shape(self.order, (count, *shape), self.groups)
        except ValueError as error:
            raise ValueError(f"with {count:,} classes, {error}") from None
        if not self.total:
            self.shape = wanted
        elif count > self.shape[0]:
            old, new = self._packed(), self._empty((count - self.shape[0], *shape))
            leaves = (
                np.concatenate(both, -len(wanted)) for both in zip(old[:-1], new, strict=False)
            )
            self.shape, self.total = wanted, PowerSums._make([*leaves, old.stream_length])

    def _empty(self, shape: tuple[int, ...]) -> PowerSums:
        return state.init(self.order, shape, self.groups)

    def _slabs(self) -> list[slabs.Slab]:
        count, shape = self.shape[: self._class_axes], self.shape[self._class_axes :]
        return slabs.slabs_of(self.order, shape, self.groups, *count)

    def _on_host(self) -> list[Unpacked]:
        count, shape = self.shape[: self._class_axes], self.shape[self._class_axes :]

        def started(slab: slabs.Slab) -> Unpacked:
            if isinstance(self.total, PowerSums):
                return state.unpack(slabs.cut_sums(self.total, slab, shape))
            own = (len(range(math.prod(shape))[slab]),) if slab else shape
            return state.unfilled(self.order, (*count, *own), self.groups)

        if not isinstance(self.total, list):
            self.total = [*map(started, self._slabs())]
        return self.total

    def _packed(self) -> PowerSums:
        self._finish()
        assert self.total is not None
        if isinstance(self.total, list):
            self.total = [*map(host.finished, self.total)]
            return self._assembled(self.total.__getitem__)
        return self.total

    def _assembled(self, finished: Callable[[int], Unpacked]) -> PowerSums:
        def packed(number: int) -> PowerSums:
            part = finished(number)
            self.ends[number] = part.peaks[:2].max(axis=1)
            return state.pack(part)

        self.ends, numbers = {}, range(len(self._slabs()))
        return slabs.assembled(cores.on_each(packed, numbers, slabs.AT_ONCE), self.shape)

    def _extremes(self) -> tuple[np.ndarray, ...] | None:
        """Return the least and the greatest labels, where packing would round them."""
        if not (self.precise and self.ends):
            return None
        ends = np.concatenate([self.ends[number] for number in sorted(self.ends)], -1)
        low, high = ends.reshape(2, *self.shape)
        return 0 - low, high
