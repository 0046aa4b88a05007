"""CSV, TSV and plain text, parsed by Arrow in blocks of whole lines.

Cutting the blocks here, instead of in Arrow's streaming reader, lets every core parse, and lets an
error name its line.
"""

import contextlib
import functools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv

from jaxsparse.cores import map_ahead

from . import arrow, cells
from .base import Batch, drop_rows
from .columns import select
from .faults import NUMBER_AMONG_WORDS, Inspector
from .file import File, FileSource
from .layout import find_layout
from .options import ReadOptions
from .sample import MAX_LINE_BYTES

BLOCK_BYTES = 2**20
# Each column of each block has a fixed cost, so the blocks of a wide table are larger.
_COLUMN_BYTES, _FEW_COLUMNS = 2**10, 100
_MOST_WORKERS = 16
_TAIL_BYTES = 2**16
_MOST_QUOTED_LINES = 100  # in one cell at the end of a block
Attempt = tuple[bytearray, np.ndarray | None]  # a block, and its values unless it needs more care


class TextSource(FileSource):
    """Values are float64, with True as 1. An empty cell or "NA" is NaN; a bad cell is an error."""

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        layout = find_layout(file, options, one_column=not (rows or options.columns))
        if layout is None:
            self.length = 0
            return
        self.layout, self._preamble = layout, layout.header.lines.start - 1
        self._skipped = self.gap = layout.start.line - layout.header.lines.stop
        try:
            self.selection = self.chosen = select(layout.columns, options, rows, self.name)
        except ValueError as error:
            raise ValueError(f"{error}{layout.advice}") from None
        self.watched = sorted(layout.words.intersection(self.chosen.passed_over))
        self.inspector = Inspector(self.name, layout, self.chosen, self.watched, options.decimal)
        self.inspector.check_first_rows()

    def read(self, start: int) -> Iterator[Batch]:
        if self.length != 0:
            yield from drop_rows(self._parsed(), start)

    def _parsed(self) -> Iterator[np.ndarray]:
        line, skipped = self.layout.start.line, self.gap
        ending: list[bytearray] = []  # the last two blocks with rows
        spare: list[bytearray] = []  # fresh memory would cost a page fault for every 4 KiB
        for block, batch in self._first_attempts(spare):
            if batch is None:
                batch, empty = self._parse_carefully(block, line)
                line, skipped = line + _count(block, block[-1]), skipped + empty
                self._skipped = max(self._skipped, skipped)
            else:
                line += len(batch)
            if batch is not None:
                spare += ending[:-1]
                ending = [*ending[-1:], block]
                yield batch
        tail = b"".join(block[-_TAIL_BYTES:] for block in ending)
        self.inspector.refuse_summary(self.layout.filler.sub(b"", _after_newlines(tail)))

    def _first_attempts(self, spare: list[bytearray]) -> Iterator[Attempt]:
        size = max(BLOCK_BYTES, _COLUMN_BYTES * (len(self.layout.columns) - _FEW_COLUMNS))
        if self.file.size is not None and self.file.size <= size:  # not worth a thread
            return map(self._parse_quickly, self._blocks(spare, self.file.size))
        workers = min(pa.cpu_count(), _MOST_WORKERS)
        blocks = self._blocks(spare, size)
        return map_ahead(self._parse_quickly, blocks, workers, self.file.has_paused)

    def _blocks(self, spare: list[bytearray], size: int) -> Iterator[bytearray]:
        """Whole rows of about `size` bytes, in buffers from `spare` where it has any."""
        with self.file.open() as stream:
            stream.read(self.layout.start.offset)
            rest = bytearray()
            while True:
                block = spare.pop() if spare else bytearray()
                block += bytes(max(0, len(rest) + size - len(block)))
                block[: len(rest)] = rest
                count = stream.readinto(memoryview(block)[len(rest) :])
                if not count:
                    break
                del block[len(rest) + count :]
                end = _end_of_rows(block)
                rest = block[end:]
                del block[end:]
                if len(rest) > MAX_LINE_BYTES:
                    raise ValueError(f"{self.name} has a line of over {MAX_LINE_BYTES:,} bytes")
                if block:
                    yield block
            if rest:
                yield rest if rest.endswith(b"\r") else rest + b"\n"

    def _parse_quickly(self, block: bytearray) -> Attempt:
        """Return the block, with its values if every line is plainly one row."""
        with contextlib.suppress(pa.ArrowInvalid):
            spaced = self._single_spaces(block)
            table = self._read_csv(spaced)
            # Either may be harmless, or a line without data.
            chosen = map(table.column, range(len(self.chosen.indices)))
            doubtful = b"#" in block or all(column.null_count for column in chosen)
            if doubtful and self.layout.filler.search(_after_newlines(spaced)):
                return block, None
            if b'"' not in block or table.num_rows == _count(block, block[-1]):  # no open quote
                return block, self._values(table)
        return block, None

    def _single_spaces(self, block: bytearray) -> bytearray:
        """Turn aligned columns into cells with one space between them, and none around."""
        if self.layout.delimiter != cells.BLANKS:
            return block
        text = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
        text = text[(text != ord(" ")) | np.append(text[1:] > ord(" "), False)]  # before a blank
        text = text[(text != ord(" ")) | np.append(False, text[:-1] > ord(" "))]  # at the start
        return bytearray(text.data)

    def _parse_carefully(self, lines: bytearray, line: int) -> tuple[np.ndarray | None, int]:
        """Drop and count the lines without data, and name the place of a fault."""
        block = _after_newlines(self._single_spaces(lines))
        for symbol, plain in cells.SYMBOLS.items():
            block = block.replace(symbol.encode(), plain.encode())
        if self.layout.header.has_remarks:  # cut them off
            mark, width = re.escape(self.layout.delimiter), len(self.layout.columns)
            row = rf"(\n(?:[^\n{mark}]*{mark}){{{width - 1}}}[^\n{mark}]*){mark}.*"
            block = re.sub(row.encode(), rb"\1", block)
        tidy, empty = self.layout.filler.subn(b"", block)
        if not (tidy := tidy[1:]):
            return None, empty
        try:
            table = self._read_csv(tidy)
        except pa.ArrowInvalid as error:
            self._raise_first_fault(block, line)
            cause = " ".join(str(error).split())[:200]
            raise ValueError(f"cannot read {self.name} from line {line:,} on: {cause}") from error
        if table.num_rows != tidy.count(b"\n"):
            self._raise_first_fault(block, line)
        return self._values(table), empty

    def _values(self, table: pa.Table) -> np.ndarray:
        piece = arrow.in_one_piece(table.select(range(len(self.chosen.indices))))
        return arrow.assemble(self.chosen, piece, self.name).astype(np.float64, copy=False)

    def _read_csv(self, block: bytes | bytearray) -> pa.Table:
        """The chosen columns, and after them the watched ones."""
        names, conversions = self._conversions
        # Arrow's threads drop their input late, and abort if it is Python's and Python is exiting.
        copy = pa.allocate_buffer(len(block))
        memoryview(copy).cast("B")[:] = block
        table = csv.read_csv(
            pa.BufferReader(copy),
            csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=self.layout.delimiter,
                newlines_in_values=b'"' in block,
                ignore_empty_lines=False,
            ),
            conversions,
        )
        if any(_has_number(table.column(names[i])) for i in self.watched):
            raise pa.ArrowInvalid("a column of words has a number")
        return table

    @functools.cached_property
    def _conversions(self) -> tuple[list[str], csv.ConvertOptions]:
        names = list(map(str, range(len(self.layout.columns))))
        types = {
            names[i]: pa.bool_() if i in self.layout.flags else pa.float64()
            for i in self.chosen.indices
        } | {names[i]: pa.binary() for i in self.watched}
        return names, csv.ConvertOptions(
            include_columns=list(types),
            column_types=types,
            true_values=[pad + word for word in ("1", *cells.TRUE) for pad in ("", " ")],
            false_values=[pad + word for word in ("0", *cells.FALSE) for pad in ("", " ")],
            null_values=list(cells.MISSING),
            decimal_point=self.options.decimal,
        )

    def _raise_first_fault(self, block: bytes, first_line: int) -> None:
        blanked = self.layout.filler.sub(b"\n", block)[1:]
        self.inspector.raise_first_fault(blanked.decode(errors="backslashreplace"), first_line)


def _has_number(words: pa.ChunkedArray) -> bool:
    _, starts, text = words.combine_chunks().buffers()
    starts = np.frombuffer(starts, np.int32, len(words))
    if not text or np.frombuffer(text, np.uint8).take(starts, mode="clip").min() > ord("9"):
        return False  # each begins with a letter, which is far quicker to see
    from pyarrow import compute  # slow to import

    return bool(compute.any(compute.match_substring_regex(words, NUMBER_AMONG_WORDS)).as_py())


def _after_newlines(block: bytes | bytearray) -> bytes:
    """The lines with one "\\n" before and after each, as `cells.filler` needs them."""
    lines = b"\n" + block
    return lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in lines else lines


def _end_of_rows(block: bytearray) -> int:
    """The end of the last line that is not inside quotes; 0 if there is none."""
    newline = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(newline, 0, len(block) - (newline == b"\r")) + 1
    if b'"' not in block:
        return last
    quotes = _count(block, ord('"')) - block.count(b'"', end)
    for _ in range(_MOST_QUOTED_LINES):
        if quotes % 2 == 0 or end == 0:
            return end
        previous = block.rfind(newline, 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', previous, end), previous
    return last  # a lone quote inside a cell, as in 5" disk


def _count(block: bytearray, byte: int) -> int:
    """Several times as fast as `block.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte))
