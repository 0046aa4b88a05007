"""Parquet files."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from jaxsparse.cores import map_ahead

from . import arrow
from .base import Batch, drop_rows
from .cells import EXAMPLES
from .file import File, FileSource, naming_damage
from .options import ReadOptions
from .prefetch import batch_rows

# Arrow decodes a batch of this many rows within the cache, and larger ones more slowly.
_PARQUET_ROWS = 2**20
_GROUPS_AT_ONCE = 4


class ParquetSource(FileSource):
    """Decodes only the chosen columns, and skips whole row groups to reach `start`."""

    library_errors = (pa.ArrowException,)

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        with naming_damage(self.name, *self.library_errors), self._open() as parquet:
            schema, self.length = parquet.schema_arrow, parquet.metadata.num_rows

            def scan(indices: list[int]) -> Iterator[pa.RecordBatch]:
                keys = [schema.field(i).name for i in indices]
                return parquet.iter_batches(EXAMPLES, columns=keys)

            self.selection = self.chosen = arrow.select_fields(
                schema, scan, options, rows, self.name
            )
        self.keys = list(self.chosen.names)
        for key in self.keys:
            if len(schema.get_all_field_indices(key)) > 1:
                raise ValueError(f"{self.name} has several columns named {key!r}: rename them")

    def _open(self, metadata: FileMetaData | None = None) -> ParquetFile:
        # Without these two settings Arrow holds whole row groups in memory.
        bounded = {"pre_buffer": False, "buffer_size": 2**16}
        path = self.file.path
        return ParquetFile(path, metadata=metadata, page_checksum_verification=True, **bounded)

    def read(self, start: int) -> Iterator[Batch]:
        with self._open() as parquet:
            metadata, first = parquet.metadata, 0
            sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
            while first < len(sizes) and start >= sizes[first]:
                start, first = start - sizes[first], first + 1
            groups = [group for group in range(first, len(sizes)) if sizes[group]]
            step = min(_PARQUET_ROWS, batch_rows((len(self.keys),)))

            def read_group(group: int) -> np.ndarray:
                with self._open(metadata) as own:  # a reader serves one thread
                    table = own.read_row_group(group, self.keys, use_threads=False)
                return self._assemble(arrow.in_one_piece(table))

            # Arrow streams one column on one core, so decode groups of a batch's size side by side.
            if len(groups) > 1 and step // 16 <= max(sizes) <= step:
                batches = map_ahead(read_group, groups, min(pa.cpu_count(), _GROUPS_AT_ONCE))
            else:
                batches = map(self._assemble, parquet.iter_batches(step, groups, self.keys))
            yield from drop_rows(batches, start)

    def _assemble(self, piece: pa.RecordBatch) -> np.ndarray:
        return arrow.assemble(self.chosen, piece.select(self.keys), self.name)
