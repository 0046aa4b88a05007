"""A file or a pipe as bytes, and the base of the sources that read one."""

import abc
import contextlib
import hashlib
import io
import math
import sys
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from . import compression, ending
from .base import Batch, Source, drop_rows
from .options import ReadOptions
from .paths import STDIN
from .pipe import Pipe
from .prefetch import read_ahead

HEAD_BYTES = 4096  # that show what a file is
_SAMPLES, _SAMPLE_BYTES = 16, 4096  # of a file's content, in its fingerprint
# A reading thread costs more than it saves on fewer bytes than these, in all or in each file.
_THREADED_TOTAL, _THREADED_FILE = 2**23, 2**18
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, *compression.ERRORS)


class File:
    """A path, or "-" for standard input. With `sniff`, its first bytes may show compression."""

    def __init__(self, path: str, sniff: bool) -> None:
        self.path = Path(path)
        self.name = "standard input" if path == STDIN else repr(path)
        self.is_pipe = path == STDIN or not self.path.is_file()
        if path == STDIN and sys.stdin is None:
            raise ValueError("standard input is closed: pipe the labels in, or name a file")
        if self.is_pipe:
            self._pipe = Pipe(sys.stdin.buffer if path == STDIN else self.path.open("rb"))
        codec = compression.find_codec(self.path.suffix.lower())
        self.suffix = Path(self.path.stem if codec else path).suffix.lower()  # .csv of A.CSV.gz
        self._codec: compression.Codec | None = None
        self._codec = codec or compression.find_codec(
            head=self.head(compression.SIGNATURE_BYTES) if sniff else b""
        )
        if self.is_pipe and self._codec:
            with naming_damage(self.name):
                self._pipe = Pipe(self._plain(self._pipe), under=self._pipe)
        # The number of bytes that `open` gives, where it can seek among them.
        self.size = None if self.is_pipe or self._codec else self.path.stat().st_size

    def head(self, count: int, hasty: bool = False) -> bytes:
        """The first `count` bytes, or all if there are fewer. `open` gives them again.

        If `hasty`, a pipe that has paused among the rows of a table gives what has come.
        """
        with naming_damage(self.name):
            if self.is_pipe:
                return self._pipe.look_ahead(count, hasty)
            with self.open() as stream:
                return stream.read(count)

    def is_live(self) -> bool:
        """Whether this is a pipe from which more may come."""
        return self.is_pipe and not self._pipe.ended

    def has_paused(self) -> bool:
        """Whether the next read may have to wait for a writer."""
        return self.is_live() and self._pipe.has_paused()

    def open(self) -> io.BufferedIOBase:
        """A stream from the first byte."""
        if not self.is_pipe:
            return self._plain(self.path.open("rb")) if self._codec else self.path.open("rb")
        if self._pipe.taken:
            raise ValueError(f"{self.name} can be read only once: save it to a file first")
        self._pipe.taken = True
        return self._pipe

    def _plain(self, stream: io.BufferedIOBase) -> io.BufferedReader:
        assert self._codec
        return io.BufferedReader(compression.Decompressed(stream, self._codec))


@contextlib.contextmanager
def naming_damage(place: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Restate a library's complaint about a damaged file in one line that names the file."""
    errors: tuple[type[Exception], ...] = (*_DAMAGE, *library_errors)  # type: ignore[arg-type]
    try:
        yield
    except errors as error:
        if getattr(error, "errno", None):  # the system's own errors keep their type
            raise
        cause = " ".join(str(error).split())[:200]
        raise ValueError(
            f"cannot read {place}, which is cut short, damaged or in another format: {cause}"
        ) from error


def overlapped(batches: Generator[Batch, None, None], files: Sequence[File]) -> Iterator[Batch]:
    """Read these files' batches ahead on a thread, unless the files are small."""
    sizes = [math.inf if file.size is None else file.size for file in files]
    is_small = sum(sizes) < _THREADED_TOTAL or max(sizes) < _THREADED_FILE
    return batches if is_small else read_ahead(batches)


class FileSource(Source):
    """One file. Subclasses check it in `__init__` and read it in `read`."""

    library_errors: tuple[type[Exception], ...] = ()
    _origin = ""

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        self.file, self.options, self.rows = file, options, rows
        self.name, self.repeatable = file.name, not file.is_pipe
        self.is_piped = file.is_pipe
        self.paths = [file.path]  # and any others that it draws its values from

    @abc.abstractmethod
    def read(self, start: int) -> Iterator[Batch]:
        """Yield the rows from `start` on. It may run on another thread."""

    def batches(self, start: int = 0) -> Iterator[Batch]:
        return self._counted(overlapped(self.placed_batches(start), [self.file]), start)

    def placed_batches(self, start: int) -> Generator[Batch, None, None]:
        """`read`, with errors that say how far it came, and an eye on how the file ends."""
        first = start if start == self.length else max(start - ending.ROWS, 0)
        with contextlib.closing(self._watched_batches(first)) as batches:
            yield from drop_rows(batches, start - first)

    def _watched_batches(self, row: int) -> Generator[Batch, None, None]:
        batches, last = self.read(row), ending.Ending()
        while True:
            place = f"{self.name} past row {row:,}" if row else self.name
            with naming_damage(place, *self.library_errors):
                batch = next(batches, None)
            if batch is not None:
                row += batch.shape[0]
                last.add(batch)
            if batch is None or row == self.length:  # a checkpoint may come before the next call
                self._origin = self._origin or last.digest(row)
            if batch is None:
                return
            yield batch

    def origins(self) -> list[tuple[str, str]]:
        return [(self.name, self._origin)]

    def fingerprint(self) -> str | None:
        if self.file.is_pipe:
            return None
        digest = hashlib.sha256(repr((self.options, self.rows)).encode())
        for path in self.paths:
            status = path.stat()
            # The change time catches an edit that put the modification time back.
            digest.update(repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
            with path.open("rb") as stream:  # some file systems keep coarse times
                for number in range(_SAMPLES + 1):
                    stream.seek(max(0, status.st_size - _SAMPLE_BYTES) * number // _SAMPLES)
                    digest.update(stream.read(_SAMPLE_BYTES))
        return digest.hexdigest()
