"""The type of a source. Other libraries' objects are told by their shape, without an import."""

import os
from collections.abc import Iterable
from typing import Protocol, TypeAlias

from .base import Source


class Shaped(Protocol):
    """An array of NumPy, JAX, PyTorch or SciPy, a data frame, or `PowerSums`."""

    @property
    def shape(self) -> object: ...


class ArrowStream(Protocol):
    """Any table or column that exports itself to Arrow."""

    def __arrow_c_stream__(self) -> object: ...


class Query(Protocol):
    """A Polars `LazyFrame`."""

    def collect_batches(self) -> object: ...


class Dataset(Protocol):
    """An Arrow `Dataset`."""

    def to_batches(self) -> object: ...


# A path or a pattern, an array, a table or sums. An iterable holds numbers, batches, paths or sums,
# or is a dict of columns.
SourceLike: TypeAlias = (
    str | os.PathLike[str] | Shaped | ArrowStream | Query | Dataset | Iterable[object] | Source
)
By: TypeAlias = SourceLike | int | bool  # each row's class: see `open_classed`
