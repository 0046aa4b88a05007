"""Rows of x and their labels as aligned batches on the host."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse

from jaxsparse.recovery.results import AnyRecovery, ChannelRecoveries
from jaxsparse.sources import Batch, Reading, ReadOptions, Source, SourceLike, open_source
from jaxsparse.sources.memory import ArraySource

YColumn = str | int | Sequence[str | int] | None


class Rows:
    """x with its labels, or, if y is None, an iterable of (x, y) batches.

    Iterating gives batches of x with their labels, which have a column for each channel.

    Attributes:
        array: x, if it is one array, so that taking a few columns is not a pass over it.
        repeatable: Whether the rows can be read again.
        height, width: The shape of the first batch of x.
        shape, names: Those of the channels of y; () and None if it has one label for each row.
    """

    def __init__(
        self,
        x: SourceLike,
        y: SourceLike | None,
        y_column: YColumn,
        options: ReadOptions,
    ) -> None:
        self._options = options, dataclasses.replace(options, column=y_column, channels=None)
        self._count: int | None = None
        self._sources: tuple[Source, ...] = ()
        self.names: tuple[str, ...] | None = None
        if y is None:
            if hasattr(x, "shape") or isinstance(x, str) or not isinstance(x, Iterable):
                raise TypeError("y is missing: pass x and y, or one iterable of (x, y) batches")
            self._pairs, self.repeatable = x, not isinstance(x, Iterator)
        else:
            self._sources = self._open(x, y)
            self.repeatable = all(source.repeatable for source in self._sources)
        batches = self._batches()
        if (first := next(batches, None)) is None:
            raise ValueError("x has no rows")
        (self.height, self.width), self.shape = first[0].shape, _channel_shape(first[1])
        if self.names:  # a pattern asks for channels, even if it matches one column
            self.shape = (len(self.names),)
        self.array: Batch | None = None
        self._begun: Iterator[tuple[Batch, np.ndarray]] | None = itertools.chain([first], batches)
        if self._sources and isinstance(self._sources[0], ArraySource):
            # The one batch is kept, so y is read once, whatever it is.
            [(self.array, self._labels)] = [(rows, np.array(labels)) for rows, labels in self]
            self.repeatable = True

    def _open(self, x: SourceLike, y: SourceLike) -> tuple[Source, Source]:
        design = open_source(x, self._options[0], rows=True)
        with _reading_y():
            return design, open_source(y, self._options[1])

    @property
    def channels(self) -> int:
        return math.prod(self.shape)

    @property
    def reading(self) -> tuple[Reading, ...]:
        """What was read of x and of y; nothing for batches of (x, y)."""
        return tuple(source.reading for source in self._sources)

    def in_channel(self, channel: int) -> str:
        """Return the words that say, after "the labels", which channel is meant."""
        if not self.shape:
            return ""
        index = ",".join(map(str, np.unravel_index(channel, self.shape)))
        return f" in channel {repr(self.names[channel]) if self.names else index}"

    def results(self, found: list[AnyRecovery]) -> AnyRecovery | ChannelRecoveries[AnyRecovery]:
        """Return the channels' results in the form that y had."""
        return ChannelRecoveries(tuple(found), self.shape, self.names) if self.shape else found[0]

    def __iter__(self) -> Iterator[tuple[Batch, np.ndarray]]:
        if self.array is not None:
            yield self.array, self._labels
            return
        batches, self._begun, count = self._begun or self._batches(), None, 0
        for x, y in batches:
            same_width(x, self.width)
            yield x, self._checked(y)
            count += len(y)
        if self._count not in (None, count):
            raise ValueError(
                f"x gave {self._count:,} rows on one pass and {count:,} on the next: "
                "its batches must be the same each time"
            )
        self._count = count

    def _checked(self, y: np.ndarray) -> np.ndarray:
        if _channel_shape(y) != (self.shape if self.shape != (1,) else ()):
            raise ValueError(
                f"a batch of y has rows of shape {y.shape[1:]}, but the first had {self.shape}"
            )
        y = y.reshape(len(y), -1)
        if not np.isfinite(y).all():
            bad = np.count_nonzero(~np.isfinite(y), axis=0)
            channel = int(np.flatnonzero(bad)[0])
            raise ValueError(
                f"y holds {bad[channel]:,} NaN or infinite labels{self.in_channel(channel)}: "
                "drop those rows"
            )
        return y

    def _batches(self) -> Iterator[tuple[Batch, np.ndarray]]:
        for x, y in [self._sources] if self._sources else self._opened_pairs():
            for batch in _aligned(x.batches(), _labels(y)):
                self.names = self.names or y.channel_names
                yield batch

    def _opened_pairs(self) -> Iterator[tuple[Source, Source]]:
        headings = None
        for number, pair in enumerate(self._pairs, 1):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"without y, each batch must be (x, y), got {type(pair).__name__}")
            sources = self._open(*pair)
            own = [s.reading.heading()._replace(source=f"batch {number}") for s in sources]
            headings = headings or own
            for first, this in zip(headings, own, strict=True):
                first.require_same(this)
            yield sources


def matrix(batch: Batch) -> Batch:
    """Return a batch of x as a NumPy or a CSR matrix."""
    if batch.ndim != 2 or not batch.shape[1]:
        raise ValueError(f"x must be a matrix with a row for each label, got shape {batch.shape}")
    return batch if sparse.issparse(batch) else _unmasked("x", batch)


def same_width(x: Batch, width: int | None) -> int:
    """Return the number of columns, which must be `width` if that is known."""
    if width not in (None, x.shape[1]):
        raise ValueError(f"a batch of x has {x.shape[1]:,} columns, but the first had {width:,}")
    return x.shape[1]


def dense(x: Batch) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def require_finite(values: np.ndarray, columns: np.ndarray | None = None) -> None:
    """Refuse x unless `values`, one for each of `columns` (by default all), are finite."""
    if bad := np.flatnonzero(~np.isfinite(values))[:1].tolist():
        column = bad[0] if columns is None else columns[bad[0]]
        raise ValueError(
            f"column {column} of x holds NaN, infinity or a value too large to square: "
            "drop or fill those rows"
        )


def _unmasked(name: str, batch: Batch) -> np.ndarray:
    if np.ma.is_masked(batch):
        raise ValueError(f"{name} has {np.ma.count_masked(batch):,} masked values: drop those rows")
    return np.asarray(batch)


def _channel_shape(y: np.ndarray) -> tuple[int, ...]:
    """A lone column is one label for each row, as in scikit-learn."""
    return () if y.shape[1:] == (1,) else y.shape[1:]


@contextlib.contextmanager
def _reading_y() -> Iterator[None]:
    """The readers advise `column`, which here describes x."""
    try:
        yield
    except ValueError as error:
        if "column=" not in str(error):
            raise
        raise ValueError(f"{error}. For y, that option is y_column, as in y_column='*'") from None


def _labels(y: Source) -> Iterator[np.ndarray]:
    with _reading_y():
        for batch in y.batches():
            if 0 in batch.shape[1:]:
                raise ValueError(f"y has no columns: its shape is {batch.shape}")
            yield _unmasked("y", batch)


def _aligned(xs: Iterable[Batch], ys: Iterator[np.ndarray]) -> Iterator[tuple[Batch, np.ndarray]]:
    """Pair each batch of x, whole and uncopied, with its labels, however those are batched."""
    held, count = np.empty(0), 0
    for x in map(matrix, xs):
        size, parts = x.shape[0], []
        missing = size
        while missing > len(held):
            if len(held):
                parts.append(held.copy())  # the source may reuse its buffer
            missing -= len(held)
            if (following := next(ys, None)) is None:
                raise _too_few(count + size - missing, held.shape[1:])
            held = following
        last, held, count = held[:missing], held[missing:], count + size
        if size:
            yield x, np.concatenate([*parts, last]) if parts else last
    if len(held) or any(len(rest) for rest in ys):
        raise ValueError(
            f"x has {count:,} rows, but y has more labels. (A list of arrays is read as batches: "
            "for several channels, join them with np.column_stack.)"
        )


def _too_few(count: int, shape: tuple[int, ...]) -> ValueError:
    if math.prod(shape) == 1:
        return ValueError(f"y has {count:,} labels, but x has more rows")
    return ValueError(
        f"y has shape {(count, *shape)}, but x has more than {count:,} rows: "
        "y needs a row for each row of x, and a column for each channel"
    )
