"""Tell arrays, tables and iterables of batches apart."""

import itertools
import numbers
import os
from collections.abc import Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import Any

import numpy as np

from .base import Batch, Pool, Source, checked_channels, drop_rows
from .formats import open_files
from .frames import open_frame
from .memory import ArraySource, content_digest
from .options import ReadOptions
from .paths import expand_paths
from .protocols import SourceLike

_SCALARS = (numbers.Number, np.bool_)
_PATHS = (str, os.PathLike)
_GATHERED = 2**16  # single numbers in one batch


def open_source(
    source: SourceLike, options: ReadOptions | None = None, *, rows: bool = False
) -> Source:
    """Open anything that holds labels as a `Source`.

    Args:
        source: An array, a list of numbers, a table, an iterable of batches, a path, a pattern,
            a list of paths, or "-" for standard input. A `Source` is returned as it is.
        options: How to read files, and which columns to take.
        rows: Take a table's columns of numbers as one matrix, and accept SciPy sparse matrices.

    >>> [batch.tolist() for batch in open_source(iter([[1, 2], [3]])).batches(start=1)]
    [[2], [3]]
    """
    options = options or ReadOptions()
    if isinstance(source, Source):
        return source
    source = [source] if isinstance(source, _PATHS) else source
    if isinstance(source, list | tuple) and source and all(isinstance(i, _PATHS) for i in source):
        if not options.stack:
            return open_files(source, options, rows)
        source = [*map(Path, expand_paths(source))]
    if frame := open_frame(source, options, rows, "the table"):
        return frame
    if hasattr(source, "shape") or (
        isinstance(source, list | tuple) and not _holds_batches(source)
    ):
        return ArraySource(source, options, rows, "the source")
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | AbstractSet):
        return IterableSource(source, options, rows)
    raise TypeError(
        "the source must be an array, a table, an iterable of batches or a path, "
        f"got {repr(source)[:60]}"
    )


def _holds_batches(items: Sequence[object]) -> bool:
    """A list of arrays or tables is a stream. A list of numbers or of lists is one array."""
    first = items[0] if items else 0
    if isinstance(first, (*_SCALARS, list, tuple, str, type(None))):
        return False
    return getattr(first, "ndim", None) != 0


def _is_scalar(item: object) -> bool:
    return type(item) is not np.ndarray and isinstance(item, _SCALARS)  # the first test is quicker


def _is_plain(item: object) -> bool:
    return type(item) is np.ndarray and item.ndim > 0 and item.dtype.kind in "biuf"


def _as_row(item: object, batches: Iterator[tuple[str, Batch]], name: str) -> Batch:
    parts = [batch.copy() for _, batch in batches]
    if not parts:
        raise ValueError(f"{name} is empty, and with stack=True each item must be a row")
    row = parts[0] if len(parts) == 1 else np.ma.concatenate(parts)
    return row if _is_scalar(item) or getattr(item, "ndim", None) == 0 else row[None]


class IterableSource(Pool):
    """Batches from the caller. It is never read ahead, as it may reuse its buffers."""

    def __init__(self, items: Iterable[object], options: ReadOptions, rows: bool) -> None:
        self.items, self.options, self.rows = items, options, rows
        self.repeatable = not isinstance(items, Iterator)
        self._started = False
        if isinstance(items, list | tuple):
            shapes: list[Sequence[int]] = [getattr(item, "shape", ()) for item in items]
            self.length = sum(shape[0] for shape in shapes) if all(shapes) else None
            self.length = len(items) if options.stack else self.length

    def batches(self, start: int = 0) -> Iterator[Batch]:
        if self._started and not self.repeatable:
            raise ValueError("the source is an iterator and can be read only once: pass a list")
        self._started = True
        return drop_rows(self._read(), start) if start else self._read()

    def _read(self) -> Iterator[Batch]:
        """Check and count the batches in this one generator: each more would slow small ones."""
        plain, self._skipped, self._preamble = not self.options.columns, 0, 0
        stack, channels, usual, row = self.options.stack, None, None, 0
        items = self.items if stack else itertools.chain.from_iterable(self._grouped())
        for number, item in enumerate(items, 1):
            if type(item) is np.ndarray and (item.dtype, item.shape[1:], item.ndim) == usual:
                if (row := row + len(item)) > self._reached:
                    self._reached = row
                yield item
                continue
            name = f"{'item' if stack else 'batch'} {number}"
            is_plain = plain and _is_plain(item)
            for part, batch in self._named_batches(item, name, is_plain):
                channels = checked_channels(part, batch, channels)
                if batch.shape[1:] == channels:
                    usual = (batch.dtype, channels, batch.ndim) if is_plain and not stack else usual
                    self._reached = max(self._reached, row := row + batch.shape[0])
                    yield batch

    def _named_batches(self, item: Any, name: str, is_plain: bool) -> Iterable[tuple[str, Batch]]:
        if is_plain:
            return [(name, item[None] if self.options.stack else item)]
        part = self._open(item, name)
        self._admit(part)
        batches = self._drain(part, part.batches())
        return [(part.name, _as_row(item, batches, part.name))] if self.options.stack else batches

    def _grouped(self) -> Iterator[Iterable[object]]:
        """Yield runs of the items, with single numbers gathered into lists."""
        for scalar, run in itertools.groupby(self.items, _is_scalar):
            if scalar:
                while gathered := list(itertools.islice(run, _GATHERED)):
                    yield [gathered]
            else:
                yield run

    def _open(self, item: object, name: str) -> Source:
        if isinstance(item, os.PathLike):
            return open_files([item], self.options, self.rows)
        if isinstance(item, list | tuple) and _holds_batches(item):
            raise TypeError(
                f"{name} is a {type(item).__name__} of {len(item)} arrays, as in (x, y): "
                "yield one array at a time"
            )
        frame = open_frame(item, self.options, self.rows, name)
        return frame or ArraySource(item, self.options, self.rows, name)

    def fingerprint(self) -> str | None:
        # Any other iterable, such as a loader that shuffles, may differ from pass to pass.
        return content_digest(self.batches()) if isinstance(self.items, Sequence) else None
