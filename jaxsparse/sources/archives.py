"""Files that hold several named arrays: `.npz` and HDF5."""

import abc
import dataclasses
import math
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsparse import checks

from . import columns
from .base import Batch, is_real, require_real
from .binary import npy_packing, read_packed
from .file import File, FileSource, reading
from .options import ReadOptions
from .prefetch import batch_rows, reused_buffers


class _Archive(FileSource):
    """One array of the file with all its axes, or several vectors side by side as channels."""

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        arrays = self.contents()
        names = list(arrays)
        numeric = [i for i, (dtype, _) in enumerate(arrays.values()) if is_real(dtype)]
        selection = columns.select(names, numeric, options, False, self.name, "array")
        self.keys = [names[i] for i in selection.indices]
        shapes = {arrays[key][1] for key in self.keys}
        for key in self.keys:
            require_real(arrays[key][0], f"array {key!r} of {self.name}")
        shape = arrays[self.keys[0]][1]
        if len(self.keys) > 1 and shapes != {shape[:1]}:
            raise ValueError(
                f"arrays {columns.listing(self.keys)} of {self.name} must be vectors of one "
                f"length to serve as channels, got shapes {sorted(shapes)}"
            )
        if len(shape) > 1:
            selection = dataclasses.replace(selection, channel_names=None)
        self.selection, self.channel_names = selection, selection.channel_names
        self.length, self.step = shape[0], batch_rows((len(self.keys), *shape[1:]))

    @abc.abstractmethod
    def contents(self) -> dict[str, tuple[np.dtype, tuple[int, ...]]]:
        """The type and shape of every array but the scalars."""

    @abc.abstractmethod
    def open(self) -> Any:
        """The library's handle on the file, a context manager."""

    @abc.abstractmethod
    def read_array(self, archive: Any, key: str, start: int) -> Iterator[np.ndarray]:
        """Yield one array in batches of `self.step` rows."""

    def read(self, start: int) -> Iterator[Batch]:
        with self.open() as archive:
            readers = [self.read_array(archive, key, start) for key in self.keys]
            yield from map(self.selection.assemble, zip(*readers, strict=True))


class NpzSource(_Archive):
    """Streams its members, where `np.load` would bring a whole array into memory."""

    def open(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.file.path)

    def contents(self) -> dict[str, tuple[np.dtype, tuple[int, ...]]]:
        self.packings = {}
        with reading(self.name), self.open() as archive:
            for member in archive.namelist():
                if member.endswith(".npy"):
                    with archive.open(member) as stream:
                        self.packings[member[:-4]] = npy_packing(stream, self.name)
        return {
            key: (packing.dtype, (packing.length or 0, *packing.row_shape))
            for key, packing in self.packings.items()
            if (packing.length, packing.row_shape) != (1, ())
        }

    def read_array(self, archive: Any, key: str, start: int) -> Iterator[np.ndarray]:
        name = f"array {key!r} of {self.name}"
        with archive.open(f"{key}.npy") as stream:  # no seeking: the checksum covers every byte
            packing = self.packings[key]
            yield from read_packed(stream, packing, start, name, seek=False, step=self.step)


class Hdf5Source(_Archive):
    """Datasets go by their paths, and the fields of a compound dataset by "path/field"."""

    library_errors = (RuntimeError, KeyError)

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        paths = [wish.lstrip("/") if isinstance(wish, str) else wish for wish in options.columns]
        super().__init__(file, dataclasses.replace(options, column=paths), rows)
        # A batch that ends inside a compressed chunk has that chunk decompressed twice.
        chunk_rows = math.lcm(*(self.places[key][2] for key in self.keys))
        step = max(1, self.step // chunk_rows) * chunk_rows
        if step <= 4 * self.step:
            self.step = step

    def open(self) -> Any:
        return checks.import_extra("h5py", "hdf5").File(self.file.path, "r")

    def contents(self) -> dict[str, tuple[np.dtype, tuple[int, ...]]]:
        arrays = {}
        self.places: dict[str, tuple[str, str | None, int]] = {}

        def note(path: str, item: Any) -> None:
            if getattr(item, "shape", None):
                for field in item.dtype.names or [None]:
                    key = path if field is None else f"{path}/{field}"
                    dtype = item.dtype if field is None else item.dtype[field]
                    arrays[key] = (dtype.base, item.shape + dtype.shape)
                    self.places[key] = (path, field, item.chunks[0] if item.chunks else 1)

        with reading(self.name, *self.library_errors), self.open() as archive:
            archive.visititems(note)
        return arrays

    def read_array(self, archive: Any, key: str, start: int) -> Iterator[np.ndarray]:
        path, field, _ = self.places[key]
        dataset = archive[path]
        length = self.length or 0
        if len(dataset) < length:
            raise ValueError(f"{self.name} was cut short while it was being read")
        shape = (min(self.step, length), *dataset.shape[1:])
        buffers = reused_buffers(shape, dataset.dtype.base.newbyteorder("="))
        for first in range(start, length, self.step):
            rows = slice(first, min(first + self.step, length))
            if field is None and not dataset.dtype.shape:
                batch = next(buffers)[: rows.stop - first]
                dataset.read_direct(batch, rows)
            else:
                values = dataset[rows] if field is None else dataset.fields(field)[rows]
                batch = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
            yield batch
