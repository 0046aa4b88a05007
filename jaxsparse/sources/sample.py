"""The first rows of a text file, and the delimiter that divides them."""

import codecs
import collections
import dataclasses
import re
from collections.abc import Sequence

from jaxsparse.names import option

from . import cells
from .cells import BLANKS, NO_DELIMITER
from .file import HEAD_BYTES, File

MAX_LINE_BYTES = 2**26
_FIRST_BYTES = 2**16
_SAMPLE_LINES, _FEWEST_LINES = 1000, 8  # the fewest will do where lines are long
_MOST_LINES_IN_ROW = 20
_SCORED_CHARACTERS = 2000  # of each row, in the choice of a delimiter
_LAST_RESORT = 1e-9  # a score below any share of cells
_QUOTE = ord('"')
_DELIMITERS = ("\t", ";", "|", ",", BLANKS, NO_DELIMITER)  # earlier ones win ties


@dataclasses.dataclass(slots=True)
class Row:
    text: str
    line: int  # from 1
    next_line: int  # a quoted cell may span several
    offset: int


def first_rows(file: File, skip: int) -> tuple[list[Row], bool]:
    """The first rows after `skip` lines, and whether they are all that the file has."""
    size = _FIRST_BYTES
    while True:
        head = file.head(size, hasty=not skip)
        lines, complete = head.splitlines(keepends=True), len(head) < size and not file.is_live()
        wanted = _SAMPLE_LINES if size == _FIRST_BYTES else _FEWEST_LINES
        if len(head) < size or len(lines) > skip + wanted:
            break
        if b"\0" in head or size >= MAX_LINE_BYTES:
            break
        size *= 4
    if b"\0" in head[:HEAD_BYTES]:
        raise ValueError(
            f"{file.name} has NUL bytes, so it is not UTF-8 text: "
            f"save UTF-16 text as UTF-8, or for bare binary values give {option('format', 'raw')} "
            f"and their type, as in {option('dtype', 'float32')}"
        )
    if not complete:
        lines.pop()  # it may be cut off
    complete = complete and len(lines) <= skip + _SAMPLE_LINES
    return _rows(lines[: skip + _SAMPLE_LINES], skip), complete


def _rows(lines: list[bytes], index: int) -> list[Row]:
    rows, offset = [], sum(map(len, lines[:index]))
    while index < len(lines):
        data, count = lines[index], 1
        if _QUOTE in data:
            count = _lines_in_row(lines[index : index + _MOST_LINES_IN_ROW])
            data = b"".join(lines[index : index + count])
        end, data = offset + len(data), data.removeprefix(codecs.BOM_UTF8)
        text = data.decode("utf-8", "backslashreplace")
        rows.append(Row(text, index + 1, index + 1 + count, end - len(data)))
        index, offset = index + count, end
    return rows


def _lines_in_row(lines: list[bytes]) -> int:
    """More than one where a quoted cell holds a line break."""
    if lines[0].count(b'"') % 2 and re.search(rb'(^|[,;\t| ])"([^"]|"")*$', lines[0]):
        return next((i + 1 for i, line in enumerate(lines) if i and line.count(b'"') % 2), 1)
    return 1


def usual_width(table: Sequence[list[str]]) -> int:
    return collections.Counter(map(len, table)).most_common(1)[0][0]


def find_delimiter(rows: list[str], decimal: str) -> str:
    """The delimiter that makes the largest share of the cells numbers."""

    def score(delimiter: str) -> float:
        table = [cells.split(row[:_SCORED_CHARACTERS], delimiter) for row in rows]
        if not table or (usual_width(table) == 1) != (delimiter == NO_DELIMITER):
            return -1
        if delimiter == decimal and not any('"' in row for row in rows):
            return -1
        filled = [cell for row in table for cell in row if cell]
        numbers = sum(map(cells.is_value, filled))
        if delimiter == BLANKS and numbers < len(filled):
            return _LAST_RESORT * numbers  # blanks also occur inside text cells
        return numbers / max(1, len(filled))

    return max(_DELIMITERS, key=score)
