"""A stream that cannot seek, and whose writer may pause or never end."""

import contextlib
import io
import re
import select
import sys
import time
from typing import BinaryIO, cast

_GATHER_SECONDS = 0.1  # the longest that bytes which have come are held back for more
_PAUSE_SECONDS = 0.02  # a writer that is merely busy comes back sooner
_SAMPLE_SECONDS = 0.5
_PIPE_BYTES = 2**20  # far fewer context switches than with the default size
_RECENT_BYTES = 4096  # that are searched for the rows of a table
# Lines of nothing but numbers show that any preamble is over.
_TABLE_BEGUN = re.compile(rb"(\n[-+.,;| \t]*(\d|nan|inf)[-+.,;| \t\r\deinaf]*){8}\n", re.I)


class Pipe(io.BufferedIOBase):
    """`read` waits for all the bytes asked for; `readinto` gives what comes within a moment.

    `under` is the pipe from which a decompressed `stream` draws.
    """

    def __init__(self, stream: BinaryIO, under: "Pipe | None" = None) -> None:
        self.taken = self.ended = self._fell_short = False
        self._owner, self._under = cast(io.BufferedReader, stream), under
        # Empty the stream's buffer and then read below it: a thread that waits inside the
        # buffer of sys.stdin holds a lock that makes Python abort at exit.
        self._seen = bytearray(self._owner.read1())
        self._stream = getattr(stream, "raw", self._owner)
        self._sampled_by = time.monotonic() + _SAMPLE_SECONDS
        with contextlib.suppress(ImportError, AttributeError, OSError):  # Linux pipes only
            import fcntl

            fcntl.fcntl(stream.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def look_ahead(self, count: int, hasty: bool = False) -> bytes:
        """Return the next bytes, and keep them. If `hasty`, a slow table's first rows will do."""
        while len(self._seen) < count and not self.ended:
            has_rows = hasty and _TABLE_BEGUN.search(self._seen[-_RECENT_BYTES:])
            if has_rows and not self._comes_by(self._sampled_by):
                break
            self._seen += self._next(min(count - len(self._seen), _PIPE_BYTES))
        return bytes(self._seen[:count])

    def has_paused(self) -> bool:
        """Say whether the next read may have to wait."""
        return self._fell_short or not (
            self._seen or self._comes_by(time.monotonic() + _PAUSE_SECONDS)
        )

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        size = sys.maxsize if size is None or size < 0 else size
        data = self.look_ahead(size)
        del self._seen[:size]
        return data

    def read1(self, size: int = io.DEFAULT_BUFFER_SIZE) -> bytes:
        return self.read(min(size, len(self._seen))) if self._seen else self._next(size)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        filled = min(len(buffer), len(self._seen))
        buffer[:filled] = self.read(filled)
        filled = filled or self._receive(buffer)
        due = time.monotonic() + _GATHER_SECONDS
        while filled < len(buffer) and not self.ended and self._comes_by(due):
            filled += self._receive(buffer[filled:])
        self._fell_short = filled < len(buffer)
        return filled

    def _next(self, most: int) -> bytes:
        buffer = memoryview(bytearray(most))
        return bytes(buffer[: self._receive(buffer)])

    def _receive(self, buffer: memoryview) -> int:
        received = 0 if self.ended else self._stream.readinto(buffer)
        if received is None:  # it would be taken for the end
            raise OSError("the pipe is in non-blocking mode: pass it through cat")
        self.ended = not received
        return received

    def _comes_by(self, due: float) -> bool:
        if self._under:
            return bool(self._under._seen) or self._under._comes_by(due)
        try:
            return bool(select.select([self._stream], [], [], max(due - time.monotonic(), 0))[0])
        except (OSError, ValueError):  # not a descriptor that can be watched, as on Windows
            return True
