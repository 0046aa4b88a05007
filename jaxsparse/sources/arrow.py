"""Arrow's types and arrays, through which every typed table is read. Nulls become NaN."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import types

from . import cells
from .columns import Column, Selection, is_by_name, require_resolved, select
from .memory import is_instance
from .options import ReadOptions
from .prefetch import batch_rows

_REAL = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
_TEXT = (types.is_string, types.is_large_string, types.is_string_view)
_FLOATS = frozenset({pa.float32().id, pa.float64().id})
Values: TypeAlias = pa.Array | pa.ChunkedArray
# Yields the columns at the given positions, a piece at a time.
Scan = Callable[[list[int]], Iterable[pa.RecordBatch]]


def from_column(column: Any) -> Values:
    """A library's column. What Arrow has no type for, such as mixed objects, becomes text."""
    try:
        if is_instance(column, "pandas", "Series", "Index"):
            return pa.array(column.sparse.to_dense() if hasattr(column, "sparse") else column)
        return pa.chunked_array(column)
    except (pa.ArrowException, OverflowError):
        return pa.array(map(str, itertools.islice(column, cells.EXAMPLES)))


def describe(name: str, kind: pa.DataType, values: Values | None = None) -> Column:
    """A column, by its type. Strings are judged by their first `values`, if those are given."""
    if kind.id in _FLOATS:  # the usual case, of which there may be thousands
        return Column(name)
    kind = kind.value_type if types.is_dictionary(kind) else kind
    is_real, is_text = (any(test(kind) for test in tests) for tests in (_REAL, _TEXT))
    is_time = types.is_temporal(kind) or str(kind).startswith("extension<pandas.")  # or a bin
    is_meant = not (is_text or is_time or types.is_null(kind))
    column = Column(name, "", is_meant, "" if is_real else f"type {kind}")
    if is_text and values is not None:
        return cells.judged(column, values[: cells.EXAMPLES].to_pylist())
    return column


def select_fields(
    schema: pa.Schema, scan: Scan, options: ReadOptions, rows: bool, name: str
) -> Selection:
    """Choose among a table's columns. Its strings are looked at unless the choice is by name."""
    columns = list(map(describe, schema.names, schema.types))
    texts = [i for i, column in enumerate(columns) if not column.is_candidate]
    if texts and not is_by_name(options, schema.names):
        first = next((piece.columns for piece in scan(texts) if len(piece)), ())
        for i, values in zip(texts, first, strict=False):
            columns[i] = describe(columns[i].name, values.type, values)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = [c._replace(is_candidate=False) if c.name in index else c for c in columns]
    return select(columns, options, rows, name)


def to_numpy(column: Values, name: str) -> np.ndarray:
    """Numbers, without a copy where Arrow allows."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if types.is_floating(column.type) or not (column.null_count or types.is_decimal(column.type)):
        if column.null_count or not len(column) or types.is_boolean(column.type):
            return column.to_numpy(zero_copy_only=False)
        return np.from_dlpack(column)  # to_numpy would spend 0.3 s on importing pandas
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    require_resolved(values, name)
    return values


def assemble(chosen: Selection, piece: pa.RecordBatch, where: str) -> np.ndarray:
    """Make one batch of a piece that holds the chosen columns."""
    if chosen.is_matrix and len(piece) and _FLOATS.issuperset(k.id for k in piece.schema.types):
        return piece.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    named = zip(piece.columns, chosen.names, strict=True)
    return chosen.assemble([to_numpy(part, f"{name!r} of {where}") for part, name in named])


def in_one_piece(table: pa.Table) -> pa.RecordBatch:
    """The rows of a table that has some."""
    return table.combine_chunks().to_batches()[0]


class Scanner:
    """An Arrow table, dataset or stream, or a Polars query."""

    def __init__(self, table: Any) -> None:
        self._table, self.length = table, getattr(table, "num_rows", None)
        self._is_query = is_instance(table, "polars", "LazyFrame")
        self._is_dataset = is_instance(table, "pyarrow.dataset", "Dataset")
        self.repeatable = True
        if self._is_query:
            self.schema = pa.table(table.clear().collect()).schema
        elif self._is_dataset or isinstance(table, pa.Table | pa.RecordBatch):
            self.schema = table.schema
        else:
            self._table, self.repeatable = pa.RecordBatchReader.from_stream(table), False
            self.schema = self._table.schema
            # Kept, as its strings are looked at before the stream is read.
            self._first = list(itertools.islice(filter(len, self._table), 1))

    def scan(self, indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Yield the columns at these positions, a piece at a time."""
        table, names = self._table, self.schema.names
        if self._is_query:
            frames = table.select([names[i] for i in indices]).collect_batches()
            return (piece for frame in frames for piece in pa.table(frame).to_batches())
        if self._is_dataset:
            return table.to_batches(columns=[names[i] for i in indices])
        if self.repeatable:
            return iter(pa.table(table).select(indices).to_batches())
        return (piece.select(indices) for piece in itertools.chain(self._first, table))

    def batches(self, chosen: Selection, where: str) -> Iterator[np.ndarray]:
        for piece in self.scan(chosen.indices):
            # A matrix is a copy, so it is made in smaller pieces.
            step = batch_rows((len(chosen.indices),)) if chosen.is_matrix else max(len(piece), 1)
            for first in range(0, len(piece), step):
                yield assemble(chosen, piece.slice(first, step), where)
