"""Choose each file's reader, and join several files into one stream."""

import hashlib
import os
import pkgutil
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxsparse import checks
from jaxsparse.names import listing, option

from .base import Batch, Pool, Source, drop_rows, same_channels
from .copies import refuse_copies
from .file import File, FileSource, overlapped
from .options import ReadOptions
from .paths import expand_paths
from .signatures import find_format
from .sparse import SparseSource, holds_sparse_matrix

# Each format's reader, and the library and extra that it needs. None is imported until then.
_READERS = {
    "npy": ("binary:open_npy", None),
    "raw": ("binary:open_raw", None),
    "npz": ("containers:NpzSource", None),
    "mat": ("matlab:MatlabSource", None),
    "hdf5": ("hdf5:Hdf5Source", ("h5py", "hdf5")),
    "wav": ("wav:WavSource", ("soundfile", "wav")),
    "parquet": ("parquet:ParquetSource", ("pyarrow", "tables")),
    "text": ("text:TextSource", ("pyarrow", "tables")),
}


def open_files(
    patterns: Iterable[str | os.PathLike[str]], options: ReadOptions, rows: bool
) -> Source:
    """Open every file now, so that a bad one fails the run at its start."""
    files = [File(path, sniff=options.format != "raw") for path in expand_paths(patterns)]
    parts = [_open(file, options, rows) for file in files]
    if len(parts) == 1:
        return parts[0]
    if empty := [str(part.file.path) for part in parts if part.file.size == 0]:
        warnings.warn(f"these files are empty: {listing(empty)}", stacklevel=2)
    joined = Concatenation(parts)
    refuse_copies(parts)
    return joined


def holds_arrays(source: object, options: ReadOptions) -> bool:
    """Say whether these are files of named arrays, each of which can be read by itself."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    if (
        not isinstance(first, str | os.PathLike)
        or not Path(path := expand_paths([first])[0]).is_file()
    ):
        return False
    return find_format(File(path, sniff=True), options) in ("npz", "hdf5", "mat")


def _open(file: File, options: ReadOptions, rows: bool) -> FileSource:
    found = find_format(file, options)
    if found not in ("npy", "raw", "text") and file.size is None:
        raise ValueError(f"{found} needs an uncompressed file on disk, got {file.name}")
    if found != "raw" and (options.channels or options.offset):
        raise ValueError(
            f"{file.name} is {found}, not raw binary: "
            f"leave out {option('channels')} and {option('offset')}"
        )
    if found == "npz" and holds_sparse_matrix(file):
        return SparseSource(file, options, rows)
    reader, needs = _READERS[found]
    if needs:
        checks.import_extra(*needs)
    return pkgutil.resolve_name(f"{__package__}.{reader}")(file, options, rows)


class Concatenation(Pool):
    """Several files, one after another."""

    def __init__(self, parts: list[FileSource]) -> None:
        self.parts, self.name = parts, f"{parts[0].name} and {len(parts) - 1:,} more"
        self.repeatable = all(part.repeatable for part in parts)
        self.is_piped = any(part.is_piped for part in parts)
        lengths = [part.length for part in parts if part.length is not None]
        self.length = sum(lengths) if len(lengths) == len(parts) else None
        for part in parts:
            self._admit(part)

    def batches(self, start: int = 0) -> Iterator[Batch]:
        # One thread reads them all, so the next file is opened while this one is summed.
        batches = same_channels(self._named_batches(start))
        return self._counted(overlapped(batches, [part.file for part in self.parts]), start)

    def _named_batches(self, start: int) -> Iterator[tuple[str, Batch]]:
        self._skipped = self._preamble = 0
        for part in self.parts:
            batches: Iterator[Batch] = part.placed_batches(start)
            if part.length is None:  # only reading it tells how much of `start` it takes up
                batches = drop_rows(part._counted(part.placed_batches(0), 0), start)
            if part.length is None or start < part.length:
                yield from self._drain(part, batches)
            start = max(0, start - part.reading.rows)

    def origins(self) -> list[tuple[str, str]]:
        return [origin for part in self.parts for origin in part.origins()]

    def fingerprint(self) -> str | None:
        prints = [part.fingerprint() for part in self.parts]
        return None if None in prints else hashlib.sha256(repr(prints).encode()).hexdigest()
