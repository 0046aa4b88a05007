"""Arrays in memory: NumPy, JAX, PyTorch, SciPy sparse and lists of numbers."""

import hashlib
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .base import Batch, Source, drop_rows
from .columns import Column, Selection, numbered, require_real, select
from .options import ReadOptions
from .prefetch import batch_rows


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without an import: nobody holds an object of a library that is not loaded."""
    library = sys.modules.get(module)
    if library is None:
        return False
    return isinstance(value, tuple([getattr(library, name, ()) for name in classes]))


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


def select_in_array(
    dtype: np.dtype, row_shape: tuple[int, ...], options: ReadOptions, rows: bool, name: str
) -> Selection | None:
    """Apply `column` to an array: to its fields if it has records, else to its axis 1."""
    if (dtype.names and row_shape) or (options.columns and len(row_shape) > 1):
        raise ValueError(f"{name} has no columns to choose: its rows have shape {row_shape}")
    if dtype.names:
        return select([Column.of_dtype(n, dtype[n]) for n in dtype.names], options, rows, name)
    require_real(dtype, name)
    return select(numbered(math.prod(row_shape)), options, rows, name) if options.columns else None


def take(batch: Batch, selection: Selection | None) -> Batch:
    """The part of an array that `select_in_array` chose."""
    if selection is None:
        return batch
    if batch.dtype.names:
        return selection.assemble([batch[field] for field in selection.names])
    matrix, indices = batch[:, None] if batch.ndim == 1 else batch, selection.indices
    return matrix[:, np.array(indices)] if selection.is_matrix else matrix[:, indices[0]]


class ArraySource(Source):
    """One array, yielded whole and uncopied."""

    def __init__(self, value: object, options: ReadOptions, rows: bool, name: str) -> None:
        array = as_array(value, rows, name)
        self.selection = select_in_array(array.dtype, array.shape[1:], options, rows, name)
        self.array, self.name, self.length = take(array, self.selection), name, array.shape[0]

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
