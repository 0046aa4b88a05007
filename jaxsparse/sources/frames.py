"""Tables in memory: pandas, Polars, Arrow and dicts of columns. Nulls become NaN."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import arrow, columns
from .base import Batch, Source, drop_rows, is_real
from .memory import as_array, content_digest, is_instance
from .options import ReadOptions
from .prefetch import batch_rows


class FrameSource(Source):
    """A table whose chosen columns `scan` yields, as one list of vectors for each piece."""

    def __init__(
        self,
        selection: columns.Selection,
        scan: Callable[[], Iterable[Sequence[np.ndarray]]],
        length: int | None,
        repeatable: bool = True,
    ) -> None:
        self.selection, self.scan, self.channel_names = selection, scan, selection.channel_names
        self.name, self.length, self.repeatable = "the table", length, repeatable

    def batches(self, start: int = 0) -> Iterator[Batch]:
        return self._counted(drop_rows(self._assembled(), start), start)

    def _assembled(self) -> Iterator[Batch]:
        for vectors in self.scan():
            if self.channel_names is None:
                yield vectors[0]
                continue
            step = batch_rows((len(vectors),))  # a matrix is a copy, so make it in pieces
            for first in range(0, len(vectors[0]), step):
                yield self.selection.assemble([v[first : first + step] for v in vectors])

    def fingerprint(self) -> str | None:
        # A lazy query need not give its rows in the same order twice.
        return None if self.length is None else content_digest(self.batches())


def open_frame(value: Any, options: ReadOptions, rows: bool) -> Source | None:
    """Open a table or a single column, or return None if `value` is neither."""
    # A lone column is a vector whatever `rows` says, as a one-dimensional array is.
    if is_instance(value, "pandas", "Series", "Index"):
        return _open_pandas(value.to_frame(), options, False)
    if is_instance(value, "pandas", "DataFrame"):
        return _open_pandas(value, options, rows)
    if is_instance(value, "polars", "Series"):
        return _open_polars(value.to_frame(), options, False)
    if is_instance(value, "polars", "DataFrame", "LazyFrame"):
        return _open_polars(value, options, rows)
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        import pyarrow

        return _open_arrow(pyarrow.table({"values": value}), options, False)
    if is_instance(value, "pyarrow", "Table", "RecordBatch", "RecordBatchReader") or is_instance(
        value, "pyarrow.dataset", "Dataset"
    ):
        return _open_arrow(value, options, rows)
    if isinstance(value, Mapping):
        return _open_mapping(value, options, rows)
    return None


def _select(
    labels: Iterable[object],
    kinds: Sequence[Any],
    is_numeric: Callable[[Any], bool],
    options: ReadOptions,
    rows: bool,
) -> columns.Selection:
    names = [str(label) for label in labels]
    return columns.select_typed(names, kinds, is_numeric, options, rows, "the table")


def _open_pandas(frame: Any, options: ReadOptions, rows: bool) -> Source:
    frame = frame.infer_objects()
    kinds = [getattr(kind, "categories", kind) for kind in frame.dtypes]
    kinds = [getattr(kind, "dtype", kind) for kind in kinds]
    selection = _select(frame.columns, kinds, lambda kind: kind.kind in "biuf", options, rows)

    def vector(series: Any) -> np.ndarray:
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        return series.to_numpy(np.float64, na_value=np.nan)

    return FrameSource(
        selection, lambda: [[vector(frame.iloc[:, i]) for i in selection.indices]], len(frame)
    )


def _open_polars(frame: Any, options: ReadOptions, rows: bool) -> Source:
    import polars

    schema = frame.collect_schema()
    selection = _select(
        schema, schema.dtypes(), lambda k: k.is_numeric() or k == polars.Boolean, options, rows
    )
    chosen = frame.select(polars.nth(selection.indices))
    lazy = isinstance(frame, polars.LazyFrame)

    def vector(series: Any) -> np.ndarray:
        if series.dtype.is_decimal() or (series.has_nulls() and not series.dtype.is_float()):
            series = series.cast(polars.Float64)
        return series.to_numpy()

    def scan() -> Iterator[list[np.ndarray]]:
        for piece in chosen.collect_batches() if lazy else [chosen]:
            yield [vector(series) for series in piece.get_columns()]

    return FrameSource(selection, scan, None if lazy else len(frame))


def _open_arrow(table: Any, options: ReadOptions, rows: bool) -> Source:
    selection = arrow.select(table.schema, options, rows, "the table")
    in_memory = hasattr(table, "num_rows")
    one_shot = is_instance(table, "pyarrow", "RecordBatchReader")

    def scan() -> Iterator[list[np.ndarray]]:
        indices = list(selection.indices)
        if is_instance(table, "pyarrow.dataset", "Dataset"):
            records = table.to_batches(columns=[table.schema.names[i] for i in indices])
        elif is_instance(table, "pyarrow", "Table"):
            records = table.select(indices).to_batches()
        else:
            records = (record.select(indices) for record in (table if one_shot else [table]))
        for record in records:
            yield [arrow.to_numpy(column) for column in record.columns]

    return FrameSource(selection, scan, table.num_rows if in_memory else None, not one_shot)


def _open_mapping(mapping: Mapping[Any, Any], options: ReadOptions, rows: bool) -> Source:
    values = list(mapping.values())
    kinds = [np.asarray(v).dtype if isinstance(v, list | tuple | str) else None for v in values]
    selection = _select(mapping, kinds, lambda k: k is None or is_real(k), options, rows)
    vectors = [as_array(values[i], False, "the table") for i in selection.indices]
    shapes = sorted({vector.shape for vector in vectors})
    if selection.channel_names:
        if len(shapes) > 1 or len(shapes[0]) > 1:
            raise ValueError(f"the table's columns must be vectors of one length, got {shapes}")
        vectors = [v.astype(float).filled(np.nan) if np.ma.is_masked(v) else v for v in vectors]
    return FrameSource(selection, lambda: [vectors], shapes[0][0])
