"""Work out from a text file's first lines where its table begins, and what its columns are.

The rule throughout: a line that may hold data is never passed over as a title. It is read, and
so reported if it is bad.
"""

import itertools
import re
from typing import NamedTuple

from jaxsparse.names import option

from . import cells
from .columns import Column
from .file import File
from .header import NEAR_ROWS, Header, HeaderFinder
from .options import ReadOptions
from .sample import Row, find_delimiter, first_rows, usual_width

# Blank lines, comments, rules, code fences, and Excel's note of the delimiter.
_DECORATION = re.compile(
    r"[\s,;|]*$|\s*#([\s#]|$)|[\s|+:]*[-=_*]{3}[-=_*\s|+:,;]*$|```|\"?sep=.\"?\s*$"
)
_TYPICAL_ROWS = 20  # that show the delimiter, the width and the kinds of columns
_FRACTION = re.compile(r"-?\d*[.,]\d+(?i:e|$)")
_HAS_VALUE = re.compile(r"(?i)\d|\b(nan|inf|true|false|yes|no)\b")


class Layout(NamedTuple):
    """A table's shape."""

    delimiter: str
    columns: list[Column]  # one without a name goes by its position from 1
    flags: frozenset[int]  # the columns of True and False, or yes and no
    words: frozenset[int]  # those that hold neither numbers, flags, dates nor the rows' labels
    header: Header
    filler: re.Pattern[bytes]  # matches a line without data
    start: Row  # the first of data
    restart: int  # where the table may really begin, should a line above that be bad
    advice: str  # what else may be wrong, should no column fit


def find_layout(file: File, options: ReadOptions, one_column: bool) -> Layout | None:
    """Return None for a file without data: an empty one, or a header alone."""
    sample, complete = first_rows(file, options.skip_rows or 0)
    rows = [row for row in sample if not _DECORATION.match(row.text)]
    # Titles come first, so the end of the sample shows best what a row of data looks like.
    valued = filter(_HAS_VALUE.search, (row.text for row in reversed(rows)))
    lines = list(itertools.islice(valued, 2 * _TYPICAL_ROWS))[::-1]
    lines = lines[len(lines) // 2 :]
    delimiter = options.delimiter or find_delimiter(lines, options.decimal)
    typical = [cells.split(text, delimiter) for text in lines]
    typical = [
        r for r in typical if any(c in cells.FLAGS or cells.is_meant_as_number(c) for c in r)
    ]
    if not typical:
        if complete and len(rows) <= 1:
            return None
        example = f": line {rows[-1].line} is {rows[-1].text.strip()[:40]!r}" if rows else ""
        raise ValueError(
            f"found no numbers in the first lines of {file.name}{example}; "
            f"give {option('skip_rows')} if the table starts later, or {option('delimiter')}"
        )
    width = usual_width(typical)
    typical = [row for row in typical if len(row) == width]
    numeric, flags = _kinds(typical)
    finder = HeaderFinder(sample, rows, delimiter, width, numeric, flags, options, file.name)
    header = finder.find()
    if not (data := rows[header.first :]):
        return None
    body = [row for r in data[:NEAR_ROWS] if len(row := cells.split(r.text, delimiter)) == width]
    columns, words = _columns(header, body + typical, flags)
    others = [i for i, column in enumerate(columns) if column.is_candidate and i not in flags]
    if one_column and len(others) == 1 and not _only_rises([row[others[0]] for row in body]):
        # Beside one column of measurements, flags are not the labels. Beside a clock they may be.
        columns = [c._replace(is_candidate=i in others) for i, c in enumerate(columns)]
    advice = "; labels go one to a line" * (len(rows) == 1)
    for column in (columns[i] for i in others if columns[i].examples):
        if not any(map(cells.is_number, column.examples)):
            advice = f"; but {min(column.examples)[:40]!r} in {column.name!r} is not a number"
    if (delimiter, width, header.names) == (",", 2, []) and all(r[1].isdecimal() for r in typical):
        advice = f"; if the comma is a decimal mark, give {option('decimal', ',')}"
        odd = next((r for r in body + typical if r[0] == "-0" or re.match(r"0\d", r[1])), None)
        if odd and numeric == [0, 1] and not options.delimiter:
            raise ValueError(
                f"{','.join(odd)!r} in {file.name} may be one number or two{advice} "
                f"and otherwise {option('delimiter', ',')}"
            )
    filler = cells.filler(delimiter, any(cells.is_number(row[0]) for row in typical))
    if restart := finder.later_start(header):
        advice += f"; {later_start_advice(restart)}"
    return Layout(delimiter, columns, flags, words, header, filler, data[0], restart, advice)


def later_start_advice(line: int) -> str:
    return f"if the table begins at line {line}, give {option('skip_rows', line - 1)}"


def _only_rises(column: list[str]) -> bool:
    numbers = [float(c.replace(",", ".")) for c in column if re.fullmatch(r"-?\d+([.,]\d+)?", c)]
    return numbers == sorted(set(numbers))


def _has_dates(column: Column) -> bool:
    return any(map(cells.is_date, column.examples))


def _kinds(table: list[list[str]]) -> tuple[list[int], frozenset[int]]:
    """The columns where values are no fewer than words (or that have any), and those of flags."""
    mostly, some, flags = [], [], set()
    for i, column in enumerate(zip(*table, strict=True)):
        numbers = sum(map(cells.is_meant_as_number, column))
        words = sum(cell not in cells.MISSING for cell in column) - numbers
        marks = sum(cell in cells.FLAGS for cell in column)
        if marks > numbers and 2 * marks >= words:  # a stray flag among numbers is a bad cell
            flags.add(i)
        if i in flags or numbers >= max(words, 1):
            mostly.append(i)
        elif numbers or marks:
            some.append(i)
    return mostly or some, frozenset(flags)


def _columns(
    header: Header, body: list[list[str]], flags: frozenset[int]
) -> tuple[list[Column], frozenset[int]]:
    """The columns, and those of them that may be words only at first."""
    columns, index = [], set(range(header.index_width))
    for i, values in enumerate(zip(*body, strict=True)):
        name, unit = (row[i] if i < len(row) else "" for row in (header.names, header.units))
        examples = frozenset(values) - cells.MISSING
        # pandas and R write their row labels first, without names. Fractions may be data.
        is_unnamed = any(header.names[i + 1 :]) and re.fullmatch(r"(Unnamed: \d+)?", name)
        if is_unnamed and examples and not any(map(_FRACTION.match, examples)):
            index.add(i)
        # The numbers of an empty column may come later.
        is_meant = (i in flags or cells.may_be_meant(values)) and bool(name or examples)
        unit = re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit) or cells.unit_in_name(name)
        columns.append(Column(name or str(i + 1), unit, is_meant and i not in index, "", examples))
    words = (i for i, c in enumerate(columns) if not (c.is_candidate or _has_dates(c)))
    return columns, frozenset(words) - index - flags
