"""gzip, bzip2, xz and zstd, read to the last byte of the file.

The file objects of `bz2` and `lzma` end in silence at padding or damage between two streams.
"""

import bz2
import io
import lzma
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SIGNATURE_BYTES = 8
_PIECE_BYTES = 2**18  # the output is copied, so keep it in the cache
ERRORS = (igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError)
Decompressor = (
    igzip_lib.IgzipDecompressor
    | bz2.BZ2Decompressor
    | lzma.LZMADecompressor
    | zstd.ZstdDecompressor
)


class Codec(NamedTuple):
    suffixes: tuple[str, ...]
    signature: bytes
    start: Callable[[], Decompressor]


_CODECS = (
    Codec((".gz",), rb"\x1f\x8b\x08", lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)),
    Codec((".bz2",), rb"BZh[1-9]1AY", bz2.BZ2Decompressor),
    Codec((".xz",), rb"\xfd7zXZ\0", lzma.LZMADecompressor),
    Codec((".zst", ".zstd"), rb"\x28\xb5\x2f\xfd|P\x2a\x4d\x18", zstd.ZstdDecompressor),
)


def find_codec(suffix: str = "", head: bytes = b"") -> Codec | None:
    """The compression that a suffix or the first bytes show."""
    return next((c for c in _CODECS if suffix in c.suffixes or re.match(c.signature, head)), None)


class Decompressed(io.RawIOBase):
    """Streams laid end to end. Only zeros may stand between or after them."""

    def __init__(self, stream: io.BufferedIOBase, codec: Codec) -> None:
        self._stream, self._start, self._decoder = stream, codec.start, codec.start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        plain = b""
        while not plain:
            packed = b""
            if self._decoder.eof:
                packed = self._decoder.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._stream.read1(_PIECE_BYTES)):
                        return 0
                self._decoder = self._start()
            elif self._decoder.needs_input and not (packed := self._stream.read1(_PIECE_BYTES)):
                raise EOFError("the compressed data end before their end mark")
            plain = self._decoder.decompress(packed, min(len(buffer), _PIECE_BYTES))
        buffer[: len(plain)] = plain
        return len(plain)

    def close(self) -> None:
        self._stream.close()
        super().close()
