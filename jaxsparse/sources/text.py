"""CSV, TSV and plain text, parsed by Arrow in blocks of whole lines.

Cutting the blocks here, instead of in Arrow's streaming reader, lets every core parse, and lets an
error name its line.
"""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsparse import checks

from . import cells, columns
from .arrow import to_numpy
from .base import Batch, drop_rows
from .file import File, FileSource
from .layout import MAX_LINE_BYTES, find_layout
from .options import ReadOptions
from .prefetch import map_ahead

BLOCK_BYTES = 2**20
_MOST_WORKERS = 16
_TOTALS = re.compile(rb'(?i)[\r\n][",;\t |]*(grand |sub)?(totals?|sum):?"?[,;\t |].*[\s,;|]*\Z')


class TextSource(FileSource):
    """Values are float64, with True as 1. An empty cell or "NA" is NaN; a bad cell is an error."""

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        checks.import_extra("pyarrow.csv", "tables")
        layout = find_layout(file, options)
        if layout is None:
            self.length = 0
            return
        self.layout, self.filler = layout, cells.filler(layout.delimiter)
        candidates = layout.candidates
        if not (rows or options.columns):  # beside a column of numbers, flags are not the labels
            candidates = [i for i in candidates if i not in layout.flags] or candidates
        try:
            self.selection = columns.select(layout.names, candidates, options, rows, self.name)
        except ValueError as error:
            raise ValueError(f"{error}{layout.advice}") from None
        self.channel_names = self.selection.channel_names

    def read(self, start: int) -> Iterator[Batch]:
        if self.length != 0:
            yield from drop_rows(self._parsed(), start)

    def _parsed(self) -> Iterator[np.ndarray]:
        import pyarrow

        line, ending = self.layout.line, b""
        workers = min(pyarrow.cpu_count(), _MOST_WORKERS)
        spare: list[bytearray] = []  # fresh memory would cost a page fault for every 4 KiB
        for block, table in map_ahead(self._parse_quickly, self._blocks(spare), workers):
            if table is None:
                table = self._parse_carefully(block, line)
                line += _count(block, block[-1])
            else:
                line += table.num_rows
            ending = ending[-4096:] + block[-4096:]
            spare.append(block)
            if table is not None and table.num_rows:
                batch = self.selection.assemble([to_numpy(column) for column in table.columns])
                yield batch.astype(np.float64, copy=False)
        if totals := _TOTALS.search(ending):
            raise ValueError(
                f"the last row of {self.name}, {totals[0].strip().decode(errors='replace')[:40]!r},"
                " is a total, which would count as a label: remove it"
            )

    def _blocks(self, spare: list[bytearray]) -> Iterator[bytearray]:
        """Runs of whole rows, in buffers from `spare` where it has any."""
        import pyarrow

        size = max(BLOCK_BYTES, 2**10 * (len(self.layout.names) - 100))  # each column costs anew
        gzipped = self.file.path.suffix.lower() == ".gz" and not self.file.is_pipe
        # Arrow inflates 1.5 times as fast as the standard library.
        with (
            pyarrow.input_stream(self.file.path, "gzip") if gzipped else self.file.open() as stream
        ):
            stream.read(self.layout.offset)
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

    def _parse_quickly(self, block: bytearray) -> tuple[bytearray, Any]:
        """Return the block, with its table if every line is plainly one row."""
        import pyarrow

        with contextlib.suppress(pyarrow.ArrowInvalid):
            spaced = self._single_spaces(block)
            table = self._read_csv(spaced)
            # Either may be harmless, or a line without data.
            doubtful = b"#" in block or all(column.null_count for column in table.columns)
            if doubtful and self.filler.search(_after_newlines(spaced)):
                return block, None
            if b'"' not in block or table.num_rows == _count(block, block[-1]):  # no open quote
                return block, table
        return block, None

    def _single_spaces(self, block: bytearray) -> bytearray:
        """Turn aligned columns into cells with one space between them, and none around."""
        if self.layout.delimiter != cells.BLANKS:
            return block
        text = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
        text = text[(text != ord(" ")) | np.append(text[1:] > ord(" "), False)]  # before a blank
        text = text[(text != ord(" ")) | np.append(False, text[:-1] > ord(" "))]  # at the start
        return bytearray(text.data)

    def _parse_carefully(self, lines: bytearray, line: int) -> Any:
        """Drop the lines without data, and name the place of a fault."""
        import pyarrow

        block = _after_newlines(self._single_spaces(lines))
        tidy = self.filler.sub(b"", block)[1:]
        if not tidy:
            return None
        try:
            table = self._read_csv(tidy)
        except pyarrow.ArrowInvalid as error:
            self._raise_first_fault(block, line)
            cause = " ".join(str(error).split())[:200]
            raise ValueError(f"cannot read {self.name} from line {line:,} on: {cause}") from error
        if table.num_rows != tidy.count(b"\n"):
            self._raise_first_fault(block, line)
        return table

    def _read_csv(self, block: bytes | bytearray) -> Any:
        import pyarrow
        from pyarrow import csv

        names = columns.positions(len(self.layout.names))
        types = {
            names[i]: pyarrow.bool_() if i in self.layout.flags else pyarrow.float64()
            for i in self.selection.indices
        }
        # Arrow's threads drop their input late, and abort if it is Python's and Python is exiting.
        copy = pyarrow.allocate_buffer(len(block))
        memoryview(copy).cast("B")[:] = block
        return csv.read_csv(
            pyarrow.BufferReader(copy),
            csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=self.layout.delimiter,
                newlines_in_values=b'"' in block,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                include_columns=list(types),
                column_types=types,
                true_values=[pad + word for word in ("1", *cells.TRUE) for pad in ("", " ")],
                false_values=[pad + word for word in ("0", *cells.FALSE) for pad in ("", " ")],
                null_values=list(cells.MISSING),
                decimal_point=self.options.decimal,
            ),
        )

    def _raise_first_fault(self, block: bytes, first_line: int) -> None:
        """Go through the block row by row, and raise an error if one is bad."""
        names = self.layout.names
        blanked = self.filler.sub(b"\n", block)[1:].decode(errors="replace")
        reader = csv.reader(io.StringIO(blanked), delimiter=self.layout.delimiter, strict=True)
        line = first_line
        try:
            for row in reader:
                if row and len(row) != len(names):
                    raise ValueError(
                        f"line {line:,} of {self.name} has {len(row)} cells, not {len(names)}: "
                        f"{self.layout.delimiter.join(row)[:60]!r}; {self._width_advice(row)}"
                    )
                for i in self.selection.indices if row else ():
                    cell = row[i].strip(" \t")
                    if fault := self._fault(cell, i, line):
                        raise ValueError(
                            f"line {line:,} of {self.name} has {cell[:40]!r} in column "
                            f"{names[i]!r}, which is {fault}"
                        )
                line = first_line + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"line {line:,} of {self.name} has a quote that is not closed properly: {error}"
            ) from error

    def _width_advice(self, row: list[str]) -> str:
        if len(row) < len(self.layout.names):
            return "the file is cut short there, or the line is not part of the table"
        return "quote cells that hold the delimiter; for decimal commas give --decimal ,"

    def _fault(self, cell: str, column: int, line: int) -> str:
        """What is wrong with a cell, and what to do; nothing for a good one."""
        if cell in cells.MISSING:
            return ""
        if column in self.layout.flags:
            return "" if cell in cells.FLAGS or cell in ("0", "1") else "neither True nor False"
        if cells.is_number(cell, self.options.decimal):
            return ""
        if cells.is_number(cell):
            other = "," if self.options.decimal == "." else "."
            advice = f"if {other!r} is the decimal mark, give --decimal {other}"
        elif cells.is_word(cell) and line < self.layout.line + 20:
            advice = f"if the data begin below it, give --skip-rows {line}"
        else:
            advice = f"write it like -1234{self.options.decimal}5, or leave the cell empty"
        return f"not a number; {advice}"


def _after_newlines(block: bytearray) -> bytes:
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
    for _ in range(100):
        if quotes % 2 == 0 or end == 0:
            return end
        previous = block.rfind(newline, 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', previous, end), previous
    return last  # a lone quote inside a cell, as in 5" disk


def _count(block: bytearray, byte: int) -> int:
    """Several times as fast as `block.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte))
