"""Sparse matrices in the `.npz` files of `scipy.sparse.save_npz`."""

import zipfile
from collections.abc import Iterator

import numpy as np

from .base import Batch, drop_rows
from .file import File, FileSource, naming_damage
from .memory import as_array, select_in_array, take
from .options import ReadOptions

_MARKS = {"format.npy", "shape.npy", "data.npy"}
_PLACES = {"indptr.npy", "row.npy", "coords.npy", "offsets.npy"}  # one for each of SciPy's formats


def holds_sparse_matrix(file: File) -> bool:
    with naming_damage(file.name), zipfile.ZipFile(file.path) as handle:
        members = set(handle.namelist())
    return members >= _MARKS and bool(members & _PLACES)


class SparseSource(FileSource):
    """The matrix is loaded whole, one file at a time. Nothing is unpickled."""

    library_errors = (ValueError, KeyError, NotImplementedError)

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        if not rows:
            raise TypeError(f"{self.name} holds a sparse matrix, but labels must be dense")
        with naming_damage(self.name, *self.library_errors), np.load(file.path) as handle:
            self.length, width = map(int, handle["shape"])
        self.selection = select_in_array(np.dtype(float), (width,), options, rows, self.name)

    def read(self, start: int) -> Iterator[Batch]:
        from scipy import sparse

        matrix = sparse.load_npz(self.file.path)
        if hasattr(matrix, "check_format"):  # SciPy's C loops trust the indices
            matrix.check_format()
        yield from drop_rows([take(as_array(matrix, True, self.name), self.selection)], start)
