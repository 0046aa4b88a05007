"""Tables in memory: dicts of arrays, and through Arrow those of pandas, Polars and others."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxsparse import checks

from . import cells
from .base import Batch, Source, drop_rows
from .columns import Column, Selection, select
from .memory import as_array, content_digest, is_instance
from .options import ReadOptions
from .prefetch import batch_rows


class FrameSource(Source):
    """A table whose chosen columns `scan` yields, as a list of vectors for each piece."""

    def __init__(
        self,
        name: str,
        selection: Selection,
        scan: Callable[[], Iterable[Sequence[Batch]]],
        assemble: Callable[[Sequence[Batch]], Batch],
        length: int | None,
    ) -> None:
        self.name, self.selection, self.length = name, selection, length
        self.scan, self.assemble = scan, assemble

    def batches(self, start: int = 0) -> Iterator[Batch]:
        return self._counted(drop_rows(self._assembled(), start), start)

    def _assembled(self) -> Iterator[Batch]:
        for vectors in self.scan():
            step = batch_rows((len(vectors),))  # a matrix is a copy, so make it in pieces
            for first in range(0, len(vectors[0]), step):
                yield self.assemble([vector[first : first + step] for vector in vectors])

    def fingerprint(self) -> str | None:
        # A lazy query need not give its rows in the same order twice.
        return None if self.length is None else content_digest(self.batches())


def open_frame(value: Any, options: ReadOptions, rows: bool, name: str) -> Source | None:
    """Open a table or a single column, or return None if `value` is neither."""
    # A lone column is a vector whatever `rows` says, as a one-dimensional array is.
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        value, rows = {"1": value}, False
    elif is_instance(value, "pandas", "Series", "Index") or is_instance(value, "polars", "Series"):
        value, rows = {"1" if value.name in (None, "") else value.name: value}, False
    if isinstance(value, Mapping) or is_instance(value, "pandas", "DataFrame"):
        names, parts = [str(key) for key in value.keys()], [part for _, part in value.items()]  # noqa: SIM118
        if not any(map(_needs_arrow, parts)):
            return _open_arrays(names, parts, options, rows, name)
        pa = checks.import_extra("pyarrow", "tables")
        value = pa.table([_as_arrow(part) for part in parts], names)
    is_lazy = is_instance(value, "polars", "LazyFrame") or is_instance(
        value, "pyarrow.dataset", "Dataset"
    )
    if is_lazy or hasattr(value, "__arrow_c_stream__"):
        return _open_arrow(value, options, rows, name)
    return None


def _needs_arrow(part: object) -> bool:
    """Whether it is a library's column that NumPy could not hold as it is."""
    if is_instance(part, "pandas", "Series", "Index"):
        return not isinstance(dtype := part.dtype, np.dtype) or dtype.hasobject  # type: ignore[attr-defined]
    return hasattr(part, "__arrow_c_stream__") or hasattr(part, "__arrow_c_array__")


def _as_arrow(part: Any) -> Any:
    import pyarrow as pa

    if not is_instance(part, "pandas", "Series", "Index"):
        return pa.chunked_array(part if hasattr(part, "__arrow_c_stream__") else [part])
    try:
        return pa.array(part.sparse.to_dense() if hasattr(part, "sparse") else part)
    except (pa.ArrowException, OverflowError):  # mixed objects, which can be judged only as text
        return pa.array(part.map(str))


def _open_arrays(
    names: list[str], parts: list[object], options: ReadOptions, rows: bool, name: str
) -> Source:
    columns = []
    for key, part in zip(names, parts, strict=True):
        plain = np.asarray(part) if isinstance(part, list | tuple | str) else part
        dtype = getattr(plain, "dtype", None)
        column = Column.of_dtype(key, dtype) if isinstance(dtype, np.dtype) else Column(key)
        if isinstance(plain, np.ndarray) and plain.dtype.kind in "OUT":
            column = cells.judged(column, plain.ravel()[: cells.EXAMPLES].tolist())
        columns.append(column)
    selection = select(columns, options, rows, name)
    vectors = [as_array(parts[i], False, name) for i in selection.indices]
    shapes = sorted({vector.shape for vector in vectors})
    if selection.is_matrix and (len(shapes) > 1 or len(shapes[0]) > 1):
        raise ValueError(f"the columns of {name} must be vectors of one length, got {shapes}")
    return FrameSource(name, selection, lambda: [vectors], selection.assemble, shapes[0][0])


def _open_arrow(table: Any, options: ReadOptions, rows: bool, name: str) -> Source:
    pa = checks.import_extra("pyarrow", "tables")
    from . import arrow

    length, unread = None, None
    if is_instance(table, "polars", "LazyFrame"):
        schema = pa.table(table.clear().collect()).schema
    elif is_instance(table, "pyarrow.dataset", "Dataset"):
        schema = table.schema
    elif isinstance(table, pa.Table | pa.RecordBatch) or is_instance(table, "polars", "DataFrame"):
        table = pa.table(table)
        schema, length = table.schema, len(table)
    else:
        unread = pa.RecordBatchReader.from_stream(table)
        schema, first = unread.schema, list(itertools.islice(filter(len, unread), 1))

    def scan(indices: list[int]) -> Iterator[list[Any]]:
        names = [schema.field(i).name for i in indices]
        pieces: Iterable[Any]
        if unread:
            pieces = (piece.select(indices) for piece in itertools.chain(first, unread))
        elif length is not None:
            pieces = [table.select(indices)]
        elif is_instance(table, "polars", "LazyFrame"):
            pieces = map(pa.table, table.select(names).collect_batches())
        else:
            pieces = table.to_batches(columns=names)
        return (piece.columns for piece in pieces)

    chosen = arrow.select_fields(schema, scan, options, rows, name)
    assemble = functools.partial(arrow.assemble, chosen, where=name)
    source = FrameSource(name, chosen, lambda: scan(list(chosen.indices)), assemble, length)
    source.repeatable = unread is None
    return source
