"""Work out from a text file's first lines where its table begins and how it is divided.

The rule throughout: a line that may hold data is never passed over as a title. It is read, and
so reported if it is bad.
"""

import codecs
import collections
import dataclasses
import re
from typing import NamedTuple

from . import cells, columns
from .cells import BLANKS, NO_DELIMITER
from .file import File
from .options import ReadOptions

MAX_LINE_BYTES = 2**26
_SAMPLE_LINES = 1000
_WORDY_NUMBER = re.compile(r"\S+ [+-]?\d+[.,]\d+$")  # "about 1.5": a bad cell, or a name?
_FLAGS = "|".join(sorted(cells.FLAGS))
# A whole cell, or the end of one: "true story" must not turn into the bad number "1.0 story".
_FLAG = re.compile(rf'(?<![^\s,;|"])({_FLAGS})(?![^\s,;|"])(?! +(?!{_FLAGS})[^\W\d])')
_DELIMITERS = ("\t", ";", "|", ",", BLANKS, NO_DELIMITER)  # earlier ones win ties
# Blank lines, comments, rules, code fences, and Excel's note of the delimiter.
_DECORATION = re.compile(
    r"[\s,;|]*$|\s*#([\s#]|$)|[\s|+:]*[-=_*]{3}[-=_*\s|+:,;]*$|```|\"?sep=.\"?\s*$"
)


@dataclasses.dataclass(frozen=True)
class Layout:
    """A table's shape.

    Attributes:
        names: One for each column; its position from 1 where it has none.
        candidates: The columns that seem to hold numbers.
        flags: Those of them that hold True and False.
        offset, line: The first byte of the data, and its line number from 1.
        advice: What else may be wrong, should no column fit.
    """

    delimiter: str
    names: list[str]
    candidates: list[int]
    flags: frozenset[int]
    offset: int
    line: int
    advice: str = ""


class _Row(NamedTuple):
    text: str
    line: int
    offset: int


def find_layout(file: File, options: ReadOptions) -> Layout | None:
    """Return None for a file without data: an empty one, or a header alone."""
    sample, complete = _sample(file, options.skip_rows or 0)
    rows = written = [row for row in sample if not _DECORATION.match(row.text)]
    # Where the data have flags, they count as numbers. Elsewhere "true" may be a column's name.
    if flagged := any(_FLAG.search(row.text) for row in rows[len(rows) // 2 :][-20:]):
        rows = [row._replace(text=_FLAG.sub("1.0", row.text)) for row in rows]
    # Titles come first, so the end of the sample shows best what a row of data looks like.
    typical = [r.text for r in rows if re.search(r"(?i)\d|\b(nan|inf)\b", r.text)]
    typical = typical[len(typical) // 2 :][-20:]
    delimiter = options.delimiter or _find_delimiter(typical, options.decimal)
    table = [cells.split(text, delimiter) for text in typical]
    table = [row for row in table if any(map(cells.is_meant_as_number, row))]
    if not table:
        if complete and len(rows) <= 1:
            return None
        example = f": line {rows[-1].line} is {rows[-1].text.strip()[:40]!r}" if rows else ""
        raise ValueError(
            f"found no numbers in the first lines of {file.name}{example}; "
            "give --skip-rows if the table starts later, or --delimiter"
        )
    width = _usual_width(table)
    table = [row for row in table if len(row) == width]
    numeric = _numeric_columns(table)
    top = _Top(sample, delimiter, width, numeric, options, file.name)
    header, first = top.divide(rows)

    body = [cells.split(row.text, delimiter) for row in rows[first : first + 100]]
    body = [row for row in body if len(row) == width] + table
    if header and flagged:  # as it was written
        place = next(i for i, row in enumerate(rows) if cells.split(row.text, delimiter) == header)
        header = cells.split(written[place].text, delimiter)
    header = (header or top.commented_header(rows[first:]))[:width]
    header += [""] * (width - len(header))
    candidates = [
        i
        for i, name in enumerate(header)
        if any(cells.is_meant_as_number(row[i]) for row in body)
        or (name and all(row[i] in cells.MISSING for row in body))  # its numbers may come later
    ]
    if not header[0] and any(header) and all(row[0].isdecimal() for row in body):
        candidates = [i for i in candidates if i]  # the row numbers that pandas and R write
    names = [
        name or position for name, position in zip(header, columns.positions(width), strict=True)
    ]
    advice = ""
    if len(rows) == 1:
        advice = "; labels go one to a line"
    elif delimiter == "," and width == 2 and all(row[1].isdecimal() for row in table):
        advice = "; if the comma is a decimal mark, give --decimal ,"
    if first == len(rows):
        return None
    flags = _flag_columns(written[first:][-20:] if flagged else [], delimiter, width)
    return Layout(delimiter, names, candidates, flags, rows[first].offset, rows[first].line, advice)


def _sample(file: File, skip: int) -> tuple[list[_Row], bool]:
    """The first rows after `skip` lines, and whether they are all that the file has."""
    size = 2**16
    while True:
        head = file.head(size)
        lines, complete = head.splitlines(keepends=True), len(head) < size
        if complete or len(lines) > skip + (_SAMPLE_LINES if size < 2**18 else 8):
            break
        if b"\0" in head or size >= MAX_LINE_BYTES:
            break
        size *= 4
    if b"\0" in head[:4096]:
        raise ValueError(
            f"{file.name} has NUL bytes, so it is not UTF-8 text: "
            "for raw binary give --dtype, as in --dtype float32; "
            "for another format give --format; save UTF-16 text as UTF-8"
        )
    if not complete:
        lines.pop()  # it may be cut off
    complete = complete and len(lines) <= skip + _SAMPLE_LINES
    lines = lines[: skip + _SAMPLE_LINES]
    rows, index = [], skip
    offset = sum(map(len, lines[:skip]))
    while index < len(lines):
        count = _lines_in_row(lines[index : index + 20])
        data = b"".join(lines[index : index + count])
        mark = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        rows.append(_Row(data[mark:].decode(errors="replace"), index + 1, offset + mark))
        index, offset = index + count, offset + len(data)
    return rows, complete


def _lines_in_row(lines: list[bytes]) -> int:
    """More than one where a quoted cell holds a line break."""
    if lines[0].count(b'"') % 2 and re.search(rb'(^|[,;\t| ])"([^"]|"")*$', lines[0]):
        return next((i + 1 for i, line in enumerate(lines) if i and line.count(b'"') % 2), 1)
    return 1


def _usual_width(table: list[list[str]]) -> int:
    return collections.Counter(map(len, table)).most_common(1)[0][0]


def _numeric_columns(table: list[list[str]]) -> list[int]:
    """The columns where numbers are no fewer than words; failing that, those with any number."""
    counts = [
        (sum(map(cells.is_meant_as_number, column)), sum(map(cells.is_word, column)))
        for column in zip(*table, strict=True)
    ]
    mostly = [i for i, (numbers, words) in enumerate(counts) if numbers >= max(words, 1)]
    return mostly or [i for i, (numbers, _) in enumerate(counts) if numbers]


def _flag_columns(rows: list[_Row], delimiter: str, width: int) -> frozenset[int]:
    """The columns with more flags than numbers. A stray flag among numbers is a bad cell."""
    table = [cells.split(row.text, delimiter) for row in rows]
    return frozenset(
        i
        for i, column in enumerate(zip(*(row for row in table if len(row) == width), strict=True))
        if sum(cell in cells.FLAGS for cell in column) > sum(map(cells.is_number, column))
    )


def _find_delimiter(rows: list[str], decimal: str) -> str:
    """The delimiter that makes the largest share of the cells numbers."""

    def score(delimiter: str) -> float:
        table = [cells.split(row[:2000], delimiter) for row in rows]
        if not table or (_usual_width(table) == 1) != (delimiter == NO_DELIMITER):
            return -1
        if delimiter == decimal and not any('"' in row for row in rows):
            return -1
        filled = [cell for row in table for cell in row if cell]
        numbers = sum(map(cells.is_number, filled))
        if delimiter == BLANKS and numbers < len(filled):
            return 1e-9 * numbers  # blanks also occur inside text cells, so they come last
        return numbers / max(1, len(filled))

    return max(_DELIMITERS, key=score)


@dataclasses.dataclass
class _Top:
    """Tells apart the titles, the header and the first row of data."""

    sample: list[_Row]
    delimiter: str
    width: int
    numeric: list[int]
    options: ReadOptions
    name: str

    def divide(self, rows: list[_Row]) -> tuple[list[str], int]:
        """The column names (empty if there are none), and the index of the first row of data."""
        above: list[list[str]] = []
        for row in rows:
            above.append(cells.split(row.text, self.delimiter))
            if self.options.skip_rows is not None and not self._is_header(above[-1]):
                break
            if self._is_data(above[-1]):
                break
        headers = [i for i, row in enumerate(above) if self._is_header(row)]
        if self.options.header is False and self.options.skip_rows is not None:
            return [], 0
        if not headers:
            first = next((i for i, row in enumerate(above) if self._may_be_data(row)), 0)
            if self.options.header:
                return above[first], first + 1
            if self.options.header is None:
                self._refuse_doubtful_header(rows[first:])
                if first and rows[first - 1].line + 1 == rows[first].line:
                    self._refuse_short_header(above[first - 1], rows[first - 1].line)
            return [], first
        run = [headers.pop()]
        while headers and rows[headers[-1]].line + 1 == rows[run[0]].line:
            run.insert(0, headers.pop())
        if self.options.header is False:
            return [], run[0]
        wishes = set(map(columns.fold, self.options.columns))
        best = max(
            run,
            key=lambda i: (
                len(wishes & set(map(columns.fold, above[i]))),
                len(set(above[i]) - {""}),
            ),
        )
        # With one column of numbers, a row of units cannot be told from a bad cell.
        return above[best], (run[-1] if len(self.numeric) > 1 else best) + 1

    def _values(self, row: list[str]) -> list[str]:
        return [row[i] if i < len(row) else "" for i in self.numeric]

    def _is_data(self, row: list[str]) -> bool:
        values = self._values(row)
        if len(row) != self.width:
            return all(map(cells.is_number, row))
        return any(map(cells.is_number, values)) and not any(map(cells.is_word, values))

    def _may_be_data(self, row: list[str]) -> bool:
        if not any(map(cells.is_word, row)):
            return True
        values = self._values(row)
        # "Ann," may be a padded title, but is one for certain only above a header.
        gaps = all(v in cells.MISSING for v in values) and (any(row[1:]) or not self.options.header)
        numbers = any(cells.is_meant_as_number(v) or _WORDY_NUMBER.match(v) for v in values)
        return len(row) == self.width and (gaps or numbers)

    def _is_header(self, row: list[str]) -> bool:
        values = self._values(row)
        if not self.numeric[-1] < len(row) <= self.width + (not row[-1]):
            return False
        if len(values) > 1 and not any(row[1:]):  # a title, padded with delimiters
            return False
        if self.options.header is None and len(values) == 1 and _WORDY_NUMBER.match(values[0]):
            return False
        return any(map(cells.is_word, values)) and not any(map(cells.is_meant_as_number, values))

    def _refuse_doubtful_header(self, rows: list[_Row]) -> None:
        """Names that are numbers, as in "time,2023,2024" or the "0,1,2" that pandas writes."""
        first, *rest = (cells.split(row.text, self.delimiter) for row in rows[:20])
        mixed = len(first) == self.width and any(map(cells.is_word, self._values(first)))
        indexed = not first[0]
        counted = first[indexed:] == [str(i) for i in range(len(first) - indexed)]
        fractions = all("." in cell for row in rest for cell in row[indexed:] if cell)
        if mixed or (counted and any(first) and rest and fractions):
            raise ValueError(
                f"line {rows[0].line} of {self.name}, {rows[0].text.strip()[:40]!r}, may be column "
                "names or data: give --header or --no-header, and --skip-rows for lines above it"
            )

    def _refuse_short_header(self, names: list[str], line: int) -> None:
        """Decimal commas, or the row names that R writes, give rows more cells than names."""
        if len(names) < self.width:
            raise ValueError(
                f"line {line} of {self.name} has {len(names)} names ({columns.listing(names)}), "
                f"but the rows below have {self.width} cells: if the comma is a decimal mark, "
                f"give --decimal , and otherwise --skip-rows {line}"
            )

    def commented_header(self, body: list[_Row]) -> list[str]:
        """The names in a comment just above the data, where `np.savetxt` puts them."""
        above = [row.text for row in self.sample if body and row.line == body[0].line - 1]
        if above and above[0].startswith("#"):
            names = cells.split(above[0].lstrip("#"), self.delimiter)
            if len(names) == self.width:
                return names
        return []
