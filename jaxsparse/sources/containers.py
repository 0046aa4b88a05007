"""Files that hold several named arrays, and `.npz` as the first of them."""

import abc
import contextlib
import functools
import zipfile
from collections.abc import Iterator
from typing import Generic, TypeVar, cast

import numpy as np

from jaxsparse.names import listing, option

from .base import Batch
from .binary import npy_packing, read_packed
from .columns import Column, select
from .file import File, FileSource, naming_damage
from .options import ReadOptions
from .prefetch import batch_rows

Handle = TypeVar("Handle")
Entry = tuple[Column, tuple[int, ...]]


class Container(FileSource, Generic[Handle]):
    """One array of the file with all its axes, or several vectors side by side as channels."""

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        with contextlib.ExitStack() as stack:
            with naming_damage(self.name, *self.library_errors):
                handle = stack.enter_context(self.open())
                entries = list(self.contents(handle))
            self._choose(entries)
            with naming_damage(self.name, *self.library_errors):
                self.prepare(handle)

    def _choose(self, entries: list[Entry]) -> None:
        columns = [column for column, _ in entries]
        chosen = select(columns, self.options, self.rows, self.name, "array")
        shape, *others = sorted({entries[i][1] for i in chosen.indices})
        if len(chosen.indices) > 1 and (others or len(shape) > 1):
            raise ValueError(
                f"arrays {listing(chosen.names)} of {self.name} must be vectors of one length to "
                f"serve as channels, got shapes {[shape, *others]}: choose with {option('column')}"
            )
        self.selection = self.chosen = chosen._replace(is_matrix=chosen.is_matrix and not shape[1:])
        self.length, self.step = shape[0], batch_rows((len(chosen.indices), *shape[1:]))

    @abc.abstractmethod
    def open(self) -> contextlib.AbstractContextManager[Handle]:
        """The library's handle on the file."""

    @abc.abstractmethod
    def contents(self, handle: Handle) -> Iterator[Entry]:
        """Every array but the scalars, with its shape."""

    def prepare(self, handle: Handle) -> None:
        """Look closer at the chosen arrays."""

    @abc.abstractmethod
    def read_array(self, handle: Handle, key: str, start: int) -> Iterator[np.ndarray]:
        """Yield one array in batches of `self.step` rows."""

    def read(self, start: int) -> Iterator[Batch]:
        with self.open() as handle:
            readers = [self.read_array(handle, key, start) for key in self.chosen.names]
            yield from map(self.chosen.assemble, zip(*readers, strict=True))


class NpzSource(Container[zipfile.ZipFile]):
    """Streams its members, where `np.load` would bring a whole array into memory."""

    def open(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.file.path)

    def contents(self, handle: zipfile.ZipFile) -> Iterator[Entry]:
        def head(key: str, count: int) -> bytes:
            with handle.open(f"{key}.npy") as stream:
                return stream.read(count)

        keys = [member[:-4] for member in handle.namelist() if member.endswith(".npy")]
        self.packings = {key: npy_packing(functools.partial(head, key), self.name) for key in keys}
        for key, packing in self.packings.items():
            if (shape := (packing.length or 0, *packing.row_shape)) != (1,):
                yield Column.of_dtype(key, packing.dtype), shape

    def read_array(self, handle: zipfile.ZipFile, key: str, start: int) -> Iterator[np.ndarray]:
        name, packing = f"array {key!r} of {self.name}", self.packings[key]
        # No seeking: the checksum covers every byte.
        with cast(zipfile.ZipExtFile, handle.open(f"{key}.npy")) as stream:
            yield from read_packed(stream, packing, start, name, seek=False, step=self.step)
