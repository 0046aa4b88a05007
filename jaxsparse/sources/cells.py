"""The grammar of a text table: its rows, its cells, and what counts as a number or a unit."""

import csv
import re
from collections.abc import Iterable, Sequence

from .columns import Column

BLANKS = " "  # as a delimiter: any run of spaces and tabs
NO_DELIMITER = "\x1f"  # for a table of one column
EXAMPLES = 1000  # the strings that a typed column is judged by
_JUDGED_CHARACTERS = 200

_MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "None")
MISSING = frozenset(_MISSING) | {f" {word}" for word in _MISSING}
TRUE = ("True", "TRUE", "true", "Yes", "YES", "yes")
FALSE = ("False", "FALSE", "false", "No", "NO", "no")
FLAGS = frozenset(TRUE + FALSE)
SYMBOLS = {"∞": "inf", "\N{MINUS SIGN}": "-"}
_NUMBER = r"[+−-]?(([0-9]+{0}?[0-9]*|{0}[0-9]+)(e[+−-]?[0-9]+)?|nan|inf|infinity|∞)"
_NUMBERS = {marks: re.compile(_NUMBER.format(f"[{marks}]"), re.I) for marks in (".", ",", ".,")}
_AMOUNT = re.compile(r"[^\w\s#]{0,3}\s?\d|#[A-Z/0]+[!?]$")
_DATE_OR_TIME = re.compile(r"\d+[-/]\w+[-/]\d+|\d+:\d\d|\d\d?(\.\d\d?\.|\.? [^\W\d]{3,}\.? )\d\d")
# Such as "np.float64(0.12)", "USD 5" and "v=1.5"; and answers or signs that may stand for 0 and 1.
_DRESSED = re.compile(
    r"(?i)[\w.]*[(\[]+ *[-+.]?\d.*|\D{1,12}(?<![\w.-])-?\d*[.,]\d+\D{0,8}|(?-i:[A-Z]{3}) \d+|"
    r"(np\.)?(true|false)_?|yes|no|[ynt]|on|off|pass|fail|ja|nein|wahr|falsch|oui|non|\W+"
)
_IDENTIFIER = re.compile(r"(?i)(\b|_)(id|zip|code)$")
_UNIT = re.compile(
    r"([fpnuµμmckMG]?(V|A|s|Hz|W|N|Pa|m|g|Ω|[Oo]hms?|bar)(rms|pp)?|dB\w*|°.?|deg ?[CF]?|[%Kh]|"
    r"(?i:(milli|micro|nano)?(volt|amp|ampere|watt|sec|second|meter|metre|degree)s?|min|rpm|ppm))"
    r"([/·*].+)?"
)
SUMMARY = re.compile(
    r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|count|mean|average|avg|median|min|minimum|max|"
    r"maximum|sd|std|st(d|andard)?[ .]*dev\w*|var|variance|range)[.:]?"
)


def is_number(cell: str, marks: str = ".,") -> bool:
    """Whether the cell is a number with one of these decimal marks."""
    return bool(_NUMBERS[marks].fullmatch(cell))


def is_value(cell: str) -> bool:
    return cell in FLAGS or is_number(cell)


def is_meant_as_number(cell: str) -> bool:
    """Also true of "1,234.5", "(2)", "3 V" and "#DIV/0!": bad cells, not names or dates."""
    return is_number(cell) or bool(_AMOUNT.match(cell) and not is_date(cell))


def is_date(cell: str) -> bool:
    return bool(_DATE_OR_TIME.match(cell))


def is_word(cell: str) -> bool:
    """Whether the cell could be a column's name."""
    return cell not in MISSING and not is_meant_as_number(cell)


def are_units(row: Sequence[str]) -> bool:
    """Names such as "t,V" or "time,volts" must not pass for units."""
    filled = [cell for cell in row if cell.strip("-")]
    known = [
        cell for cell in filled if _UNIT.fullmatch(cell) or re.fullmatch(r"[(\[].*[)\]]", cell)
    ]
    return bool(known) and (known == filled or len(set(known)) < len(known) == len(filled) - 1)


def unit_in_name(name: str) -> str:
    """The "mV" of "U (mV)" or "U [mV]"."""
    found = re.search(r"[(\[](.+)[)\]]$", name)
    return found[1] if found and _UNIT.fullmatch(found[1]) else ""


def may_be_meant(column: Sequence[str]) -> bool:
    """Whether these cells hold a number, or mostly what may stand for one."""
    if any(map(is_number, column[:1])):
        return True
    filled = [cell for cell in column if cell not in MISSING]
    dressed = (bool(_DRESSED.fullmatch(cell[:_JUDGED_CHARACTERS])) for cell in filled)
    return any(map(is_meant_as_number, filled)) or 4 * sum(dressed) >= 3 * len(filled)


def judged(column: Column, values: Iterable[object]) -> Column:
    """A typed column of strings or objects is a candidate if it looks like numbers gone wrong."""
    examples = frozenset(str(value).strip() for value in values) - MISSING
    is_meant = (
        bool(examples) and may_be_meant(list(examples)) and not _IDENTIFIER.search(column.name)
    )
    return column._replace(is_candidate=is_meant, examples=examples)


def split(row: str, delimiter: str) -> list[str]:
    """The cells of one row, without their quotes and padding."""
    row = row.strip("\r\n")
    if delimiter == BLANKS:
        row = row.replace("\t", " ").strip(" ")
    if row and '"' not in row and delimiter != BLANKS:  # the usual case, and far quicker
        cells = row.split(delimiter)
        return [cell.strip(" \t") for cell in cells] if " " in row or "\t" in row else cells
    try:
        cells = next(csv.reader([row], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        cells = [row]
    return [cell.strip(" \t") for cell in cells]


def filler(delimiter: str, begins_with_number: bool) -> re.Pattern[bytes]:
    """Matches a line without data: blank, bare delimiters, or a comment (but not "#N/A").

    The match begins with the newline before it, which is far quicker to look for than `^`.
    """
    blank = b"[ \t" + re.escape(delimiter.encode()) + b"]*"
    quoted = b"" if delimiter == NO_DELIMITER else b'|""(?:' + blank + b'"")+' + blank
    comment = rb"[ \t]*#(?:[ \t#" + rb"0-9.+-" * begins_with_number + rb"].*)?"
    return re.compile(rb"\n(?![-0-9])(?:" + blank + quoted + rb"|```|" + comment + rb")(?=\n)")
