"""Arrays, iterables and files as one kind of stream. See docs/files.md."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .base import Batch, Source, drop_rows, require_real
from .options import ReadOptions

__all__ = ["ReadOptions", "Source", "open_source"]


class _Array(Source):
    def __init__(self, array: Batch) -> None:
        self.array, self.length = array, array.shape[0]

    def batches(self, start: int = 0) -> Iterator[Batch]:
        yield from drop_rows([self.array], start)


class _Batches(Source):
    def __init__(self, items: Any) -> None:
        self.items, self.repeatable = items, not isinstance(items, Iterator)

    def batches(self, start: int = 0) -> Iterator[Batch]:
        yield from drop_rows(map(_as_batch, self.items), start)


def _as_batch(value: Any) -> Batch:
    if not isinstance(getattr(value, "dtype", None), np.dtype):
        value = np.asarray(value)
    require_real(value.dtype, "the source")
    return value.reshape(1) if value.ndim == 0 else value


def open_source(source: Any, options: ReadOptions | None = None, *, rows: bool = False) -> Source:
    """Open an array, an iterable of batches or a path as a `Source`."""
    if isinstance(source, Source):
        return source
    if isinstance(source, str | os.PathLike):
        return _Array(_as_batch(np.load(source, mmap_mode="r")))
    if hasattr(source, "shape") or (
        isinstance(source, list | tuple) and not (source and getattr(source[0], "ndim", 0))
    ):
        return _Array(_as_batch(source))
    return _Batches(source)
