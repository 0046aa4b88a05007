"""Rows of x and their labels as aligned batches on the host."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from jaxsparse.sources import Batch, Reading, ReadOptions, Source, open_source
from jaxsparse.sources.memory import ArraySource


class Rows:
    """x with its labels, or, if y is None, an iterable of (x, y) batches.

    Attributes:
        in_memory: Whether x is one array, so that taking a few columns is not a pass over it.
        repeatable: Whether the rows can be read again.
        width: The number of columns, once a batch has been read.
    """

    def __init__(self, x: Any, y: Any, y_column: str | int | None, options: ReadOptions) -> None:
        self._options = options, dataclasses.replace(options, column=y_column, channels=None)
        self.width: int | None = None
        self._count: int | None = None
        if y is None:
            if hasattr(x, "shape") or isinstance(x, str) or not isinstance(x, Iterable):
                raise TypeError("y is missing: pass x and y, or one iterable of (x, y) batches")
            self._pairs, self._sources = x, None
            self.in_memory, self.repeatable = False, not isinstance(x, Iterator)
        else:
            self._sources = self._open(x, y)
            self.in_memory = all(isinstance(source, ArraySource) for source in self._sources)
            self.repeatable = all(source.repeatable for source in self._sources)

    def _open(self, x: object, y: object) -> tuple[Source, Source]:
        return open_source(x, self._options[0], rows=True), open_source(y, self._options[1])

    @property
    def reading(self) -> tuple[Reading, ...]:
        """What was read of x and of y; nothing for batches of (x, y)."""
        return tuple(source.reading for source in self._sources or ())

    def __iter__(self) -> Iterator[tuple[Batch, np.ndarray]]:
        count = 0
        for x, y in self._batches():
            self.width, count = same_width(x, self.width), count + len(y)
            yield x, y
        if not count:
            raise ValueError("x has no rows")
        if self._count not in (None, count):
            raise ValueError(
                f"x gave {self._count:,} rows on one pass and {count:,} on the next: "
                "its batches must be the same each time"
            )
        self._count = count

    def _batches(self) -> Iterator[tuple[Batch, np.ndarray]]:
        if self._sources:
            yield from _aligned(*(source.batches() for source in self._sources))
            return
        for pair in self._pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"without y, each batch must be (x, y), got {type(pair).__name__}")
            x, y = self._open(*pair)
            yield from _aligned(x.batches(), y.batches())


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


def _labels(batch: Batch) -> np.ndarray:
    if batch.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must hold one label for each row, got shape {batch.shape}")
    y = _unmasked("y", batch).ravel()
    if bad := np.count_nonzero(~np.isfinite(y)):
        raise ValueError(f"y holds {bad:,} NaN or infinite labels: drop those rows")
    return y


def _aligned(xs: Iterable[Batch], ys: Iterable[Batch]) -> Iterator[tuple[Batch, np.ndarray]]:
    """Pair each batch of x with its labels, however those are batched."""
    labels, held, count = map(_labels, ys), np.empty(0), 0
    for x in map(matrix, xs):
        size, parts = x.shape[0], []
        missing = size
        while missing > len(held):
            parts.append(held.copy())  # the source may reuse its buffer
            missing -= len(held)
            if (following := next(labels, None)) is None:
                raise ValueError(f"y has {count + size - missing:,} labels, but x has more rows")
            held = following
        parts.append(held[:missing])
        held, count = held[missing:], count + size
        if size:
            yield x, np.concatenate([part for part in parts if len(part)])
    if len(held) or any(len(rest) for rest in labels):
        raise ValueError(f"x has {count:,} rows, but y has more labels")
