"""Choose each file's reader, and join several files into one stream."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator

from .archives import Hdf5Source, NpzSource
from .arrow import ParquetSource
from .base import Batch, Source, same_channels
from .binary import open_npy, open_raw
from .columns import fold, listing
from .file import File, FileSource
from .options import FORMATS, ReadOptions
from .paths import expand_paths
from .prefetch import read_ahead
from .sparse import SparseSource, holds_sparse_matrix
from .text import TextSource


def _open_npz(file: File, options: ReadOptions, rows: bool) -> FileSource:
    return (SparseSource if holds_sparse_matrix(file) else NpzSource)(file, options, rows)


_READERS: dict[str, Callable[[File, ReadOptions, bool], FileSource]] = {
    "npy": open_npy,
    "npz": _open_npz,
    "raw": open_raw,
    "parquet": ParquetSource,
    "hdf5": Hdf5Source,
    "text": TextSource,
}
_SUFFIXES = {
    ".npy": "npy",
    ".npz": "npz",
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "text"),
}


def open_files(
    patterns: Iterable[str | os.PathLike[str]], options: ReadOptions, rows: bool
) -> Source:
    """Open every file now, so that a bad one fails the run at its start."""
    files = [File(path) for path in expand_paths(patterns)]
    parts = [_READERS[_format(file, options)](file, options, rows) for file in files]
    if len(parts) == 1:
        return parts[0]
    if empty := [str(file.path) for file in files if file.size == 0]:
        warnings.warn(f"these files are empty: {listing(empty)}", stacklevel=2)
    return Concatenation(parts)


def _format(file: File, options: ReadOptions) -> str:
    found = options.format or _SUFFIXES.get(file.suffix)
    if found is None and options.dtype is not None:
        found = "raw"
    if found is None and (file.is_pipe or file.suffix == ".dat"):
        found = "text"
    if found is None:
        raise ValueError(
            f"the suffix of {file.name} does not tell its format: give --dtype for raw binary, "
            f"as in --dtype float32, or --format with one of {', '.join(FORMATS)}"
        )
    if found in ("npz", "parquet", "hdf5") and file.size is None:
        raise ValueError(f"{found} needs an uncompressed file on disk, got {file.name}")
    if found != "raw" and (options.channels or options.offset):
        raise ValueError(f"channels and offset describe raw binary, but {file.name} is {found}")
    return found


class Concatenation(Source):
    """Several files, one after another."""

    def __init__(self, parts: list[FileSource]) -> None:
        self.parts, self.name = parts, f"{parts[0].name} and {len(parts) - 1:,} more"
        self.repeatable = all(part.repeatable for part in parts)
        lengths = [part.length for part in parts if part.length is not None]
        self.length = sum(lengths) if len(lengths) == len(parts) else None
        named = [(part.name, part.channel_names) for part in parts if part.channel_names]
        for name, names in named:
            first, self.channel_names = named[0]
            if list(map(fold, names)) != list(map(fold, self.channel_names)):
                raise ValueError(
                    f"{name} has the columns {listing(names)}, but {first} has "
                    f"{listing(self.channel_names)}: name the ones to read with --column"
                )

    def batches(self, start: int = 0) -> Iterator[Batch]:
        # One thread reads them all, so the next file is opened while this one is summed.
        return self._counted(read_ahead(same_channels(self._named_batches(start))), start)

    def _named_batches(self, start: int) -> Iterator[tuple[str, Batch]]:
        for part in self.parts:
            if part.length is None:  # only reading it tells how much of `start` it takes up
                for batch in part.placed_batches(0):
                    if start < len(batch):
                        yield part.name, batch[start:]
                    start = max(0, start - len(batch))
            else:
                if start < part.length:
                    yield from ((part.name, batch) for batch in part.placed_batches(start))
                start = max(0, start - part.length)

    def fingerprint(self) -> str | None:
        prints = [part.fingerprint() for part in self.parts]
        return None if None in prints else hashlib.sha256(repr(prints).encode()).hexdigest()
