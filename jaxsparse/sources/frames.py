"""Tables in memory: dicts of arrays, and through Arrow those of pandas, Polars and others."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from jaxsparse import checks

from . import cells
from .base import Batch, Reader, drop_rows
from .columns import Column, Selection, is_by_name, select
from .memory import as_array, content_digest, is_instance
from .options import ReadOptions
from .prefetch import batch_rows

Scan = Callable[[], Iterable[Sequence[Batch]]]


class FrameReader(Reader):
    """A table whose chosen columns `scan` yields, as a list of vectors for each piece."""

    def __init__(self, name: str, chosen: Selection, scan: Scan, length: int | None) -> None:
        self.selection = self.chosen = chosen
        self.name, self.scan, self.length = name, scan, length

    def batches(self, start: int = 0) -> Iterator[Batch]:
        if self._reached and not self.repeatable:
            raise ValueError(f"{self.name} is a stream and can be read only once: pass a table")
        return self._counted(drop_rows(self._assembled(), start), start)

    def _assembled(self) -> Iterator[Batch]:
        for vectors in self.scan():
            if not self.chosen.is_matrix:
                yield vectors[0]
                continue
            step = batch_rows((len(vectors),))  # a matrix is a copy, so make it in pieces
            for first in range(0, len(vectors[0]), step):
                yield self.chosen.assemble([vector[first : first + step] for vector in vectors])

    def fingerprint(self) -> str | None:
        # A lazy query need not give its rows in the same order twice.
        return None if self.length is None else content_digest(self.batches())


def open_frame(value: Any, options: ReadOptions, rows: bool, name: str) -> Reader | None:
    """Open a table or a single column, or return None if `value` is neither."""
    # A lone column is a vector whatever `rows` says, as a one-dimensional array is.
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return _open_columns([("", value)], options, False, name)
    if is_instance(value, "pandas", "Series", "Index") or is_instance(value, "polars", "Series"):
        return _open_columns([(value.name, value)], options, False, name)
    if isinstance(value, Mapping) or is_instance(value, "pandas", "DataFrame"):
        return _open_columns(value.items(), options, rows, name)
    if is_instance(value, "polars", "DataFrame"):
        return _open_columns(value.to_dict().items(), options, rows, name)
    if _is_query(value) or _is_dataset(value) or hasattr(value, "__arrow_c_stream__"):
        return _open_stream(value, options, rows, name)
    return None


def _is_query(value: object) -> bool:
    return is_instance(value, "polars", "LazyFrame")


def _is_dataset(value: object) -> bool:
    return is_instance(value, "pyarrow.dataset", "Dataset")


def _arrow() -> ModuleType:
    checks.import_extra("pyarrow", "tables")
    return importlib.import_module(".arrow", __package__)


def _open_columns(
    items: Iterable[tuple[object, Any]], options: ReadOptions, rows: bool, name: str
) -> Reader:
    named = [(str(i if key in (None, "") else key), part) for i, (key, part) in enumerate(items, 1)]
    columns, parts, by_name = [], [], is_by_name(options, [key for key, _ in named])
    for key, part in named:
        part = None if by_name and key not in options.columns else part
        dtype = getattr(part, "dtype", None)
        is_plain = isinstance(dtype, np.dtype) and not dtype.hasobject
        if not is_plain and (hasattr(part, "__arrow_c_stream__") or hasattr(part, "to_series")):
            part = _arrow().from_column(part)
        columns.append(_describe(key, part))
        parts.append(part)
    chosen = select(columns, options, rows, name)
    vectors = [
        _arrow().to_numpy(part, f"{key!r} of {name}")
        if _is_arrow(part)
        else as_array(part, False, name)
        for key, part in zip(chosen.names, (parts[i] for i in chosen.indices), strict=True)
    ]
    shapes = sorted({vector.shape for vector in vectors})
    if chosen.is_matrix and (len(shapes) > 1 or len(shapes[0]) > 1):
        raise ValueError(f"the columns of {name} must be vectors of one length, got {shapes}")
    return FrameReader(name, chosen, lambda: [vectors], shapes[0][0])


def _is_arrow(part: object) -> bool:
    return is_instance(part, "pyarrow", "Array", "ChunkedArray")


def _describe(key: str, part: Any) -> Column:
    if _is_arrow(part):
        return _arrow().describe(key, part.type, part)
    plain = np.asarray(part) if isinstance(part, list | tuple | str) else part
    if not isinstance(getattr(plain, "dtype", None), np.dtype):
        return Column(key)
    column = Column.of_dtype(key, plain.dtype)
    if plain.dtype.kind in "OUT":
        return cells.judged(column, np.ravel(plain)[: cells.EXAMPLES].tolist())
    return column


def _open_stream(table: Any, options: ReadOptions, rows: bool, name: str) -> Reader:
    arrow, pa, unread = _arrow(), importlib.import_module("pyarrow"), None
    length = getattr(table, "num_rows", None)
    if _is_query(table):
        schema = pa.table(table.clear().collect()).schema
    elif _is_dataset(table) or isinstance(table, pa.Table | pa.RecordBatch):
        schema = table.schema
    else:
        unread = pa.RecordBatchReader.from_stream(table)
        schema, first = unread.schema, list(itertools.islice(filter(len, unread), 1))

    def scan(indices: Sequence[int]) -> Iterator[list[Any]]:
        names = [schema.field(i).name for i in indices]
        if _is_query(table):
            return (pa.table(piece).columns for piece in table.select(names).collect_batches())
        if _is_dataset(table):
            return (piece.columns for piece in table.to_batches(columns=names))
        pieces = itertools.chain(first, unread) if unread else pa.table(table).to_batches()
        return (piece.select(indices).columns for piece in pieces)

    chosen = arrow.select_fields(schema, scan, options, rows, name)

    def vectors() -> Iterator[list[np.ndarray]]:
        return (arrow.vectors(chosen, piece, name) for piece in scan(chosen.indices))

    source = FrameReader(name, chosen, vectors, length)
    source.repeatable = unread is None
    return source
