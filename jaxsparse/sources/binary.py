"""Raw binary and `.npy` files.

Values are copied into reused buffers. A memory map is a little faster, but its pages count as
resident memory, and a file that is truncated under it kills the process.
"""

import contextlib
import dataclasses
import io
import itertools
import math
import shutil
import tempfile
import tokenize
import zipfile
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from jaxsparse.names import option

from .base import Batch, drop_rows
from .columns import require_real
from .file import File, FileSource, naming_damage
from .memory import select_in_array, take
from .options import ReadOptions
from .prefetch import batch_rows, reused_buffers

_MOST_HEADER_BYTES = 2**20
_LONGER = 4  # from a plain file, longer batches pay: the consumer has a fixed cost for each
# From so many channels, Fortran order is turned to C order, for which less has to be compiled.
_TURNED_CHANNELS, _PADDING = 256, 16
_MEMBER_BYTES = 2**18  # a ZIP member is copied through a temporary, so keep that in the cache
Stream = io.BufferedIOBase


@dataclasses.dataclass(frozen=True)
class Packing:
    """How an array lies in a stream of bytes. `length` is None for "until the end"."""

    dtype: np.dtype
    length: int | None
    row_shape: tuple[int, ...]
    offset: int
    fortran_order: bool = False

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize

    def check_size(self, size: int, name: str) -> None:
        """Refuse a stream of `size` bytes that does not hold exactly this array."""
        whole, spare = divmod(max(0, size - self.offset), max(1, self.row_bytes))
        if self.length is None:
            if size < self.offset:
                raise ValueError(f"{name} has {size:,} bytes, fewer than offset {self.offset:,}")
            if spare:
                raise ValueError(
                    f"{name} ends {spare} bytes into row {whole + 1:,}, and a row of {self.dtype} "
                    f"has {self.row_bytes}: it is cut short, or {option('dtype')} is wrong"
                )
            return
        expected = self.offset + self.length * self.row_bytes
        if size < expected:
            raise ValueError(
                f"{name} is cut short: it ends at byte {size:,} of {expected:,}, "
                f"and should hold {self.length:,} rows"
            )
        if size > expected:
            raise ValueError(
                f"{name} goes on after its array ends at byte {expected:,}: it is still being "
                "written, or holds several arrays, which need a file each"
            )


def npy_packing(head: Callable[[int], bytes], name: str) -> Packing:
    """Parse the header of a `.npy` file, given a way to see its first bytes."""
    with naming_damage(name, ValueError, SyntaxError, tokenize.TokenError):
        version, _ = np.lib.format.read_magic(io.BytesIO(lead := head(12)))
        begin = 10 if version == 1 else 12
        offset = begin + int.from_bytes(lead[8:begin], "little")
        text = head(min(offset, _MOST_HEADER_BYTES))[begin:]
        # NumPy offers no parser for version 3, which is version 2 in UTF-8.
        text = text.decode().encode("ascii", "backslashreplace") if version > 2 else text
        header = io.BytesIO(len(text).to_bytes(4, "little") + text)
        shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(header, len(text))
    length = shape[0] if shape else 1
    return Packing(dtype, length, shape[1:], offset, fortran_order and len(shape) > 1)


def read_packed(
    stream: Stream, packing: Packing, start: int, name: str, *, seek: bool, step: int | None = None
) -> Iterator[np.ndarray]:
    """Yield aligned, native-endian batches of `step` rows from a stream at byte 0."""
    if packing.row_bytes == 0:
        raise ValueError(f"{name} has no channels: its rows have shape {packing.row_shape}")
    if packing.length is not None and start >= packing.length:
        return
    is_turned = packing.fortran_order and math.prod(packing.row_shape) >= _TURNED_CHANNELS
    longer = _LONGER if seek and not is_turned else 1
    step = step or longer * batch_rows(packing.row_shape, packing.dtype.itemsize)
    shape = min(step, packing.length or step), *packing.row_shape
    native = packing.dtype.newbyteorder("=")
    buffers = reused_buffers(shape, native)
    if is_turned:
        # Padded, or the channels' pieces would all compete for one set of cache lines.
        pieces = np.empty((*shape[:0:-1], shape[0] + _PADDING), native)[..., : shape[0]]
        batches = _by_column(stream, packing, start, name, seek, itertools.repeat(pieces))
        batches = map(_copied, batches, buffers)
    elif packing.fortran_order:
        buffers = reused_buffers(shape[::-1], native)
        batches = _by_column(stream, packing, start, name, seek, buffers)
    elif seek:
        position = stream.seek(packing.offset + start * packing.row_bytes)
        batches = _by_row(stream, packing, position, name, buffers)
    else:
        batches = _by_row(stream, packing, len(stream.read(packing.offset)), name, buffers)
        batches = drop_rows(batches, start)
    for batch in batches:
        if not packing.dtype.isnative:
            batch[...] = batch.view(packing.dtype)
        yield batch


def _copied(batch: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    buffer[: len(batch)] = batch
    return buffer[: len(batch)]


def _fill(stream: Stream, memory: memoryview) -> int:
    """Read until `memory` is full, the stream ends or a pipe pauses. Return the number of bytes."""
    if not isinstance(stream, zipfile.ZipExtFile):
        return stream.readinto(memory)
    filled = 0
    while filled < len(memory) and (count := stream.readinto(memory[filled:][:_MEMBER_BYTES])):
        filled += count
    return filled


def _by_row(
    stream: Stream, packing: Packing, position: int, name: str, buffers: Iterator[np.ndarray]
) -> Iterator[np.ndarray]:
    rest = b""  # a pipe may pause inside a row
    for buffer in buffers:
        memory = buffer.reshape(-1).view(np.uint8).data
        memory[: len(rest)], filled = rest, len(rest)
        while filled < packing.row_bytes:
            if not (count := _fill(stream, memory[filled:])):
                packing.check_size(position, name)
                return
            filled, position = filled + count, position + count
        rows = filled // packing.row_bytes
        rest = bytes(memory[rows * packing.row_bytes : filled])
        yield buffer[:rows]


def _by_column(
    stream: Stream,
    packing: Packing,
    start: int,
    name: str,
    seek: bool,
    buffers: Iterator[np.ndarray],
) -> Iterator[np.ndarray]:
    """Fortran order: each channel lies whole, so a batch takes one piece of every channel."""
    assert packing.length is not None
    with contextlib.ExitStack() as stack:
        if not seek:
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, spool)
            packing.check_size(spool.tell(), name)
            stream = spool
        while start < packing.length:
            buffer = next(buffers)[..., : packing.length - start]
            pieces = buffer.reshape(-1, buffer.shape[-1])
            if buffer.shape[-1] == packing.length and buffer.flags.c_contiguous:  # in one read
                pieces = buffer.reshape(1, -1)
            for channel, piece in enumerate(pieces.view(np.uint8)):
                stream.seek(packing.offset + (channel * packing.length + start) * buffer.itemsize)
                if stream.readinto(piece.data) < len(piece):
                    raise ValueError(f"{name} was cut short while it was being read")
            start += buffer.shape[-1]
            yield buffer.T


class PackedSource(FileSource):
    """An array that fills a file."""

    def __init__(self, file: File, options: ReadOptions, rows: bool, packing: Packing) -> None:
        super().__init__(file, options, rows)
        self.selection = select_in_array(packing.dtype, packing.row_shape, options, rows, self.name)
        if file.size is not None:
            packing.check_size(file.size, self.name)
            if packing.length is None:
                length = (file.size - packing.offset) // packing.row_bytes
                packing = dataclasses.replace(packing, length=length)
        self.packing, self.length = packing, packing.length

    def read(self, start: int) -> Iterator[Batch]:
        seek = self.file.size is not None
        with self.file.open() as stream:
            batches = read_packed(stream, self.packing, start, self.name, seek=seek)
            yield from (take(batch, self.selection) for batch in batches)


def open_npy(file: File, options: ReadOptions, rows: bool) -> FileSource:
    """Open a `.npy` file. Object arrays are refused, so nothing is ever unpickled."""
    return PackedSource(file, options, rows, npy_packing(file.head, file.name))


def open_raw(file: File, options: ReadOptions, rows: bool) -> FileSource:
    """Open a file of bare values of `options.dtype`."""
    dtype = _parse_dtype(options.dtype)
    row_shape = () if options.channels is None else (options.channels,)
    return PackedSource(file, options, rows, Packing(dtype, None, row_shape, options.offset))


def _parse_dtype(given: DTypeLike | None) -> np.dtype:
    import ml_dtypes  # noqa: F401  (comes with JAX, and teaches NumPy the name "bfloat16")

    problem = (
        f"raw binary needs a dtype with a size, such as float32, int16 or '>f8', got {given!r}"
    )
    if given is None or (isinstance(given, str) and given in ("float", "int", "uint", "long")):
        raise ValueError(problem)  # C and NumPy give those names different sizes
    try:
        dtype = np.dtype(given)
    except (TypeError, SyntaxError) as error:
        raise ValueError(problem) from error
    if dtype.names is None:
        require_real(dtype, "raw binary")
    return dtype
