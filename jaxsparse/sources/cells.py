"""The grammar of a text table: its rows, its cells, and what counts as a number."""

import csv
import re

BLANKS = " "  # as a delimiter: any run of spaces and tabs
NO_DELIMITER = "\x1f"  # for a table of one column

_MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "None")
MISSING = frozenset(_MISSING) | {f" {word}" for word in _MISSING}
TRUE, FALSE = ("True", "TRUE", "true"), ("False", "FALSE", "false")
FLAGS = frozenset(TRUE + FALSE)
_NUMBER = r"[+-]?(([0-9]+{0}?[0-9]*|{0}[0-9]+)(e[+-]?[0-9]+)?|nan|inf|infinity)"
_NUMBERS = {mark: re.compile(_NUMBER.format(re.escape(mark)), re.IGNORECASE) for mark in ".,"}
_AMOUNT = re.compile(r"[^\w\s#]{0,3}\s?\d|#[A-Z/0]+[!?]$")
_DATE_OR_TIME = re.compile(r"\d+[-/]\w+[-/]\d+|\d+:\d\d")


def is_number(cell: str, marks: str = ".,") -> bool:
    """Whether the cell is a number with one of these decimal marks."""
    return any(_NUMBERS[mark].fullmatch(cell) for mark in marks)


def is_meant_as_number(cell: str) -> bool:
    """Also true of "1,234.5", "(2)", "3 V" and "#DIV/0!": bad cells, not names or dates."""
    return is_number(cell) or bool(_AMOUNT.match(cell) and not _DATE_OR_TIME.match(cell))


def is_word(cell: str) -> bool:
    """Whether the cell could be a column's name."""
    return cell not in MISSING and not is_meant_as_number(cell)


def split(row: str, delimiter: str) -> list[str]:
    """The cells of one row, without their quotes and padding."""
    row = row.strip("\r\n")
    if delimiter == BLANKS:
        row = row.replace("\t", " ").strip(" ")
    try:
        cells = next(csv.reader([row], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        cells = [row]
    return [cell.strip(" \t") for cell in cells]


def filler(delimiter: str) -> re.Pattern[bytes]:
    """Matches a line without data: blank, bare delimiters, or a comment (but not "#N/A").

    The match begins with the newline before it, which is far quicker to look for than `^`.
    """
    blank = b"[ \t" + re.escape(delimiter.encode()) + b"]*"
    quoted = b"" if delimiter == NO_DELIMITER else b'|""(?:' + blank + b'"")+' + blank
    return re.compile(rb"\n(?![-0-9])(?:" + blank + quoted + rb"|```|[ \t]*#(?:[ \t#].*)?)(?=\n)")
