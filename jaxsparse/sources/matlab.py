"""MATLAB files before version 7.3, which SciPy loads whole. Later ones are HDF5."""

import contextlib
import math
from collections.abc import Iterator, Mapping

import numpy as np

from .columns import Column
from .containers import Container, Entry


def label_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """MATLAB has no vectors, only matrices of one row or one column."""
    return (math.prod(shape),) if len(shape) == 2 and min(shape) <= 1 else shape


class MatlabSource(Container[dict[str, np.ndarray]]):
    """Variables go by their names, and the fields of a struct by "name/field"."""

    library_errors = (Exception,)  # SciPy has no one type for a damaged file

    def open(self) -> contextlib.AbstractContextManager[dict[str, np.ndarray]]:
        from scipy.io import loadmat

        wanted = self.selection and [name.split("/")[0] for name in self.selection.names]
        return contextlib.nullcontext(dict(_flat(loadmat(self.file.path, variable_names=wanted))))

    def contents(self, handle: dict[str, np.ndarray]) -> Iterator[Entry]:
        for key, array in handle.items():
            if array.size != 1 or array.dtype.hasobject:
                yield Column.of_dtype(key, array.dtype), label_shape(array.shape)

    def read_array(
        self, handle: dict[str, np.ndarray], key: str, start: int
    ) -> Iterator[np.ndarray]:
        array = handle[key].reshape(label_shape(handle[key].shape))
        for first in range(start, len(array), self.step):
            yield np.asarray(array[first : first + self.step], array.dtype.newbyteorder("="))


def _flat(variables: Mapping[str, object]) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        array = np.asarray(value)  # a sparse matrix becomes one object, and is refused as such
        if array.dtype.names and array.shape == (1, 1):
            yield from _flat({f"{name}/{field}": array[0, 0][field] for field in array.dtype.names})
        elif not name.startswith("__"):
            yield name, array
