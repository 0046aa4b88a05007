"""Arrow's types and arrays, through which every typed table is read. Nulls become NaN."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from . import cells
from .columns import Column, Selection, require_resolved, select
from .options import ReadOptions

_REAL = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
_TEXT = (types.is_string, types.is_large_string, types.is_string_view)
# Yields the columns at the given positions, a piece at a time.
Scan = Callable[[list[int]], Iterable[Sequence[pa.Array | pa.ChunkedArray]]]


def select_fields(
    schema: pa.Schema, scan: Scan, options: ReadOptions, rows: bool, name: str
) -> Selection:
    """Choose among a table's columns. Strings are judged by their first values."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    columns, texts = [], []
    for i, field in enumerate(schema):
        kind = field.type.value_type if types.is_dictionary(field.type) else field.type
        is_real, is_text = (any(test(kind) for test in tests) for tests in (_REAL, _TEXT))
        is_meant = not (is_text or types.is_temporal(kind) or field.name in index)
        unit = (field.metadata or {}).get(b"units", b"").decode(errors="replace")
        columns.append(Column(field.name, unit, is_meant, "" if is_real else f"type {kind}"))
        if is_text and field.name not in index:
            texts.append(i)
    if texts and not {str(wish) for wish in options.columns or [None]} <= set(schema.names):
        first = next((piece for piece in scan(texts) if len(piece[0])), ())
        for i, values in zip(texts, first, strict=False):
            columns[i] = cells.judged(columns[i], values[: cells.EXAMPLES].to_pylist())
    return select(columns, options, rows, name)


def to_numpy(column: pa.Array | pa.ChunkedArray, name: str) -> np.ndarray:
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


def assemble(
    selection: Selection, piece: Sequence[pa.Array | pa.ChunkedArray], where: str
) -> np.ndarray:
    """One batch of the chosen columns."""
    named = zip(piece, selection.names, strict=True)
    return selection.assemble([to_numpy(part, f"{name!r} of {where}") for part, name in named])
