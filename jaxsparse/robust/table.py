"""A source as a table of rows that can be read again and again."""

import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsparse import checks
from jaxsparse.sources import ReadOptions, open_source

from .frame import own_rng

DEFAULT_MEMORY = 2**28
MAX_COLUMNS = 2**14
_SAMPLE_ROWS = 2048
_BLOCK_VALUES = 2**21
_STRIP_VALUES = 2**15
_BLOCK_ROWS = 2**16  # few enough that float32 counts stay accurate


class Table:
    """The rows of a source, in blocks that do not depend on how the source was batched.

    Opening reads the source once. A source that fits in `memory` is not read again.

    Attributes:
        count: The number of rows.
        usable: How many of them are finite and unmasked throughout.
        width: The number of columns.
        names: The columns' names, where the source has them.
        sample: Up to 2,048 usable rows, drawn uniformly, in float64.
        block_rows: The length of every block but the last.
        memory: The bytes that one copy of the data may take.
    """

    def __init__(self, data: Any, options: ReadOptions | None, memory: int | None) -> None:
        in_memory = isinstance(data, np.ndarray) and not isinstance(data, np.memmap)
        if memory is None:
            memory = max(DEFAULT_MEMORY, 8 * data.size if in_memory else 0)
        self.memory = checks.whole_number("memory", memory, 0)
        self._source = open_source(data, options, rows=True)
        self._held: list[np.ndarray] | None = None
        self._digests: dict[int, int] = {}
        self.count = self.usable = self.width = 0
        self._survey(hold=not in_memory)
        self.names = self._source.channel_names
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
                start, waiting, filled = start + wanted, [], 0
        if start != self.count:
            raise self._changed()

    def columns(self, which: slice = slice(None)) -> np.ndarray:
        """Some columns of every usable row, as a new float64 array."""
        out = np.empty((self.usable, len(range(self.width)[which])))
        filled = 0
        for _, block in self.blocks():
            part = block[usable_rows(block), which]
            out[filled : filled + len(part)] = part
            filled += len(part)
        return out

    def require_fit(self, columns: int, what: str) -> None:
        """Refuse to go on if that many columns do not fit in memory."""
        needed = 8 * self.usable * columns
        if needed > self.memory:
            raise ValueError(
                f"{what} needs {needed:,} bytes at once, but memory is {self.memory:,}: "
                "raise memory, or use the method 'filter', which works by repeated passes"
            )

    def per_row(self) -> np.ndarray:
        """One float32 zero per row, kept in a temporary file when there are too many."""
        if 16 * self.count <= self.memory:
            return np.zeros(self.count, np.float32)
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, np.float32, "w+", shape=self.count)

    def _most_rows(self) -> int:
        return int(np.clip(_BLOCK_VALUES // self.width, 1024, _BLOCK_ROWS))

    def _read(self) -> Iterator[np.ndarray]:
        for batch in self._source.batches():
            if batch.shape[0] == 0:
                continue
            self._check_shape(batch.shape)
            for start in range(0, batch.shape[0], self._most_rows()):
                yield _dense(batch[start : start + self._most_rows()]).reshape(-1, self.width)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        width = shape[1] if len(shape) > 1 else 1
        if len(shape) > 2 or not 1 <= width <= MAX_COLUMNS:
            raise ValueError(
                f"{self._source.name} must be a matrix of rows with 1 to {MAX_COLUMNS:,} columns, "
                f"got the shape {shape}"
            )
        self.width = self.width or width
        if width != self.width:
            raise ValueError(
                f"every row of {self._source.name} must have the same width, "
                f"got {width} columns after {self.width}"
            )

    def _survey(self, hold: bool) -> None:
        """Count the rows, keep those with the smallest random keys, and hold all if they fit."""
        rng = own_rng("sample")
        held: list[np.ndarray] | None = [] if hold else None
        size, cutoff = 0, 1.0
        keys, drawn = [np.empty(0)], []
        for piece in self._read():
            usable = usable_rows(piece)
            self.count += len(piece)
            self.usable += int(usable.sum())
            key = rng.random(len(piece))
            key[~usable] = 1.0
            if len(key) > _SAMPLE_ROWS:
                cutoff = min(cutoff, np.partition(key, _SAMPLE_ROWS)[_SAMPLE_ROWS])
            chosen = key < cutoff
            keys.append(key[chosen])
            drawn.append(piece[chosen])
            if len(keys) > 256 or sum(map(len, keys)) > 4 * _SAMPLE_ROWS:
                keys, drawn = _smallest(keys, drawn)
                cutoff = keys[0][-1] if len(keys[0]) == _SAMPLE_ROWS else cutoff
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
        self.sample = _smallest(keys, drawn)[1][0].astype(np.float64, copy=False)

    def _changed(self) -> ValueError:
        return ValueError(
            f"{self._source.name} gave {self.count:,} rows, then others when read again: "
            "data larger than memory must give the same rows, in the same order, on every pass"
        )


def strips(block: np.ndarray) -> Iterator[slice]:
    """Runs of rows whose float64 copies stay in the processor's cache."""
    length = max(_STRIP_VALUES // block.shape[1], 64)
    return (slice(at, min(at + length, len(block))) for at in range(0, len(block), length))


def usable_rows(block: np.ndarray) -> np.ndarray:
    """Which rows are finite throughout."""
    finite = np.isfinite(block)
    return np.ones(len(block), bool) if finite.all() else finite.all(axis=1)


def _dense(batch: Any) -> np.ndarray:
    """A plain NumPy array, with NaN for masked values."""
    if hasattr(batch, "toarray"):
        return batch.toarray()
    if isinstance(batch, np.ma.MaskedArray):
        return np.ma.filled(batch.astype(np.float64), np.nan)
    return np.asarray(batch)


def _smallest(
    keys: list[np.ndarray], rows: list[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    joined = np.concatenate(keys)
    order = np.argsort(joined)[:_SAMPLE_ROWS]
    return [joined[order]], [np.concatenate(rows)[order]]


def _even_block(count: int, most: int) -> int:
    """A block length that needs little padding. It has four leading bits, so few are compiled."""
    length = -(-count // -(-count // most))
    unit = max(256, 2 ** (length.bit_length() - 4))
    return -(-length // unit) * unit
