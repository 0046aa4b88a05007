"""Tables in memory: dicts of arrays, and the frames of pandas, Polars and Arrow.

Whatever exports an Arrow stream is read through it, but for the frames of pandas and Polars.
Those go column by column, as one column that Arrow has no type for would fail their whole export.
"""

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsparse import checks

from . import cells
from .base import Batch, Source, drop_rows
from .columns import Column, Selection, is_by_name, is_real, select
from .memory import as_array, content_digest, is_instance
from .options import ReadOptions
from .prefetch import batch_rows

if TYPE_CHECKING:
    import pandas as pd


class FrameSource(Source):
    """A table whose chosen columns `scan` yields in batches."""

    def __init__(
        self, name: str, chosen: Selection, scan: Callable[[], Iterable[Batch]], length: int | None
    ) -> None:
        self.name, self.selection, self.scan, self.length = name, chosen, scan, length

    def batches(self, start: int = 0) -> Iterator[Batch]:
        if self._reached and not self.repeatable:
            raise ValueError(f"{self.name} is a stream and can be read only once: pass a table")
        return self._counted(drop_rows(self.scan(), start), start)

    def fingerprint(self) -> str | None:
        # A lazy query need not give its rows in the same order twice.
        return None if self.length is None else content_digest(self.batches())


def open_frame(value: Any, options: ReadOptions, rows: bool, name: str) -> Source | None:
    """Open a table or a single column, or return None if `value` is neither."""
    # A lone column is a vector whatever `rows` says, as a one-dimensional array is.
    if _is_arrow(value):
        return _open_columns({"": value}, options, False, name)
    if is_instance(value, "pandas", "Series", "Index") or is_instance(value, "polars", "Series"):
        return _open_columns({value.name: value}, options, False, name)
    if isinstance(value, Mapping):
        return _open_columns(value, options, rows, name)
    if is_instance(value, "pandas", "DataFrame"):
        return _open_pandas(value, options, rows, name)
    if is_instance(value, "polars", "DataFrame"):
        return _open_columns(value.to_dict(), options, rows, name)
    if (
        hasattr(value, "__arrow_c_stream__")
        or is_instance(value, "polars", "LazyFrame")
        or is_instance(value, "pyarrow.dataset", "Dataset")
    ):
        table = _arrow().Scanner(value)
        chosen = _arrow().select_fields(table.schema, table.scan, options, rows, name)
        source = FrameSource(name, chosen, lambda: table.batches(chosen, name), table.length)
        source.repeatable = table.repeatable
        return source
    return None


@functools.cache
def _arrow() -> ModuleType:
    checks.import_extra("pyarrow", "tables")
    return importlib.import_module(".arrow", __package__)


def _open_columns(
    table: Mapping[object, object], options: ReadOptions, rows: bool, name: str
) -> Source:
    names = _names(table)
    needed = _needed(names, options)
    named = zip(names, table.values(), strict=True)
    parts = [_converted(part) if key in needed else None for key, part in named]
    chosen = select(list(map(_describe, names, parts)), options, rows, name)
    return _open_vectors([parts[i] for i in chosen.indices], chosen, name)


def _open_pandas(frame: "pd.DataFrame", options: ReadOptions, rows: bool, name: str) -> Source:
    """Columns of plain numbers are taken all together, as a `Series` of each is slow to make."""
    names, dtypes = _names(frame.columns.tolist()), frame.dtypes.tolist()
    needed = _needed(names, options)
    others = {
        i: _converted(frame.iloc[:, i])
        for i, dtype in enumerate(dtypes)
        if names[i] in needed and not (isinstance(dtype, np.dtype) and is_real(dtype))
    }
    columns = [_describe(n, others[i]) if i in others else Column(n) for i, n in enumerate(names)]
    chosen = select(columns, options, rows, name)
    if not chosen.is_matrix or others.keys() & chosen.indices:
        parts = [others[i] if i in others else frame.iloc[:, i] for i in chosen.indices]
        return _open_vectors(parts, chosen, name)
    places, dtype = np.array(chosen.indices), np.result_type(*{dtypes[i] for i in chosen.indices})

    def scan() -> Iterator[Batch]:
        for piece in _pieces(len(frame), len(places)):
            yield frame.iloc[piece].iloc[:, places].to_numpy(dtype)

    return FrameSource(name, chosen, scan, len(frame))


def _open_vectors(parts: Sequence[object], chosen: Selection, name: str) -> Source:
    vectors = [
        _arrow().to_numpy(part, f"{key!r} of {name}")
        if _is_arrow(part)
        else as_array(part, False, name)
        for key, part in zip(chosen.names, parts, strict=True)
    ]
    shapes = sorted({vector.shape for vector in vectors})
    if chosen.is_matrix and (len(shapes) > 1 or len(shapes[0]) > 1):
        raise ValueError(f"the columns of {name} must be vectors of one length, got {shapes}")

    def scan() -> Iterable[Batch]:
        if not chosen.is_matrix:
            return vectors
        pieces = _pieces(shapes[0][0], len(vectors))
        return (chosen.assemble([vector[piece] for vector in vectors]) for piece in pieces)

    return FrameSource(name, chosen, scan, shapes[0][0])


def _pieces(length: int, width: int) -> Iterator[slice]:
    """A matrix is a copy, so it is made in pieces."""
    step = batch_rows((width,))
    return (slice(first, first + step) for first in range(0, length, step))


def _names(keys: Iterable[object]) -> list[str]:
    return [str(place if key in (None, "") else key) for place, key in enumerate(keys, 1)]


def _needed(names: Sequence[str], options: ReadOptions) -> set[str | int]:
    """The columns that must be looked at for the choice to be made."""
    return set(options.columns if is_by_name(options, names) else names)


def _converted(part: object) -> object:
    """A library's column in Arrow, unless it is a plain array."""
    dtype = getattr(part, "dtype", None)
    is_plain = isinstance(dtype, np.dtype) and not dtype.hasobject
    if not is_plain and (hasattr(part, "__arrow_c_stream__") or hasattr(part, "to_series")):
        return _arrow().from_column(part)
    return part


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
