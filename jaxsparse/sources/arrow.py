"""Arrow data in memory and in Parquet files. Nulls become NaN."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsparse import checks

from . import columns
from .base import Batch, drop_rows
from .file import File, FileSource, reading
from .options import ReadOptions
from .prefetch import batch_rows, map_ahead

# Arrow decodes a batch of this many rows within the cache, and larger ones more slowly.
_PARQUET_ROWS = 2**20
_GROUPS_AT_ONCE = 4


def select(schema: Any, options: ReadOptions, rows: bool, name: str) -> columns.Selection:
    """Choose among the columns of an Arrow schema."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return columns.select_typed(schema.names, schema.types, _is_real, options, rows, name, index)


def _is_real(kind: Any) -> bool:
    from pyarrow import types

    if types.is_dictionary(kind):
        kind = kind.value_type
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal)
    return any(test(kind) for test in tests)


def to_numpy(column: Any) -> np.ndarray:
    """An array or chunked array of numbers, without a copy where Arrow allows."""
    import pyarrow as pa

    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_decimal(column.type) or (column.null_count and column.type == pa.bool_()):
        column = column.cast(pa.float64())
    if not column.null_count and (
        pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    ):
        return np.from_dlpack(column)  # to_numpy would spend 0.3 s on importing pandas
    return column.to_numpy(zero_copy_only=False)


class ParquetSource(FileSource):
    """Decodes only the chosen columns, and skips whole row groups to reach `start`."""

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        self.library_errors = (checks.import_extra("pyarrow", "tables").ArrowException,)
        with reading(self.name, *self.library_errors), self._open() as parquet:
            schema, self.length = parquet.schema_arrow, parquet.metadata.num_rows
        self.selection = select(schema, options, rows, self.name)
        self.channel_names = self.selection.channel_names
        self.keys = [schema.field(i).name for i in self.selection.indices]
        for key in self.keys:
            if len(schema.get_all_field_indices(key)) > 1:
                raise ValueError(f"{self.name} has several columns named {key!r}: rename them")

    def _open(self, metadata: Any = None) -> Any:
        import pyarrow.parquet

        # Without these two settings Arrow holds whole row groups in memory.
        return pyarrow.parquet.ParquetFile(
            self.file.path,
            metadata=metadata,
            pre_buffer=False,
            buffer_size=2**16,
            page_checksum_verification=True,
        )

    def read(self, start: int) -> Iterator[Batch]:
        import pyarrow

        with self._open() as parquet:
            metadata, first = parquet.metadata, 0
            sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
            while first < len(sizes) and start >= sizes[first]:
                start, first = start - sizes[first], first + 1
            groups = range(first, len(sizes))
            step = min(_PARQUET_ROWS, batch_rows((len(self.keys),)))

            def read_group(group: int) -> np.ndarray:
                with self._open(metadata) as own:  # a reader serves one thread
                    return self._assemble(own.read_row_group(group, self.keys, use_threads=False))

            # Arrow streams one column on one core, so decode groups of a batch's size side by side.
            if len(groups) > 1 and step // 16 <= max(sizes) <= step:
                batches = map_ahead(read_group, groups, min(pyarrow.cpu_count(), _GROUPS_AT_ONCE))
            else:
                batches = map(self._assemble, parquet.iter_batches(step, groups, self.keys))
            yield from drop_rows(batches, start)

    def _assemble(self, record: Any) -> np.ndarray:
        return self.selection.assemble([to_numpy(record.column(key)) for key in self.keys])
