"""The first rows of a text file, and the delimiter that divides them."""

import codecs
import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

from . import cells
from .cells import BLANKS, NO_DELIMITER
from .file import File

MAX_LINE_BYTES = 2**26
_SAMPLE_LINES = 1000
_DELIMITERS = ("\t", ";", "|", ",", BLANKS, NO_DELIMITER)  # earlier ones win ties


class Row(NamedTuple):
    text: str
    line: int  # from 1
    next_line: int  # a quoted cell may span several
    offset: int


def first_rows(file: File, skip: int) -> tuple[list[Row], bool]:
    """The first rows after `skip` lines, and whether they are all that the file has."""
    size = 2**16
    while True:
        head = file.head(size, hasty=not skip)
        lines, complete = head.splitlines(keepends=True), len(head) < size and not file.is_live()
        if len(head) < size or len(lines) > skip + (_SAMPLE_LINES if size < 2**18 else 8):
            break
        if b"\0" in head or size >= MAX_LINE_BYTES:
            break
        size *= 4
    if b"\0" in head[:4096]:
        raise ValueError(
            f"{file.name} has NUL bytes, so it is not UTF-8 text: "
            "save UTF-16 text as UTF-8, "
            "or for bare binary values give --format raw and their type, as in --dtype float32"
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
        text = data[mark:].decode(errors="backslashreplace")
        rows.append(Row(text, index + 1, index + 1 + count, offset + mark))
        index, offset = index + count, offset + len(data)
    return rows, complete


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
        table = [cells.split(row[:2000], delimiter) for row in rows]
        if not table or (usual_width(table) == 1) != (delimiter == NO_DELIMITER):
            return -1
        if delimiter == decimal and not any('"' in row for row in rows):
            return -1
        filled = [cell for row in table for cell in row if cell]
        numbers = sum(map(cells.is_value, filled))
        if delimiter == BLANKS and numbers < len(filled):
            return 1e-9 * numbers  # blanks also occur inside text cells, so they come last
        return numbers / max(1, len(filled))

    return max(_DELIMITERS, key=score)
