"""A source as a table of rows that can be read again and again."""

import functools
import mmap
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from jaxsparse import checks, programs
from jaxsparse.sources import ReadOptions, SourceLike, open_source
from jaxsparse.stream.devices import on_host

from .chance import own_rng, row_hashes

DEFAULT_MEMORY = 2**28
_SAMPLE_ROWS = 2048
_BLOCK_VALUES = 2**21
_LARGEST_BLOCK_VALUES = 2**24  # a wide block needs many rows for its products to be quick
_STRIP_VALUES = 2**15
_LARGEST_STRIP_VALUES = 2**20
_RANKING_BYTES = 32  # for each row
_ALWAYS_RANKED = 2**16
_BLOCK_ROWS = 2**16  # few enough that float32 counts stay accurate


class Table:
    """The rows of a source, in blocks that do not depend on how the source was batched.

    Opening reads the source once. A source that fits in `memory` is not read again.

    Attributes:
        count: The number of rows.
        usable: How many of them are finite and unmasked throughout.
        width: The number of columns.
        names: The columns' names, where the source has them.
        reading: What was read of the source.
        block_rows: The length of every block but the last.
        memory: The bytes that one copy of the data may take.
    """

    def __init__(self, data: SourceLike, options: ReadOptions | None, memory: int | None) -> None:
        in_memory = isinstance(data, np.ndarray) and not isinstance(data, np.memmap)
        if memory is None:
            memory = max(DEFAULT_MEMORY, 8 * cast(np.ndarray, data).size if in_memory else 0)
        self.memory = checks.whole_number("memory", memory, 0)
        self._source = open_source(data, options, rows=True)
        self._held: list[np.ndarray] | None = None
        self._digests: dict[int, int] = {}
        self._mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self.count = self.usable = self.width = 0
        self._survey(hold=not in_memory)
        self.names, self.reading = self._source.channel_names, self._source.reading
        self.block_rows = _even_block(self.count, self._most_rows())

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block with its place in the table. A block must not be kept or changed."""
        start, waiting = 0, []
        filled = 0
        for piece in self._read() if self._held is None else self._held:
            while len(piece):
                wanted = min(self.block_rows, self.count - start)
                if wanted == 0:
                    raise self._changed()
                part, piece = piece[: wanted - filled], piece[wanted - filled :]
                filled += len(part)
                if filled < wanted:
                    waiting.append(part.copy())
                    continue
                block = np.concatenate([*waiting, part]) if waiting else part
                # Weights go by position, so a loader that shuffles would give a wrong mean.
                digest = zlib.crc32(block[:: 1 + len(block) // 16].tobytes())
                if self._digests.setdefault(start, digest) != digest:
                    raise self._changed()
                yield slice(start, start + wanted), block
                self._release()
                start, waiting, filled = start + wanted, [], 0
        if start != self.count:
            raise self._changed()

    def places(self) -> Iterator[slice]:
        """The blocks' places alone. Go through a `per_row` array by these, to keep it on disk."""
        for start in range(0, self.count, self.block_rows):
            yield slice(start, min(start + self.block_rows, self.count))
            self._release()

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """Up to 2,048 usable rows, drawn uniformly, in float64."""
        fitting = max(self.memory, DEFAULT_MEMORY) // (8 * self.width)
        size = min(self.usable, _SAMPLE_ROWS, max(fitting, 1))
        wanted = np.sort(own_rng("sample").choice(self.usable, size, replace=False))
        out, passed = np.empty((size, self.width)), 0
        for place, block in self.blocks():
            if self._ranks is None:  # count along the usable rows
                rows = np.flatnonzero(usable_rows(block))
                ranks, passed = passed + np.arange(len(rows)), passed + len(rows)
            else:
                rows, ranks = np.arange(len(block)), self._ranks[place]
            chosen = np.isin(ranks, wanted)
            out[np.searchsorted(wanted, ranks[chosen])] = block[rows[chosen]]
        return out[own_rng("order").permutation(size)]

    def ranks(self, place: slice) -> np.ndarray:
        """Numbers for these rows that shuffling the table does not change.

        Every random choice goes by them. In a table too long to rank, they are the positions.
        """
        return np.arange(place.start, place.stop) if self._ranks is None else self._ranks[place]

    @functools.cached_property
    def _ranks(self) -> np.ndarray | None:
        """Places in the order of the first column, which no choice of units affects."""
        if self.count > max(self.memory // _RANKING_BYTES, _ALWAYS_RANKED):
            return None
        first = np.empty(self.count)
        for place, block in self.blocks():
            first[place] = block[:, 0]
            if self.usable < self.count:
                first[place][~usable_rows(block)] = np.inf
        order = np.argsort(first)
        if self.width > 1 and np.any(
            first[order[1 : self.usable]] == first[order[: self.usable - 1]]
        ):
            hashes = [row_hashes(b[strip]) for _, b in self.blocks() for strip in strips(b)]
            order = np.argsort(np.concatenate(hashes))
            order = order[np.argsort(first[order], kind="stable")]
        ranks = np.empty(self.count, np.int64)
        ranks[order] = np.arange(self.count)
        return ranks

    def columns(self, which: slice = slice(None)) -> np.ndarray:
        """Some columns of every usable row, as a new float64 array."""
        out = np.empty((self.usable, len(range(self.width)[which])))
        filled = 0
        for _, block in self.blocks():
            part = block[usable_rows(block), which]
            out[filled : filled + len(part)] = part
            filled += len(part)
        return out

    def fits(self, columns: int) -> bool:
        """Say whether that many columns fit in memory, in float64."""
        return 8 * self.usable * columns <= self.memory

    def require_fit(self, columns: int, what: str, instead: str = "filter") -> None:
        """Refuse to go on if that many columns do not fit in memory."""
        if not self.fits(columns):
            raise ValueError(
                f"{what} needs {8 * self.usable * columns:,} bytes at once, but memory is "
                f"{self.memory:,}: raise memory, or use the method {instead!r}, which works by "
                "repeated passes"
            )

    def require_rows(self, fewest: int, what: str) -> None:
        if self.usable < fewest:
            raise ValueError(
                f"{what} needs at least {fewest} finite rows, got {self.usable}: "
                "supply the covariance, or use the method 'geometric-median'"
            )

    def per_row(self) -> np.ndarray:
        """One float32 zero per row, kept in a temporary file when there are too many."""
        if 16 * self.count <= self.memory:
            return np.zeros(self.count, np.float32)
        with tempfile.TemporaryFile() as file:
            values = np.memmap(file, np.float32, "w+", shape=self.count)
        self._mapped.add(cast(mmap.mmap, values.base))
        return values

    def total(self, weights: np.ndarray) -> float:
        """The sum of a `per_row` array."""
        return sum(float(weights[place].sum(dtype=np.float64)) for place in self.places())

    def usable_weights(self) -> np.ndarray:
        """A `per_row` array of 1 for each usable row, and 0 for the others."""
        weights = self.per_row()
        if self.usable == self.count:
            for place in self.places():
                weights[place] = 1
        else:
            for place, block in self.blocks():
                weights[place] = usable_rows(block)
        return weights

    def _release(self) -> None:
        """Take the mapped pages out of this process. The files keep what was written."""
        if hasattr(mmap, "MADV_DONTNEED"):
            for mapping in self._mapped:
                mapping.madvise(mmap.MADV_DONTNEED)

    def _most_rows(self) -> int:
        fewest = np.clip(_LARGEST_BLOCK_VALUES // self.width, 1, 1024)
        return int(np.clip(_BLOCK_VALUES // self.width, fewest, _BLOCK_ROWS))

    def _read(self) -> Iterator[np.ndarray]:
        for batch in self._source.batches():
            if batch.shape[0] == 0:
                continue
            self._check_shape(batch.shape)
            for start in range(0, batch.shape[0], self._most_rows()):
                yield _dense(batch, slice(start, start + self._most_rows())).reshape(-1, self.width)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        width = shape[1] if len(shape) > 1 else 1
        if len(shape) > 2 or width == 0:
            raise ValueError(
                f"{self._source.name} must be a matrix of rows with at least one column, "
                f"got the shape {shape}"
            )
        self.width = self.width or width
        if width != self.width:
            raise ValueError(
                f"every row of {self._source.name} must have the same width, "
                f"got {width} columns after {self.width}"
            )

    def _survey(self, hold: bool) -> None:
        """Count the rows, and hold them all if they fit."""
        held: list[np.ndarray] | None = [] if hold else None
        size = 0
        for piece in self._read():
            self.count += len(piece)
            self.usable += int(usable_rows(piece).sum())
            size += piece.nbytes
            if held is not None and size <= self.memory:
                held.append(piece.copy())
            elif self._source.repeatable:
                held = None
            else:
                raise ValueError(
                    f"{self._source.name} can be read only once and is larger than memory "
                    f"({self.memory:,} bytes): save it to a file, or raise memory"
                )
        if self.usable == 0:
            raise ValueError(
                f"{self._source.name} must hold a row of finite values, "
                f"got none among {self.count:,} rows"
            )
        self._held = held

    def _changed(self) -> ValueError:
        return ValueError(
            f"{self._source.name} gave {self.count:,} rows, then others when read again: "
            "data larger than memory must give the same rows, in the same order, on every pass"
        )


def strips(block: np.ndarray) -> Iterator[slice]:
    """Runs of rows whose float64 copies stay in the processor's cache."""
    length = max(
        _STRIP_VALUES // block.shape[1], min(_LARGEST_STRIP_VALUES // block.shape[1], 64), 1
    )
    return (slice(at, min(at + length, len(block))) for at in range(0, len(block), length))


def usable_rows(block: np.ndarray) -> np.ndarray:
    """Which rows are finite throughout."""
    finite = np.isfinite(block)
    return np.ones(len(block), bool) if finite.all() else finite.all(axis=1)


def _dense(batch: Any, rows: slice) -> np.ndarray:
    """Some rows as a plain NumPy array, with NaN for masked values."""
    if hasattr(batch, "toarray"):
        return batch[rows].toarray()
    if isinstance(batch, np.ma.MaskedArray):
        return np.ma.filled(batch[rows].astype(np.float64), np.nan)
    if isinstance(batch, np.ndarray):
        return np.asarray(batch)[rows]
    # Without x64, slicing a 64-bit array on a device would narrow it.
    with programs.own_settings(x64=batch.dtype.itemsize == 8):
        return np.asarray(batch)[rows] if on_host(batch) else np.asarray(batch[rows])


def _even_block(count: int, most: int) -> int:
    """A block length that needs little padding. It has four leading bits, so few are compiled."""
    length = -(-count // -(-count // most))
    unit = max(min(256, most), 2 ** (length.bit_length() - 4))
    return -(-length // unit) * unit
