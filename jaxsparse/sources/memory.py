"""Arrays in memory: NumPy, JAX, PyTorch, SciPy sparse and lists of numbers."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from . import columns
from .base import Batch, Source, drop_rows, is_real, require_real
from .options import ReadOptions
from .prefetch import batch_rows


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without an import: nobody holds an object of a library that is not loaded."""
    library = sys.modules.get(module)
    return isinstance(value, tuple(getattr(library, n) for n in classes if hasattr(library, n)))


def _is_sparse(value: object) -> bool:
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def as_array(value: Any, rows: bool, name: str) -> Batch:
    """View `value` as an array with at least one axis. JAX arrays stay on their devices."""
    if _is_sparse(value):
        if not rows:
            raise TypeError(f"{name} is a sparse matrix, but labels must be dense: use .toarray()")
        return value.tocsr()
    if is_instance(value, "torch", "Tensor"):
        if value.is_floating_point() and value.element_size() < 4:  # NumPy lacks bfloat16
            value = value.float()
        value = value.numpy(force=True)
    elif is_instance(value, "cupy", "ndarray"):
        value = value.get()
    elif not isinstance(value, np.ma.MaskedArray) and not is_instance(value, "jax", "Array"):
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise ValueError(
                f"{name} has rows of different lengths: give batches as NumPy arrays, or "
                "through iter(), and a table as rows of one length"
            ) from error
    if not isinstance(value.dtype, np.dtype):
        raise TypeError(f"{name} must hold real numbers, got values of type {value.dtype}")
    if value.dtype.kind in "OSUc" and value.size:
        require_real(value.dtype, f"{name}, which begins with {repr(value.ravel()[0])[:40]},")
    return value.reshape(1) if value.ndim == 0 else value


class ArrayColumns:
    """Applies `column` to an array: to its fields if it has records, else to its axis 1."""

    def __init__(
        self,
        dtype: np.dtype,
        row_shape: tuple[int, ...],
        options: ReadOptions,
        rows: bool,
        name: str,
    ) -> None:
        self.fields, self.selection = dtype.names, None
        if (self.fields and row_shape) or (options.columns and len(row_shape) > 1):
            raise ValueError(f"{name} has no columns to choose: its rows have shape {row_shape}")
        if self.fields:
            kinds = [dtype[field] for field in self.fields]
            self.selection = columns.select_typed(self.fields, kinds, is_real, options, rows, name)
        else:
            require_real(dtype, name)
            if options.columns:
                names = columns.positions(row_shape[0] if row_shape else 1)
                self.selection = columns.select(names, range(len(names)), options, rows, name)
        self.channel_names = self.selection.channel_names if self.selection else None

    def take(self, batch: Batch) -> Batch:
        """The chosen part of a batch."""
        if self.selection is None:
            return batch
        indices = self.selection.indices
        if self.fields:
            chosen = [batch[self.fields[i]] for i in indices]
            if np.ma.isMaskedArray(batch) and self.channel_names:
                return np.ma.column_stack(chosen)
            return self.selection.assemble(chosen)
        matrix = batch[:, None] if batch.ndim == 1 else batch
        return matrix[:, np.array(indices)] if self.channel_names else matrix[:, indices[0]]


class ArraySource(Source):
    """One array, yielded whole and uncopied."""

    def __init__(self, value: Any, options: ReadOptions, rows: bool, name: str) -> None:
        array = as_array(value, rows, name)
        chosen = ArrayColumns(array.dtype, array.shape[1:], options, rows, name)
        self.array, self.channel_names = chosen.take(array), chosen.channel_names
        self.name, self.length = name, array.shape[0]

    def batches(self, start: int = 0) -> Iterator[Batch]:
        return drop_rows([self.array], start)

    def fingerprint(self) -> str | None:
        return content_digest([self.array])


def content_digest(batches: Iterable[Batch]) -> str | None:
    """Hash every value, since memory keeps no modification time."""
    digest = hashlib.sha256()
    for batch in batches:
        if not getattr(batch, "is_fully_addressable", True):  # part of it is on other hosts
            return None
        digest.update(repr((batch.dtype, batch.shape)).encode())
        step = batch_rows(batch.shape[1:])
        for first in range(0, batch.shape[0], step):
            piece = batch[first : first + step]
            parts = [piece.data, piece.indices, piece.indptr] if _is_sparse(piece) else [piece]
            if np.ma.isMaskedArray(piece):
                parts.append(np.ma.getmaskarray(piece))
            for part in parts:
                digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
